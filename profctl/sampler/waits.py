"""Where a blocked thread waits and for what, read from /proc without waking or stopping it."""

import time
from collections.abc import Callable
from functools import partial

from profctl.formats.spool.records import Stack
from profctl.sampler import calls
from profctl.sampler.access import missing_waits
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.unwind.space import with_current_mappings
from profctl.system import procfs

LARGEST_COPY = 1 << 20
_MOST_CALLS, _PERIOD = 1000, 200_000_000
_FIRST_COPY = 16 << 10
_MANY_WAKES, _RECOUNT = 100, 10_000_000  # counting at each of many waits costs a fifth of a look
_LONGEST_ROUND, _COUNT_EVERY = 10_000_000, 50_000_000


class Budget:
    """Allows some work `share` of a core over time, and 200 ms of that share at once."""

    def __init__(self, share: float) -> None:
        self._share, self._due = share, 0.0

    @property
    def is_spent(self) -> bool:
        return time.monotonic_ns() < self._due

    def charge(self, cpu: int) -> None:
        now = time.monotonic_ns()  # one large cost, such as a new library, is soon forgiven
        self._due = min(max(self._due, now - _PERIOD) + cpu / self._share, now + _PERIOD)


class WaitWatcher:
    """Looks once at each wait that is still going on when its turn comes."""

    def __init__(self, recorder: Recorder) -> None:
        self._tracks = tracks = recorder.tracks
        self._budget, self._counted = Budget(1 / 4), 0
        self.on_seen: Callable[[TrackedThread, list[int]], None] = lambda thread, call: None
        alive = (tid for tid, _ in procfs.live_threads(tracks.job.pid))
        self.allowed = all(map(procfs.may_read_memory, [*alive][:1]))
        if not self.allowed and tracks.job.takes_stacks and not tracks.samples_kernel:
            recorder.warn(missing_waits(tracks.job.pid))

    def look(self, everywhere: bool = False) -> None:
        tracks, began = self._tracks, time.monotonic_ns()
        if (self._budget.is_spent and not everywhere) or tracks.paused:
            return
        cpu, seen = time.thread_time_ns(), []
        for thread in reversed([*tracks.new_waits]):  # the newest may be about to end
            del tracks.new_waits[thread]
            if self.allowed and thread.is_waiting:
                self._look_at(thread)
            if thread.wakes < _MANY_WAKES or began - thread.counted > _RECOUNT:
                seen.append(thread)
            if time.monotonic_ns() - began > _LONGEST_ROUND and not everywhere:
                break
        if began - self._counted > _COUNT_EVERY:
            seen, self._counted = [each for each in tracks.active if each.recorded], began
        for thread in seen:
            thread.read_counts()
        self._budget.charge(time.thread_time_ns() - cpu)

    def _look_at(self, thread: TrackedThread) -> None:
        pid, tid, has_switches = thread.process.pid, thread.tid, self._tracks.job.engine == "perf"
        if not (call := procfs.system_call(pid, tid)) or not call[-1]:
            return
        now = time.monotonic_ns()  # it was in that call before this, and is checked again after
        self.on_seen(thread, call)
        waited_on = calls.waited_on(thread, call)
        deadline = calls.local_deadline(thread, call, thread.last_ran) if has_switches else 0
        queued = procfs.schedstat(pid, tid) if deadline else None
        if thread.info.sampled and not thread.wait_stack:
            unwind, space = partial(waiting_stack, thread, call), thread.process.space
            if not (stack := unwind() if has_switches else with_current_mappings(space, unwind)):
                return
            thread.wait_stack = stack
            thread.waits.append((now, stack))
        elif procfs.system_call(pid, tid) != call:
            return
        thread.wait_object, thread.local_wait = (
            waited_on,
            queued and (now, deadline, queued[1], call),
        )
        thread.objects.append((now, waited_on))
        if thread.wait_stack and len(thread.calls) < _MOST_CALLS:
            # A wrapper such as `syscall` can make several calls from one stack.
            known = thread.calls.get(thread.wait_stack, call)
            is_same = known is not None and known[0] == call[0]
            thread.calls[thread.wait_stack] = (call[0], waited_on) if is_same else None
        self._tracks.active.add(thread)


def waiting_stack(thread: TrackedThread, call: list[int]) -> Stack | None:
    """None if it left `call` while its stack was being read."""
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
