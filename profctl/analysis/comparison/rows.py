"""Judges every figure of every section in one test, so that their false alarms do not add up.

Hot functions are tested twice: as measured, and with each run scaled by its pace (`drift.pace`),
which takes out the noise that comes from the machine. The second result counts only where the first
points the same way but is inconclusive.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from profctl.analysis.comparison import drift
from profctl.analysis.comparison.results import ComparedFigure
from profctl.analysis.comparison.run import Figure, Section
from profctl.analysis.comparison.verdicts import CHANGED, Change, Threshold, judge

LISTS: tuple[Section, ...] = ("functions", "callers", "threads", "markers", "delays")

# How the false alarms are shared out. Within a section they go by time, so the thousands of
# functions that hardly ran take little power from those that matter.
_FALSE_ALARM_SHARES = {
    "total": 5,
    "functions": 6,
    "callers": 2,
    "threads": 1,
    "markers": 1,
    "delays": 1,
}
_LEAST_PACED = 0.01  # of the total: below that, a function's own noise is above the machine's


def judged(
    figures: list[Figure],
    before: np.ndarray,
    after: np.ndarray,
    spread: Mapping[tuple[str, ...], float],
    threshold: Threshold,
    paired: bool,
    interval_ms: float,
    apart: bool = False,
) -> dict[Section, list[ComparedFigure]]:
    """A run is a row, with a column for each of `figures`. The first is the total."""
    times = np.vstack((before, after))
    means, sections = times.mean(axis=0), np.array([section for section, _ in figures])
    total_ms = means[0]
    weights = _weights(figures, sections, means, spread)
    tested = np.flatnonzero(weights)
    # What goes into the test, and which figure each of its columns is about.
    values, figure_of_column = times[:, tested], tested
    hot = np.zeros(0, int)
    is_named = np.array([key.kind != "address" for _, key in figures])
    pace = drift.pace(times[:, (sections == "functions") & is_named], total_ms)
    if pace is not None:
        is_hot = np.isin(sections, ("functions", "callers")) & (means >= _LEAST_PACED * total_ms)
        hot = tested[is_hot[tested]]
        # The last column is the total as the pace alone would have it.
        values = np.column_stack((values, times[:, hot] / pace[:, None], pace * total_ms))
        figure_of_column = np.concatenate((tested, hot, [0]))
    # Sampled times are rounded to the interval. Markers and delays are measured exactly.
    is_exact = np.isin(sections[figure_of_column], ("markers", "delays"))
    rounding = np.where(is_exact, 0.0, interval_ms / 2)
    old, new = np.split(values, [len(before)])
    allowance = np.zeros(len(figure_of_column))
    if apart:
        least_drift = np.full(len(figure_of_column), drift.LEAST_DRIFT)
        least_drift[len(tested) : len(tested) + len(hot)] = drift.LEAST_DRIFT_AT_EQUAL_PACE
        allowance = drift.allowance(old, new, least_drift)
    changes = judge(old, new, weights[figure_of_column], threshold, paired, rounding, allowance)

    at_equal_pace: dict[int, Change] = {}
    # If the pace itself differs between the sides, it may be the change and not the machine.
    if pace is not None and abs(changes[-1].change_ms) <= (changes[-1].detectable_ms or 0):
        at_equal_pace = dict(zip(hot.tolist(), changes[len(tested) : -1], strict=True))
    rows: dict[Section, list[ComparedFigure]] = defaultdict(list)
    for index, change in zip(tested.tolist(), changes[: len(tested)], strict=True):
        section, key = figures[index]
        row = ComparedFigure(*key, **vars(change))
        paced = at_equal_pace.get(index)
        if paced and _settles(paced, row, threshold):
            row.verdict, row.at_equal_pace = paced.verdict, paced
        rows[section].append(row)
    return rows


def _settles(paced: Change, row: ComparedFigure, threshold: Threshold) -> bool:
    """It can confirm what the times themselves suggest, and never overrules them."""
    has_same_direction = paced.change_ms * row.change_ms > 0
    is_open = row.verdict == "inconclusive" and abs(row.change_ms) > threshold.of(row.before_ms)
    return is_open and has_same_direction and paced.verdict in CHANGED


def _weights(
    figures: list[Figure],
    sections: np.ndarray,
    means: np.ndarray,
    spread: Mapping[tuple[str, ...], float],
) -> np.ndarray:
    """Each figure's share of the false alarms. One with none is not tested."""
    weights = np.where(np.isin(sections, ("total", "delays")), 1, means)
    is_caller = sections == "callers"
    weights[is_caller] = [spread.get(key, 0) for section, key in figures if section == "callers"]
    for section, share in _FALSE_ALARM_SHARES.items():
        weights[sections == section] *= share / (weights[sections == section].sum() or 1)
    return weights
