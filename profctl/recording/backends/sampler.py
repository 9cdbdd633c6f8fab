"""profctl's own sampler, for the threads that Firefox does not record."""

from pathlib import Path

from msgspec.structs import asdict

from profctl.errors import ProfctlError
from profctl.recording.backends.base import Backend, BackendStatus, Parts
from profctl.sampler import control
from profctl.settings.settings import Settings
from profctl.system.worker import crash_line


class SamplerBackend(Backend):
    name = "sampler"

    @property
    def folder(self) -> Path:
        return self.session.folder / self.name

    def start(self, settings: Settings) -> None:
        self.session.remarks.progress("Starting the sampler")
        self.folder.mkdir(mode=0o700, exist_ok=True)
        pid, timeout = self.session.process.pid, self.session.timeout
        control.start(self.folder, pid, settings, timeout=timeout, **asdict(self.states.sampler))

    def status(self) -> BackendStatus:
        return BackendStatus(active=control.is_running(self.folder))

    def set_paused(self, paused: bool) -> None:
        if not self.status().active:
            raise ProfctlError("The sampler has ended.", "`profctl stop` saves what it recorded.")
        (control.pause if paused else control.resume)(self.folder, self.session.timeout)

    def snapshot(self) -> None:
        control.flush(self.folder, self.session.timeout)

    def halt(self) -> None:
        control.stop(self.folder, self.session.timeout)

    release = halt

    def add_part(self, parts: Parts) -> None:
        was_running = control.is_running(self.folder)
        if self.merge_into(parts) and not was_running:
            if crash := crash_line(self.folder):
                parts.provenance.incomplete.append(f"The sampler crashed: {crash}")
            parts.provenance.incomplete.append("The sampler died early, so its threads end there.")

    def merge_into(self, parts: Parts) -> bool:
        """Whether the spool breaks off."""
        from profctl.formats.files import load
        from profctl.transform.merge import merge

        sampled, notes = load(self.folder, self.session.remarks, "spool"), parts.provenance
        own = sampled.provenance or notes
        parts.profile = merge(parts.profile, sampled)
        parts.seen_names |= sampled.thread_names
        notes.lost_samples, notes.sampler_wrapped = own.lost_samples, own.sampler_wrapped
        notes.incomplete += [each for each in own.incomplete if each not in notes.not_honoured]
        return sampled.breaks_off
