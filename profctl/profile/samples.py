"""A thread's time: samples that follow each other with no gap, each in exactly one state."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain, repeat
from operator import sub
from typing import Any, NamedTuple

Column = Any  # a numpy array; or an `array.array`, so that saving a recording needs no numpy


class State(IntEnum):
    """The numbers are stored in files, so they never change."""

    RUNNING = 0
    RUNNABLE = 1  # ready to run, and waiting for a CPU
    BLOCKED = 2  # waiting for something that its work needs: a lock, a file or a reply
    IDLE = 3  # waiting for work
    UNKNOWN = 4  # not recorded
    WAITING = 5  # off the CPU, and not known to be blocked or idle


ACTIVE = (State.RUNNING, State.RUNNABLE)
ASLEEP = (State.BLOCKED, State.IDLE, State.WAITING)
LEFT_OUT = len(State)  # in place of a state: see `Samples.only`
STALL_MS = 50  # a person notices a main thread that does not answer for this long


class Window(NamedTuple):
    """The milliseconds after `start`, up to and including `end`."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start

    def overlap(self, other: "Window") -> float:
        return max(0.0, min(self.end, other.end) - max(self.start, other.start))


ALL_TIME = Window(float("-inf"), float("inf"))


@dataclass
class Samples:
    """Each sample begins where the one before it ends. Times are in milliseconds."""

    start: float
    end: Column
    cpu: Column | None  # None if it was not measured
    state: Column
    stack: Column
    count: Column  # how many of the recorder's own samples fall in it
    spacing: float | None = None  # the mean time between those, if it took them by the clock
    long_events: list[Window] | None = None  # of STALL_MS or more; None if events were not timed

    def __len__(self) -> int:
        return len(self.end)

    @property
    def lengths(self) -> Column:
        import numpy as np

        return np.diff(self.end, prepend=self.start)

    @property
    def cpu_ms(self) -> float:
        return 0.0 if self.cpu is None else sum(memoryview(self.cpu), 0.0)

    def __iter__(self) -> Iterator[tuple[float, float, float, int, int, int]]:
        """Start, end, CPU time, state, stack and count."""
        ends, *rest = [memoryview(each) for each in (self.end, self.state, self.stack, self.count)]
        cpu = repeat(0.0) if self.cpu is None else memoryview(self.cpu)
        return zip(chain([self.start], ends), ends, cpu, *rest, strict=False)

    def within(self, window: Window) -> "Samples":
        """The samples at the window's edges are cut, and their CPU time with them."""
        ends = self.end
        if not len(ends) or (window.start <= self.start and ends[-1] <= window.end):
            return self
        first, last = bisect_right(ends, window.start), bisect_right(ends, window.end)
        began = float(ends[first - 1]) if first else self.start
        is_cut = last < len(ends) and max(began, window.start) < window.end
        rows = slice(first, last + (is_cut and bisect_left(ends, window.end) == last))
        end, cpu, state, stack, count = (
            None if column is None else column[rows].__copy__()
            for column in (ends, self.cpu, self.state, self.stack, self.count)
        )
        part = Samples(max(began, window.start), end, cpu, state, stack, count)
        part.spacing, part.long_events = self.spacing, self.long_events
        for row in {0, len(part) - 1} if len(part) else ():
            whole = Window(ends[first + row - 1] if row else began, part.end[row])
            share = whole.overlap(window) / whole.duration if whole.duration else 1.0
            if part.cpu is not None:
                part.cpu[row] *= share
            # The recorder's samples are spread evenly over it, and the last is at its end.
            skipped = max(0, window.start - whole.start) / (whole.duration or 1)
            counts = (int(part.count[row] * each + 1e-6) for each in (skipped + share, skipped))
            part.end[row], part.count[row] = min(whole.end, window.end), sub(*counts)
        return part

    def only(self, windows: Sequence[float], interval: float) -> "Samples":
        """The time outside `windows`, given as their `edges`, becomes LEFT_OUT.

        A stack is known only at a sample's end, so a short sample is kept or left out whole.
        """
        import numpy as np

        if not len(self):
            return self
        edges, bounds = np.asarray(windows), np.concatenate(([self.start], self.end))
        cuts = edges[(bounds[0] < edges) & (edges < bounds[-1])]
        rows = np.searchsorted(bounds, cuts) - 1
        is_long = np.diff(bounds)[rows] > 2 * max(interval, self.spacing or 0)
        cuts, rows = cuts[is_long], rows[is_long]
        end = np.insert(bounds[1:], rows, cuts)
        whole = np.insert(np.arange(len(self)), rows, rows)  # the sample that each is part of
        done = np.insert(np.ones(len(self)), rows, (cuts - bounds[rows]) / np.diff(bounds)[rows])
        before = np.where(np.diff(whole, prepend=-1), 0, np.roll(done, 1))
        is_kept = np.searchsorted(edges, end) % 2 == 1
        count = np.asarray(self.count)[whole] * is_kept
        return replace(
            self,
            end=end,
            cpu=None
            if self.cpu is None
            else np.asarray(self.cpu)[whole] * (done - before) * is_kept,
            state=np.where(is_kept, np.asarray(self.state)[whole], LEFT_OUT),
            stack=np.asarray(self.stack)[whole],
            count=(count * done + 1e-6).astype(int) - (count * before + 1e-6).astype(int),
        )


def joined(spans: Iterable[tuple[float, float]]) -> list[Window]:
    """Sorted, and with those that touch made one."""
    found: list[Window] = []
    for start, end in sorted(spans):
        if not found or start > found[-1].end:
            found.append(Window(start, end))
        elif end > found[-1].end:
            found[-1] = Window(found[-1].start, end)
    return found


def edges(spans: Iterable[tuple[float, float]]) -> Sequence[float]:
    """The start and end of each, once they are joined."""
    return array("d", chain.from_iterable(joined(spans)))
