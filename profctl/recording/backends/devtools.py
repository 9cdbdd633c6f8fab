"""Drives `Services.profiler` through the parent's console: exact settings, read back.

Each step opens a connection, runs one of the scripts below in Firefox's parent process, and closes
it again. Stopping pauses the profiler, fetches the profile and only then stops it, since stopping
throws the buffer away. If the main thread does not answer, the signal backend takes over.

The buffer is also lost when Firefox exits. So while it records, Firefox is told to save to the
recording's folder if it is quit.
"""

import base64
import binascii
import contextlib
import logging
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from profctl.errors import BadInput, ProfctlError, TimedOut
from profctl.firefox import devtools_server
from profctl.firefox.devtools_console import Console, ConsoleError
from profctl.formats.damage import DamagedProfile
from profctl.formats.files import write_file
from profctl.formats.gecko.files import load, pieces
from profctl.recording.backends.base import BackendStatus
from profctl.recording.backends.firefox import FirefoxBackend, with_main_threads, with_pids
from profctl.recording.backends.signal import safety as signal_safety
from profctl.recording.backends.signal.backend import SignalBackend
from profctl.remarks import Remarks
from profctl.settings.settings import Settings
from profctl.settings.threads import UNREGISTERED_FEATURE
from profctl.settings.units import format_bytes
from profctl.system.files import atomic_write
from profctl.system.waiting import wait_for

_STATUS = """() => ({
  active: Services.profiler.IsActive(),
  paused: Services.profiler.IsPaused(),
  configuration: Services.profiler.IsActive() ? Services.profiler.activeConfiguration : null,
})"""
# These promises wait for every child process, and one of them may hang.
_SETTLED = """(promise, ms) => new Promise(done => {
  const timer = Cc["@mozilla.org/timer;1"].createInstance(Ci.nsITimer);
  timer.initWithCallback(done, ms, Ci.nsITimer.TYPE_ONE_SHOT);
  Promise.resolve(promise).catch(() => {}).then(() => { timer.cancel(); done(); });
})"""
# Starting again would throw the recording away, so the check and the start are one step.
_START = f"""async (wanted, ms) => {{
  if (Services.profiler.IsActive()) return false;
  const {{capacity, interval, features, threads}} = wanted;
  const started = Services.profiler.StartProfiler(capacity, interval, features, threads, 0, 0);
  await ({_SETTLED})(started, ms);
  return true;
}}"""
# A parent that gets to this late has stalled, and the buffer holds the reason.
_RESTART = """(deadline, ours) => {
  const {profiler} = Services;
  if (!profiler.IsActive() || profiler.IsPaused() || Date.now() > deadline) return false;
  const {capacity, interval, features, threads} = profiler.activeConfiguration;
  if (interval != ours.interval || `${threads}` != `${ours.threads}`) return false;  // the user's
  profiler.StopProfiler();
  profiler.StartProfiler(capacity, interval, features, threads, 0, 0);
  return true;
}"""
_PROMPTLY = 0.1  # seconds
_CONTROL = f"async (method, ms) => {{ await ({_SETTLED})(Services.profiler[method](), ms); }}"
_MARK = """text => {
  if (!Services.profiler.IsActive() || Services.profiler.IsPaused()) return false;
  ChromeUtils.addProfilerMarker("Mark", {}, text);
  return true;
}"""
# Through the socket, not a file: that also works across users, sandboxes and devices.
_FETCH = """async () => {
  const result = await Services.profiler.getProfileDataAsGzippedArrayBuffer();
  return ChromeUtils.base64URLEncode(result.profile ?? result, {pad: true});
}"""
# Its markers call a thread what it was called when first seen, which may be its creator's name.
_THREAD_NAMES = """async () => {
  const {threads} = await ChromeUtils.requestProcInfo().catch(() => ({threads: []}));
  return threads.map(({tid, name}) => [tid, name]);
}"""
# Firefox reads this variable as it quits. A file that the user chose is left in place.
_SAVE_ON_QUIT = """path => {
  if (!Services.env.get("MOZ_PROFILER_SHUTDOWN")) Services.env.set("MOZ_PROFILER_SHUTDOWN", path);
}"""
_DO_NOT_SAVE_ON_QUIT = """path => {
  const name = "MOZ_PROFILER_SHUTDOWN";
  if (Services.env.get(name) == path) Services.env.set(name, "");
}"""
STOP_OR_RESTART = "`profctl stop` saves that recording; --restart saves it and starts anew."
_log = logging.getLogger(__name__)


