import random
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from profctl.analysis.comparison.verdicts import Threshold
from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings.probes import END_OF_LAUNCH, probe_table
from profctl.workflows.startup.baseline import compare, load_baseline
from profctl.workflows.startup.result import summarise
from profctl.workflows.startup.timeline import LaunchTimeline

PROBES = [probe for probe in probe_table() if probe.name != END_OF_LAUNCH]


def result(*runs):
    """Each run is the time of `main`, or the times of several probes."""
    timelines = [LaunchTimeline(run if isinstance(run, dict) else {"main": run}) for run in runs]
    return summarise("Firefox", timelines, PROBES)


def saved(*runs):
    Path("base.json").write_bytes(msgspec.json.encode(result(*runs)))
    return Path("base.json")


def verdicts(before, after, threshold="5%", remarks=None):
    baseline = load_baseline(saved(*before), traced=False)
    changes = compare(baseline, result(*after), Threshold.parse(threshold), remarks or Remarks())
    return {change.name: change.verdict for change in changes}


def test_the_cold_run_stays_out_of_the_median_and_the_spread():
    main = result(9000, 100, 130, 110, {}).probes[0]
    assert (main.cold_ms, main.median_ms, main.min_ms, main.max_ms) == (9000, 110, 100, 130)
    assert main.stdev_ms == pytest.approx(15.275, abs=0.001)
    assert main.times_ms[-1] is None


STEADY = [5000, 1000, 1004, 996, 1000]


@pytest.mark.parametrize(
    ("after", "threshold", "verdict"),
    [
        ([5000, 1100, 1104, 1096, 1100], "5%", "slower"),
        ([5000, 1100, 1104, 1096, 1100], "15%", "same"),
        ([5000, 1100, 1104, 1096, 1100], "0.2s", "same"),
        ([5000, 1100, 1104, 1096, 1100], "50ms", "slower"),
        (
            [5000, 900, 1500, 1000, 1200],
            "0",
            "inconclusive",
        ),  # as much slower, but within its noise
        ([9000, 1000, 1004, 996, 1000], "1%", "same"),  # only the cold run is slower
        ([5000, 800, 804, 796, 800], "5%", "faster"),
    ],
)
def test_a_regression_is_beyond_both_noise_and_threshold(after, threshold, verdict):
    assert verdicts(STEADY, after, threshold) == {"main": verdict}


def test_noise_alone_is_seldom_called_a_regression():
    chance = random.Random(1)

    def launches(times):
        return SimpleNamespace(runs=6, probes=[SimpleNamespace(name="main", times_ms=times)])

    def slower(shift):
        before, after = (
            [chance.gauss(mean, 50) for _ in range(6)] for mean in (1000, 1000 + shift)
        )
        [change] = compare(launches(before), launches(after), Threshold(), Remarks())
        return change.verdict == "slower"

    assert sum(slower(0) for _ in range(500)) <= 10
    assert sum(slower(250) for _ in range(50)) >= 48


def test_single_runs_are_compared_cold_with_cold_and_with_a_warning():
    remarks = Remarks()
    baseline = load_baseline(saved(5000), traced=False)
    [change] = compare(baseline, result(7000, 1000, 1000), Threshold(), remarks)
    assert (change.verdict, change.change_ms, change.noise_ms) == ("inconclusive", 2000, None)
    assert "too few runs" in remarks.warnings[0]


def test_noise_that_could_hide_a_change_is_never_called_the_same():
    assert verdicts([0, 2900, 3100, 8700, 5012], [0, 4000, 11000, 5040, 7000]) == {
        "main": "inconclusive"
    }


def test_shutdown_counts_from_the_request_to_quit():
    def runs(quit, takes):
        return [{"quit-application": quit, "xpcom-shutdown": quit + takes}] * 5

    assert verdicts(runs(3000, 500), runs(9000, 500)) == {"xpcom-shutdown": "same"}
    assert verdicts(runs(9000, 500), runs(3000, 900)) == {"xpcom-shutdown": "slower"}


def test_a_probe_that_stopped_firing_is_named():
    remarks = Remarks()
    verdicts([{"main": 1, "first-paint": 2}] * 5, [1] * 5, remarks=remarks)
    assert remarks.warnings == ["first-paint fired in the baseline, and is missing now."]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_baseline_saved_by_powershell_is_read(encoding):
    path = saved(*STEADY)
    path.write_text(path.read_text(), encoding=encoding)
    assert load_baseline(path, traced=False).probes[0].times_ms == STEADY


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[:200], "not a baseline"),
        (lambda text: '{"meta": {}}', "not a result of"),
        (lambda text: text.replace('"version":1', '"version":2'), "has version 2"),
        (lambda text: text.replace("[5000,", '["slow",'), "times_ms[0]"),
        (lambda text: text.replace("[5000,", "["), "lacks a time for each run"),
        (lambda text: text.replace('"traced":false', '"traced":true'), "measured with --io"),
    ],
)
def test_a_bad_baseline_is_refused_before_any_launch(cli, edit, said):
    path = saved(*STEADY)
    path.write_text(edit(path.read_text()))
    assert said in cli("startup", "--baseline", path, "--", "no-such-firefox", expect=2).stderr


@pytest.mark.parametrize("text", ["5", "-5%", "fast", "", "5,5%"])
def test_a_threshold_needs_its_unit(text):
    with pytest.raises(BadInput, match="5% or 50ms"):
        Threshold.parse(text)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "no program"),
        (["--", "sleep", "1"], "sleep is not Firefox"),
        (["--", "firefox", "-P", "work"], "each launch gets a copy"),
        (["--profile", "absent", "--", "firefox"], "no profile 'absent'"),
        (["--profile", Path(__file__).parent, "--", "firefox"], "not a Firefox profile"),
        (["--threshold", "5%", "--", "firefox"], "Add --baseline"),
        (["--runs", "0", "--", "firefox"], "--runs"),
    ],
)
def test_bad_arguments_launch_nothing(cli, arguments, said):
    assert said in cli("startup", *arguments, expect=2).stderr
