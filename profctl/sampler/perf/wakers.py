"""Who ended a wait: the kernel says so with privilege, and without it can sometimes be known.

Without privilege, a wait on a futex that is private to a process can only be ended by one of that
process's threads, by its timeout or by a signal. If just one other thread had a CPU as it ended,
and it was neither of the last two, then that thread is the waker.
"""

import contextlib
import ctypes
import os
import re
import sys
from collections import deque
from typing import NamedTuple

from profctl.profile.causes import INTERRUPT, Waker
from profctl.sampler.perf.switches import CpuState, Switches
from profctl.sampler.tracks import Tracks
from profctl.settings.threads import known_threads
from profctl.system import procfs
from profctl.timeline.kernel.facts import Wake

_FSOPEN, _FSCONFIG, _FSMOUNT, _CREATE = 430, 431, 432, 6
_FIRST_NAMESPACE = "pid:[4026531836]"
_SLACK = 1_000_000  # from a wake-up until its thread is on a run queue, and more
_PROFILERS_SIGNAL = 5_000_000  # Firefox's profiler interrupts a wait only this soon after it began


def find_tracepoint() -> tuple[int, int]:
    """The id of `sched_waking`, and where its records have the woken thread. Zeros if unknown."""
    if procfs.link("/proc/self/ns/pid") != _FIRST_NAMESPACE:  # it has the host's ids
        return 0, 0
    path = "events/sched/sched_waking/format"
    text = procfs.read(f"/sys/kernel/tracing/{path}")
    if not text:  # a mount that is attached nowhere changes nothing for anyone else
        call = ctypes.CDLL(None).syscall
        context = call(_FSOPEN, b"tracefs", 1)
        call(_FSCONFIG, context, _CREATE, None, None, 0)
        mount = call(_FSMOUNT, context, 1, 0)
        text = procfs.read(f"/proc/self/fd/{mount}/{path}")
        for descriptor in (context, mount):
            with contextlib.suppress(OSError):
                os.close(descriptor)
    found = re.search(rb"ID: (\d+).* pid;\s+offset:(\d+)", text, re.DOTALL)
    return (int(found[1]), int(found[2])) if found else (0, 0)


class LocalWait(NamedTuple):
    """A futex wait that, until its deadline, only a thread of the same process can end."""

    seen: int
    deadline: int
    queued: int  # the thread's counter, during the wait
    address: int
    value: int


class Wakers:
    def __init__(self, tracks: Tracks, switches: Switches) -> None:
        self._tracks, self._kernel, self._states = tracks, tracks.kernel, switches.states
        self._profiler = set(known_threads().profiler if tracks.job.beside_firefox else ())
        self._traced: dict[CpuState, tuple[int, Waker]] = {}  # the last wake-up that was sent
        self.local_waits: dict[CpuState, LocalWait] = {}
        self._lately_ended: deque[CpuState] = deque(maxlen=8)

    def traced(self, time: int, waker_tid: int, woken_tid: int, in_interrupt: bool) -> None:
        state = self._states.get(woken_tid)
        if not (state and state.thread.recorded):
            return
        if in_interrupt or not waker_tid:
            waker = INTERRUPT
        elif known := self._tracks.threads.get(waker_tid):
            waker = known.as_waker
        else:
            stat = self._kernel.stat(waker_tid, waker_tid)
            waker = Waker(stat.name if stat else f"tid {waker_tid}", 0, waker_tid)
        self._traced[state] = time, waker

    def woke(self, state: CpuState, now: int) -> None:
        """It has a CPU again, after a sleep."""
        sent, waker = self._traced.pop(state, (None, None))
        if sent is not None and sent < state.left_cpu - _SLACK:  # it was for an earlier sleep
            sent, waker = None, None
        wait = self.local_waits.get(state)
        if wait and wait.seen <= now:
            del self.local_waits[state]
            if waker is None and state.left_cpu <= wait.seen and now < wait.deadline:
                waker = self._only_candidate(state, now, wait)
        if waker:
            wake = Wake(now, waker, state.left_cpu, state.awake_since, sent)
            self._tracks.facts_of(state.thread).wakes.append(wake)

    def ended(self, state: CpuState) -> None:
        self._traced.pop(state, None)
        self.local_waits.pop(state, None)
        self._lately_ended.append(state)

    def _only_candidate(self, state: CpuState, now: int, wait: LocalWait) -> Waker | None:
        thread = state.thread
        if self._profiler and now - state.left_cpu < _PROFILERS_SIGNAL:
            return None
        if (reading := self._kernel.reading(thread.pid, thread.tid)) is None:
            return None
        earliest = now - (reading.queued - wait.queued) - _SLACK
        siblings = [self._states[tid] for tid in thread.process.threads if tid in self._states]
        siblings += [each for each in self._lately_ended if each.thread.process is thread.process]
        candidates = [
            other
            for other in siblings
            if other.running_since is not None or other.left_cpu >= earliest
            if other is not state and other.thread.info.name not in self._profiler
        ]
        if len(candidates) != 1:
            return None
        # A signal ends such a wait too. A waker changes the futex's word, or is done and sleeps.
        other = candidates[0]
        word = int.from_bytes(self._kernel.memory(thread.tid, wait.address, 4), sys.byteorder)
        if word != wait.value or other.is_asleep or other.thread.info.end:
            return other.thread.as_waker
        stat = self._kernel.stat(thread.pid, other.thread.tid)
        return other.thread.as_waker if stat and stat.state != "R" else None
