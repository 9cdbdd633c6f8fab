"""Launching a program and recording it from its first instruction.

A launcher first reserves the program's PID, the sampler attaches to that, and only then does the
program run. Firefox's own profiler is started by environment variables.

The command may be a wrapper, which starts Firefox later, in the background or in a sandbox. So a
recording begins with the wrapper as its target, and `Launch.is_running` looks among the processes
that have started since for one that has opened a Firefox profile. That one becomes the target.
"""

import contextlib
import logging
import os
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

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
from profctl.recording.facts import label_of, product_of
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
from profctl.sampler.control import will_poll
from profctl.settings.layers import Layer
from profctl.settings.resolve import chosen_sampler
from profctl.system import caller
from profctl.system.launcher import Descendant, Launcher
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for
from profctl.transform.marks import Mark

_PRINTING_FLAGS = ("version", "v", "full-version", "help", "h")
# The caller's values of these would override the settings, or make Firefox print and exit.
_CONFLICTING_VARIABLES = (
    "MOZ_PROFILER_STARTUP_FEATURES",
    "MOZ_PROFILER_STARTUP_FEATURES_BITFIELD",
    "MOZ_PROFILER_STARTUP_DURATION",
    "MOZ_PROFILER_HELP",
)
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
    return Launch(identify_program(command, options), flags, options, remarks, timeout, strict)


def shell_status(status: int) -> int:
    """`subprocess` gives minus the number of a fatal signal, and a shell 128 plus that number."""
    return 128 - status if status < 0 else status


def _redirections(program: Program, options: LaunchOptions, remarks: Remarks) -> dict[str, int]:
    """The standard streams that cannot be the caller's own. Usually there are none."""
    stdout, stderr = 1, 2
    redirected = {"stdout": stderr} if options.stdout_is_taken else {}
    if program.takes_flags and options.duration and not options.fresh_profile:
        # This browser outlives profctl, and whoever reads a pipe waits until every writer ends.
        for name, own in (("stdout", stdout), ("stderr", stderr)):
            mode = os.fstat(redirected.get(name, own)).st_mode
            if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                redirected[name] = subprocess.DEVNULL
                remarks.note(
                    f"{program} will be left running, so its output is not sent to the pipe. "
                    "Redirect to a file to keep it."
                )
    return redirected


def _prepare_firefox(
    program: Program, planned: LaunchPlan, options: LaunchOptions, recording: StoredRecording
) -> tuple[list[str], dict[str, str]]:
    """Makes its scratch folder and any throwaway profile. Gives its arguments and environment."""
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
    hidden = (*_CONFLICTING_VARIABLES, *options.hidden_from_firefox)
    inherited = caller.inheritance().environment
    kept = {name: value for name, value in inherited.items() if name not in hidden}
    shutdown = {"MOZ_PROFILER_SHUTDOWN": str(startup.shutdown_file)}
    return arguments, kept | planned.variables | shutdown


