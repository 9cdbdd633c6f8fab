"""How many samples each row of a sampled thread gets in the viewer.

The viewer weighs all samples of a raw profile alike. The sampler takes none of a sleeping thread,
so without padding the viewer would show a thread that sleeps 99% of its time as always at work.
So each row gets about one sample for each interval that it lasts. A thread that hardly runs gets
fewer for its rest, or hundreds of them would make the file huge. `report` never counts these.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from profctl.profile.samples import Samples, State
from profctl.profile.stacks import Function, Stacks

_LEAST_AT_REST, _FOR_EACH_RESTING_STACK = 100, 20
_FOR_EACH_RUNNING = 100  # so that work is never more than a point above its true share
_MOST_AT_REST, _MOST_FOR_EACH_RUNNING = 400_000, 10  # the first is for all threads together
_FRAMES_COMPARED = 12

_Key = tuple[int, int]  # a state and a stack


def padded_counts(samples: Samples, stacks: Stacks, interval: float, threads: int) -> "array[int]":
    """The samples that were really taken stay, if they are true to their time and there is room
    for the rest to be in proportion. Otherwise all are placed anew."""
    intervals: dict[_Key, float] = defaultdict(float)
    taken = Counter[_Key]()
    for start, end, _, state, stack, count in samples:
        if state != State.UNKNOWN:
            intervals[state, stack] += (end - start) / interval
            taken[state, stack] += count
    running = {key: each for key, each in intervals.items() if key[0] == State.RUNNING}
    resting = {key: each for key, each in intervals.items() if key[0] != State.RUNNING}
    ran, rested = sum(running.values()), sum(resting.values())

    least = max(_LEAST_AT_REST, _FOR_EACH_RESTING_STACK * len(resting))
    wanted_at_rest = min(rested, max(least, _FOR_EACH_RUNNING * max(ran, taken.total())))
    room = max(least, _MOST_AT_REST / threads, _MOST_FOR_EACH_RUNNING * ran)
    at_rest = min(wanted_at_rest, room)
    keeps_taken = at_rest == wanted_at_rest
    keeps_taken &= _too_many_taken(running, taken, stacks) <= max(1, (ran + at_rest) / 200)
    if not keeps_taken:
        taken.clear()

    running_scale = at_rest / wanted_at_rest if at_rest else 1.0
    added = dict(_rounded(running, running_scale, taken, stacks))
    added.update(_rounded(resting, at_rest / rested if at_rest else 1.0, taken, stacks))

    counts, passed = array("i"), dict.fromkeys(intervals, 0.0)
    for start, end, _, state, stack, count in samples:
        key, count = (state, stack), count if keeps_taken else 0
        if added.get(key) and intervals[key]:  # spread evenly over the time with that key
            before, passed[key] = passed[key], passed[key] + (end - start) / interval
            rate = added[key] / intervals[key]
            count += round(passed[key] * rate) - round(before * rate)
        counts.append(count)
    if counts and not any(counts):  # or the viewer would have no track for it
        rows = [row for row, state in enumerate(samples.state) if state == State.RUNNING]
        counts[rows[-1] if rows else -1] = 1
    return counts


def _too_many_taken(running: Mapping[_Key, float], taken: Counter[_Key], stacks: Stacks) -> float:
    """How many more samples the functions have than their time calls for."""
    excess: dict[Function, float] = defaultdict(float)
    for key, intervals in running.items():
        excess[stacks.top(key[1]).function] += taken[key] - intervals
    return sum(max(0, each) for each in excess.values())


def _rounded(
    intervals: Mapping[_Key, float], scale: float, taken: Counter[_Key], stacks: Stacks
) -> Iterator[tuple[_Key, int]]:
    """How many samples to add for each key. What rounding leaves is carried on to the next stack
    that is like it, so that no function gains or loses by it."""

    def top_frames(key: _Key) -> list[Function]:
        return list(islice(stacks.upward(key[1]), _FRAMES_COMPARED))

    carried = 0.0
    for key in sorted(intervals, key=top_frames):
        carried += intervals[key] * scale - taken[key]
        count = max(0, round(carried))
        carried -= count
        yield key, count
