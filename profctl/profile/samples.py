"""A thread's time: samples that follow each other with no gap, each in exactly one state."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, repeat
from operator import sub
from typing import Any, NamedTuple

Column = Any  # a numpy array; or an `array.array`, so that saving a recording needs no numpy


class State(IntEnum):
    RUNNING = 0
    RUNNABLE = 1  # ready to run, and waiting for a CPU
    BLOCKED = 2
    IDLE = 3  # waiting for work
    UNKNOWN = 4


ACTIVE = (State.RUNNING, State.RUNNABLE)
WAITING = (State.BLOCKED, State.IDLE)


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

    def __len__(self) -> int:
        return len(self.end)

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
        part = Samples(max(began, window.start), end, cpu, state, stack, count, self.spacing)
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
