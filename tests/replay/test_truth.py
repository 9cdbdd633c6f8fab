"""Rows of the truth table, recorded once: `report` against the targets' own clocks."""

import pytest

from support import recordings, truth
from support.processes import profctl_json
from support.sampling import track


def replayed(name):
    recorded = recordings.stored(name)
    return recorded.truth, truth.report_on_everything(recorded.replay())


def timed_thread(name):
    noted, report = replayed(name)
    return noted["clocks"], next(each for each in report["threads"] if each["name"] == "timed")


@pytest.mark.parametrize("name", recordings.names("timed-*"))
def test_every_millisecond_is_accounted_for(name):
    noted, report = replayed(name)
    checks = truth.of_thread(noted["clocks"], report, noted["engine"], noted["privileged"])
    assert truth.missed(checks) == []


def test_a_thread_with_a_quarter_of_a_core_is_mostly_runnable():
    clocks, thread = timed_thread("timed-perf-quarter-core")
    assert clocks["cpu"] < 0.3 * clocks["span"]
    assert thread["states_ms"]["runnable"] > 2 * thread["states_ms"]["running"]


def test_a_poll_is_idle_and_a_sleep_is_blocked():
    clocks, thread = timed_thread("timed-perf-waits")
    steps, states = clocks["steps"], thread["states_ms"]
    points = truth.SHARE_TOLERANCE * clocks["span"]
    assert states["idle"] == pytest.approx(steps["await_work"], abs=points)
    assert states["blocked"] == pytest.approx(steps["sleep_15_ms"], abs=points)


def test_each_wake_is_counted():
    clocks, thread = timed_thread("timed-perf-bursts")
    assert thread["activity"]["wakes"] == pytest.approx(clocks["sleeps"], abs=2)


@pytest.mark.parametrize("name", ["timed-perf-lock", "timed-sudo-lock"])
def test_a_locks_holder_is_the_waker(name):
    clocks, thread = timed_thread(name)
    assert truth.waited(thread, woken_by="holder") >= 0.9 * clocks["asleep"]


def test_hundreds_of_short_threads_have_their_own_cpu_time():
    noted, report = replayed("churn-perf")
    assert sum(each["name"] == "brief" for each in report["threads"]) == noted["clocks"]["rounds"]
    assert truth.missed(truth.of_brief_threads(noted["clocks"], report)) == []


@pytest.mark.parametrize("name", recordings.names("loop-*"))
def test_a_pages_loop_by_firefoxs_samples(name):
    recorded = recordings.stored(name)
    assert truth.missed(truth.of_js_loop(recorded.truth, recorded.path)) == []


def test_the_viewer_gets_a_sample_for_each_millisecond_of_cpu_time():
    recorded = recordings.stored("timed-perf-compute")
    samples = track(recorded.replay(), "timed").running
    assert len(samples) == pytest.approx(recorded.truth["clocks"]["cpu"], rel=truth.TOTAL_TOLERANCE)


@pytest.mark.parametrize(
    ("name", "status"), [("timed-perf-kernel", "unsure"), ("timed-sudo-kernel", "broken")]
)
def test_a_function_keeps_no_budget_by_spending_its_time_in_the_kernel(name, status):
    recorded = recordings.stored(name)
    budget = f"cpu:timed<={recorded.truth['clocks']['cpu'] * 0.8:.0f}ms"
    report = profctl_json("report", recorded.replay(), "--budget", budget, expect=None)
    assert report["budgets"][0]["status"] == status