class Unreachable(ProfctlError):
    """No connection was made, so Firefox's profiler is untouched."""


class DevToolsBackend(FirefoxBackend):
    name = "devtools"
    exit_grace = 1.0  # seconds: a browser that closed the connection may be on its way out

    def connect(self, may_open: bool = False) -> Console:
        gecko = self.local_gecko()
        if gecko is None:
            raise ProfctlError("Firefox has exited.", "`profctl stop` saves what is left.")
        return devtools_server.connect(gecko, self.timeout, may_open)

    def by_signal(self) -> SignalBackend:
        return SignalBackend(
            self.target,
            self.folder,
            self.remarks,
            self.timeout,
            self.started_at,
            self.states,
            self.save,
        )

    @property
    def shutdown_file(self) -> Path:
        """Where Firefox writes its profile as it quits."""
        return self.folder.absolute() / "shutdown.json"

    def _can_write_shutdown_file(self) -> bool:
        """The recording's folder is closed to another user's Firefox, and to one in a sandbox."""
        gecko = self.local_gecko()
        if gecko is None or gecko.sandbox():
            return False
        owner = gecko.process.owner()
        return owner is None or owner.uid == self.folder.stat().st_uid

    def _stop_profiler(self, console: Console) -> None:
        self._control(console, "StopProfiler")
        if self.states.devtools.saves_on_quit:
            console.call(_DO_NOT_SAVE_ON_QUIT, str(self.shutdown_file))

    def _control(self, console: Console, method: str) -> None:
        console.call(_CONTROL, method, self._child_patience)

    @property
    def _child_patience(self) -> float:
        return min(self.timeout / 2, 15) * 1000

    def start(self, settings: Settings) -> None:
        self.remarks.progress("Connecting to Firefox")
        try:
            console = self.connect(may_open=True)
        except ProfctlError as error:
            raise Unreachable(error.cause, error.fix) from error
        with console:
            state = self.states.firefox
            given = _with_main_threads(self.own_configuration())
            self.remarks.progress("Waiting for Firefox to begin")
            state.start_sent = time.time()
            self.save()
            if not console.call(_START, given, self._child_patience):
                state.start_sent = None
                self.save()
                raise ProfctlError(
                    "Firefox is already recording, and is left alone.", STOP_OR_RESTART
                )
            if self.states.devtools.saves_on_quit and self._can_write_shutdown_file():
                console.call(_SAVE_ON_QUIT, str(self.shutdown_file))

    def status(self) -> BackendStatus:
        if not self.is_alive():
            return BackendStatus(active=False)
        gecko = self.local_gecko()
        if gecko and not devtools_server.existing_servers(gecko):  # asking must not open one
            return BackendStatus(active=bool(gecko.sampler_thread()))
        with self.connect() as console:
            status = _status(console)
        if status.configuration is None:
            return status
        shown = with_pids(status.configuration, self.states.firefox.outer_ids)
        return replace(status, configuration=shown)

    def set_paused(self, paused: bool) -> None:
        with self.connect(may_open=True) as console:
            _require_active(console)
            if paused:
                self._pause(console)
            else:
                self._control(console, "Resume")

    def _pause(self, console: Console) -> None:
        if not _status(console).paused:  # after a second pause, Firefox forgets the first's start
            self._control(console, "Pause")

    def mark(self, text: str) -> bool:
        with self.connect(may_open=True) as console:
            return bool(console.call(_MARK, text))

    def snapshot(self) -> None:
        with self.connect(may_open=True) as console:
            _require_active(console)
            self._fetch(console)
        profile = self._accepted or load(self.part, Remarks())
        if exited := [child for child in profile.processes if child.meta.get("shutdownTime")]:
            kept = replace(profile, threads=[], processes=exited, other={})
            write_file(self.part.with_name(f"exited-{time.time_ns()}.json"), pieces(kept), False)

    def empty_buffer(self) -> bool:
        deadline, state = (time.time() + _PROMPTLY) * 1000, self.states.firefox
        gecko = self.local_gecko()
        if not (gecko and state.configuration) or devtools_server.obstacle(gecko):  # a prompt
            return False
        with self.connect() as console:
            if not console.call(_RESTART, deadline, _with_main_threads(self.own_configuration())):
                return False
        state.emptied = True
        self.save()
        return True

    def abandon(self) -> None:
        if self.is_alive():
            with self.connect(may_open=True) as console:
                self._stop_profiler(console)

    def halt(self) -> None:
        states = self.states
        if states.signal.stop_sent:
            self.by_signal().halt()
        elif not states.devtools.halted:
            try:
                self._halt_over_devtools()
            except ProfctlError as error:
                _log.debug("Stopping over DevTools failed: %s", error.cause)
                grace = min(self.timeout, self.exit_grace) if isinstance(error, ConsoleError) else 0
                if wait_for(lambda: not self.is_alive(), grace):
                    self.collect_after_exit()
                # A signal in the middle of gathering would cost the child processes.
                elif (
                    states.devtools.gathering or states.firefox.collected or not self._can_signal()
                ):
                    raise
                else:  # signals are handled off the main thread, so they reach a hung browser
                    self.remarks.warn(f"{error.cause} A signal is used instead.")
                    self.by_signal().halt()

    def _can_signal(self) -> bool:
        gecko = self.local_gecko()
        return bool(gecko and not signal_safety.obstacle(gecko) and gecko.sampler_thread())

    def _halt_over_devtools(self) -> None:
        if not self.is_alive():
            self.collect_after_exit()
            return
        with self.connect(may_open=True) as console:
            if not _status(console).active:
                self.note_early_end("Something else stopped its profiler")
            else:
                if not self.states.firefox.collected:
                    self._pause(console)  # or saving would push out the oldest samples
                    self._fetch(console)
                    self.note_collected()
                self._stop_profiler(console)
            self.states.devtools.halted = True
            self.save()

    def collect_after_exit(self) -> None:
        if self.states.firefox.collected:
            return
        try:
            self.take_shutdown_file()
        except BadInput:  # there is none, or Firefox was killed as it wrote it
            self.note_early_end("It exited")

    def take_shutdown_file(self) -> None:
        """Make it Firefox's part. Raises `BadInput` if it is missing or damaged."""
        load(self.shutdown_file, Remarks())
        with self.shutdown_file.open("rb") as source, atomic_write(self.candidate) as copy:
            shutil.copyfileobj(source, copy)
        self.replace_part()
        self.states.firefox.children = []
        self.note_collected()

    def note_early_end(self, why: str) -> None:
        if not self.states.firefox.collected:
            what = "ends at the last capture" if self.part.exists() else "is missing"
            self.note_collected(f"Firefox's own part {what}. {why} before it was saved.")

    def _fetch(self, console: Console) -> None:
        gecko = self.local_gecko()
        self.note_family()
        if UNREGISTERED_FEATURE in (self.states.firefox.configuration or {}).get("features", ()):
            self.states.firefox.thread_names = dict(console.call(_THREAD_NAMES))
        self.states.devtools.gathering = True
        self.save()
        if gecko:  # it has just answered, so its work is this, and a full buffer takes minutes
            console.progress = gecko.process.main_thread_seconds
        self.remarks.progress("Firefox is gathering its profile")
        _log.debug("Fetching the profile over DevTools")
        candidate = self.candidate
        try:
            with atomic_write(candidate) as file:
                for chunk in console.stream(_FETCH):
                    file.write(base64.urlsafe_b64decode(chunk))
                    self.remarks.progress(f"Fetching it: {format_bytes(file.tell())}")
            self.accept()
            self.states.devtools.gathering = False
            self.save()
        except TimedOut as error:  # the parent has just answered, so it waits for a child
            raise TimedOut(
                f"Firefox has not gathered its profile after {self.timeout:g} s."
                + (self.name_stuck_children() or " It or one of its child processes is slow."),
                "Try again. With --timeout 60, Firefox saves without a child that stays silent.",
            ) from error
        except (binascii.Error, DamagedProfile) as error:
            raise ConsoleError("sent a damaged profile") from error
        finally:
            with contextlib.suppress(OSError):
                candidate.unlink()


def _with_main_threads(wanted: dict[str, Any]) -> dict[str, Any]:
    return wanted | {"threads": with_main_threads(wanted["threads"])}


def _status(console: Console) -> BackendStatus:
    answer = console.call(_STATUS)
    match answer:
        case {"active": bool(active), "paused": bool(paused), "configuration": dict() | None}:
            return BackendStatus(active, paused, answer["configuration"])
    raise ConsoleError("did not say what the profiler is doing")


def _require_active(console: Console) -> None:
    if not _status(console).active:
        raise ProfctlError(
            "Something else stopped Firefox's profiler.", "`profctl stop` saves what is left."
        )
