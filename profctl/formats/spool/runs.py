"""Merging a thread's runs when there are too many to keep or to draw."""

from collections.abc import Sequence
from itertools import pairwise

from profctl.formats.spool.records import Run


def join(first: Run, second: Run) -> Run:
    return (first[0], second[1], first[2] + second[2], second[3], first[4] + second[4])


def coalesce(runs: Sequence[Run], limit: int) -> list[Run]:
    """At most `limit` runs with the same CPU time and count, made by closing the shortest gaps."""
    if len(runs) <= limit:
        return list(runs)
    gaps = [after[0] - before[1] for before, after in pairwise(runs)]
    closed = set(sorted(range(len(gaps)), key=gaps.__getitem__)[: len(runs) - limit])
    result = [runs[0]]
    for gap, run in enumerate(runs[1:]):
        if gap in closed:
            result[-1] = join(result[-1], run)
        else:
            result.append(run)
    return result
