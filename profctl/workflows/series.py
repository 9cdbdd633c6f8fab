"""Records commands again and again, each run to a file of its own in a folder."""

import contextlib
import os
import re
import shlex
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from profctl.errors import BadInput, ProfctlError
from profctl.recording.assembly import Saved, Saving
from profctl.recording.launch import Launch, dry_run, launch, shell_status
from profctl.recording.launch_plan import LaunchOptions, identify_program
from profctl.recording.symbolication import symbolicate
from profctl.remarks import Remarks
from profctl.settings.layers import Layer
from profctl.system.folders import LEFT_OUT
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for
from profctl.workflows.repeated_input import RepeatedInput

_MOST_FAILURES = 3  # of one command in a row
_RUN = re.compile(r"run-(\d{1,9})\.")


@dataclass
class Failure:
    reason: str
    log: Path  # holds the reason; what was recorded is beside it
    status: int  # the program's, as a shell gives it; 1 if the program was not at fault


@dataclass
class Series:
    command: list[str]
    folder: Path
    saved: list[Saved] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    failures_in_a_row: int = 0
    is_checked: bool = False


def _last_number(folder: Path) -> int:
    matches = (_RUN.match(each.name) for each in folder.iterdir())
    return max((int(match[1]) for match in matches if match), default=0)


