"""Merging a thread's runs and readings when there are too many to keep or to draw."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise

from profctl.timeline.kernel.facts import Reading, Run


def joined(first: Run, second: Run) -> Run:
    on_cpu, count = first.on_cpu + second.on_cpu, first.count + second.count
    return Run(first.start, second.end, on_cpu, second.ending, count)


def merged(runs: Sequence[Run], limit: int, reading_times: Iterable[int] = ()) -> list[Run]:
    """About `limit` runs with the same time on a CPU, made by closing the shortest gaps.

    The gaps around a reading stay open, so that it is still known which runs came before it.
    """
    if len(runs) <= limit:
        return list(runs)
    # Gap number n is the one before run number n.
    gaps = set(range(1, len(runs)))
    ends = [run.end for run in runs]
    for time in reading_times:
        index = bisect_right(ends, time)
        gaps -= {index, index + 1}
    shortest_first = sorted(gaps, key=lambda gap: runs[gap].start - ends[gap - 1])
    closed = set(shortest_first[: len(runs) - limit])
    found: list[Run] = []
    for index, run in enumerate(runs):
        found.append(joined(found.pop(), run) if index in closed else run)
    return found


def thinned(readings: Sequence[Reading], shortest_step: int) -> list[Reading]:
    """Fewer readings, with the same first and last. A long step keeps both its ends."""
    kept = list(readings[:1])
    for reading, following in pairwise(readings[1:]):
        if following.time - kept[-1].time > shortest_step:
            kept.append(reading)
    return kept + list(readings[1:][-1:])
