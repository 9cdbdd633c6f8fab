"""How far apart two sets of runs may be by chance, for many figures at once.

Each figure gets Student's t. Among thousands of figures some look significant by chance, so they
are tested together, by Westfall and Young's permutation method. A permutation assigns the same runs
to the two sides in another way, where any difference is chance. For each permutation, the smallest
weighted p-value of all figures is noted. A figure stands out only if its own is smaller than nearly
all of those.

That assumes nothing about ties, about the noise's shape, or about how the figures depend on each
other. It does assume that both sides are equally noisy, which matters once one has fewer runs:
Welch's t covers that.

To be quick, t is computed by way of the correlation between a figure and the sides, which is one
matrix product for many permutations. The two are tied by an angle: see `_StudentTail`.
"""

from functools import cache
from itertools import combinations, product
from math import comb

import numpy as np

FALSE_ALARMS = 0.03  # the share of comparisons without a change in which any figure stands out
LEAST_RUNS = 4  # on each side, for there to be enough permutations
LEAST_PAIRS = 8  # with fewer, swapping only within pairs loses more power than it gains

_MOST_PERMUTATIONS, _PERMUTATIONS_AT_ONCE = 5000, 100
_INTEGRATION_STEPS = 10_000


def are_enough(before: int, after: int) -> bool:
    return min(before, after) >= LEAST_RUNS


def margins(
    before: np.ndarray,
    after: np.ndarray,
    weights: np.ndarray,
    paired: bool = False,
    rounding: np.ndarray | float = 0.0,
) -> np.ndarray:
    """For each column, the largest difference between the means that is still noise.

    A row is a run. A column's share of the false alarms is in proportion to its weight, which must
    be above zero and must not depend on the side that a run is on. `rounding` is a standard
    deviation that is added to a column's own. Without it, a function that got one sample in some
    runs and none in the others would have no noise in some permutation, and so look
    more significant than every real change.
    """
    count = len(before)
    if paired:
        values, permutations = after - before, _sign_flips(count)
        freedom, effective_size = count - 1, float(count)
        rounding_squares = 2 * freedom * rounding**2
        residual_squares = values.var(axis=0) * count + rounding_squares
    else:
        values = np.vstack((before, after))
        values, runs = values - values.mean(axis=0), len(values)
        permutations = _assignments(runs, count)
        freedom, effective_size = runs - 2, count * len(after) / runs
        rounding_squares = freedom * rounding**2
        within_sides = sum(side.var(axis=0) * len(side) for side in (before, after))
        residual_squares = within_sides + rounding_squares
    # Scaled so that the product with a permutation is a correlation.
    scale = effective_size * ((values**2).sum(axis=0) + rounding_squares)
    values = values / np.sqrt(np.where(scale > 0, scale, 1))

    tail, log_weights = _student_tail(freedom), np.log(weights / weights.max())
    critical_log_p = _critical_log_p(values, permutations, tail, log_weights) + log_weights
    found = np.tan(tail.angle(critical_log_p)) * np.sqrt(residual_squares / effective_size)
    if len(after) != count:
        found = np.maximum(found, _welch(before, after, critical_log_p, rounding))
    return np.asarray(found)


def _critical_log_p(
    values: np.ndarray, permutations: np.ndarray, tail: "_StudentTail", log_weights: np.ndarray
) -> float:
    """The weighted p-value that some figure beats in only FALSE_ALARMS of the permutations."""
    smallest = np.full(len(permutations), np.log(FALSE_ALARMS))  # for each permutation
    # No figure gets a narrower margin than it would get alone, so weaker correlations are skipped.
    weakest = np.sin(tail.angle(np.log(FALSE_ALARMS) + log_weights))
    for first in range(0, len(permutations), _PERMUTATIONS_AT_ONCE):
        correlations = np.abs(permutations[first : first + _PERMUTATIONS_AT_ONCE] @ values)
        permutation, figure = np.nonzero(correlations > weakest)
        log_p = tail.log_p(np.arcsin(np.minimum(correlations[permutation, figure], 1)))
        np.minimum.at(smallest, first + permutation, log_p - log_weights[figure])
    # A little lower, so that rounding never lets a tie stand out.
    return float(np.sort(smallest)[int(FALSE_ALARMS * len(permutations))] - 1e-6)


def _welch(
    before: np.ndarray, after: np.ndarray, log_p: np.ndarray, rounding: np.ndarray | float
) -> np.ndarray:
    """The margins with these chances of a false alarm, from each side's own noise."""
    counts = np.array([[len(before)], [len(after)]])
    variances = np.array([side.var(axis=0, ddof=1) for side in (before, after)]) + rounding**2
    errors = variances / counts  # the variance of each side's mean
    variance = errors.sum(axis=0)
    # Satterthwaite's degrees of freedom. The tiny terms are for a figure without any noise.
    shares = (errors + 1e-12) / (variance + 2e-12)
    freedoms = (1 / (shares**2 / (counts - 1)).sum(axis=0) + 1e-9).astype(int)
    found = np.zeros(len(variance))
    for freedom in np.unique(freedoms).tolist():
        some = freedoms == freedom
        angles = _student_tail(freedom).angle(log_p[some])
        found[some] = np.tan(angles) * np.sqrt(freedom * variance[some])
    return found


def _assignments(runs: int, count: int) -> np.ndarray:
    """Each row marks the `count` runs that are taken for the first side.

    If there are too many ways, they are a seeded sample that includes the true one.
    """
    if comb(runs, count) > _MOST_PERMUTATIONS:
        permutations = np.tile(np.arange(runs) < count, (_MOST_PERMUTATIONS, 1))
        permutations[1:] = np.random.default_rng(0).permuted(permutations[1:], axis=1)
        return permutations
    chosen = np.array(list(combinations(range(runs), count)))
    permutations = np.zeros((len(chosen), runs), bool)
    np.put_along_axis(permutations, chosen, True, axis=1)
    return permutations


def _sign_flips(pairs: int) -> np.ndarray:
    """Rows with -1 for each pair whose runs change sides."""
    if 2**pairs <= _MOST_PERMUTATIONS:
        return np.array(list(product((1, -1), repeat=pairs)))
    permutations = np.random.default_rng(0).choice((1, -1), (_MOST_PERMUTATIONS, pairs))
    permutations[0] = 1
    return permutations


class _StudentTail:
    """The two-sided tail of Student's t, where t is sqrt(freedom) * tan(angle).

    The angle's density is cos(angle) ** (freedom - 1), and its sine is the correlation.
    """

    def __init__(self, freedom: int) -> None:
        edges = np.linspace(np.pi / 2, 0, _INTEGRATION_STEPS + 1)
        log_density = (freedom - 1) * np.log(np.cos((edges[:-1] + edges[1:]) / 2))
        tail = np.logaddexp.accumulate(log_density)
        self._angles, self._log_p = edges[1:], tail - tail[-1]

    def log_p(self, angle: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(-angle, -self._angles, self._log_p))

    def angle(self, log_p: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(log_p, self._log_p, self._angles))


_student_tail = cache(_StudentTail)
