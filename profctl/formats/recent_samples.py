"""Keeps samples that have been read, since several findings ask for the same thread's.

Working out a thread's states is the largest part of a report. The result depends on the window
only where an edge of it falls among the samples, so most windows can share one result.
"""

from collections.abc import Callable, Hashable

from profctl.profile.model import Thread
from profctl.profile.samples import Samples, Window

_MOST_ROWS = 1_500_000  # about 60 MB


class RecentSamples:
    def __init__(self, stopped: float | None) -> None:
        """Nearly every window ends when the recording `stopped`, so that is always an edge."""
        self._stopped = stopped
        self._kept: dict[Hashable, Samples] = {}  # the oldest first
        self._rows = 0

    def get(
        self, thread: Thread, window: Window, read: Callable[[list[float]], Samples]
    ) -> Samples:
        """`read` is given the times across which it must not join samples."""
        span = thread.source.bounds(thread)
        wanted = window if self._stopped is None else (*window, self._stopped)
        edges = sorted({edge for edge in wanted if span and span.start <= edge < span.end})
        # A wait is known by the functions in its stack, so new names may change it.
        names = thread.stacks.times_renamed
        key = (thread, *edges, names, *thread.process.pauses, id(thread.added_kernel_record))
        if (samples := self._kept.get(key)) is None:
            samples = read(edges)
            # The newest make room. Threads are read in the same order each time, so dropping the
            # oldest would drop each one just before it is wanted again.
            while self._kept and self._rows + len(samples) > _MOST_ROWS:
                _, dropped = self._kept.popitem()
                self._rows -= len(dropped)
            self._kept[key] = samples
            self._rows += len(samples)
        return samples
