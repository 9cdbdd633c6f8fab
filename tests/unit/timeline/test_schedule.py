"""When a thread ran, waited for a CPU and slept, with made-up times in milliseconds."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profctl.timeline.kernel.facts import Reading, Run
from profctl.timeline.kernel.polls import from_polls
from profctl.timeline.kernel.switches import from_switches
from support.spools import MS, PREEMPTED, SLEPT, STILL_RUNNING


def ns(milliseconds):
    return round(milliseconds * MS)


def run(start, end, ending=SLEPT, on_cpu=None, count=1):
    return Run(ns(start), ns(end), ns(end - start if on_cpu is None else on_cpu), ending, count)


ASLEEP = run(0, 0, count=0)


def reading(time, cpu, queued=0, is_asleep=False, sleeps=None):
    return Reading(ns(time), ns(cpu), ns(queued), is_asleep=is_asleep, sleeps=sleeps)


def totals(periods):
    """Running, runnable and asleep."""
    assert all(before.end == after.start for before, after in pairwise(periods))
    assert all(min(each.running, each.runnable, each.asleep) >= 0 for each in periods)
    fields = ("running", "runnable", "asleep")
    return tuple(round(sum(getattr(each, f) for each in periods) / MS, 3) for f in fields)


def switched(runs, readings, end, woken=()):
    return from_switches(runs, readings, {ns(a): ns(b) for a, b in woken}, 0, ns(end))


def test_without_readings_the_runs_stand():
    runs = [ASLEEP, run(10, 12, PREEMPTED), run(15, 16)]
    assert totals(switched(runs, [], 20)) == (3, 3, 14)


def test_each_run_gets_the_same_share_of_what_the_clock_has_more():
    runs = [ASLEEP, run(10, 11), run(20, 29)]
    periods = switched(runs, [reading(0, 100), reading(30, 112)], 40)
    assert [(p.start, p.end) for p in periods if p.running] == [(ns(9), ns(11)), (ns(19), ns(29))]


def test_time_that_the_host_took_is_runnable():
    assert totals(switched([run(0, 100)], [reading(0, 0), reading(101, 80)], 110)) == (80, 20, 10)


def test_the_wait_for_a_cpu_after_a_wake_up_comes_out_of_the_sleep():
    runs = [ASLEEP, run(10, 11, PREEMPTED), run(13, 14), run(15, 16)]
    periods = switched(runs, [reading(0, 0), reading(17, 3, queued=8)], 20)
    # 2 ms are the preemption. The second sleep has room for only 1 of the other 6.
    assert [(p.start / MS, p.end / MS) for p in periods if p.runnable] == [
        (5, 10),
        (11, 13),
        (14, 15),
    ]


def test_a_wake_up_that_the_kernel_reported_stays_where_it_was():
    runs = [ASLEEP, run(10, 11), run(30, 31)]
    periods = switched(runs, [reading(0, 0), reading(32, 2, queued=8)], 40, woken=[(10, 9)])
    assert [(p.start / MS, p.end / MS) for p in periods if p.runnable] == [(9, 10), (23, 30)]


def test_a_clock_that_lags_during_a_short_run_is_not_believed():
    readings = [reading(0, 0), reading(13, 0)]
    assert totals(switched([ASLEEP, run(10, 15)], readings, 20)) == (5, 0, 15)


def test_a_busy_threads_lagging_clock_costs_one_tick_in_all():
    runs = [run(start, start + 500, STILL_RUNNING) for start in range(0, 5000, 500)]
    readings = [
        reading(0, 0),
        *(reading(t - 1, t - 1 - t % 1000 / 125) for t in range(500, 5001, 500)),
    ]
    assert totals(switched(runs, readings, 5000)) == (4996, 4, 0)


def test_a_thread_that_called_exec_begins_with_its_first_reading():
    runs = [run(0, 10), run(20, 30)]
    assert totals(switched(runs, [reading(11, 9000), reading(31, 9011)], 40)) == (21, 0, 19)


def test_a_span_with_lost_switches_gets_the_cpu_time_that_is_missing():
    runs = [run(0, 1), run(1, 100, on_cpu=0, count=0), run(110, 111)]
    periods = switched(runs, [reading(0, 0), reading(112, 52, queued=9)], 120)
    (lost,) = [each for each in periods if each.start == ns(1)]
    assert (lost.running / MS, lost.runnable / MS) == pytest.approx((50, 9), abs=0.001)


def test_merged_runs_hold_their_own_sleeps():
    runs = [run(0, 100, on_cpu=20, count=1000)]
    readings = [reading(0, 0), reading(101, 30, queued=15)]
    assert totals(switched(runs, readings, 110)) == (30, 15, 65)


def polled(readings, end, divided=True):
    return from_polls(readings, 0, ns(end), divided)


def test_a_polled_run_lies_between_the_two_sleeps_that_it_parts():
    readings = [reading(0, 0, 0, True, 1), reading(50, 0, 0, True, 1), reading(60, 3, 1, True, 2)]
    periods = polled(readings, 100)
    assert [(p.start / MS, p.end / MS) for p in periods] == [(0, 53), (53, 57), (57, 100)]
    assert totals(periods) == (3, 1, 96)
    assert [p.length / MS for p in polled(readings, 100, divided=False)] == [50, 10, 40]


def test_a_polled_thread_that_never_slept_is_never_asleep():
    readings = [reading(time, cpu, 0, False, 7) for time, cpu in ((0, 0), (10, 4), (20, 4))]
    assert totals(polled(readings, 20)) == (4, 16, 0)


def test_a_wait_for_a_cpu_that_is_counted_late_goes_where_it_was():
    """A woken thread's counters stand still until it has a CPU."""
    readings = [reading(0, 0, 0, True, 1), reading(50, 0, 0, True, 1), reading(51, 1, 30, True, 2)]
    periods = polled(readings, 60)
    assert totals(periods) == (1, 30, 29)
    assert next(each for each in periods if each.runnable).end <= ns(50)


CYCLES = st.lists(
    st.tuples(*[st.integers(1, 5000)] * 3, st.integers(0, 20), st.booleans(), st.booleans()),
    min_size=1,
    max_size=30,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(CYCLES)
def test_both_rules_give_the_kernels_totals(cycles):
    """The thread sleeps or not, waits for a CPU, and runs. Its record begins a little late."""
    now = cpu = queued = sleeps = 0
    runs, readings = [Run(0, 0, 0, SLEPT, 0)], [Reading(0, 0, 0, None, None, True, 0)]
    for sleep, queue, length, unrecorded, then_sleeps, is_read in [
        *cycles,
        (1, 1, 1, 0, True, True),
    ]:
        now += queue + unrecorded + (sleep if runs[-1].ending == SLEPT else 0)
        runs.append(Run(now, now + length, length, SLEPT if then_sleeps else PREEMPTED))
        now, cpu, queued = now + length, cpu + unrecorded + length, queued + queue
        sleeps += then_sleeps
        if is_read:
            readings.append(Reading(now, cpu, queued, None, None, then_sleeps, sleeps))
    for periods in (from_switches(runs, readings, {}, 0, now), from_polls(readings, 0, now, True)):
        assert sum(each.length for each in periods) == now
        assert sum(each.running for each in periods) == cpu
        # Without the wake-up's time, what a switch cost can be put in the wrong gap.
        assert sum(each.runnable for each in periods) == pytest.approx(queued, abs=20 * len(runs))
