"""Firefox's own threads, with the kernel's record of them."""

import pytest

from support import recordings, truth
from support.processes import profctl, profctl_json


@pytest.mark.parametrize("name", recordings.names("kernel-*"))
def test_on_a_busy_machine_its_times_are_the_schedulers(name):
    recorded = recordings.stored(name)
    checks = truth.of_scheduler_counts(recorded.truth, recorded.path)
    assert truth.missed(checks) == []
    assert checks[1].truth > checks[0].truth / 2, "the machine was not busy"


@pytest.mark.parametrize("name", recordings.names("kernel-*"))
def test_the_pages_function_has_the_time_in_which_it_ran_or_wanted_to(name):
    recorded = recordings.stored(name)
    flags = ("--threads", f"pid:{recorded.truth['page']}", "--limit", 0, "--waits")
    report = profctl_json("report", recorded.path, *flags)
    (loop,) = [each for each in report["functions_by_total"] if each["name"] == "timedLoop"]
    assert loop["total_ms"] == pytest.approx(recorded.truth["took"], rel=truth.TOTAL_TOLERANCE)


def test_scrubbing_keeps_the_kernels_record():
    recorded = recordings.stored("kernel-157-perf")
    profctl("scrub", recorded.path, "-o", "scrubbed.json")
    before, after = (profctl_json("report", each) for each in (recorded.path, "scrubbed.json"))
    assert [t["states_ms"] for t in after["threads"]] == [t["states_ms"] for t in before["threads"]]


def test_a_main_thread_that_waits_for_glean_stalls_in_a_call_and_at_shutdown():
    recorded = recordings.stored("held-by-glean-ptrace")
    waited = recorded.truth["waited"]
    budget = ("--budget", f"stall<={waited // 2}ms")
    report = profctl_json("report", recorded.path, "--limit", 0, *budget, expect=None)
    assert report["budgets"][0]["status"] == "broken"
    held = [s for s in report["stalls"] if (s["waiting_for"] or {}).get("thread")]
    held = [each for each in held if each["waiting_for"]["thread"] == "glean.dispatcher"]
    in_call, at_shutdown = sorted(held, key=lambda stall: stall["start_ms"])[-2:]
    assert (in_call["state"], at_shutdown["state"]) == ("blocked", "blocked")
    assert in_call["waiting_for"]["ms"] <= waited <= in_call["duration_ms"]
    assert at_shutdown["duration_ms"] > waited / 4
