"""SIGUSR1 starts Firefox's profiler with fixed settings; SIGUSR2 saves and stops it.

A signal gets no answer, so progress is read from outside. The profiler is on while Firefox has a
thread named SamplerThread, and the dump in its download folder is whole once that thread has ended.

A second SIGUSR2 would cost the recording, and profctl may be killed at any point. So the state
notes that a signal is about to be sent, and then that it was. The next command reads those notes.
"""

import logging
import shutil
import signal
import time
from pathlib import Path
from typing import Literal

from profctl.errors import ProfctlError, TimedOut
from profctl.firefox.gecko import SAMPLER_THREAD, Gecko
from profctl.formats.damage import DamagedProfile
from profctl.recording.backends.base import BackendStatus
from profctl.recording.backends.firefox import FirefoxBackend
from profctl.recording.backends.signal import safety
from profctl.recording.backends.signal.dump import SignalDump
from profctl.recording.backends.states import SignalState
from profctl.settings.catalogue import Build, major_of
from profctl.settings.settings import Settings
from profctl.settings.units import format_bytes
from profctl.system.waiting import wait_for

_FIRST_TO_WRITE_TWICE = 140
_FEATURES = frozenset({"js", "stackwalk", "cpu"})
_INTERVAL_MS, _BUFFER_BYTES = 1.0, 512 << 20
_LEFT_TO_THE_SAMPLER = frozenset({"unregisteredthreads", "leaf"})
_ENDS_EARLY = "Firefox's own part ends at an earlier capture. That one was not finished."
_NEEDS_DEVTOOLS = "That needs the DevTools backend: see `profctl setup`."
_log = logging.getLogger(__name__)


