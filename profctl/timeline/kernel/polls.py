"""When a thread ran, waited for a CPU and slept, from readings of its counters alone.

Between two readings the kernel's totals say how long it ran and how long it waited for a CPU.
The rest of the step is sleep. Where in the step each of these fell is not known.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from profctl.timeline.kernel.facts import Reading
from profctl.timeline.kernel.periods import Period, with_sleeps_joined


def from_polls(readings: Sequence[Reading], start: int, end: int, divided: bool) -> list[Period]:
    """`divided` also estimates where, in a step with work in it, one sleep ended and the next
    began. Leave that out if something else can place the work, as Firefox's samples can."""
    if not readings:
        return [Period(start, end)] if start < end else []
    times = [reading.time for reading in readings]
    cpu = _counted_on_time(times, [reading.cpu for reading in readings])
    active = _counted_on_time(times, [c + r.queued for c, r in zip(cpu, readings, strict=True)])
    periods = [_unchanged(readings[0], start, times[0])]
    for index, (before, after) in enumerate(pairwise(readings)):
        running = cpu[index + 1] - cpu[index]
        runnable = max(0, active[index + 1] - active[index] - running)
        step = Period(before.time, after.time, running, runnable)
        sleeps = _sleeps_in_step(before, after)
        if not sleeps:  # it wanted a CPU all along, even if the kernel has not counted that yet
            step.runnable = step.length - running
        step.runs = int(running > 0 and (before.is_asleep or not index))
        periods += _divided(step, before, after, sleeps) if divided and sleeps else [step]
    periods.append(_unchanged(readings[-1], times[-1], end))
    return with_sleeps_joined(periods)


def _counted_on_time(times: Sequence[int], counts: Sequence[int]) -> list[int]:
    """The kernel counts late, never early: a run at each tick, and a wait for a CPU once it is
    over. So what is too much for a step belongs to the steps before it."""
    found = list(counts)
    for index in reversed(range(len(found) - 1)):
        earliest = found[index + 1] - (times[index + 1] - times[index])
        found[index] = min(found[index + 1], max(found[index], earliest))
    return found


def _sleeps_in_step(before: Reading, after: Reading) -> int:
    """Also those that only reach into it."""
    at_edges = before.is_asleep + after.is_asleep
    if before.sleeps is None or after.sleeps is None:
        return max(1, at_edges)
    return max(at_edges, before.is_asleep + after.sleeps - before.sleeps)


def _divided(step: Period, before: Reading, after: Reading, sleeps: int) -> Iterator[Period]:
    """Each of the step's sleeps gets an equal share of its time asleep."""
    if step.is_one_sleep:
        yield step
        return
    share = step.asleep // sleeps
    woke = step.start + share if before.is_asleep else step.start
    slept = step.end - share if after.is_asleep else step.end
    yield Period(step.start, woke)
    yield Period(woke, slept, step.running, step.runnable, step.runs)
    yield Period(slept, step.end)


def _unchanged(reading: Reading, start: int, end: int) -> Period:
    """Before the first reading or after the last, the thread is as that reading found it."""
    return Period(start, end, runnable=0 if reading.is_asleep else end - start)
