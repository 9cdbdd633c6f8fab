"""Where a blocked thread waits, read from /proc without waking or stopping it."""

import time
from functools import partial

from profctl.formats.spool.records import Stack
from profctl.sampler.access import missing_waits
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.unwind.space import with_current_mappings
from profctl.system import procfs

LARGEST_COPY = 1 << 20
_FIRST_COPY = 16 << 10
_LONGEST_ROUND = 10_000_000


class Budget:
    """Allows some work a tenth of a core over time, and a burst of 50 ms at once."""

    def __init__(self) -> None:
        self._due = 0

    @property
    def is_spent(self) -> bool:
        return time.monotonic_ns() < self._due

    def charge(self, cpu: int) -> None:
        self._due = max(self._due, time.monotonic_ns() - 500_000_000) + 10 * cpu


class WaitWatcher:
    """Looks once at each wait that is still going on when its turn comes."""

    def __init__(self, recorder: Recorder) -> None:
        self._tracks = tracks = recorder.tracks
        self._budget = Budget()
        alive = (tid for tid, _ in procfs.live_threads(tracks.job.pid))
        self.allowed = all(map(procfs.may_read_memory, [*alive][:1]))
        if not self.allowed and tracks.job.takes_stacks:
            recorder.warn(missing_waits(tracks.job.pid))

    def look(self, everywhere: bool = False) -> None:
        tracks = self._tracks
        if not tracks.new_waits or (self._budget.is_spent and not everywhere) or tracks.paused:
            return
        began, cpu = time.monotonic_ns(), time.thread_time_ns()
        for thread in list(tracks.new_waits):
            del tracks.new_waits[thread]
            if self.allowed and thread.is_waiting:
                self._look_at(thread)
            if time.monotonic_ns() - began > _LONGEST_ROUND and not everywhere:
                break
        self._budget.charge(time.thread_time_ns() - cpu)

    def _look_at(self, thread: TrackedThread) -> None:
        call = procfs.system_call(thread.process.pid, thread.tid)
        now = time.monotonic_ns()  # it was in that call before this, and is checked again after
        thread.queued_lately = (procfs.schedstat(thread.process.pid, thread.tid) or (0, 0))[1]
        unwind = partial(waiting_stack, thread, call)
        knows_mappings = self._tracks.job.engine == "perf"
        stack = unwind() if knows_mappings else with_current_mappings(thread.process.space, unwind)
        if stack:
            thread.wait_stack = stack
            thread.waits.append((now, stack))
            self._tracks.active.add(thread)


def waiting_stack(thread: TrackedThread, call: list[int]) -> Stack | None:
    """None if it is running, or left `call` while its stack was being read."""
    if not call or not call[-1]:
        return None
    space, walker, (sp, pc) = thread.process.space, thread.walker, call[-2:]
    size = walker.top - sp if walker and 0 < walker.top - sp <= LARGEST_COPY else _FIRST_COPY
    while True:
        copy = procfs.memory(thread.tid, sp, size) if walker else b""
        if procfs.system_call(thread.process.pid, thread.tid) != call:
            return None
        if walker is None or space.architecture is None:
            return (space.frame(pc),)
        stack = walker.walk(
            space, {space.architecture.sp: 0, space.architecture.pc: 1}, (sp, pc), copy
        )
        if not walker.ran_out or len(copy) < size or size >= LARGEST_COPY:
            return stack
        size = max(size * 4, _FIRST_COPY)
