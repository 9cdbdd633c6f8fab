"""The statistics, against SciPy's figures and against noise of a known shape."""

import numpy as np
import pytest

from profctl.analysis.comparison import drift, permutation, rows
from profctl.analysis.comparison.keys import FigureKey
from profctl.analysis.comparison.run import TOTAL
from profctl.analysis.comparison.verdicts import CHANGED, Threshold, judge

BEFORE = np.array([[101, 98, 104, 97, 100, 103, 99, 102.0]]).T
AFTER = np.array([[103, 97, 108, 99, 101, 108, 98, 105.0]]).T


@pytest.fixture(autouse=True)
def fewer_permutations(monkeypatch):
    monkeypatch.setattr(permutation, "_MOST_PERMUTATIONS", 500)


def test_one_figure_gets_no_narrower_an_interval_than_students():
    def change(shift, paired):
        return judge(BEFORE, AFTER + shift, np.ones(1), Threshold(0.05), paired)[0]

    # From confidence_interval(0.97) of scipy.stats.ttest_ind, and of ttest_rel.
    apart = change(50, paired=False)
    assert (apart.low_ms, apart.high_ms) == pytest.approx((47.6198, 56.1302), abs=0.002)
    assert 2.0799 <= change(50, paired=True).detectable_ms < 1.15 * 2.0799
    assert [change(0, paired).verdict for paired in (False, True)] == ["inconclusive", "same"]


def test_functions_with_one_sample_or_none_do_not_hide_a_real_change():
    times = np.random.default_rng(0).integers(0, 2, (8, 200)).astype(float)
    times[:, 0] = [100, 103, 98, 101, 130, 128, 133, 131]
    found = judge(times[:4], times[4:], times.mean(axis=0) + 0.1, Threshold(0.05), rounding=0.5)
    assert [each.verdict for each in found if each.verdict in CHANGED] == [found[0].verdict]


@pytest.mark.parametrize(("old", "new", "verdict"), [(3, 3, None), (3, 40, None), (4, 4, "slower")])
def test_a_verdict_takes_enough_runs_however_large_the_change(old, new, verdict):
    [change] = judge(BEFORE[:old], np.resize(AFTER, (new, 1)) * 9, np.ones(1), Threshold(0.05))
    assert (change.verdict, change.low_ms is None) == (verdict or "inconclusive", not verdict)


@pytest.mark.parametrize(("count", "paired"), [(5, False), (8, True)])
def test_many_figures_with_ties_seldom_raise_an_alarm(count, paired):
    chance, rates = np.random.default_rng(1), 300 / np.arange(1, 301) ** 1.5

    def alarm():
        before, after = chance.poisson(rates, (2, count, len(rates))).astype(float)
        margins = permutation.margins(before, after, rates, paired)
        return (abs(after.mean(axis=0) - before.mean(axis=0)) > margins).any()

    assert 2 <= sum(alarm() for _ in range(200)) <= 10  # 3% of 200 is 6


def test_a_few_noisy_runs_against_many_quiet_ones_seldom_raise_an_alarm():
    chance = np.random.default_rng(2)

    def alarm():
        before, after = chance.normal(100, 1, (20, 1)), chance.normal(100, 10, (4, 1))
        return abs(after.mean() - before.mean()) > permutation.margins(before, after, np.ones(1))[0]

    assert 2 <= sum(alarm() for _ in range(200)) <= 10  # 3% of 200 is 6


def judged(factors, machine, seed):
    """Five functions of 100 ms, on a machine whose pace varies by `machine` between runs."""
    chance = np.random.default_rng(seed)
    times = chance.normal(100, 2, (2, 10, 5)) * chance.normal(1, machine, (2, 10, 1))
    times[1] *= factors
    figures = [TOTAL, *(("functions", FigureKey(name, "js")) for name in "abcde")]
    before, after = np.concatenate((times.sum(axis=2, keepdims=True), times), axis=2)
    found = rows.judged(figures, before, after, {}, Threshold(0.05), False, 1)
    return {r.name: r.verdict for some in found.values() for r in some if r.verdict in CHANGED}


def test_a_slower_function_shows_through_a_machine_that_wanders():
    found = [judged([1.15, 1, 1, 1, 1], 0.1, seed) for seed in range(30)]
    assert sum(each == {"a": "slower"} for each in found) >= 26


def test_a_uniform_slowdown_is_not_taken_for_the_machine():
    assert judged([1.2] * 5, 0.03, 0) == dict.fromkeys(("total", *"abcde"), "slower")


def test_a_function_that_stays_while_the_rest_get_faster_is_not_slower():
    assert not any("a" in judged([1, 0.7, 0.7, 0.7, 0.7], 0.1, seed) for seed in range(20))


def test_runs_are_paired_only_if_they_took_turns():
    first, second = [0, 3, 4, 7, 8, 11, 12, 15], [1, 2, 5, 6, 9, 10, 13, 14]
    assert drift.are_paired(first, second)
    assert not drift.are_paired(first, second[1:])
    assert not drift.are_paired(range(8), range(8, 16))
    assert not drift.are_paired([0] * 8, [0] * 8)
