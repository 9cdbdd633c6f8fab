"""Launching a program and recording it from its first instruction."""

import contextlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from profctl.errors import ProfctlError
from profctl.firefox.devtools_server import SERVER_FLAG, new_address
from profctl.firefox.gecko import as_gecko, option_value, running_geckos
from profctl.firefox.program import Program, locate
from profctl.firefox.shared_folder import download_folder, new_shared_folder
from profctl.firefox.throwaway import make_profile
from profctl.recording import stop
from profctl.recording.assembly import Saved, Saving
from profctl.recording.backends.startup import SCRATCH_POINTER, StartupBackend
from profctl.recording.backends.states import StartupState
from profctl.recording.facts import label_of
from profctl.recording.launch_plan import (
    LaunchOptions,
    LaunchPlan,
    handed_over,
    has_ancestor,
    identify_program,
    plan_launch,
)
from profctl.recording.lookup import opened
from profctl.recording.start import new_recording, start_sampler
from profctl.recording.state import StoredRecording, exclusive
from profctl.remarks import Remarks
from profctl.settings.layers import Layer
from profctl.system.launcher import Descendant, Launcher
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for

_PRINTING_FLAGS = ("version", "v", "full-version", "help", "h")
_log = logging.getLogger(__name__)


def dry_run(
    command: list[str], flags: Layer, options: LaunchOptions, remarks: Remarks
) -> LaunchPlan:
    with contextlib.closing(Launcher()) as launcher:
        return plan_launch(
            identify_program(command, options), flags, options, launcher.pid, remarks
        )


def launch(
    command: list[str],
    flags: Layer,
    options: LaunchOptions,
    remarks: Remarks,
    timeout: float,
    strict: bool = False,
) -> "Launch":
    program = identify_program(command, options)
    earlier_pids = set(psutil.pids())
    launcher = Launcher(program.is_firefox, has_ancestor(flags), **_streams(program, options))
    with contextlib.closing(launcher):
        planned = plan_launch(program, flags, options, launcher.pid, remarks)
        planned.plan.announce(remarks, strict)
        if (waiting := OsProcess.find(launcher.pid)) is None:
            raise ProfctlError("The launcher ended before it could run the program.", "Try again.")
        recording = new_recording(waiting, planned.plan)
        with exclusive(recording.folder, timeout):
            try:
                arguments, environment = _set_the_stage(program, planned, options, recording)
                start_sampler(recording, planned.plan, remarks, timeout, launcher)
                path = locate(options.prefix[0]) if options.prefix else program.path
                _log.debug("Launching %s with %s", arguments, planned.variables)
                child = launcher.exec_program(path, [*options.prefix, *arguments], environment)
            except BaseException:
                launcher.close()
                startup = recording.state.backend_states.startup
                startup.throwaway = startup.has_server = False  # there is no browser to close
                stop.discard(recording, remarks, timeout)
                raise
            recording.state.target = OsProcess.find(child.pid) or recording.state.target
            recording.state.phase = "recording"
            recording.save()

    def again(shared_dir: Path) -> Launch:
        elsewhere = replace(options, shared_dir=shared_dir)
        return launch(command, flags, elsewhere, remarks, timeout, strict)

    retry = None if options.shared_dir else again
    return Launch(program, planned, recording, child, earlier_pids, remarks, timeout, retry)


def _streams(program: Program, options: LaunchOptions) -> dict[str, Any]:
    if not program.takes_flags and not options.log:
        return {"stdout": sys.stderr} if options.stdout_is_taken else {}
    # A browser that is left running must not hold open a pipe that someone waits on.
    outlives = not options.fresh_profile and not sys.stderr.isatty()
    sink = options.log or (subprocess.DEVNULL if outlives else sys.stderr)
    return {"stdin": options.stdin, "stdout": sink, "stderr": sink}


