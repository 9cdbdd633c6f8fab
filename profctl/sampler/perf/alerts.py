"""Wakes the sampler when a sampled thread is switched, so that it sees even a short wait.

With privilege, each switch also brings the thread's stack, and each wake-up names its waker. All
this slows the thread a little, so it is muted while a thread switches very often, and while the
sampler has used up its share of a core.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from profctl.sampler.perf import events
from profctl.sampler.perf.rings import Rings, attach
from profctl.sampler.perf.switches import CpuState
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.waits import CpuBudget

_SWITCHES = events.attributes(events.DUMMY, events.EXCLUDE_KERNEL | events.SWITCHES)
_COPY = 32 << 10
_MOST_TRACED = 64  # threads: each wake-up on the machine is held against each one's filter
# Each sleep adds a cycle to a thread's debt of time. While that reaches into the future, it is
# muted. A quiet thread saves up one burst.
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
    muted_until: int = 0
    wakes: int = 0  # the thread's count, at the last update
    preemptions: int = 0


class Alerts:
    def __init__(self, recorder: Recorder, rings: Rings, waking: int) -> None:
        """`waking` is the id of the tracepoint `sched_waking`, or 0."""
        self._tracks = tracks = recorder.tracks
        self._kernel, self._has_privilege = tracks.kernel, recorder.samples_kernel
        self._alerts: dict[TrackedThread, _Alert] = {}
        self._muted: set[CpuState] = set()
        # A thread that is muted for its preemptions may begin a wait at any time.
        self.unmute_in = _NEVER
        # It covers reading the waits too. On a slow machine, the wake-ups cost as much as that.
        self._budget, self._own_cpu = CpuBudget(1 / 2, self._kernel), self._kernel.own_cpu_time()
        self._rings, self._waking, self._switch = rings, waking, _SWITCHES
        if self._has_privilege and tracks.architecture:
            self._switch = events.attributes(
                events.CONTEXT_SWITCHES,
                0,
                period=1,
                sample=events.SAMPLE_REGISTERS_AND_STACK,
                registers=tracks.architecture.perf_mask,
                stack_size=_COPY if tracks.walks else 0,
            )

    def add(self, thread: TrackedThread, wakes: int = 0) -> None:
        if thread in self._alerts:
            return
        alert = self._alerts[thread] = _Alert(wakes=wakes)
        with contextlib.suppress(OSError):  # its longer waits are still seen
            if self._tracks.needs_every_wait(thread):
                alert.switches = _Events(attach(self._switch, thread.tid, self._rings.alerts, True))
            if self._waking and (len(self._alerts) <= _MOST_TRACED or thread.tid == thread.pid):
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

    def preempted(self, state: CpuState, now: int) -> None:
        """On a shared core, a thread's return wakes the sampler, which may preempt it again."""
        if not self._has_privilege and (alert := self._alerts.get(state.thread)):
            alert.preemptions += 1
            if alert.preemptions > _FREE_PREEMPTIONS:
                alert.muted_until = max(alert.muted_until, now - _BURST) + _PREEMPTION
                self._muted.add(state)  # `update` decides

    def update(self, sleepers: Iterable[CpuState], was_alerted: bool) -> None:
        """Follow the threads that have slept, and mute those that cost too much."""
        now, before = self._kernel.now(), self._own_cpu
        self._own_cpu = self._kernel.own_cpu_time()
        if was_alerted:
            self._budget.charge(self._own_cpu - before)
        self.unmute_in = _NEVER
        for state in [*sleepers, *self._muted]:
            if self._tracks.needs_every_wait(state.thread):
                self.add(state.thread, state.wakes)
            alert = self._alerts.get(state.thread)
            if alert:
                self._mute_if_costly(state, alert, now)
            if alert and alert.switches.is_muted:
                self._muted.add(state)
            else:
                self._muted.discard(state)

    def _mute_if_costly(self, state: CpuState, alert: _Alert, now: int) -> None:
        cycles, alert.wakes = max(0, state.wakes - alert.wakes), state.wakes
        if cycles:
            alert.preemptions = 0
        muted_until = max(alert.muted_until, now - _BURST) + cycles * _SHORTEST_CYCLE
        alert.muted_until = min(muted_until, now + _LONGEST_MUTE)
        if alert.preemptions > _FREE_PREEMPTIONS and alert.muted_until > now:
            self.unmute_in = min(self.unmute_in, alert.muted_until - now)
        # A waking's record is small and wakes nobody, so the budget does not cover it.
        alert.wakings.mute(alert.muted_until > now or self._tracks.paused)
        alert.switches.mute(alert.wakings.is_muted or self._budget.is_spent)

    def remove(self, thread: TrackedThread) -> None:
        alert = self._alerts.pop(thread, _Alert())
        for descriptor in (*alert.switches.descriptors, *alert.wakings.descriptors):
            os.close(descriptor)
        self._muted = {state for state in self._muted if state.thread is not thread}
