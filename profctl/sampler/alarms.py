"""Checks each process against the triggers of `watch`, and sends it a line for each alarm.

An empty line, now and then, says that no new alarm is on its way.
"""

import contextlib
import itertools
import socket
import time
from dataclasses import dataclass

import msgspec

from profctl.sampler.conditions import CONDITIONS, LAUNCH, Condition
from profctl.sampler.tracks import TrackedProcess, Tracks
from profctl.sampler.triggers import EXIT, Alarm, Trigger
from profctl.system import procfs
from profctl.system.gecko_children import is_orderly_exit

_DYING = 1_000_000_000  # until its exit status should have come
_CALM_EVERY = 5_000_000_000
_AWAY = 400_000_000  # without a check: the machine or the sampler stood still


@dataclass
class _Check:
    condition: Condition
    checked: int
    alarm: Alarm | None = None


class Alarms:
    def __init__(self, tracks: Tracks, line: socket.socket, triggers: list[Trigger]) -> None:
        self._tracks, self._line, self._numbers = tracks, line, itertools.count()
        self._awaits_exits = EXIT in triggers
        self._due = {each: 0 for each in triggers if each.kind != "exit"}
        self._checks: dict[Trigger, dict[TrackedProcess, _Check]] = {each: {} for each in self._due}
        self._sampled: set[TrackedProcess] = set()
        self._launched: set[TrackedProcess] = set(tracks.processes.values())
        self.due, self._calm_due = 0, time.monotonic_ns() + _CALM_EVERY
        line.setblocking(False)

    def check_all(self) -> None:
        now, tracks = time.monotonic_ns(), self._tracks
        if now < self.due:
            return
        watched = [each for each in tracks.processes.values() if self._is_watched(each, now)]
        for trigger, checks in self._checks.items():
            if now < self._due[trigger]:
                continue
            self._due[trigger] = now + trigger.period
            for process in checks.keys() - watched:
                if not checks[process].alarm or now - checks[process].checked > _DYING:
                    self._stop_checking(checks, process)
            for process in watched:
                if process not in checks:
                    checks[process] = _Check(CONDITIONS[trigger.kind](process.pid, trigger), now)
                self._check(process, trigger, now)
        self.due = min(self._due.values(), default=now + _AWAY)
        if now >= self._calm_due and self._is_calm(now):
            self._calm_due = now + _CALM_EVERY
            self._send(None)
        # Firefox's own samples of a process are lost if it never answers again.
        stalls = (checks for trigger, checks in self._checks.items() if trigger.kind == "stall")
        wanted = {process for checks in stalls for process, check in checks.items() if check.alarm}
        if self._awaits_exits and tracks.job.engine == "perf":  # polling would cost all day
            wanted.update(watched)
        for process in wanted | self._sampled:
            tracks.sample_main(process, process in wanted)
        self._sampled = wanted

    def ended(self, process: TrackedProcess) -> None:
        self._launched.discard(process)
        status, is_target = process.info.exit_status, process.pid == self._tracks.job.pid
        for checks in (each for each in self._checks.values() if process in each):
            # A Firefox child that ends in good order was writing out its profile.
            self._stop_checking(
                checks, process, status == 0 and not is_target and self._tracks.job.gecko
            )
        # Any program's helpers may fail as a matter of course, but Firefox's do not.
        may_fail = not (is_target or (self._tracks.job.gecko and process.info.has_threads))
        if not is_orderly_exit(process.info.kind, status) and not (may_fail and (status or 0) >= 0):
            now = time.monotonic_ns()
            self._send(Alarm(next(self._numbers), EXIT, process.info.ids, now, now, status))

    def close(self) -> None:
        for checks in self._checks.values():
            for process in list(checks):
                self._stop_checking(checks, process)
        self._line.close()

    def _is_calm(self, now: int) -> bool:
        checks = (check for each in self._checks.values() for check in each.values())
        return not any(check.condition.is_building_up(now) for check in checks if not check.alarm)

    def _is_watched(self, process: TrackedProcess, now: int) -> bool:
        main, tracks = process.main, self._tracks
        if not (main and main.recorded and main.info.end is None) or tracks.paused:
            return False
        if tracks.job.gecko and process not in self._launched:
            # A child's launch is no stall, and Firefox records it only from this thread's start.
            has_begun = any(each.os_name == "ProfilerChild" for each in process.threads.values())
            if has_begun or now - main.info.start > LAUNCH:
                self._launched.add(process)
        return not tracks.job.gecko or (process in self._launched and process.info.has_threads)

    def _check(self, process: TrackedProcess, trigger: Trigger, now: int) -> None:
        check = self._checks[trigger][process]
        before = check.checked
        condition, is_stall = check.condition, trigger.kind == "stall"
        condition.look(before, now)
        if is_stall and (condition.since is not None or check.alarm):
            if procfs.is_exiting(process.pid) or not (
                stat := procfs.stat(process.pid, process.pid)
            ):
                return
            # It was suspended: by Ctrl-Z or SIGSTOP, or with the whole machine.
            if stat.state == "T" or (now - before > _AWAY and not check.alarm):
                condition.since = condition.since and now
        if check.alarm and check.alarm.start != condition.since:
            self._end(check, now)
        check.checked = now
        # A stall may have begun, and may yet end, between two checks.
        doubt = 3 * trigger.period // 2 if is_stall else 0
        since = condition.since
        if not check.alarm and since is not None and now - since + doubt >= trigger.lasts:
            check.alarm = Alarm(next(self._numbers), trigger, process.info.ids, since)
            check.alarm.value = condition.value
            self._send(check.alarm)

    def _stop_checking(
        self, checks: dict[TrackedProcess, _Check], process: TrackedProcess, is_void: bool = False
    ) -> None:
        check = checks.pop(process)
        check.condition.close()
        if check.alarm and is_void and check.alarm.trigger.kind == "stall":
            check.checked = check.alarm.start
        self._end(check, check.checked)

    def _end(self, check: _Check, now: int) -> None:
        if check.alarm:
            check.alarm.end = (check.checked + now) // 2
            self._send(check.alarm)
        check.alarm = None

    def _send(self, alarm: Alarm | None) -> None:
        text = msgspec.json.encode(alarm) if alarm else b""
        with contextlib.suppress(OSError):  # the recording outlives a `watch` that was killed
            self._line.sendall(text + b"\n", socket.MSG_NOSIGNAL)