class Launch:
    """A program that runs and is being recorded. Making one launches it."""

    planned: LaunchPlan
    recording: StoredRecording
    child: "subprocess.Popen[bytes] | Descendant"
    firefox: OsProcess | None  # once it has opened its profile; a wrapper may come between

    def __init__(
        self,
        program: Program,
        flags: Layer,
        options: LaunchOptions,
        remarks: Remarks,
        timeout: float,
        strict: bool,
    ) -> None:
        self.program, self.remarks, self.timeout = program, remarks, timeout
        self._flags, self._options, self._strict = flags, options, strict
        self._start()

    def _start(self) -> None:
        program, options, remarks = self.program, self._options, self.remarks
        self.firefox = None
        self._earlier_pids = set(psutil.pids())
        # A polling engine knows an orphan for the program's only by who has adopted it.
        polls = will_poll(chosen_sampler(self._flags))
        launcher = Launcher(
            detached=program.is_firefox,
            has_ancestor=has_ancestor(self._flags),
            has_reaper=sys.platform == "linux" and (options.tracks_orphans or polls),
            **_redirections(program, options, remarks),
        )
        with contextlib.closing(launcher):
            self.planned = plan_launch(program, self._flags, options, launcher.pid, remarks)
            self.planned.plan.announce(remarks, self._strict)
            if (waiting := OsProcess.find(launcher.pid)) is None:
                cause = "The launcher ended before it could run the program."
                raise ProfctlError(cause, "Try again.")
            self.recording = new_recording(waiting, self.planned.plan)
            with exclusive(self.recording.folder, self.timeout):
                try:
                    self._attach_and_exec(launcher)
                except BaseException:
                    launcher.close()
                    self.startup.throwaway = False  # there is no browser to close
                    self.startup.has_server = False
                    stop.discard(self.recording, remarks, self.timeout)
                    raise
                state = self.recording.state
                state.target = OsProcess.find(self.child.pid) or state.target
                state.phase = "recording"
                self.recording.save()

    def _attach_and_exec(self, launcher: Launcher) -> None:
        program, options, planned = self.program, self._options, self.planned
        if program.is_firefox:
            arguments, environment = _prepare_firefox(program, planned, options, self.recording)
        else:
            arguments, environment = program.command, caller.inheritance().environment
        start_sampler(self.recording, planned.plan, self.remarks, self.timeout, launcher)
        path = locate(options.prefix[0]) if options.prefix else program.path
        _log.debug("Launching %s with %s", arguments, planned.variables)
        self.child = launcher.exec_program(path, [*options.prefix, *arguments], environment)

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
                self._take_as_target(gecko.process)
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
        self._note_if_cut_short()
        saved = stop.stop(self.recording.claim, saving, self.remarks, self.timeout)
        if not self.firefox or not self.firefox.is_alive():
            wait_for(lambda: self.child.poll() is not None, 1)
        if self.is_running():
            pid = self.firefox.pid if self.firefox else self.child.pid
            self.remarks.note(f"{self.program} (PID {pid}) is left running.")
        elif self.child.returncode and not interrupted:
            self.remarks.note(f"{self.program} exited with status {self.child.returncode}.")
        return saved

    def exit_status(self, interrupted: Callable[[], bool]) -> int:
        """Waits for the program to end, and gives its status as a shell would."""
        while self.child.poll() is None and not interrupted():
            time.sleep(0.05)
        # Ctrl-C reached the program too, which may take a while to clean up.
        wait_for(lambda: self.child.poll() is not None, self.timeout)
        status = self.child.poll()
        return shell_status(-signal.SIGINT if status is None else status)

    def left_behind(self) -> list[OsProcess]:
        """What the program started and still runs. It needs the option `tracks_orphans`."""
        reaper = (
            OsProcess.find(self.child.reaper_pid) if isinstance(self.child, Descendant) else None
        )
        return reaper.descendants() if reaper else []

    def _note_if_cut_short(self) -> None:
        """A comparison must know that the program may have had more work to do."""
        if self.is_running() and self.recording.claim.is_current():
            with opened(self.recording.claim, self.remarks, self.timeout) as self.recording:
                self.recording.state.cut_short = Mark.now("")
                self.recording.save()

    def family(self) -> list[OsProcess]:
        """Also those that a wrapper put in the background, or in a session of their own."""
        scratch = self.startup.scratch
        started = filter(None, map(OsProcess.find, set(psutil.pids()) - self._earlier_pids))

        def is_ours(process: OsProcess) -> bool:
            with contextlib.suppress(OSError, AttributeError):
                if os.getsid(process.pid) == self.child.pid:
                    return True
            shutdown = process.environment().get("MOZ_PROFILER_SHUTDOWN", "")
            return bool(scratch) and shutdown.startswith(f"{scratch}{os.sep}")

        return sorted(filter(is_ours, started), key=lambda process: process.pid)

    def _take_as_target(self, firefox: OsProcess) -> None:
        self.firefox = firefox
        with opened(self.recording.claim, self.remarks, self.timeout) as self.recording:
            state = self.recording.state
            state.target = firefox
            state.backend_states.firefox.outer_ids = firefox.outer_ids()
            state.label, state.product = label_of(firefox), product_of(firefox)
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
        downloads = download_folder()
        if self._options.shared_dir or not downloads:
            raise ProfctlError(cause, fix)
        wait_for(lambda: self.child.poll() is not None, self.timeout)
        self.remarks.note(f"{cause} It is launched again, with its profile in {downloads}.")
        self._options = replace(self._options, shared_dir=downloads)
        self._start()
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
