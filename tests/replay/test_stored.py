"""Recordings that releases from 0.2.0 on left behind, and the profiles that they saved of them.

Each is held against the program's own clocks, and against what that release itself reported.
"""

import json

import pytest

from support import recordings, truth
from support.processes import profctl, profctl_json
from support.saved import SavedProfile, leftovers

STORED = recordings.FOLDER.with_name("stored")
ENGINES = sorted(path.parent for path in STORED.glob("*/*/truth.json"))
FIREFOXES = sorted(STORED.glob("*/firefox/*"))


@pytest.fixture(params=ENGINES, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def recorded(request):
    return recordings.Recorded(request.param)


def timed_thread(path):
    asked = ("--no-symbols", "--threads", "timed", "--waits", "--tree", "--limit", 0)
    threads = profctl_json("report", path, *asked)["threads"]
    return next(each for each in threads if each["name"] == "timed")


def steps(thread, names):
    nodes = thread["tree"]
    return {name: sum(node["total_ms"] for node in nodes if node["name"] == name) for name in names}


def test_stop_saves_all_of_a_recording(recorded):
    path = recorded.replay()
    thread, clocks = timed_thread(path), recorded.truth["clocks"]
    points = truth.SHARE_TOLERANCE * clocks["span"]
    assert thread["cpu_ms"] == pytest.approx(clocks["cpu"], rel=truth.TOTAL_TOLERANCE)
    assert thread["span_ms"] == pytest.approx(clocks["span"], rel=truth.TOTAL_TOLERANCE)
    assert thread["waiting_ms"] == pytest.approx(clocks["asleep"], abs=points)
    then = steps(recorded.truth["reported"], clocks["steps"])
    engine, release = recorded.folder.name, recorded.folder.parent.name
    assert then["take_lock"] or engine == "procfs"
    saw_running_code = engine == "perf" or (engine, release) == ("ptrace", "0.2.0")
    assert bool(then["smaller_part"]) == saw_running_code
    assert steps(thread, clocks["steps"]) == pytest.approx(then, abs=points)

    now, earlier = SavedProfile(path), SavedProfile(recorded.path)
    assert now.marks() == pytest.approx(earlier.marks())
    assert now.meta["profctl"]["settings"] == earlier.meta["profctl"]["settings"]
    assert leftovers() == []


def test_a_saved_profile_gives_the_report_that_it_gave(recorded):
    now, then = timed_thread(recorded.path), recorded.truth["reported"]
    for key in ("cpu_ms", "span_ms", "running_ms", "waiting_ms"):
        assert now[key] == pytest.approx(then[key], abs=0.01), key
    names = recorded.truth["clocks"]["steps"]
    assert steps(now, names) == pytest.approx(steps(then, names), abs=0.01)

    def lines(thread):
        return {(each["name"], each["file"], each["line"]) for each in thread["functions"]}

    def causes(thread):
        return {(wait["object"], wait["woken_by"]) for wait in thread["waits"]}

    assert (lines(now), causes(now)) == (lines(then), causes(then))
    assert "before the work" in profctl("markers", recorded.path, "Mark", "--list").stdout


@pytest.mark.parametrize("folder", FIREFOXES, ids=lambda each: f"{each.parts[-3]}-{each.name}")
def test_a_saved_profile_of_firefox_keeps_its_times_and_names(folder):
    report = profctl_json("report", folder / "profile.json.gz", "--no-symbols", "--limit", 0)
    threads = {thread["tid"]: thread for thread in report["threads"]}

    def lines(thread):
        return {(each["name"], each["file"], each["line"]) for each in thread["functions"]}

    for then in json.loads((folder / "threads.json").read_text()):
        now = threads[then["tid"]]
        assert now["cpu_ms"] == pytest.approx(then["cpu_ms"], abs=0.01)
        runnable = then["states_ms"]["runnable"]
        assert now["states_ms"]["runnable"] == pytest.approx(runnable, abs=0.01)
        assert lines(now) >= lines(then)
