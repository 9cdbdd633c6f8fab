"""`profctl watch` from beginning to end.

This starts a recording that goes on all day, takes each capture from the `Watcher`, and decides
when to end: on request, at the end of the target, or at a limit of time, number, disk or memory.
"""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from profctl.recording.assembly import Saving
from profctl.recording.endings import how
from profctl.recording.plan import Plan
from profctl.recording.start import prepare, start
from profctl.recording.targets import find_target
from profctl.remarks import Remarks
from profctl.sampler.triggers import Trigger
from profctl.settings.layers import Layer
from profctl.settings.units import format_bytes
from profctl.system.waiting import DEFAULT_TIMEOUT
from profctl.workflows.watch import setup
from profctl.workflows.watch.folder import CaptureFolder
from profctl.workflows.watch.hook import Hook
from profctl.workflows.watch.schedule import Schedule
from profctl.workflows.watch.watcher import Capture, Watcher


@dataclass(frozen=True)
class WatchOptions:
    """The fields are the command's flags."""

    folder: Path
    triggers: list[Trigger]
    before_ns: int
    after_ns: int
    cooldown_ns: int
    max_bytes: int
    max_leaked_bytes: int
    max_captures: int | None = None
    duration: float | None = None  # seconds
    command: str | None = None  # to run on each capture
    strict: bool = False
    restart: bool = False
    timeout: float = DEFAULT_TIMEOUT


class WatchTotals(NamedTuple):
    captures: int
    skipped: int  # events that fell in a cooldown


class WatchSession:
    """Making one checks the options and finds the target, but changes nothing."""

    def __init__(
        self, pid: int | None, flags: Layer, options: WatchOptions, saving: Saving, remarks: Remarks
    ) -> None:
        self._options, self._saving, self._remarks = options, saving, remarks
        self._hook = Hook(options.command, remarks)
        saving.check_symbol_dirs()
        self._folder = CaptureFolder(options.folder, options.max_bytes)
        self.target = find_target(pid, remarks)
        self._flags = setup.settings_for(self.target, flags, remarks, options.timeout)

    def plan(self) -> Plan:
        return prepare(self.target, self._flags, self._remarks, self._options.timeout, all_day=True)

    def run(
        self,
        on_ready: Callable[[Plan], None],
        on_capture: Callable[[Capture], None],
        interrupted: Callable[[], bool],
    ) -> WatchTotals:
        """Returns when watching has ended, and the target is as it was found."""
        options = self._options
        self._folder.make()
        plan, watcher = self._start()
        deadline = time.monotonic() + (options.duration or float("inf"))

        def is_over() -> bool:
            self._hook.reap()
            has_leaked = watcher.leaked > options.max_leaked_bytes
            return interrupted() or has_leaked or time.monotonic() >= deadline

        count = 0
        with watcher, closing(watcher.captures(lambda: on_ready(plan), is_over)) as captures:
            for capture in captures:
                count += 1
                on_capture(capture)
                # Before the user's program can move the file.
                is_last = count == options.max_captures or self._is_full(capture)
                self._hook.run(capture.path)
                if is_last:
                    break
        self._explain_end(plan, watcher)
        return WatchTotals(count, watcher.schedule.skipped)

    def wait_for_commands(self) -> None:
        """For those that were run on the captures."""
        self._hook.reap(wait=True)

    def _start(self) -> tuple[Plan, Watcher]:
        options, remarks = self._options, self._remarks
        started = start(
            self.target,
            self._flags,
            remarks,
            options.timeout,
            options.strict,
            restart=self._saving if options.restart else False,
            all_day=True,
        )
        schedule = Schedule(
            options.before_ns, options.after_ns, options.cooldown_ns, began=time.monotonic_ns()
        )
        watcher = Watcher(
            started.claim,
            self.target.pid,
            options.triggers,
            schedule,
            options.folder,
            self._saving,
            remarks,
            options.timeout,
        )
        if not started.plan.engine:  # the sampler failed as it started
            watcher.end()
            setup.require_sampler(started.plan)
        if blind_spot := setup.blind_spot(started.plan, options.triggers):
            remarks.warn(blind_spot)
        return started.plan, watcher

    def _is_full(self, newest: Capture) -> bool:
        if self._folder.fits_another(newest.path):
            return False
        limit = format_bytes(self._options.max_bytes)
        self._remarks.note(f"Another capture may not fit in --max-size, {limit}.")
        return True

    def _explain_end(self, plan: Plan, watcher: Watcher) -> None:
        most = self._options.max_leaked_bytes
        if not self.target.is_alive():
            self._remarks.note(f"{plan.facts.label} {how(watcher.exit_status)}.")
        elif watcher.leaked > most:
            self._remarks.warn(
                "Watching has ended: Firefox keeps memory from each save, and is past --max-leak, "
                f"{format_bytes(most)}. Restart Firefox to free it."
            )
