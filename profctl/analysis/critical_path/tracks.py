"""What the walk needs to know of one thread."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from profctl.analysis.markers.index import MarkerIndex
from profctl.analysis.time.sleeps import Sleep, find_sleeps
from profctl.profile.causes import NO_CAUSE
from profctl.profile.marker_text import is_request
from profctl.profile.model import Thread
from profctl.profile.samples import ALL_TIME, State, Window, joined
from profctl.profile.stacks import NO_STACK

MESSAGE, TIMEOUT, FRAME = "IPC", "setTimeout callback", "RefreshDriverTick"


class Track:
    def __init__(self, thread: Thread, shortest_sleep: float) -> None:
        """A sleep that is shorter counts as part of the work around it."""
        self.thread = thread
        self.samples = samples = thread.samples(ALL_TIME)
        end, lengths = np.asarray(samples.end), samples.lengths
        self.life = Window(samples.start, float(end[-1]) if len(end) else samples.start)
        state = np.asarray(samples.state)
        self._run_starts = (end - lengths)[(state == State.RUNNING) & (lengths > 0)]

        is_unknown = state == State.UNKNOWN
        unknown = zip((end - lengths)[is_unknown].tolist(), end[is_unknown].tolist(), strict=True)
        holes = [Sleep(*span, State.UNKNOWN, NO_STACK, NO_CAUSE) for span in joined(unknown)]
        sleeps = [*find_sleeps(samples, thread.stacks), *holes]
        long = (each for each in sleeps if each.duration >= shortest_sleep)
        self._sleeps = sorted(long, key=lambda each: each.start)

    def sleeps_before(self, time: float) -> Iterator[Sleep]:
        """The latest first. Time that was not recorded is among them, in the state UNKNOWN."""
        count = bisect_left(self._sleeps, time, key=lambda each: each.start)
        return (self._sleeps[index] for index in reversed(range(count)))

    def resumed(self, sleep: Sleep) -> float:
        """When it had a CPU again."""
        index = np.searchsorted(self._run_starts, sleep.end - 1e-6)
        return float(self._run_starts[index]) if index < len(self._run_starts) else sleep.end

    @cached_property
    def markers(self) -> MarkerIndex:
        """Those that can tell why it woke."""
        names = (MESSAGE, TIMEOUT, FRAME)
        return MarkerIndex(self.thread.markers(lambda name, _: name in names or is_request(name)))
