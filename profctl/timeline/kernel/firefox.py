"""Joins Firefox's samples of a thread with the kernel's record of it.

The kernel says how long the thread ran, waited for a CPU and slept. Firefox says where it was, and
labels its waits for work. So the thread's time is cut into pieces, at the edges of both the
kernel's periods and the rows that `timeline/inferred` made of Firefox's samples. Each piece takes
its times from the kernel, and its stack from Firefox.

Where the kernel's record does not reach, the inferred rows stay as they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from profctl.profile import stacks as model
from profctl.profile.causes import BRIEF_WAIT, Cause, WaitKind
from profctl.profile.kernel_record import KernelRecord
from profctl.profile.samples import ACTIVE, ASLEEP, Samples, State, is_one_of
from profctl.profile.stacks import Stacks
from profctl.timeline.inferred.division import first_that_applies

_LONGEST_BRIEF_MS = 20
_ROUNDING_MS = 1e-7


class _Periods(NamedTuple):
    """The kernel's record, with its columns as arrays."""

    length: np.ndarray
    running: np.ndarray
    runnable: np.ndarray
    state: np.ndarray
    cause: np.ndarray
    causes: list[Cause]


class _Pieces(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    row: np.ndarray  # of Firefox's
    period: np.ndarray  # of the kernel's
    is_known: np.ndarray  # to the kernel. If not, its `period` means nothing.


def with_kernel_record(
    inferred: Samples, record: KernelRecord, stacks: Stacks, interval: float
) -> Samples:
    if not record.length:
        return inferred
    columns = (record.length, record.running, record.runnable, record.state, record.cause)
    periods = _Periods._make([*np.array(columns, np.int64), record.causes])
    period_edges = record.start + np.append(0, np.cumsum(periods.length)) / 1e6
    if not len(inferred):
        inferred = _without_samples(period_edges, stacks)
    pieces = _cut(inferred, period_edges, periods, stacks)
    length = pieces.end - pieces.start
    state, stack = inferred.state[pieces.row], inferred.stack[pieces.row]

    running, runnable = _active_time(pieces, state, periods)
    running_stack, runnable_stack = _active_stacks(pieces, inferred, stacks, interval)
    sleep_state, sleep_stack = _sleeps(pieces, inferred, periods, stacks, interval)
    row_lengths = np.maximum(inferred.lengths, _ROUNDING_MS)
    own_cpu = 0 if inferred.cpu is None else (inferred.cpu / row_lengths)[pieces.row] * length

    # Each piece becomes a sleep, a wait for a CPU and a run, or else keeps its inferred row.
    # Firefox's samples are counted in rows of their own, which have no length.
    known, counted = pieces.is_known, inferred.count > 0
    woke = pieces.end - running - runnable
    parts = [
        _part(~known, pieces.end, state, stack, own_cpu),
        _part(known & (woke - pieces.start > _ROUNDING_MS), woke, sleep_state, sleep_stack),
        _part(runnable > _ROUNDING_MS, pieces.end - running, State.RUNNABLE, runnable_stack),
        _part(running > _ROUNDING_MS, pieces.end, State.RUNNING, running_stack, running),
        _part(counted, inferred.end, inferred.state, inferred.stack, count=inferred.count),
    ]
    end, states, in_stacks, cpu, count = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(end, kind="stable")
    end, states, in_stacks, cpu, count = (c[order] for c in (end, states, in_stacks, cpu, count))
    return replace(inferred, end=end, cpu=cpu, state=states, stack=in_stacks, count=count)


def _without_samples(period_edges: np.ndarray, stacks: Stacks) -> Samples:
    """One gap, for a thread of which Firefox took no samples."""
    state, stack = np.array([State.UNKNOWN]), np.array([stacks.stackless(model.NO_SAMPLES)])
    return Samples(period_edges[0], period_edges[-1:], None, state, stack, np.zeros(1, int))


def _cut(inferred: Samples, period_edges: np.ndarray, periods: _Periods, stacks: Stacks) -> _Pieces:
    inside = period_edges[(inferred.start < period_edges) & (period_edges < inferred.end[-1])]
    edges = np.union1d(np.append(inferred.start, inferred.end), inside)
    start, end = edges[:-1], edges[1:]
    row = np.searchsorted(inferred.end, end)
    period = np.searchsorted(period_edges[1:], end).clip(max=len(periods.length) - 1)
    is_known = (period_edges[0] <= start) & (end <= period_edges[-1])
    is_known &= periods.state[period] != State.UNKNOWN
    is_known &= inferred.stack[row] != stacks.stackless(model.PAUSED)
    return _Pieces(start, end, row, period, is_known)


def _active_time(
    pieces: _Pieces, inferred_state: np.ndarray, periods: _Periods
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's milliseconds of running, and of waiting for a CPU.

    A period between two polls has only totals. They go first to the pieces in which Firefox saw
    the thread run, then to those in which it saw it at work, and only then to the others.
    """
    count = len(periods.length)
    room = np.where(pieces.is_known, pieces.end - pieces.start, 0)
    # A period that reaches beyond Firefox's samples gives only its share.
    share = np.bincount(pieces.period, room, count) / np.maximum(periods.length, 1)
    preferences = (inferred_state == State.RUNNING, is_one_of(inferred_state, ACTIVE), True)
    found = []
    for nanoseconds in (periods.running, periods.runnable):
        left, placed = nanoseconds * share, np.zeros(len(room))
        for is_preferred in preferences:
            offered = np.where(is_preferred, room, 0)
            total = np.bincount(pieces.period, offered, count)
            taken = np.minimum(left, total)
            added = offered * (taken / np.maximum(total, _ROUNDING_MS))[pieces.period]
            left, placed, room = left - taken, placed + added, np.maximum(room - added, 0)
        found.append(placed)
    return found[0], found[1]


def _active_stacks(
    pieces: _Pieces, inferred: Samples, stacks: Stacks, interval: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each piece's running time, and for its runnable time: the nearest stack at work."""
    unseen_running = stacks.stackless(model.UNSEEN_RUNNING)
    unseen_runnable = stacks.stackless(model.UNSEEN_RUNNABLE)
    labels = (unseen_running, unseen_runnable, stacks.stackless(model.UNSEEN_WAIT))
    has_stack = ~is_one_of(inferred.stack, labels)
    is_at_work = is_one_of(inferred.state, ACTIVE) & has_stack
    nearest, is_near = _nearest_row(pieces, inferred, is_at_work, interval)
    # A call that blocks may use the CPU too, as a large `write` does.
    in_call = ((inferred.state == State.BLOCKED) & has_stack)[pieces.row]
    rules = ((is_near, inferred.stack[nearest]), (in_call, inferred.stack[pieces.row]))
    return (
        first_that_applies(*rules, otherwise=unseen_running),
        first_that_applies(*rules, otherwise=unseen_runnable),
    )


def _sleeps(
    pieces: _Pieces, inferred: Samples, periods: _Periods, stacks: Stacks, interval: float
) -> tuple[np.ndarray, np.ndarray]:
    """The state and the stack of each piece's time asleep."""
    unseen_wait = stacks.stackless(model.UNSEEN_WAIT)
    kernels_state = periods.state[pieces.period]
    cause = periods.cause[pieces.period]

    # Rule 1: where Firefox found the thread waiting, its labels decide. If they say nothing, the
    # kernel's record does. So it does if it shows that a thread with a stale stack was blocked.
    nearest, is_seen = _nearest_row(pieces, inferred, is_one_of(inferred.state, ASLEEP), interval)
    seen_state, seen_stack = inferred.state[nearest], inferred.stack[nearest]
    is_overruled = (seen_stack == unseen_wait) & (kernels_state == State.BLOCKED)
    seen_state = np.where((seen_state == State.WAITING) | is_overruled, kernels_state, seen_state)

    # Rule 2: a short sleep between two samples that found the thread at work is part of that work.
    # Most are the profiler's own doing: it holds a thread while it takes the stack.
    row_state = inferred.state[pieces.row]
    stood_still = (row_state == State.RUNNABLE) & (inferred.count[pieces.row] > 0)
    is_polled = (periods.running > 0)[pieces.period]
    is_short = (periods.length < _LONGEST_BRIEF_MS * 1e6)[pieces.period] | is_polled
    was_not_read = np.array([each.kind == WaitKind.UNSEEN for each in periods.causes])[cause]
    is_brief = is_one_of(row_state, ACTIVE) & ~stood_still & is_short & was_not_read & ~is_seen

    # Rule 3: any other sleep has no stack, and the state that the kernel's record gives it.
    state = first_that_applies(
        (is_seen, seen_state), (is_brief, State.BLOCKED), otherwise=kernels_state
    )
    stack = first_that_applies(
        (is_seen, seen_stack), (is_brief, inferred.stack[pieces.row]), otherwise=unseen_wait
    )
    brief_causes = [Cause(WaitKind.BRIEF, BRIEF_WAIT, each.waker) for each in periods.causes]
    causes = periods.causes + brief_causes
    cause = np.where(is_brief, cause + len(periods.causes), cause)
    is_asleep = periods.length > periods.running + periods.runnable
    cause[~is_asleep[pieces.period]] = 0  # it is not used, and need not get a stack of its own
    pairs, index = np.unique(stack * len(causes) + cause, return_inverse=True)
    copies = [
        stacks.with_cause(pair // len(causes), causes[pair % len(causes)])
        for pair in pairs.tolist()
    ]
    return state, np.array(copies, int)[index]


def _nearest_row(
    pieces: _Pieces, inferred: Samples, is_wanted: np.ndarray, interval: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each piece, the nearest wanted row, and whether that is within one interval.

    Firefox does not know where between two samples a thread woke or went to sleep, so its rows'
    edges can be off by that much.
    """
    wanted = np.flatnonzero(is_wanted)
    if not len(wanted):
        return pieces.row, np.zeros(len(pieces.row), bool)
    row_starts = np.append(inferred.start, inferred.end[:-1])
    position = np.searchsorted(wanted, pieces.row)
    before, after = wanted[(position - 1).clip(0)], wanted[position.clip(max=len(wanted) - 1)]
    since = np.where(position > 0, pieces.end - inferred.end[before], np.inf)
    until = np.where(position < len(wanted), row_starts[after] - pieces.start, np.inf)
    return np.where(until <= since, after, before), np.minimum(since, until) <= interval


def _part(
    is_kept: np.ndarray,
    end: np.ndarray,
    state: np.ndarray | State,
    stack: np.ndarray,
    cpu: np.ndarray | float = 0.0,
    count: np.ndarray | int = 0,
) -> list[np.ndarray]:
    """Some rows, as columns. A single value is the same for all of them."""
    rows = np.flatnonzero(is_kept)
    return [
        each[rows] if isinstance(each, np.ndarray) else np.full(len(rows), each)
        for each in (end, state, stack, cpu, count)
    ]
