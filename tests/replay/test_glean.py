"""Glean in a real Firefox, against the kernel's counts and the script's own clock."""

import re

import pytest

import profctl as api
from support.processes import profctl, profctl_json

COSTLY, CHEAP = "system.os.libstdcxx_version", "test_only.bad_code"
each_engine = pytest.mark.parametrize("engine", ["perf", "ptrace"])


def is_time_asleep(ms, truth):
    """The script's clock also ran while its thread waited for a CPU, before and after it slept."""
    return truth["waited_ms"] - 20 <= ms <= truth["waited_ms"] + 2


@each_engine
def test_the_first_screen_names_the_costly_metric_and_who_waited(recording, engine):
    lines = profctl("report", recording(f"glean-157-{engine}").path).stdout.splitlines()
    [heading] = [index for index, line in enumerate(lines) if "Glean's dispatcher" in line]
    assert heading < 4
    assert lines[heading + 1].split()[-2:] == ["500", COSTLY]
    assert re.search(r"GeckoMain (seems to have )?waited \d{3} ms for glean.disp", "\n".join(lines))
    assert len(lines) <= 40


@each_engine
def test_the_costs_are_the_kernels(recording, engine):
    recorded = recording(f"glean-157-{engine}")
    truth, ledger = recorded.truth, api.load(recorded.path).glean
    metrics = {each.name: each for each in ledger.metrics}
    assert metrics[COSTLY].bytes_written == pytest.approx(truth["bytes_written"], rel=0.05)
    # The kernel's count includes the cheap calls, which may take up to a quarter.
    assert 0.7 * truth["cpu_ms"] <= metrics[COSTLY].cpu_ms <= 1.05 * truth["cpu_ms"]
    assert (metrics[CHEAP].calls, metrics[CHEAP].bytes_written) == (5000, 0)
    assert is_time_asleep(ledger.held_up[0].duration_ms, truth)


@each_engine
def test_the_wait_for_glean_is_the_only_stall(recording, engine):
    profile = api.load(recording(f"glean-157-{engine}").path)
    [stall], [wait] = profile.stalls, profile.glean.held_up
    assert stall.start_ms <= wait.start_ms < stall.start_ms + stall.duration_ms
    assert stall.waiting_for.thread == "glean.dispatcher"


def test_the_wait_for_glean_is_on_the_critical_path(recording):
    recorded = recording("glean-157-perf")
    steps = api.load(recorded.path).critical_path
    in_glean = sum(step.duration_ms for step in steps if step.thread == "glean.dispatcher")
    assert is_time_asleep(in_glean, recorded.truth)


def test_a_launch_has_all_phases_and_its_costs_add_up(recording):
    report = profctl_json("report", recording("glean-157-launch").path, "--limit", 0)
    ledger = report["glean"]
    names = [phase["name"] for phase in ledger["phases"]]
    assert names == ["waiting_for_init", "init", "steady", "shutdown"]
    [dispatcher] = [each for each in report["threads"] if each["name"] == "glean.dispatcher"]
    rows = [*ledger["metrics"], *ledger["pings"], *ledger["unattributed"]]
    for field in ("cpu_ms", "bytes_written"):
        assert sum(row[field] for row in rows) == pytest.approx(dispatcher[field], rel=0.001)
    assert not [each for each in ledger["metrics"] if each["cpu_ms"] >= 50]


def test_a_launchs_critical_path_is_named(recording):
    between = ("--between", "start", "sessionstore-windows-restored")
    report = profctl_json("report", recording("glean-157-launch").path, "--critical-path", *between)
    steps, length = report["critical_path"], report["end_ms"] - report["start_ms"]
    assert sum(step["duration_ms"] for step in steps) == pytest.approx(length, abs=0.01)
    named = (step for step in steps if step["function"] or step["waited_for"])
    assert sum(step["duration_ms"] for step in named) >= 0.9 * length
