"""Where a sleeping thread waits and for what, read from /proc without waking or stopping it.

The kernel shows a sleeping thread's system call, stack pointer and program counter, and its stack
can be read like any memory. The thread may wake at any moment, so the call is read again at the
end, and the result counts only if that is still the same.
"""

from functools import partial
from typing import NamedTuple

from profctl.formats.spool.records import Stack
from profctl.profile.stacks import NO_STACK
from profctl.sampler.access import missing_waits
from profctl.sampler.calls import CallReader, futex_of
from profctl.sampler.kernel import Kernel
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.unwind.space import with_current_mappings
from profctl.system import procfs
from profctl.timeline.kernel.facts import Wait

_FIRST_COPY, _LARGEST_COPY = 16 << 10, 1 << 20
_BURST = 200_000_000


class CpuBudget:
    """Allows some work `share` of a core over time, and 200 ms of that share at once."""

    def __init__(self, share: float, kernel: Kernel) -> None:
        self._share, self._kernel = share, kernel
        self._paid_until = 0.0

    @property
    def is_spent(self) -> bool:
        return self._kernel.now() < self._paid_until

    def charge(self, cpu: int) -> None:
        now = self._kernel.now()
        paid_until = max(self._paid_until, now - _BURST) + cpu / self._share
        # One large cost, such as reading a new library, must not hold the work up for long.
        self._paid_until = min(paid_until, now + _BURST)


class SeenWait(NamedTuple):
    fact: Wait
    call: list[int]
    stack: Stack | None


class WaitReader:
    def __init__(self, recorder: Recorder, hears_of_libraries: bool) -> None:
        """Without `hears_of_libraries`, the engine does not keep the mappings up to date."""
        self._tracks = tracks = recorder.tracks
        self._kernel, self._hears_of_libraries = tracks.kernel, hears_of_libraries
        self.calls = CallReader(tracks.kernel)
        first = next((tid for tid, _ in procfs.live_threads(tracks.job.pid)), None)
        self.is_allowed = first is None or procfs.may_read_memory(first)
        if not self.is_allowed and tracks.job.takes_stacks and not recorder.samples_kernel:
            recorder.warn(missing_waits(tracks.job.pid))

    def read(self, thread: TrackedThread, with_stack: bool) -> SeenWait | None:
        """None if the thread is not asleep, or woke meanwhile."""
        call = self._kernel.system_call(thread.pid, thread.tid)
        if not call or not call[-1]:
            return None
        now = self._kernel.now()
        kind, name, holder = self.calls.waited_for(thread, call)
        stack, index = None, NO_STACK
        if with_stack:
            unwind, space = partial(waiting_stack, self._kernel, thread, call), thread.process.space
            stack = unwind() if self._hears_of_libraries else with_current_mappings(space, unwind)
            if not stack:
                return None
            index = self._tracks.unwritten.stack_index(stack)
        elif self._kernel.system_call(thread.pid, thread.tid) != call:
            return None
        waker = holder.as_waker if holder else None
        wait = Wait(now, kind, name, call[-2], index, waker, futex_of(call), call[0])
        return SeenWait(wait, call, stack)


def waiting_stack(kernel: Kernel, thread: TrackedThread, call: list[int]) -> Stack | None:
    """None if it left `call` while its stack was being read."""
    space, walker, (sp, pc) = thread.process.space, thread.walker, call[-2:]
    size = walker.top - sp if walker and 0 < walker.top - sp <= _LARGEST_COPY else _FIRST_COPY
    while True:
        copy = kernel.memory(thread.tid, sp, size) if walker else b""
        if kernel.system_call(thread.pid, thread.tid) != call:
            return None
        if walker is None or space.architecture is None:
            return (space.frame(pc),)
        known_registers = {space.architecture.sp: 0, space.architecture.pc: 1}
        stack = walker.walk(space, known_registers, (sp, pc), copy)
        if not walker.ran_out or len(copy) < size or size >= _LARGEST_COPY:
            return stack
        size = max(size * 4, _FIRST_COPY)
