"""Divides each step into states, given what the thread was doing at each sample.

Without CPU times, the whole step has the state of its sample, and no CPU time is made up.

With them, a step's CPU time is `running`. The rest is time off the CPU, and the samples at the
step's two ends say what kind:

| sample before | this sample | the step becomes                                 |
|---------------|-------------|--------------------------------------------------|
| any           | a wait      | running, and then that wait                      |
| a wait        | at work     | the wait before goes on, and then running        |
| at work       | at work     | runnable, since nothing shows a wait; then running |
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from profctl.profile.samples import ASLEEP, Samples, State, is_one_of
from profctl.profile.stacks import (
    UNSEEN_RUNNABLE,
    UNSEEN_RUNNING,
    UNSEEN_WAIT,
    Stacks,
)
from profctl.timeline.inferred.steps import Steps, is_gap, previous


class Observed(NamedTuple):
    """What a recorder's rules make of each sample."""

    steps: Steps
    state: np.ndarray  # RUNNING stands for "at work", with or without a CPU
    is_stale: np.ndarray | None = None  # it waits, and its stack is from before the wait


def first_that_applies(*rules: tuple[ArrayLike, ArrayLike], otherwise: ArrayLike) -> np.ndarray:
    """An if-elif-else for whole columns. Each rule is a condition and a value."""
    found = np.asarray(otherwise)
    for condition, value in reversed(rules):
        found = np.where(condition, value, found)
    return found


def divide(observed: Observed, stacks: Stacks) -> Samples:
    steps = observed.steps
    state = np.where(is_gap(steps, stacks), State.UNKNOWN, observed.state)
    if not steps.has_cpu:
        return Samples(steps.start, steps.end, None, state, steps.stack, steps.taken)
    stack = steps.stack
    if observed.is_stale is not None and observed.is_stale.any():
        stack = np.where(observed.is_stale, stacks.stackless(UNSEEN_WAIT), stack)

    is_measured = ~np.isnan(steps.cpu)
    cpu = np.nan_to_num(_without_late_counting(steps))
    is_at_work = state == State.RUNNING
    unmeasured_ms = np.where(is_at_work, steps.length, 0)
    running_ms = np.where(is_measured, np.minimum(cpu, steps.length), unmeasured_ms)
    off_ms = steps.length - running_ms

    # The table above. A sample says nothing about the far side of a gap.
    is_wait = is_one_of(state, ASLEEP)
    has_woken = previous(is_wait) & ~is_wait & (state != State.UNKNOWN)
    off_state = first_that_applies(
        (has_woken, previous(state)), (is_at_work, State.RUNNABLE), otherwise=state
    )
    off_stack = np.where(has_woken, previous(stack), stack)
    off_stack[off_stack == stacks.stackless(UNSEEN_RUNNING)] = stacks.stackless(UNSEEN_RUNNABLE)
    running_stack = _running_stack(state, stack, stacks)

    # Each step becomes up to four rows. Its samples count in a row that has their stack. The last
    # row has no length, and is for those whose stack no time went to.
    counts_running = is_at_work | (has_woken & (running_stack == steps.stack))
    counts_off = ~counts_running & (off_stack == steps.stack)
    ran_until = np.where(is_wait, steps.end - off_ms, steps.end)
    rows = (
        _Rows(ran_until - running_ms, np.where(is_wait, 0, off_ms), 0, off_state, off_stack,
              counts_off & ~is_wait),
        _Rows(ran_until, running_ms, cpu, State.RUNNING, running_stack, counts_running),
        _Rows(steps.end, np.where(is_wait, off_ms, 0), 0, off_state, off_stack,
              counts_off & is_wait),
        _Rows(steps.end, 0, 0, state, steps.stack, ~counts_running & ~counts_off),
    )  # fmt: skip
    return _interleaved(rows, steps)


def _running_stack(state: np.ndarray, stack: np.ndarray, stacks: Stacks) -> np.ndarray:
    """Where each step's CPU time was used."""
    is_at_work = is_one_of(state, (State.RUNNING, State.RUNNABLE))
    is_wait = is_one_of(state, ASLEEP)
    return first_that_applies(
        (is_at_work, stack),
        # It has just gone to sleep, so it ran where it was last seen.
        (is_wait & previous(is_at_work), previous(stack)),
        # A call that blocks may use the CPU too, as a large `write` does.
        ((state == State.BLOCKED) & (stack != stacks.stackless(UNSEEN_WAIT)), stack),
        otherwise=stacks.stackless(UNSEEN_RUNNING),
    )


def _without_late_counting(steps: Steps) -> np.ndarray:
    """Some systems count CPU time in ticks. What is too much for its step was used earlier."""
    if not (steps.cpu > steps.length).any():
        return steps.cpu
    # A thread uses at most 1 ms of CPU in 1 ms, so its CPU time less the time on the clock can
    # only fall. Where the counts make that rise, the values before are raised to match.
    lead = np.nancumsum(steps.cpu) - steps.end
    lead = np.maximum.accumulate(lead[::-1])[::-1]
    return np.diff(lead + steps.end, prepend=0).round(6).clip(0)


class _Rows(NamedTuple):
    """One row for each step. A single value is the same for all of them."""

    end: np.ndarray
    length: np.ndarray | int
    cpu: np.ndarray | int
    state: np.ndarray | State
    stack: np.ndarray
    has_samples: np.ndarray


def _interleaved(rows: tuple[_Rows, ...], steps: Steps) -> Samples:
    """In order of time, and without the rows that hold nothing."""
    # A table with a line for each step and a column for each of `rows`, which is read line by line.
    shape = (len(steps), len(rows))
    is_kept = np.empty(shape, bool)
    for column, each in enumerate(rows):
        has_time = (each.length > 0) | (each.cpu > 0)
        is_kept[:, column] = has_time | (each.has_samples & (steps.taken > 0))
    kept = np.flatnonzero(is_kept)

    def merged(columns: list[ArrayLike], kind: type) -> np.ndarray:
        table: np.ndarray = np.empty(shape, kind)
        for column, values in enumerate(columns):
            table[:, column] = values
        return table.ravel()[kept]

    end = merged([each.end for each in rows], float)
    return Samples(
        steps.start,
        end=np.maximum.accumulate(np.maximum(end, steps.start)),  # rounding must not go backwards
        cpu=merged([each.cpu for each in rows], float),
        state=merged([each.state for each in rows], int),
        stack=merged([each.stack for each in rows], int),
        count=merged([np.where(each.has_samples, steps.taken, 0) for each in rows], int),
    )
