"""When a thread ran, waited for a CPU and slept, from the kernel's records of context switches.

The records say when it got a CPU and when it left it, and whether it left to sleep or was
preempted. Two things they do not get right:

- CPU time. The thread's own clock starts a little before the record of each switch, which for a
  thread that wakes often is a quarter of its time. And the clock leaves out what the host of a
  virtual machine takes.
- The wait for a CPU after a wake-up. There is no record of the wake-up, so it looks like sleep.

The kernel's counters have both, but only as totals. So the rule is: between two readings the
counters are right, and the runs are fitted to them.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec

from profctl.timeline.kernel.facts import Ending, Reading, Run
from profctl.timeline.kernel.periods import Period, with_sleeps_joined

LONGEST_TICK = 10_000_000  # the kernel updates a running thread's CPU clock once a tick
_GREATEST_LAG = 0.05  # of the time that the thread has run since the reading before


class _Turn(msgspec.Struct, gc=False):
    """A run, and the gap before it."""

    gap_start: int
    has_slept: bool  # else the whole gap is a wait for a CPU
    run: Run
    is_new_run: bool
    woken: int | None  # when, if the kernel reported that
    running_inside: int
    runnable_inside: int = 0
    running_before: int = 0  # CPU time at the end of the gap
    runnable_before: int = 0  # the wait for a CPU just before that

    @property
    def room_inside(self) -> int:
        """A merged run also holds time off the CPU."""
        return self.run.end - self.run.start - self.running_inside - self.runnable_inside

    @property
    def room_before(self) -> int:
        return self.run.start - self.gap_start - self.running_before - self.runnable_before

    @property
    def weight(self) -> int:
        """How many runs it stands for. A span with unknown switches may hold any number."""
        return self.run.count or self.run.end - self.run.start


class _Checkpoint(NamedTuple):
    """What the counters said once this many turns were over."""

    turns: int
    cpu: int
    queued: int


def from_switches(
    runs: Sequence[Run], readings: Sequence[Reading], woken: Mapping[int, int], start: int, end: int
) -> list[Period]:
    """`woken` has, by the start of a run, when the thread was woken for it, if that is known."""
    turns = _turns(runs, woken, start, end)
    for turn in turns:
        _queue_where_known(turn)
    # What does not fit between two readings is owed to the next step, so that totals stay right.
    cpu_owed = queued_owed = 0
    for before, after in pairwise(_checkpoints(turns, readings)):
        step = turns[before.turns : after.turns]
        cpu_owed += after.cpu - before.cpu
        cpu_owed -= _fit_cpu(step, cpu_owed)
        queued_owed += after.queued - before.queued
        queued_owed -= _fit_queued(step, queued_owed)
    return with_sleeps_joined(period for turn in turns for period in _periods(turn))


def _turns(runs: Sequence[Run], woken: Mapping[int, int], start: int, end: int) -> list[_Turn]:
    """The last one has only a gap, which reaches to `end`."""
    turns = []
    now, ending = start, Ending.PREEMPTED  # a new thread waits for its first CPU
    for run in runs:
        if run.end < now or run.start > end:
            continue
        if run.start < now or run.end > end or run.on_cpu > run.end - run.start:
            run = _cut(run, now, end)
        if run.start == run.end and not run.count and run.ending == ending:
            continue  # it only repeats the state
        has_slept = ending == Ending.SLEPT
        goes_on = ending == Ending.STILL_RUNNING and run.start == now and now > start
        turns.append(_Turn(now, has_slept, run, not goes_on, woken.get(run.start), run.on_cpu))
        now, ending = run.end, run.ending
    nothing = Run(end, end, 0, ending, 0)
    return [*turns, _Turn(now, ending == Ending.SLEPT, nothing, False, None, 0)]


def _cut(run: Run, start: int, end: int) -> Run:
    start, end = max(start, run.start), min(end, run.end)
    share = min(1.0, run.on_cpu / max(1, run.end - run.start))
    return Run(start, end, int((end - start) * share), run.ending, run.count)


def _checkpoints(turns: Sequence[_Turn], readings: Sequence[Reading]) -> Iterator[_Checkpoint]:
    """A reading is exact if the thread was off its CPU. During a run it lags by up to a tick, so
    it is used only where that is little beside the time since the one before."""
    ends = [turn.run.end for turn in turns]
    ran_before = [0, *accumulate(turn.run.end - turn.run.start for turn in turns)]
    ran_at_last: int | None = None
    for reading in readings:
        index = bisect_right(ends, reading.time, hi=len(turns) - 1)
        run = turns[index].run
        elapsed = max(0, reading.time - run.start)
        ran = ran_before[index] + elapsed
        lag = min(elapsed, LONGEST_TICK)
        if ran_at_last is not None and lag > _GREATEST_LAG * (ran - ran_at_last):
            continue
        ran_at_last = ran
        # A run is not divided, so the reading is moved to its nearer end.
        used = run.on_cpu * elapsed // max(1, run.end - run.start)
        if 2 * elapsed > run.end - run.start:
            yield _Checkpoint(index + 1, reading.cpu + run.on_cpu - used, reading.queued)
        else:
            yield _Checkpoint(index, reading.cpu - used, reading.queued)


def _queue_where_known(turn: _Turn) -> None:
    """A preempted thread waits for a CPU all along, and a woken one from its wake-up."""
    turn.runnable_before = 0
    if not turn.has_slept:
        turn.runnable_before = turn.room_before
    elif turn.woken is not None:
        since_woken = turn.run.start - turn.running_before - turn.woken
        turn.runnable_before = max(0, min(since_woken, turn.room_before))


def _fit_cpu(turns: Sequence[_Turn], wanted: int) -> int:
    """Returns the CPU time that the turns now have."""
    recorded = sum(turn.running_inside for turn in turns)
    if wanted < recorded:  # the host took the difference, so the thread was waiting for a CPU
        for turn in turns:
            kept = turn.running_inside * max(0, wanted) // max(1, recorded)
            turn.runnable_inside = turn.running_inside - kept
            turn.running_inside = kept
    else:  # each switch costs about the same, so each run begins that much earlier
        rooms = [turn.room_inside + turn.run.start - turn.gap_start for turn in turns]
        shares = _spread(wanted - recorded, rooms, [turn.weight for turn in turns])
        for turn, share in zip(turns, shares, strict=True):
            inside = min(share, turn.room_inside)
            turn.running_inside += inside
            turn.running_before = share - inside
            _queue_where_known(turn)
    return sum(turn.running_inside + turn.running_before for turn in turns)


def _fit_queued(turns: Sequence[_Turn], wanted: int) -> int:
    """What preemptions do not explain is shared among the wake-ups. Returns the time placed."""
    known = sum(turn.runnable_before for turn in turns)
    rooms = [turn.room_inside + (turn.room_before if turn.woken is None else 0) for turn in turns]
    shares = _spread(wanted - known, rooms, [turn.weight for turn in turns])
    for turn, share in zip(turns, shares, strict=True):
        inside = min(share, turn.room_inside)
        turn.runnable_inside += inside
        turn.runnable_before += share - inside
    return known + sum(shares)


def _spread(total: int, rooms: Sequence[int], weights: Sequence[int]) -> list[int]:
    """Shares of `total` in proportion to `weights`. None is larger than its room, and what one
    cannot take goes to the others."""
    shares = [0] * len(rooms)
    if total <= 0:
        return shares
    takers = [index for index, room in enumerate(rooms) if room and weights[index]]
    weight_left = sum(weights[index] for index in takers)
    for index in sorted(takers, key=lambda index: rooms[index] / weights[index]):
        shares[index] = min(rooms[index], total * weights[index] // weight_left)
        total -= shares[index]
        weight_left -= weights[index]
    return shares


def _periods(turn: _Turn) -> Iterator[Period]:
    got_cpu = turn.run.start - turn.running_before
    woke = got_cpu - turn.runnable_before
    if turn.gap_start < woke:
        yield Period(turn.gap_start, woke)
    if woke < got_cpu:
        yield Period(woke, got_cpu, runnable=got_cpu - woke)
    if got_cpu < turn.run.end:
        running = turn.running_inside + turn.running_before
        runs = turn.run.count if turn.is_new_run else max(0, turn.run.count - 1)
        yield Period(got_cpu, turn.run.end, running, turn.runnable_inside, runs)