@dataclass
class SeriesRecorder:
    """Call `check`, `record` and `symbolicate`, in that order."""

    flags: Layer
    options: LaunchOptions
    saving: Saving
    remarks: Remarks
    timeout: float
    strict: bool = False
    warmup: int | None = None  # runs of each command to discard; by default 1, if several follow
    # Given each command's first good recording. It raises BadInput if more like it are of no use.
    check_first: Callable[[Path], None] | None = None

    def check(self, each: Sequence[Series], append: bool) -> None:
        """Refuses what would fail in every run, before the first."""
        self.saving.check_symbol_dirs()
        for series in each:
            self._check_one(series, append)
        for series in each:
            planned = dry_run(series.command, self.flags, self.options, self.remarks)
            planned.plan.announce(self.remarks, self.strict)

    def _check_one(self, series: Series, append: bool) -> None:
        program = identify_program(series.command, self.options)
        if program.is_firefox and self.options.duration and not self.options.fresh_profile:
            raise BadInput(
                "After --duration, Firefox would keep your profile open, so no run could follow.",
                "Add --fresh-profile.",
            )
        folder = series.folder
        if os.path.lexists(folder) and not folder.is_dir():
            raise BadInput(f"{folder} is not a folder.", "With --runs, -o names a folder.")
        held = folder.is_dir() and any(each.name != LEFT_OUT for each in folder.iterdir())
        if held and not append:
            fix = "Choose another, or add more runs of the same command with --append."
            raise BadInput(f"The folder {folder} is not empty.", fix)

    def record(self, each: Sequence[Series], runs: int, interrupted: Callable[[], bool]) -> None:
        """In the order A B B A, so that a steady drift of the machine falls on both alike."""
        turns: list[Series] = []
        for turn in range(runs):
            turns += reversed(each) if turn % 2 else each
        # A first run fills the caches that the others find full.
        warmup = min(1, runs - 1) if self.warmup is None else self.warmup
        steps = [(series, "Warming up", False) for _ in range(warmup) for series in each]
        steps += [(series, f"Run {n} of {len(turns)}", True) for n, series in enumerate(turns, 1)]
        stdin = RepeatedInput()
        for series, title, is_kept in steps:
            if interrupted():
                return
            stdin.rewind()
            self.remarks.announce(f"{title}: {series.folder}")
            self._record_one(series, is_kept, interrupted)
            if series.failures_in_a_row == _MOST_FAILURES:
                raise ProfctlError(
                    f"`{shlex.join(series.command)}` failed {_MOST_FAILURES} times in a row.",
                    f"{series.failures[-1].reason} The runs that are saved are kept.",
                )

    def symbolicate(self, each: Sequence[Series]) -> None:
        """After the last run, so that no download disturbs one."""
        for series in each:
            for saved in series.saved:
                symbolicate(saved, self.saving, self.remarks)

    def _record_one(self, series: Series, is_kept: bool, interrupted: Callable[[], bool]) -> None:
        """A run joins the others only once it is known to be good, whatever ends profctl."""
        aside = series.folder / LEFT_OUT
        aside.mkdir(parents=True, exist_ok=True)
        number = max(_last_number(series.folder), _last_number(aside)) + 1
        path, log = aside / f"run-{number:03}.json.gz", aside / f"run-{number:03}.log"
        own, launched, status = Remarks(), None, 1
        try:
            options = replace(self.options, tracks_orphans=True)
            launched = launch(series.command, self.flags, options, own, self.timeout)
            saved, reason = self._finish(launched, path, interrupted)
            status = shell_status(launched.child.poll() or 1)
        except ProfctlError as error:
            saved, reason = None, str(error)
        refusal = None
        if saved and not reason and (refusal := self._refusal(series, saved.path)):
            reason = refusal.cause
        if saved and not reason:
            if is_kept:
                moved = saved.path.rename(series.folder / path.name)
                series.saved.append(replace(saved, path=moved))
            else:
                saved.path.unlink()
            series.failures_in_a_row = 0
            with contextlib.suppress(OSError):
                aside.rmdir()
            for text in own.warnings:
                self.remarks.warn(text)
        else:
            log.write_text(f"{reason}\n", encoding="utf-8", errors="backslashreplace")
            series.failures.append(Failure(reason, log, status))
            if not interrupted():
                series.failures_in_a_row += 1
            if not refusal:
                self.remarks.warn(f"Run {number} is left out, in {aside}. {reason}")
        if launched:
            self._end(launched)
        if refusal:
            raise BadInput(f"The series stops at its first run, {path}. {reason}", refusal.fix)

    def _refusal(self, series: Series, path: Path) -> BadInput | None:
        if self.check_first and not series.is_checked:
            series.is_checked = True
            try:
                self.check_first(path)
            except BadInput as error:
                return error
        return None

    def _finish(
        self, launched: Launch, path: Path, interrupted: Callable[[], bool]
    ) -> tuple[Saved, str]:
        """Also says why the run is no good, if it is not."""
        launched.wait(self.options.duration, interrupted)
        for text in launched.remarks.notes:  # on how it was launched; the later ones are routine
            self.remarks.note(text)
        was_interrupted, has_ended = interrupted(), not launched.is_running()
        saved = launched.finish(replace(self.saving, output=path, servers=None), was_interrupted)
        if was_interrupted:
            return saved, "It was interrupted."
        if has_ended and (status := launched.child.poll()):
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            return saved, f"{launched.program} {how}."
        return saved, "" if saved.complete else "Its recording is incomplete."

    def _end(self, launched: Launch) -> None:
        """What outlasts its run would load the machine in the next. No Firefox is ended here."""
        is_firefox = launched.program.is_firefox
        told_to_end = []
        program = OsProcess.find(launched.child.pid) if launched.child.poll() is None else None
        if program and not is_firefox:
            told_to_end = [program, *program.descendants()]
        for process in told_to_end:
            with contextlib.suppress(PermissionError):
                process.send(signal.SIGTERM)

        def has_ended() -> bool:
            return not launched.is_running() and not any(each.is_alive() for each in told_to_end)

        if not wait_for(has_ended, self.timeout):
            pid = next((each.pid for each in told_to_end if each.is_alive()), launched.child.pid)
            raise ProfctlError(
                f"{launched.program} (PID {pid}) is still running, so no run can follow.",
                "End it. The runs that are saved are kept, and --append adds more.",
            )
        # What it left in the background may be a server that is meant to stay.
        if not is_firefox and (pids := sorted(each.pid for each in launched.left_behind())):
            self.remarks.warn(
                f"{launched.program} left PID {', '.join(map(str, pids))} running, "
                "which may slow the later runs."
            )
