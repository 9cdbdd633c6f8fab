"""Allows for a machine whose speed changes from one run to the next.

If the sides took turns, each run is compared with its neighbour, which ran on nearly the same
machine. And since a slow machine slows every function alike, a run's pace can be read from its hot
functions, and divided out.

If one side was recorded after the other, the machine's speed in between is not known. More runs do
not average that out, as they do noise, so the margin gets an allowance that does not shrink.
"""

from collections.abc import Sequence

import numpy as np

from profctl.analysis.comparison.permutation import LEAST_PAIRS

_LEAST_SHARE = 0.01  # of the total, for a function to tell the pace
_LEAST_ORDER = 0.75  # of all pairs of runs, for the sides to count as one after the other

# The least drift that is allowed for, as a share of a figure. A run's pace takes out what slows all
# functions alike, but a machine can also slow one kind of work more than another.
LEAST_DRIFT, LEAST_DRIFT_AT_EQUAL_PACE = 0.1, 0.05
_DEVIATIONS = 2  # a machine that wanders within a side wanders further between the two


def are_paired(before: Sequence[float], after: Sequence[float]) -> bool:
    """Whether, by these starting times, the runs came in pairs with one of each side."""
    if len(before) != len(after) or len(before) < LEAST_PAIRS:
        return False
    pairs = np.sort([before, after])  # a column has each side's nth run
    earlier, later = pairs.min(axis=0), pairs.max(axis=0)
    return bool((later[:-1] < earlier[1:]).all())


def are_apart(before: Sequence[float], after: Sequence[float]) -> bool:
    """Whether, by these starting times, one side's runs mostly came before the other's."""
    order = np.sign(np.subtract.outer(before, after)).mean()  # 0 if they took turns; at most 1
    return bool((1 + abs(order)) / 2 >= _LEAST_ORDER)


def allowance(before: np.ndarray, after: np.ndarray, least_share: np.ndarray) -> np.ndarray:
    """For each column, how far drift may move the mean between sides that were recorded apart."""
    deviation = np.sqrt((before.var(axis=0) + after.var(axis=0)) / 2)
    smaller_mean = np.minimum(before.mean(axis=0), after.mean(axis=0))
    return np.asarray(np.maximum(_DEVIATIONS * deviation, least_share * smaller_mean))


def pace(functions: np.ndarray, total_ms: float) -> np.ndarray | None:
    """How long the hot functions took in each run, with 1 for the usual. A row is a run.

    It is a median, so a function that really changed does not move it. None if one function has
    half of the weight, and so would.
    """
    means = functions.mean(axis=0)
    is_hot = (means >= _LEAST_SHARE * total_ms) & (functions > 0).all(axis=0)
    weights = np.sqrt(means[is_hot])
    if 2 * weights.max(initial=0) >= weights.sum():
        return None
    ratios = functions[:, is_hot] / means[is_hot]
    # The weighted median of each run's ratios.
    order = np.argsort(ratios, axis=1)
    middle = (np.cumsum(weights[order], axis=1) < weights.sum() / 2).sum(axis=1)
    runs = np.arange(len(ratios))
    medians = ratios[runs, order[runs, middle]]
    return np.asarray(medians / medians.mean())
