"""A thread's sleeps, each from when it stopped until it went on.

The samples have one sleep in many rows: Firefox's samples cut it, and Firefox's profiler wakes a
sleeping thread for a moment to take its stack. Here those rows are one sleep again.
"""

from typing import NamedTuple

import numpy as np

from profctl.profile.causes import Cause, WaitKind
from profctl.profile.samples import ASLEEP, Samples, State, Window, is_one_of
from profctl.profile.stacks import Stacks
from profctl.settings.threads import known_threads

_STATES = tuple(State)  # by number; much quicker than `State(number)`
_EDGE_MS = 5
_PROFILERS_WAKE_MS = 1  # for which its signal lets a sleeping thread run
_PROFILERS_HOLD_MS = 20  # for which it can hold a running thread, on a busy machine


class Sleep(NamedTuple):
    start: float
    end: float
    state: State  # of its longest row, as is the stack
    stack: int
    cause: Cause  # with the waker that ended it

    @property
    def span(self) -> Window:
        return Window(self.start, self.end)

    @property
    def duration(self) -> float:
        return self.end - self.start


def find_sleeps(samples: Samples, stacks: Stacks) -> list[Sleep]:
    """In order of time. Those that are a brief part of the work around them are left out."""
    lengths = samples.lengths
    rows = np.flatnonzero(is_one_of(np.asarray(samples.state), ASLEEP) & (lengths > 0))
    columns = (samples.end, lengths, samples.state, samples.stack)
    asleep = zip(*(np.asarray(column)[rows].tolist() for column in columns), strict=True)
    profiler = set(known_threads().profiler)
    found: list[Sleep] = []
    longest_row = 0.0
    for end, length, state, stack in asleep:
        row = Sleep(end - length, end, _STATES[state], stack, stacks.cause(stack))
        if not (found and _goes_on(found[-1], row, profiler)):
            found.append(row)
            longest_row = length
            continue
        before = found[-1]
        longest = row if length > longest_row else before
        longest_row = max(longest_row, length)
        cause = longest.cause
        if cause.waker != row.cause.waker:
            cause = cause._replace(waker=row.cause.waker)
        found[-1] = Sleep(before.start, end, longest.state, longest.stack, cause)
    return [each for each in found if not _is_brief(each, profiler)]


def _goes_on(before: Sleep, row: Sleep, profiler: set[str]) -> bool:
    gap, waker = row.start - before.end, before.cause.waker
    if gap < 1e-6:
        if waker is not None:
            return waker == row.cause.waker
        # A sleep's edge can have the state of a sample beside it. Two long rows are two sleeps,
        # and the work between them was too short to be seen.
        return before.state == row.state or min(before.duration, row.duration) < _EDGE_MS
    is_same_place = before.state == row.state and before.cause.kind != WaitKind.BRIEF
    return (
        is_same_place and gap < _PROFILERS_WAKE_MS and waker is not None and waker.name in profiler
    )


def _is_brief(sleep: Sleep, profiler: set[str]) -> bool:
    waker = sleep.cause.waker
    if waker and waker.name in profiler:
        return sleep.state != State.IDLE and sleep.duration < _PROFILERS_HOLD_MS
    return sleep.cause.kind == WaitKind.BRIEF and waker is None
