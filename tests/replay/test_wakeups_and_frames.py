"""Planted wake-ups and dropped frames in real recordings, against the pages' own counts."""

import json
import re
from pathlib import Path

import pytest

import profctl
from support import recordings, trimming

FRAME_MS = 1000 / 60


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def recorded_time(document):
    """In milliseconds since 1970, as the pages have theirs."""
    meta = document["meta"]
    return [meta["startTime"] + meta[key] for key in ("profilingStartTime", "profilingEndTime")]


def test_each_cause_of_wakeups_has_its_name_its_owner_and_the_pages_own_rate(recording):
    waking = recording("waking-157")
    start, end = recorded_time(trimming.read(waking.path))
    found = {each.kind + each.site: each for each in profctl.load(waking.path).wakeups[:4]}
    for planted, key, cause in (
        ("timer", "timerhttp://127.0.0.1", "setInterval pollServer"),
        ("extension", "timerTab Poller", "setInterval pollTabs"),
        ("animation", "animationhttp://127.0.0.1", "CSS animation grow"),
        ("worker", "workerhttp://127.0.0.1", "worker"),
    ):
        count = sum(start <= time <= end for time in waking.truth["woke"][planted])
        assert found[key].cause == cause
        assert found[key].per_second == pytest.approx(1000 * count / (end - start), rel=0.1)
        assert found[key].cpu_ms > 0


def test_the_power_presets_report_leads_with_wakeups_and_invents_no_stall(cli, recording):
    path = recording("waking-157").path
    first_part = cli("report", path).stdout.split("\n\n")[1]
    for text in ("Wake-ups", "pollServer", "pollTabs", "Tab Poller", "CSS animation", "worker"):
        assert text in first_part
    assert cli("report", path, "--json").json["stalled_ms"] < 500


def test_without_stacks_or_the_kernel_a_threads_cpu_time_is_that_of_its_own_clock(cli, recording):
    path = recording("waking-157").path
    found = {each["tid"]: each["cpu_ms"] for each in cli("report", path, "--json").json["threads"]}
    checked = 0
    for thread in trimming.threads(trimming.read(path)):
        column = thread["samples"]["schema"]["threadCPUDelta"]
        deltas = [row[column] for row in thread["samples"]["data"][1:] if row[column:]]
        if (clock_ms := sum(filter(None, deltas)) / 1e6) > 20:
            assert found[thread["tid"]] == pytest.approx(clock_ms, rel=0.1)
            checked += 1
        if thread["name"] in ("Compositor", "DOM Worker") and thread["markers"]["data"][9:]:
            assert found[thread["tid"]] > 0  # these have no samples at all
    assert checked >= 3


def test_dropped_frames_are_the_pages_own_count_and_each_fault_has_its_stage(recording):
    janky = recording("janky-157")
    start, _ = recorded_time(trimming.read(janky.path))
    runs = profctl.load(janky.path).frames
    times = [time - start for stretch in janky.truth["stretches"] for time in stretch["times"]]

    def dropped_by_the_page(begin, end):
        # A frame's time is that of its refresh, a little before the page's thread gets to it.
        inside = [time for time in times if begin - 2 * FRAME_MS <= time <= end]
        return round((inside[-1] - inside[0]) / FRAME_MS) - (len(inside) - 1)

    total = dropped_by_the_page(times[0], times[-1])
    assert sum(run.dropped for run in runs) == pytest.approx(total, rel=0.1)
    for stretch in janky.truth["stretches"][1::2]:
        middle = (stretch["times"][0] + stretch["times"][-1]) / 2 - start
        [run] = [each for each in runs if 0 < middle - each.start_ms < each.duration_ms]
        own_count = dropped_by_the_page(run.start_ms, run.start_ms + run.duration_ms)
        assert (run.stage, run.dropped) == (stretch["fault"], pytest.approx(own_count, rel=0.1))
        assert (run.function == "moveParticles") == (run.stage == "script")


def test_the_screen_and_the_page_name_each_late_stage(cli, recording):
    path = recording("janky-157").path
    first_part = cli("report", path).stdout.split("\n\n")[1]
    page = cli("export", path, "--format", "html").stdout
    parts = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["findings"]["parts"]
    [on_page] = [json.dumps(part) for part in parts if part["title"] == "Dropped frames"]
    for text in ("script 3", "moveParticles", "style and layout", "renderer"):
        assert text in first_part
        assert text in on_page


def test_a_scrubbed_recording_has_the_same_dropped_frames(cli, recording):
    path = recording("janky-157").path
    cli("scrub", path, "-o", "scrubbed.json")
    before, after = (
        [(run.stage, run.dropped) for run in profctl.load(each).frames]
        for each in (path, "scrubbed.json")
    )
    assert after == before


WITH_FIREFOX = [name for name in recordings.names() if recordings.stored(name).path.exists()]


@pytest.mark.parametrize("name", WITH_FIREFOX)
def test_every_report_fits_one_screen_and_finds_only_what_was_planted(cli, recording, name):
    screen = cli("report", recording(name).path).stdout
    lines = screen.splitlines()
    assert len(lines) <= 40
    assert all(len(line) <= 80 for line in lines if "profile.json.gz" not in line)
    assert sum(line.startswith("! ") for line in lines) <= 2
    if not name.startswith(("waking", "janky")):
        assert "Wake-ups" not in screen
        assert "what was late" not in screen


def test_a_scrubbed_timer_keeps_its_interval_and_loses_its_name(cli, recording):
    cli("scrub", recording("waking-157").path, "-o", "scrubbed.json")
    text = Path("scrubbed.json").read_text()
    assert re.search(r'"setInterval handler with interval \d+ms"', text)
    assert "pollServer" not in text
