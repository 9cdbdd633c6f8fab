"""Where a blocked thread waits, read from /proc without waking or stopping it."""

import time

from profctl.formats.spool.records import Stack
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Thread
from profctl.sampler.unwind.space import with_current_mappings
from profctl.system import procfs

LARGEST_COPY = 1 << 20
_FIRST_COPY = 16 << 10
_SHORTEST_PAUSE = 20_000_000
_LONGEST_ROUND = 10_000_000
_PAUSE_PER_WORK = 10  # so looking takes at most a tenth of a core


class WaitWatcher:
    """Looks once at each wait that is still going on when its turn comes."""

    def __init__(self, recorder: Recorder) -> None:
        self._tracks = tracks = recorder.tracks
        self._due = 0
        self._allowed = True
        try:
            open(f"/proc/{tracks.job.pid}/mem", "rb").close()
        except PermissionError:
            self._allowed = False
        except OSError:
            pass
        if not self._allowed and tracks.job.takes_stacks:
            from profctl.sampler.access import missing_waits

            recorder.warn(missing_waits(tracks.job.pid))

    def look(self, everywhere: bool = False) -> None:
        tracks = self._tracks
        began, cpu = time.monotonic_ns(), time.thread_time_ns()
        if not tracks.unlooked or (began < self._due and not everywhere) or tracks.paused:
            return
        for thread in list(tracks.unlooked):
            del tracks.unlooked[thread]
            now = time.monotonic_ns()
            if self._allowed and thread.is_waiting and (stack := self._stack(thread)):
                thread.wait_stack = stack
                thread.waits.append((now, stack))
                tracks.active.add(thread)
            if now - began > _LONGEST_ROUND and not everywhere:
                break
        self._due = began + max(_SHORTEST_PAUSE, (time.thread_time_ns() - cpu) * _PAUSE_PER_WORK)

    def _stack(self, thread: Thread) -> Stack | None:
        if self._tracks.job.engine == "perf":
            return waiting_stack(thread)
        return with_current_mappings(thread.process.space, lambda: waiting_stack(thread))


def waiting_stack(thread: Thread) -> Stack | None:
    """None if it is running, or woke while its stack was being read."""
    path = f"/proc/{thread.process.pid}/task/{thread.tid}/syscall"
    call = procfs.read(path)
    if call.count(b" ") < 2:
        return None
    sp, pc = (int(word, 16) for word in call.split()[-2:])
    space, walker = thread.process.space, thread.walker
    if not pc:
        return None
    if walker is None or space.architecture is None:
        return (space.frame(pc),)
    layout = {space.architecture.sp: 0, space.architecture.pc: 1}
    size = walker.top - sp if 0 < walker.top - sp <= LARGEST_COPY else _FIRST_COPY
    while True:
        copy = procfs.memory(thread.tid, sp, size)
        if procfs.read(path) != call:
            return None
        stack = walker.walk(space, layout, (sp, pc), copy)
        if not walker.ran_out or len(copy) < size or size >= LARGEST_COPY:
            return stack
        size = max(size * 4, _FIRST_COPY)
