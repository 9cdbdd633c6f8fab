"""Live recordings of Firefox, against the clocks of its pages and of the kernel."""

import shlex
import signal
import statistics
import time
from pathlib import Path

import psutil
import pytest

from profctl.formats.files import load
from profctl.remarks import Remarks
from profctl.system import procfs
from support import compared, recordings, troubles
from support.firefox import launch, machine_to_itself
from support.processes import profctl, profctl_json, until
from support.sampling import Recording, clock_gaps, let_run, tracks, work_in_page
from support.stalling import stalling_firefox


@pytest.mark.parametrize("version", [128, 140, 153, 157])
def test_the_times_of_planted_faults(version, tmp_path):
    troubles.assert_the_times_are_the_pages_own(recordings.fresh(f"troubled-{version}", tmp_path))


def sleep_clock(pid, tid):
    """Milliseconds that stand still while the thread runs or waits for a CPU."""
    return (time.monotonic_ns() - sum(procfs.schedstat(pid, tid)[:2])) / 1e6


def test_gleans_waits_have_their_length():
    with launch(128, devtools=True) as firefox:
        profctl("start", firefox.pid, "--threads", "glean.dispatcher,GeckoMain")
        [tid] = [t for t, stat in procfs.live_threads(firefox.pid) if "glean.disp" in stat.name]
        before = sleep_clock(firefox.pid, tid)
        work_in_page(firefox, 200)
        asleep_ms = sleep_clock(firefox.pid, tid) - before
        profctl("stop", firefox.pid, "-o", "p.json")
    (glean,) = profctl_json("report", "p.json", "--threads", f"tid:{tid}", "--limit", 0)["threads"]
    assert sum(wait["ms"] for wait in glean["waits"]) >= 0.95 * asleep_ms


@pytest.mark.perf
@pytest.mark.parametrize("version", [128, 157])
def test_the_samplers_clock_is_firefoxs(version):
    with launch(version, devtools=True) as firefox:
        profctl("start", firefox.pid, "--threads", "Timer")
        recording = Recording(firefox.pid)
        work_in_page(firefox, 500)
        gaps = clock_gaps(recording.capture("--no-symbols").profile, recording.folder)
        recording.finish("--no-symbols")
    assert len(gaps) > 20
    assert abs(statistics.median(gaps)) < 1


def test_a_killed_tab_keeps_its_cpu_time():
    with stalling_firefox() as firefox:
        profctl("start", firefox.pid, "--backend", "signal")
        earlier = procfs.cpu_time(firefox.tab, firefox.tab)
        firefox.begin("spinInTab", 60_000)
        let_run(firefox.tab, 300)
        used = (procfs.cpu_time(firefox.tab, firefox.tab) - earlier) / 1e6
        firefox.signal_tab(signal.SIGKILL)
        until(lambda: not psutil.pid_exists(firefox.tab), "the tab to be collected")
        profctl("stop", "-o", "p.json")
    (dead,) = (each for each in tracks("p.json") if each.pid == firefox.tab)
    assert dead.notes["cpuMs"] >= 0.95 * used


def test_two_pages_in_firefox_agree_with_their_own_clocks():
    pages = (compared.command(f"rounds={rounds}") for rounds in (15, 40))
    flags = ["--runs", 1, "-o", ".", "--during", "work", "--wall", *compared.FLAGS]
    with machine_to_itself():
        result = profctl_json("compare", *flags, *map(shlex.join, pages))
    assert (result["verdict"], result["after"]["build"][:11]) == ("inconclusive", "Firefox 157")
    for side in ("before", "after"):
        assert result[side]["partial"] == []
        clocks = compared.clocks(load(Path(side, "run-001.json.gz"), Remarks()))
        found = {row["name"]: row[f"{side}_ms"] for row in result["functions"]}
        # A sample may fall on either side of a call's end, so each is held against the whole.
        close = pytest.approx(clocks, abs=0.08 * sum(clocks.values()))
        assert {name: found[name] for name in clocks} == close