def _set_the_stage(
    program: Program, planned: LaunchPlan, options: LaunchOptions, recording: StoredRecording
) -> tuple[list[str], dict[str, str]]:
    if not program.is_firefox:
        return program.command, {**os.environ, **options.variables}
    scratch = new_shared_folder(program, options.shared_dir)
    startup = StartupState(str(scratch), options.fresh_profile, planned.has_server)
    recording.state.backend_states.startup = startup
    recording.save()
    (recording.folder / SCRATCH_POINTER).write_bytes(os.fsencode(scratch))
    arguments = list(program.command)
    if options.fresh_profile:
        make_profile(startup.throwaway_profile, options.template, options.prefs)
        arguments += ["--new-instance", "--profile", str(startup.throwaway_profile)]
    if planned.has_server and option_value(arguments, SERVER_FLAG.lstrip("-")) is None:
        arguments += [SERVER_FLAG, new_address(scratch)]
    stale = ("MOZ_PROFILER_STARTUP_FEATURES", "MOZ_PROFILER_STARTUP_DURATION", "MOZ_PROFILER_HELP")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(stale)}
    shutdown = {"MOZ_PROFILER_SHUTDOWN": str(startup.shutdown_file)}
    return arguments, inherited | planned.variables | shutdown


@dataclass
class Launch:
    program: Program
    planned: LaunchPlan
    recording: StoredRecording
    child: "subprocess.Popen[bytes] | Descendant"
    earlier_pids: set[int]
    remarks: Remarks
    timeout: float
    again: "Callable[[Path], Launch] | None" = None  # with another folder to share
    firefox: OsProcess | None = None  # once it has opened its profile; a wrapper may come between

    @property
    def startup(self) -> StartupState:
        return self.recording.state.backend_states.startup

    def backend(self) -> StartupBackend:
        backend = self.recording.backend(StartupBackend.name, self.remarks, self.timeout)
        assert isinstance(backend, StartupBackend)
        return backend

    def is_running(self) -> bool:
        """Also finds Firefox behind its wrappers, so call it often at first."""
        child_runs = self.child.poll() is None
        if self.firefox:
            return self.firefox.is_alive()
        if not self.program.is_firefox:
            return child_runs
        family = self.family()
        for gecko in filter(None, map(as_gecko, family)):
            if not self._can_see_scratch(gecko.process) and self._launch_again(gecko.process):
                return True
            if gecko.profile_folder():
                self._settle_on(gecko.process)
                break
        return child_runs or bool(family)

    def wait(self, duration: float | None, interrupted: Callable[[], bool]) -> None:
        """Until the time is up, the user or another profctl ends it, or the program exits."""
        deadline = time.monotonic() + (duration or float("inf"))
        while self.is_running() and self.recording.claim.is_current():
            if interrupted() or time.monotonic() >= deadline:
                break
            time.sleep(0.05)
        if self.program.takes_flags:  # the end may have come before Firefox was up
            wait_for(lambda: self.firefox or not self.is_running(), self.timeout)

    def finish(self, saving: Saving, interrupted: bool = False) -> Saved:
        """Saves; then closes a throwaway Firefox, and leaves any other running."""
        if self.program.is_firefox and not self.firefox and not self.is_running():
            self._explain_early_exit()
        elif self.firefox and not self.firefox.is_alive():
            self._explain_restart()
        saved = stop.stop(self.recording.claim, saving, self.remarks, self.timeout)
        if not self.firefox or not self.firefox.is_alive():
            wait_for(lambda: self.child.poll() is not None, 1)
        if self.is_running():
            pid = self.firefox.pid if self.firefox else self.child.pid
            self.remarks.note(f"{self.program} (PID {pid}) is left running.")
        elif self.child.returncode and not interrupted:
            self.remarks.note(f"{self.program} exited with status {self.child.returncode}.")
        return saved

    def family(self) -> list[OsProcess]:
        """Also those that a wrapper put in the background, or in a session of their own."""
        scratch = self.startup.scratch
        started = filter(None, map(OsProcess.find, set(psutil.pids()) - self.earlier_pids))

        def is_ours(process: OsProcess) -> bool:
            with contextlib.suppress(OSError, AttributeError):
                if os.getsid(process.pid) == self.child.pid:
                    return True
            shutdown = process.environment().get("MOZ_PROFILER_SHUTDOWN", "")
            return bool(scratch) and shutdown.startswith(f"{scratch}{os.sep}")

        return sorted(filter(is_ours, started), key=lambda process: process.pid)

    def _settle_on(self, firefox: OsProcess) -> None:
        self.firefox = firefox
        with opened(self.recording.claim, self.remarks, self.timeout) as self.recording:
            state = self.recording.state
            state.target, state.label = firefox, label_of(firefox)
            self._check_profile(firefox)
            environment = firefox.environment()
            if environment and not environment.get("MOZ_PROFILER_STARTUP"):
                self._start_late()
            self.recording.save()

    def _not_honoured(self, sentence: str) -> None:
        self.remarks.warn(sentence)
        self.recording.state.not_honoured.append(sentence)

    def _can_see_scratch(self, firefox: OsProcess) -> bool:
        """Yes if there is no telling."""
        scratch = Path(self.startup.scratch)
        with contextlib.suppress(OSError):
            if firefox.reach(scratch).samefile(scratch):
                return True
        return not (scratch.exists() and os.path.exists(firefox.reach("/")) and firefox.is_alive())

    def _launch_again(self, firefox: OsProcess) -> bool:
        """A Firefox that cannot see its throwaway profile would go on without its prefs."""
        base = Path(self.startup.scratch).parent
        cause = f"{self.program} runs Firefox in a sandbox that cannot see {base}."
        fix = "Name a folder that it may write to, with --shared-dir."
        with opened(self.recording.claim, self.remarks, self.timeout) as self.recording:
            self.startup.has_server = False
            if not (self.startup.throwaway and self.backend().is_on_throwaway(firefox)):
                self.recording.save()
                self.remarks.warn(f"{cause} If you quit it, its own part is lost. {fix}")
                return False
            stop.discard(self.recording, self.remarks, self.timeout)
        if not (self.again and (downloads := download_folder())):
            raise ProfctlError(cause, fix)
        wait_for(lambda: self.child.poll() is not None, self.timeout)
        self.remarks.note(f"{cause} It is launched again, with its profile in {downloads}.")
        vars(self).update(vars(self.again(downloads)))
        return True

    def _check_profile(self, firefox: OsProcess) -> None:
        if self.startup.throwaway and not self.backend().is_on_throwaway(firefox):
            self.startup.throwaway = self.startup.has_server = False
            self._not_honoured(
                f"{self.program} did not pass profctl's flags on, so Firefox is not on a "
                "throwaway profile, and will be left running."
            )

    def _start_late(self) -> None:
        sentence = f"{self.program} dropped the environment, so Firefox did not record its launch."
        self._not_honoured(sentence)
        self.startup.variables_dropped = True
        if self.startup.has_server:
            with contextlib.suppress(ProfctlError):
                self.backend().start(self.planned.plan.settings)

    def _explain_restart(self) -> None:
        successors = [each for each in self.family() if "XRE_PROFILE_PATH" in each.environment()]
        if successors:
            pid, closes = successors[0].pid, self.startup.throwaway
            after = "" if closes else f" The new one records too; `profctl stop {pid}` saves that."
            self.remarks.warn(f"Firefox restarted, and this recording ends there.{after}")

    def _explain_early_exit(self) -> None:
        """No Firefox was seen to open a profile."""
        arguments = self.program.command[1:]
        only_prints = any(option_value(arguments, flag) is not None for flag in _PRINTING_FLAGS)
        running = [] if self.startup.throwaway or only_prints else running_geckos()
        with opened(self.recording.claim, self.remarks, self.timeout) as recording:
            if self.child.wait() == 0 and running:
                stop.discard(recording, self.remarks, self.timeout)
                other = running[0].process.pid
                raise handed_over(f"{self.program} exited while PID {other} runs", "probably ")
            if not self.startup.shutdown_file.exists():
                gap = f"{self.program} ended before a Firefox opened its profile."
                firefox = recording.state.backend_states.firefox
                firefox.collected, firefox.gap = True, gap
                recording.save()
