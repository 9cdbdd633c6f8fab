"""profctl's own sampler, for the threads that Firefox does not record."""

import os
from pathlib import Path

from msgspec.structs import asdict

from profctl.errors import ProfctlError
from profctl.profile.model import UNSEEN_THREADS, Profile
from profctl.recording.backends.base import Backend, BackendStatus, Parts
from profctl.recording.endings import note_endings
from profctl.sampler import control
from profctl.settings.settings import Settings
from profctl.system.launcher import Launcher
from profctl.system.worker import crash_line


class SamplerBackend(Backend):
    name = "sampler"
    recorder = "sampler"  # for messages
    _is_written = True

    @property
    def spool(self) -> Path:
        return self.folder / self.name

    def start(self, settings: Settings, launcher: Launcher | None = None) -> None:
        self.remarks.progress("Starting the sampler")
        self.spool.mkdir(mode=0o700, exist_ok=True)
        options = asdict(self.states.sampler)
        control.start(
            self.spool,
            self.process.pid,
            settings,
            launcher=launcher,
            timeout=self.timeout,
            **options,
        )

    def status(self) -> BackendStatus:
        return BackendStatus(active=control.is_running(self.spool))

    def set_paused(self, paused: bool) -> None:
        if not self.status().active:
            raise ProfctlError("The sampler has ended.", "`profctl stop` saves what it recorded.")
        (control.pause if paused else control.resume)(self.spool, self.timeout)

    def snapshot(self) -> None:
        self._is_written = control.flush(self.spool, self.timeout)

    def halt(self) -> None:
        control.stop(self.spool, self.timeout)

    release = halt

    def read(self, parts: Parts) -> Profile:
        from profctl.formats.reading import Source
        from profctl.formats.spool.reader import read

        return read(Source(self.spool, self.remarks), parts.span)

    def add_part(self, parts: Parts) -> None:
        from profctl.transform.merge import merge

        was_running = control.is_running(self.spool)
        sampled, notes = self.read(parts), parts.provenance
        own = sampled.provenance or notes
        parts.use_outer_ids(sampled)
        parts.profile = merge(parts.profile, sampled)
        note_endings(parts.profile, sampled, notes, not self.states.sampler.launching)
        parts.seen_names |= sampled.thread_names
        notes.lost_samples, notes.sampler_wrapped = own.lost_samples, own.sampler_wrapped
        if self.states.sampler.launching and not self.states.sampler.gecko and not was_running:
            alive = (t for t in sampled.threads if t.died is None and t.name != UNSEEN_THREADS)
            notes.left_running = any(alive)
        notes.unseen_cpu_ms = own.unseen_cpu_ms
        if self.name == SamplerBackend.name:  # and not a device's
            notes.sampler_privileged = self.states.sampler.sudo or os.geteuid() == 0
        notes.incomplete += [each for each in own.incomplete if each not in notes.not_honoured]
        if not self._is_written:
            notes.incomplete.append(
                "The sampler cannot write to its disk, so its threads end early."
            )
        if sampled.breaks_off and not was_running:
            if crash := crash_line(self.spool):
                notes.incomplete.append(f"The {self.recorder} crashed: {crash}")
            notes.incomplete.append(f"The {self.recorder} died early, so its threads end there.")
