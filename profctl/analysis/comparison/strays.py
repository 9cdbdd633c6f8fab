"""Finds the runs that are far from the others of their side.

One run that took five times as long widens the noise so much that a plain slowdown in all the other
runs is lost in it. So such a run is named, and the test is made without it. Leaving out runs that
are only somewhat slow would make the noise look small and raise false alarms, so the bar is high.
"""

import numpy as np

from profctl.analysis.comparison.permutation import LEAST_RUNS

_LEAST_DEVIATIONS = 10  # times the median distance of a run from its side's median
_LEAST_SHARE = 0.15  # of its side's median
_LEAST_SAMPLES = 10
_RUNS_PER_STRAY = 4  # more strays than that are how the program behaves


def stray_runs(
    before: np.ndarray, after: np.ndarray, interval_ms: float
) -> tuple[list[int], list[int]]:
    """From each run's total, the indexes of each side's strays."""
    if min(len(before), len(after)) < LEAST_RUNS:
        return [], []
    distances = [abs(side - np.median(side)) for side in (before, after)]
    # A few runs are often close together by chance, so the noisier side sets the scale.
    usual = max(np.median(each) for each in distances)
    least = max(_LEAST_DEVIATIONS * usual, _LEAST_SAMPLES * interval_ms)
    found = []
    for side, distance in zip((before, after), distances, strict=True):
        far = np.flatnonzero(distance > max(least, _LEAST_SHARE * np.median(side))).tolist()
        found.append(far if len(far) * _RUNS_PER_STRAY <= len(side) else [])
    return found[0], found[1]
