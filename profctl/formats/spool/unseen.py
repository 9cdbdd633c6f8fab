"""CPU time that the kernel counted for the target, but that the sampler found in no thread.

`sampler/unseen.py` says how that comes about. Where every thread was asked for, it gets tracks of
its own, so that the profile's total is right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from profctl.formats.spool.summary import UnseenCpu
from profctl.profile import stacks as model
from profctl.profile.kernel_record import Counts
from profctl.profile.model import Marker, MarkerFilter, Thread
from profctl.profile.samples import Samples, State, Window
from profctl.profile.stacks import Stacks
from profctl.timeline.rows import Rows

_RESOLUTION = 30_000_000  # the kernel gives the children's total in steps of 10 ms, twice over


class Step(NamedTuple):
    start: int
    end: int
    cpu: int


def steps(counts: Sequence[UnseenCpu], start: int, end: int) -> list[Step]:
    """Between `start` and `end`. There are none if their total is too little to tell from 0."""
    # Threads and their process are not read at the same moment, so a count can be too high for a
    # while. The true count never falls.
    lowest = [*accumulate((each.so_far for each in reversed(counts)), min)][::-1]
    found = []
    for index, each in enumerate(counts[1:]):
        cpu = max(0, lowest[index + 1]) - max(0, lowest[index])
        overlap = min(each.end, end) - max(each.start, start)
        if not each.is_paused and overlap > 0:
            part = cpu * overlap // (each.end - each.start)
            found.append(Step(max(each.start, start), min(each.end, end), part))
    return found if sum(step.cpu for step in found) >= _RESOLUTION else []


def tracks(found: Sequence[Step]) -> Iterator[list[Step]]:
    """A track holds one core's time at most, so work on several at once needs several tracks."""
    left = list(found)
    while any(step.cpu for step in left):
        track = []
        over = 0
        for step in reversed(left):  # a child's time is counted when it ends, so it came earlier
            fits = min(step.cpu + over, step.end - step.start)
            over += step.cpu - fits
            track.append(step._replace(cpu=fits))
        track.reverse()
        yield track
        left = _left_over(left, over)


def _left_over(found: Sequence[Step], cpu: int) -> list[Step]:
    """`cpu`, shared among the steps in proportion to what they had."""
    total = sum(step.cpu for step in found)
    return [step._replace(cpu=step.cpu * cpu // total) for step in found]


@dataclass
class UnseenSource:
    """Its times are nanoseconds, and `origin` is the profile's zero."""

    steps: list[Step]
    origin: int

    def stacks(self) -> Stacks:
        stacks = Stacks()
        stacks.stackless(model.UNSEEN_RUNNING)
        return stacks

    def samples(self, thread: Thread, window: Window) -> Samples:
        rows, label = Rows(self.steps[0].start), thread.stacks.stackless
        for step in self.steps:
            rows.extend(step.end - step.cpu, State.IDLE, label(model.ROOT))
            rows.extend(step.end, State.RUNNING, label(model.UNSEEN_RUNNING))
        return rows.as_samples(self.origin, thread.offset_ms)

    def markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        return iter(())

    def bounds(self, thread: Thread) -> Window | None:
        times = (self.steps[0].start, self.steps[-1].end)
        return Window(*((time - self.origin) / 1e6 + thread.offset_ms for time in times))

    def count(self, thread: Thread) -> int:
        return 0

    def counts(self) -> Counts:
        return Counts()