class SignalBackend(FirefoxBackend):
    name = "signal"
    _is_capturing = _has_sent_stop = False  # in this command

    @staticmethod
    def limits(settings: Settings, build: Build) -> list[str]:
        found = []
        fixed = _FEATURES & {name for name in build.bits if not build.lacks(name)}
        if missing := sorted(settings.features - fixed - _LEFT_TO_THE_SAMPLER):
            found.append(f"A signal cannot turn on {', '.join(missing)}.")
        if unwanted := sorted(fixed - settings.features):
            found.append(f"A signal cannot turn off {', '.join(unwanted)} in Firefox's threads.")
        if settings.interval_ms != _INTERVAL_MS:
            asked = f"{settings.interval_ms:g} ms"
            found.append(f"A signal cannot carry the interval: Firefox takes 1 ms, not {asked}.")
        if settings.buffer_bytes != _BUFFER_BYTES:
            fixed_size, asked = format_bytes(_BUFFER_BYTES), format_bytes(settings.buffer_bytes)
            found.append(
                f"A signal cannot carry the buffer: Firefox takes {fixed_size}, not {asked}."
            )
        return found

    @property
    def _state(self) -> SignalState:
        return self.states.signal

    def _send(self, gecko: Gecko, number: int) -> None:
        if problem := safety.handler_obstacle(gecko):
            raise problem
        try:
            gecko.process.send(number)
        except PermissionError:
            raise safety.refusal(gecko) from None

    def start(self, settings: Settings) -> None:
        self._begin()

    def _begin(self) -> None:
        gone = ProfctlError("Firefox exited before it began to record.", "Start it again.")
        if (gecko := self.local_gecko()) is None:
            raise gone
        self._locate_dump(gecko)
        self.states.firefox.start_sent = time.time()
        self.save()
        try:
            self._send(gecko, signal.SIGUSR1)
        except safety.SignalRefused:
            self.states.firefox.start_sent = None
            self.save()
            raise
        self.remarks.progress("Waiting for Firefox to begin")
        wait_for(lambda: gecko.sampler_thread() or not self.is_alive(), self.timeout)
        self._state.sampler_thread = gecko.sampler_thread()
        self.save()
        if not self.is_alive():
            raise gone
        if not self._state.sampler_thread:
            raise TimedOut(
                f"Firefox was signalled, but has not begun after {self.timeout:g} s.",
                "It may yet: `profctl status` shows that, and `profctl stop` collects it.",
            )
        self._await_children(gecko)

    def _await_children(self, gecko: Gecko) -> None:
        """The parent's main thread tells them, and each takes a while the first time."""
        if major_of(gecko.install.version) == safety.FIRST_VERSION:
            return  # its signal reaches the parent alone
        children = gecko.profiled_children()

        def late() -> list[int]:
            idle = [c for c in children if SAMPLER_THREAD not in c.thread_names().values()]
            return [child.pid for child in idle if child.is_alive()]

        if not wait_for(lambda: not late(), min(self.timeout, 10), late):
            pids = ", ".join(map(str, late()))
            self.remarks.warn(f"These child processes have not begun yet: {pids}.")

    def status(self) -> BackendStatus:
        gecko, sent = self.local_gecko(), self.states.firefox.start_sent
        if gecko and sent and not self._state.sampler_thread:
            # The command that signalled was cut short, and Firefox takes a while to begin.
            wait_for(gecko.sampler_thread, sent + min(self.timeout, 10) - time.time())
        return BackendStatus(active=bool(gecko and gecko.sampler_thread()))

    def set_paused(self, paused: bool) -> None:
        raise ProfctlError("A signal cannot pause or resume Firefox's profiler.", _NEEDS_DEVTOOLS)

    def snapshot(self) -> None:
        if not self.states.firefox.start_sent:  # a signal would not restore its settings
            raise ProfctlError("A signal cannot save and keep recording.", _NEEDS_DEVTOOLS)
        self._is_capturing = True
        self.halt()

    def carry_on(self) -> bool:
        state = self.states.firefox
        if not (self._state.stop_sent and self.is_alive()):
            return False
        state.collected, state.gap, state.children = False, "", []
        self.states.signal = SignalState(follows_capture=True)
        try:
            self._begin()
        finally:  # only now, so that `stop` still has this part if a kill comes first
            self._drop_captured_part()
        return True

    def _drop_captured_part(self) -> None:
        self.states.firefox.restarted = True
        self.save()
        self.part.unlink(missing_ok=True)

    def halt(self) -> None:
        if not self.states.firefox.collected:
            if not self._state.stop_sent:
                self._ask_for_dump()
            if self._state.stop_sent:
                self._collect()
        if self._state.for_capture and not self._has_sent_stop:  # Firefox did not begin again
            self.note_collected(self.states.firefox.gap or _ENDS_EARLY)
        self._tidy()

    def _locate_dump(self, gecko: Gecko) -> None:
        name = f"profile_0_{self.process.inner_pid()}.json"
        path = safety.download_folder_of(gecko) / name
        reached = self.process.reach(path)
        # A folder that is shared with a sandbox can still be reached after Firefox exits.
        shared = path.parent.is_dir() and reached.parent.is_dir()
        shared = shared and path.parent.samefile(reached.parent)
        state = self._state
        state.dump, state.owner = str(path if shared else reached), self.process.owner()
        state.writes_once = 0 < major_of(gecko.install.version) < _FIRST_TO_WRITE_TWICE
        self.save()
        _log.debug("Firefox will write its profile to %s", state.dump)

    @property
    def _dump(self) -> SignalDump:
        tag = f"{self.started_at * 1000:.0f}"
        return SignalDump(Path(self._state.dump), self._state.owner, tag)

    def _ask_for_dump(self) -> None:
        gecko = self.local_gecko()
        if gecko and not self._state.dump:
            self._locate_dump(gecko)
        thread = gecko.sampler_thread() if gecko and self.status().active else None
        if gecko is None or thread is None:
            self._collect_what_was_left()
            return
        if self._state.follows_capture:  # which may have been killed just after Firefox began
            self._drop_captured_part()
        if self._state.sampler_thread not in (None, thread):
            self.remarks.warn("Something else restarted Firefox's profiler meanwhile.")
        safety.check_writable(self._dump.path.parent, self._dump.owner)
        self._dump.make_way()
        try:
            self._check_space()
        except ProfctlError:
            self._dump.restore_older()
            raise
        self._state.ending = thread
        self.note_family()
        self._send_stop(gecko)

    def _send_stop(self, gecko: Gecko) -> None:
        self._state.for_capture, self._has_sent_stop = self._is_capturing, True
        self._note_stop_sent("maybe")  # `_collect` finds out, should this command be killed here
        self._dump.make_private()
        try:
            self._send(gecko, signal.SIGUSR2)
        except safety.SignalRefused:  # so the next `stop` begins afresh
            self._note_stop_sent(None)
            self._dump.clear(keep=self._dump.versions())
            self._dump.restore_older()
            raise
        self._note_stop_sent("yes")

    def _note_stop_sent(self, certainty: Literal["maybe", "yes"] | None) -> None:
        self._state.stop_sent = certainty
        self.save()

    def _check_space(self) -> None:
        """Firefox discards the recording even if it could not write it."""
        folder, seconds = self._dump.path.parent, time.time() - self.started_at
        needed = min((16 << 20) + seconds * (2 << 20), 1 << 30)
        if (free := shutil.disk_usage(folder).free) < needed:
            raise ProfctlError(
                f"{folder} has {format_bytes(free)} free, and Firefox may need "
                f"{format_bytes(needed)} there.",
                "Free some space. Firefox is still recording.",
            )

    def _collect_what_was_left(self) -> None:
        """Firefox is not recording. Someone else's SIGUSR2 may have saved it: that file stays."""
        ended = "Something else stopped its profiler" if self.is_alive() else "It exited"
        missing = f"Firefox's own part is missing. {ended} before it was saved."
        gap = _ENDS_EARLY if self.part.exists() else missing
        status = self._dump.status(self._dump.path) if self._state.dump else None
        if status and status.st_mtime >= self.started_at and not self._take([self._dump.path]):
            self.remarks.note(f"Firefox had already saved its part as {self._dump.path}.")
            gap = ""
        self._state.tidied = True
        self.note_collected(gap)

    def _collect(self) -> None:
        state, dump = self._state, self._dump

        def has_ended() -> bool:
            dump.keep_first_write()
            return not self.is_alive() or state.ending not in self.process.thread_names()

        def progress() -> list[int]:
            sizes = dump.sizes()
            self.remarks.progress(f"Firefox is saving: {format_bytes(sum(sizes))}")
            return sizes

        if state.stop_sent == "maybe":
            began = wait_for(lambda: dump.versions() or has_ended(), min(self.timeout, 5))
            if not began and (gecko := self.local_gecko()):
                self._send_stop(gecko)
            self._note_stop_sent("yes")
        ended = wait_for(has_ended, self.timeout, progress)
        versions = dump.versions()
        damaged = self._take(versions)
        self.states.firefox.gap = self._gap(bool(ended), damaged, versions != damaged)
        self.save()
        if not ended:
            raise TimedOut(
                f"Firefox's saving has made no progress for {self.timeout:g} s."
                + self.name_stuck_children(),
                "When it responds, run `profctl stop` again; it will not be signalled twice.",
            )
        state.damaged = [path.name for path in damaged]
        self.note_collected()

    def _take(self, versions: list[Path]) -> list[Path]:
        """Copy the best version that is whole. Returns those that are better, but damaged."""
        damaged = []
        candidate = self.candidate
        for path in versions:
            self._dump.copy(path, candidate)
            try:
                has_children = "misc" in self.accept().meta
            except DamagedProfile:
                candidate.unlink()
                damaged.append(path)
                continue
            self._state.parent_only = not has_children
            self.save()
            break
        return damaged

    def _gap(self, ended: bool, damaged: list[Path], is_taken: bool) -> str:
        # An older Firefox never writes more than the parent; its children are listed as missing.
        is_all = not self._state.parent_only or (self._state.writes_once and ended and not damaged)
        if is_taken and is_all:
            return ""
        lost = "holds only what was saved earlier" if self.part.exists() else "is missing"
        lost = "holds its parent process only" if is_taken else lost
        why = "It had not finished saving." if not ended else "It did not save all of it."
        left = f" What it wrote is in {damaged[0]}." if damaged and ended else ""
        return f"Firefox's own part {lost}. {why}{left}"

    def _tidy(self) -> None:
        state = self._state
        if not state.dump:
            return
        if not state.tidied:
            self._dump.clear(keep=[self._dump.path.with_name(n) for n in state.damaged])
            state.tidied = True  # from here on, that name is the older file's
            self.save()
        self._dump.restore_older()
        if self._dump.status(self._dump.older):
            self.remarks.note(f"An older file of that name is now {self._dump.older}.")
