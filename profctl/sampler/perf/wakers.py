"""Who ended a wait: the kernel says so with privilege, and without it can sometimes be known."""

import contextlib
import ctypes
import os
import re
import sys

from profctl.sampler.tracks import TrackedThread, Tracks
from profctl.settings.threads import known_threads
from profctl.system import procfs

INTERRUPT = "(interrupt)"  # a timer, a disk or the network
_FSOPEN, _FSCONFIG, _FSMOUNT, _CREATE = 430, 431, 432, 6
_IN_INTERRUPT = 0x08 | 0x10 | 0x40  # a tracepoint's flags
_FIRST_NAMESPACE = "pid:[4026531836]"
_SLACK = 1_000_000  # from a wake-up until its thread is on a run queue, and more
_NOTICEABLE = 1_000_000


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


class Wakers:
    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._profiler = set(known_threads().profiler if tracks.job.beside_firefox else ())

    def traced(self, waker_tid: int, woken_tid: int, flags: int) -> None:
        threads = self._tracks.threads
        if (thread := threads.get(woken_tid)) and thread.recorded:
            if flags & _IN_INTERRUPT or not waker_tid:
                thread.waker = INTERRUPT
            else:
                stat = None if waker_tid in threads else procfs.stat(waker_tid, waker_tid)
                thread.waker = threads.get(waker_tid) or (stat.name if stat else f"tid {waker_tid}")

    def woke(self, thread: TrackedThread, now: int) -> None:
        """It has a CPU again, after a wait."""
        since, waker, thread.waker = thread.last_ran, thread.waker, None
        if thread.local_wait and thread.local_wait[0] <= now:
            (seen, deadline, queued, call), thread.local_wait = thread.local_wait, None
            if waker is None and since <= seen and now < deadline:
                waker = self._only_candidate(thread, now, queued, call)
        if waker is None or self._tracks.paused:
            return
        thread.wakers.append((since + 1, waker if isinstance(waker, str) else waker.info.name))
        if isinstance(waker, TrackedThread) and waker.info.matched and now - since >= _NOTICEABLE:
            waker.waited_for.append((since, now, thread.info.ids[-1], thread.info.name))
            self._tracks.active.add(waker)

    def _only_candidate(
        self, thread: TrackedThread, now: int, queued: int, call: list[int]
    ) -> TrackedThread | None:
        """For a wait that only its own process can end: the one other thread that had a CPU."""
        process = thread.process
        counts = procfs.schedstat(process.pid, thread.tid)
        # Firefox's profiler interrupts a wait only as it begins, so it is ruled out after that.
        if counts is None or (self._profiler and now - thread.last_ran < 5 * _NOTICEABLE):
            return None
        earliest = now - (counts[1] - queued) - _SLACK
        candidates = [
            other
            for other in (*process.threads.values(), *process.lately_ended)
            if other.running_since is not None or other.last_ran >= earliest
            if other is not thread and other.info.name not in self._profiler
        ]
        if len(candidates) != 1:
            return None
        # A signal ends such a wait too. A waker changes the futex's word, or is done and sleeps.
        other, word = candidates[0], procfs.memory(thread.tid, call[1], 4)
        stat = procfs.stat(process.pid, other.tid) if other.running_since is not None else None
        has_slept = other.is_waiting or other.info.end or (stat and stat.state != "R")
        is_changed = int.from_bytes(word, sys.byteorder) != call[3] & 0xFFFF_FFFF
        return other if has_slept or is_changed else None
