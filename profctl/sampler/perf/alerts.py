"""Wakes the sampler when a recorded thread is switched, so that it sees even a short wait.

With privilege, each switch also brings the thread's stack, and each wake-up names its waker.
"""

import contextlib
import fcntl
import os
import time
from dataclasses import dataclass, field

from profctl.sampler.perf import events
from profctl.sampler.perf.rings import Rings, attach
from profctl.sampler.tracks import TrackedThread, Tracks
from profctl.sampler.waits import Budget
from profctl.settings.threads import ThreadFilter, known_threads

_SWITCHES = events.attributes(events.DUMMY, events.EXCLUDE_KERNEL | events.SWITCHES)
_COPY = 32 << 10
_MOST_TRACED = 64  # threads: each wake-up on the machine is held against each one's filter
# A thread that sleeps more often than this goes unwatched for a while: its waits are too short.
_SHORTEST_CYCLE, _BURST, _LONGEST_MUTE = 200_000, 20_000_000, 100_000_000
_FREE_PREEMPTIONS = 4  # since its last wait
_PREEMPTION = 2_000_000  # the cycle that each further one counts as
_NEVER = 1 << 63


@dataclass
class _Events:
    descriptors: list[int] = field(default_factory=list)
    is_muted: bool = False

    def mute(self, is_muted: bool) -> None:
        if is_muted != self.is_muted:
            self.is_muted = is_muted
            for descriptor in self.descriptors:
                fcntl.ioctl(descriptor, events.DISABLE if is_muted else events.ENABLE, 0)


@dataclass
class _Alert:
    switches: _Events = field(default_factory=_Events)
    wakings: _Events = field(default_factory=_Events)
    due: int = 0
    wakes: int = 0
    preemptions: int = 0


class Alerts:
    def __init__(self, tracks: Tracks, rings: Rings, waking: int) -> None:
        """`waking` is the id of the tracepoint `sched_waking`, or 0."""
        self._tracks = tracks
        self._alerts: dict[TrackedThread, _Alert] = {}
        self._muted: set[TrackedThread] = set()
        # A thread that is muted for its preemptions may begin a wait at any time.
        self.unmute_in = _NEVER
        # It covers the looks too, and on a slow machine the wake-ups cost as much as they do.
        self._budget, self._own_cpu = Budget(1 / 2), time.thread_time_ns()
        # Firefox's version of these threads is kept, so their waits are not worth a wake-up.
        self._skipped = ThreadFilter(known_threads().default if tracks.job.beside_firefox else ())
        self._rings, self._waking, self._switch = rings, waking, _SWITCHES
        if tracks.samples_kernel and tracks.architecture:
            self._switch = events.attributes(
                events.CONTEXT_SWITCHES,
                0,
                period=1,
                sample=events.SAMPLE_REGISTERS_AND_STACK,
                registers=tracks.architecture.perf_mask,
                stack_size=_COPY * tracks.walks,
            )

    def add(self, thread: TrackedThread) -> None:
        if thread not in self._alerts and not self._skipped.matches(thread.info.name, 0):
            alert = self._alerts[thread] = _Alert(wakes=thread.wakes)
            with contextlib.suppress(OSError):  # its longer waits are still seen
                alert.switches = _Events(attach(self._switch, thread.tid, self._rings.alerts, True))
                if self._waking and len(self._alerts) <= _MOST_TRACED:
                    self._trace_wakes(thread.tid, alert)

    def _trace_wakes(self, tid: int, alert: _Alert) -> None:
        """It fires in the waker, which may be any task. The filter keeps this thread's own."""
        opened = attach(events.tracepoint(self._waking), -1, self._rings.switches, True)
        alert.wakings = _Events(opened)
        for descriptor in opened:
            fcntl.ioctl(
                descriptor, events.SET_FILTER, b"pid == %d || common_pid == %d\0" % (tid, tid)
            )
            fcntl.ioctl(descriptor, events.ENABLE, 0)

    def preempted(self, thread: TrackedThread, now: int) -> None:
        """On a shared core, a thread's return wakes the sampler, which may preempt it again."""
        if not self._tracks.samples_kernel and (alert := self._alerts.get(thread)):
            alert.preemptions += 1
            if alert.preemptions > _FREE_PREEMPTIONS:
                alert.due = max(alert.due, now - _BURST) + _PREEMPTION
                self._muted.add(thread)  # `update` decides

    def update(self, was_alerted: bool) -> None:
        """Follow the threads that have waited, and go quiet while that costs too much."""
        now, before, self._own_cpu = time.monotonic_ns(), self._own_cpu, time.thread_time_ns()
        if was_alerted:
            self._budget.charge(self._own_cpu - before)
        self.unmute_in = _NEVER
        for thread in [*self._tracks.new_waits, *self._muted]:
            if thread.info.sampled:
                self.add(thread)
            if alert := self._alerts.get(thread):
                cycles, alert.wakes = thread.wakes - alert.wakes, thread.wakes
                alert.preemptions *= not cycles
                alert.due = max(alert.due, now - _BURST) + cycles * _SHORTEST_CYCLE
                alert.due = min(alert.due, now + _LONGEST_MUTE)
                if alert.preemptions > _FREE_PREEMPTIONS and alert.due > now:
                    self.unmute_in = min(self.unmute_in, alert.due - now)
                # A waking's record is small and wakes nobody, so the budget does not cover it.
                alert.wakings.mute(alert.due > now or self._tracks.paused)
                alert.switches.mute(alert.wakings.is_muted or self._budget.is_spent)
                (self._muted.add if alert.switches.is_muted else self._muted.discard)(thread)

    def remove(self, thread: TrackedThread) -> None:
        self._muted.discard(thread)
        alert = self._alerts.pop(thread, _Alert())
        for descriptor in (*alert.switches.descriptors, *alert.wakings.descriptors):
            os.close(descriptor)
