"""Wakes the sampler when a recorded thread is switched, so that it sees even a short wait."""

import contextlib
import os
import select
import time

from profctl.sampler.perf import events
from profctl.sampler.perf.rings import Ring, attach
from profctl.sampler.tracks import TrackedThread, Tracks
from profctl.sampler.waits import Budget
from profctl.settings.threads import ThreadFilter, known_threads

_SWITCHES = events.attributes(events.DUMMY, events.EXCLUDE_KERNEL | events.SWITCHES)


class Alerts:
    def __init__(self, tracks: Tracks, rings: list[Ring], arrivals: select.epoll) -> None:
        self._tracks, self._rings, self._arrivals = tracks, rings, arrivals
        self._descriptors: dict[TrackedThread, list[int]] = {}
        self._budget, self._own_cpu, self._is_muted = Budget(), time.thread_time_ns(), False
        # Firefox's version of these threads is kept, so their waits are not worth a wake-up.
        self._skipped = ThreadFilter(known_threads().default if tracks.job.beside_firefox else ())

    def update(self) -> None:
        """Follow the threads that have waited, and go quiet while that costs too much."""
        for thread in self._tracks.new_waits:
            if thread not in self._descriptors:
                self._descriptors[thread] = []
                with contextlib.suppress(OSError):  # its longer waits are still seen
                    if not self._skipped.matches(thread.info.name, 0):
                        self._descriptors[thread] = attach(_SWITCHES, thread.tid, self._rings)
        before, self._own_cpu = self._own_cpu, time.thread_time_ns()
        if not self._is_muted and [ring for ring in self._rings if ring.skip()]:
            self._budget.charge(self._own_cpu - before)
        if self._is_muted != (self._budget.is_spent or self._tracks.paused):
            self._is_muted = not self._is_muted
            for ring in self._rings:
                ring.skip()
                self._arrivals.modify(ring.descriptor, 0 if self._is_muted else select.EPOLLIN)

    def remove(self, thread: TrackedThread) -> None:
        for descriptor in self._descriptors.pop(thread, ()):
            os.close(descriptor)
