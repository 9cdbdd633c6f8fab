"""Firefox records from its launch, by environment variables. After that it is like any other."""

import contextlib
import os
import shutil
from pathlib import Path

from profctl.errors import BadInput, ProfctlError
from profctl.firefox import devtools_server
from profctl.firefox.devtools_console import Console
from profctl.firefox.gecko import as_gecko, option_value
from profctl.formats.damage import DamagedProfile
from profctl.recording.backends.base import BackendStatus
from profctl.recording.backends.devtools import DevToolsBackend
from profctl.recording.backends.firefox import configuration, with_main_threads
from profctl.settings.catalogue import Build
from profctl.settings.settings import Settings
from profctl.system.process import OsProcess, all_processes
from profctl.system.waiting import wait_for

SCRATCH_POINTER = "scratch"  # in the recording's folder, should its state be damaged
_LONGEST_INTERVAL_MS = 1000  # its help says 5000, but the early-startup profiler exits above this
_QUIT = """() => {
  Services.tm.dispatchToMainThread(() => Services.startup.quit(Ci.nsIAppStartup.eForceQuit));
}"""
_FORGET_VARIABLES = """() => {
  for (const name of ["MOZ_PROFILER_STARTUP", "MOZ_PROFILER_SHUTDOWN"]) Services.env.set(name, "");
}"""


def variables(settings: Settings, build: Build) -> dict[str, str]:
    """The bitset only where the table is this build's own; names otherwise."""
    if settings.interval_ms > _LONGEST_INTERVAL_MS:
        raise BadInput(
            f"Firefox exits at launch if the interval is above {_LONGEST_INTERVAL_MS} ms.",
            "Choose a shorter one.",
        )
    wanted = configuration(settings, build)
    # No names at all would mean Firefox's default, and a bitset of 0 is the same in every build.
    by_name = build.source == "assumed" and wanted["features"]
    features = (
        {"FEATURES": ",".join(wanted["features"])}
        if by_name
        else {"FEATURES_BITFIELD": str(build.bitset(settings.features))}
    )
    values = features | {
        "FILTERS": ",".join(with_main_threads(wanted["threads"])),
        "INTERVAL": f"{settings.interval_ms:.6f}".rstrip("0").rstrip("."),
        "ENTRIES": str(wanted["capacity"]),
    }
    found = {"MOZ_PROFILER_STARTUP": "1"}
    found |= {f"MOZ_PROFILER_STARTUP_{name}": value for name, value in values.items()}
    return found | ({"MOZ_LOG": settings.logs} if settings.logs else {})


class StartupBackend(DevToolsBackend):
    """Its scratch folder holds the socket, the shutdown file and any throwaway profile."""

    name = "startup"
    exit_grace = 10.0  # a browser that is quitting writes the shutdown file

    @property
    def shutdown_file(self) -> Path:
        return self.states.startup.shutdown_file

    def connect(self, may_open: bool = False) -> Console:
        if not self.states.startup.has_server:
            raise ProfctlError(
                "This Firefox has no DevTools server.",
                "Launch it with --fresh-profile, or see `profctl setup`.",
            )
        wait_for(self._has_launched, self.timeout - self.process.age())
        return super().connect()

    def _has_launched(self) -> bool:
        gecko = self.local_gecko()
        if gecko is None or devtools_server.existing_servers(gecko):
            return True
        self.remarks.progress("Waiting for Firefox to finish launching")
        return False

    def status(self) -> BackendStatus:
        if self.states.startup.has_server:
            return super().status()
        return self.by_signal().status()

    def mark(self, text: str) -> bool:
        return self.states.startup.has_server and super().mark(text)

    def halt(self) -> None:
        state = self.states.startup
        if state.has_server or not self.is_alive():
            super().halt()
        elif self.states.signal.stop_sent or self._can_signal():
            self.by_signal().halt()
        elif as_gecko(self.process) and not state.variables_dropped:
            raise ProfctlError(
                "This Firefox saves its part only when it quits.",
                "Quit it, then run `profctl stop`.",
            )
        else:
            self.note_early_end("It had not begun to record")

    def collect_after_exit(self) -> None:
        if self.states.firefox.collected:
            return
        try:
            self.take_shutdown_file()
        except BadInput as error:
            if isinstance(error, DamagedProfile):
                self.remarks.warn(f"{error.cause} It is kept.")
                self.states.startup.keep_scratch = True
            self.note_early_end("It was killed, or crashed,")

    def quit(self) -> None:
        """Ask for a clean quit, which is what writes the shutdown file."""
        self.remarks.progress("Closing Firefox")
        with contextlib.suppress(ProfctlError), self.connect() as console:
            console.call(_QUIT)
        file = self.shutdown_file
        wait_for(
            lambda: not self.is_alive(), self.timeout, lambda: file.exists() and file.stat().st_size
        )

    def release(self) -> None:
        state = self.states.startup
        if not state.scratch:
            return
        if state.throwaway:
            self._close_throwaway()
        elif self.is_alive() and state.has_server:
            # Or a restart would record again. The socket stays, for the next `start`.
            with contextlib.suppress(ProfctlError), self.connect() as console:
                console.call(_FORGET_VARIABLES)
            return
        doomed = state.throwaway_profile if state.keep_scratch else state.scratch
        shutil.rmtree(doomed, ignore_errors=True)

    def is_on_throwaway(self, process: OsProcess) -> bool:
        """A Firefox that restarts itself names its profile in the environment."""
        gecko = as_gecko(process)
        named = (
            gecko and gecko.profile_folder(),
            process.environment().get("XRE_PROFILE_PATH"),
            option_value(process.arguments(), "profile"),
        )
        used, throwaway = next(filter(None, named), None), self.states.startup.throwaway_profile
        return bool(used) and os.path.realpath(str(used)) == os.path.realpath(throwaway)

    def _close_throwaway(self) -> None:
        """Only what is shown to be on that profile: any other may be the user's own."""
        if (
            self.states.startup.has_server
            and self.local_gecko()
            and self.is_on_throwaway(self.process)
        ):
            self.quit()
        left = [each for each in all_processes() if self._is_browser_on_throwaway(each)]
        family = [member for each in left for member in (each, *each.descendants())]
        for each in family:
            each.kill()
        wait_for(lambda: not any(each.is_alive() for each in family), self.timeout)

    def _is_browser_on_throwaway(self, process: OsProcess) -> bool:
        if process == self.target or "XRE_PROFILE_PATH" in process.environment():
            return self.is_on_throwaway(process)
        return bool(as_gecko(process)) and self.is_on_throwaway(process)
