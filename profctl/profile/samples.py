"""A thread's time: samples that follow each other with no gap, each in exactly one state."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain, repeat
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
_ROUNDING = 1e-6  # added before rounding down, so that 2.9999999 samples are 3


class Window(NamedTuple):
    """The milliseconds after `start`, up to and including `end`."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start

    def touches(self, start: float, end: float) -> bool:
        return self.start <= end and start <= self.end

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
    is_exact: bool = False  # its times are measured, and it has no stacks that a cut could misplace

    def __len__(self) -> int:
        return len(self.end)

    @property
    def lengths(self) -> Column:
        import numpy as np

        edges = np.concatenate(([self.start], self.end))
        return edges[1:] - edges[:-1]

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
        ends = memoryview(self.end)  # it gives Python's own floats, which are quicker than numpy's
        if not ends or (window.start <= self.start and ends[-1] <= window.end):
            return self
        first = bisect_right(ends, window.start)
        first_start = self._start_of(first)
        start = max(first_start, window.start)
        stop = bisect_right(ends, window.end)
        # The sample that ends after the window belongs to it too, if it begins inside.
        if stop < len(ends) and max(start, self._start_of(stop)) < window.end:
            stop += 1
        rows = slice(first, stop)
        # Cutting changes these three.
        end, count = copy(self.end[rows]), copy(self.count[rows])
        cpu = None if self.cpu is None else copy(self.cpu[rows])
        state, stack = self.state[rows], self.stack[rows]
        part = replace(self, start=start, end=end, cpu=cpu, state=state, stack=stack, count=count)
        if stop > first:
            part._cut(0, Window(first_start, ends[first]), window)
        if stop > first + 1:
            part._cut(-1, Window(ends[stop - 2], ends[stop - 1]), window)
        return part

    def _start_of(self, row: int) -> float:
        return float(self.end[row - 1]) if row else self.start

    def _cut(self, row: int, whole: Window, window: Window) -> None:
        """Leaves the part that is inside the window, of a sample that lasted for `whole`."""
        is_inside = window.start <= whole.start and whole.end <= window.end
        if is_inside or not whole.duration:
            return
        share_before = max(0, window.start - whole.start) / whole.duration
        share_inside = whole.overlap(window) / whole.duration
        if self.cpu is not None:
            self.cpu[row] *= share_inside
        # The recorder's samples are spread evenly over it, and the last is at its end.
        count = int(self.count[row])
        count_before = int(count * share_before + _ROUNDING)
        count_until_end = int(count * (share_before + share_inside) + _ROUNDING)
        self.count[row] = count_until_end - count_before
        self.end[row] = min(whole.end, window.end)

    def only(self, windows: Sequence[float], interval: float) -> "Samples":
        """The time outside `windows`, given as their `edges`, becomes LEFT_OUT.

        A stack is known only at a sample's end, so a short sample is kept or left out whole. A
        long one is cut into pieces at the edges inside it, and so is each one if `is_exact`.
        """
        import numpy as np

        if not len(self):
            return self
        edges = np.asarray(windows)
        bounds = np.append(self.start, self.end)
        lengths = np.diff(bounds)
        cuts = edges[(bounds[0] < edges) & (edges < bounds[-1])]
        cut_rows = np.searchsorted(bounds, cuts) - 1
        longest_whole = 0 if self.is_exact else 2 * max(interval, self.spacing or 0)
        is_long = lengths[cut_rows] > longest_whole
        cuts, cut_rows = cuts[is_long], cut_rows[is_long]

        # For each piece: its end, its sample, and how far through that sample it ends and begins.
        end = np.insert(bounds[1:], cut_rows, cuts)
        row = np.insert(np.arange(len(self)), cut_rows, cut_rows)
        share_at_cuts = (cuts - bounds[cut_rows]) / lengths[cut_rows]
        share_at_end = np.insert(np.ones(len(self)), cut_rows, share_at_cuts)
        is_first_piece = np.diff(row, prepend=-1) != 0
        share_at_start = np.where(is_first_piece, 0, np.roll(share_at_end, 1))

        is_kept = np.searchsorted(edges, end) % 2 == 1
        cpu = None
        if self.cpu is not None:
            cpu = np.where(is_kept, np.asarray(self.cpu)[row] * (share_at_end - share_at_start), 0)
        count = np.where(is_kept, np.asarray(self.count)[row], 0)
        count_at_start = (count * share_at_start + _ROUNDING).astype(int)
        count_at_end = (count * share_at_end + _ROUNDING).astype(int)
        return replace(
            self,
            end=end,
            cpu=cpu,
            state=np.where(is_kept, np.asarray(self.state)[row], LEFT_OUT),
            stack=np.asarray(self.stack)[row],
            count=count_at_end - count_at_start,
        )


def is_one_of(column: Column, values: Sequence[int]) -> Column:
    """As `numpy.isin`, which takes many times as long for a few values."""
    found = column == values[0]
    for value in values[1:]:
        found |= column == value
    return found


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
    """The start and end of each, once they are joined.

    A time is inside one of them if an odd number of these edges come before it.
    """
    return array("d", chain.from_iterable(joined(spans)))
