"""A profile that Firefox started and saved with no help from profctl."""

import json
import re
from collections import Counter

import pytest

from profctl.formats import files
from profctl.remarks import Remarks
from support import trimming
from support.check import problems
from support.processes import profctl, profctl_json
from support.profiles import all_markers, as_document, by_name
from support.truth import SHARE_TOLERANCE

RANKED = ["heaviest", "middling", "lightest"]
WAITS = re.compile("wait|poll|futex|syscall|mutex_lock|msg$|read$|write$|open(64)?$")
each_version = pytest.mark.parametrize(
    "version", [pytest.param(153, marks=pytest.mark.release), 157]
)


@pytest.fixture
def firefox_made(recording):
    return lambda version: recording(f"ranked-{version}").path


def page_thread(report):
    return next(t for t in report["threads"] if any(f["name"] == RANKED[0] for f in t["functions"]))


@each_version
def test_firefoxs_own_profile_is_sound_and_its_markers_read_as_text(firefox_made, version):
    remarks = Remarks()
    profile = files.load(firefox_made(version), remarks)
    assert problems(as_document(firefox_made(version))) == remarks.warnings == []
    markers = all_markers(profile)
    topics = {m.payload["name"] for m in markers if m.name == "NotifyObservers"}
    assert "profile-after-change" in topics
    [measure] = [m for m in markers if m.payload.get("name") == "all rounds"]
    [main] = [m for m in markers if m.name == "selectProfile"]
    assert main.start < measure.start < measure.end < profile.stopped


@each_version
def test_the_report_finds_the_pages_functions(firefox_made, version):
    report = profctl_json("report", firefox_made(version), "--limit", 0)
    assert [f["name"] for f in page_thread(report)["functions"] if f["name"] in RANKED] == RANKED
    kinds = {caveat["kind"] for caveat in report["caveats"]}
    assert report["unnamed"]  # the release builds of Firefox are stripped
    assert not kinds & {"buffer_wrapped", "missing_processes"}
    timer = next(t for t in report["threads"] if t["name"] == "Timer")
    assert timer["waiting_ms"] > timer["running_ms"]
    screen = profctl(
        "report", firefox_made(version), "--threads", f"pid:{page_thread(report)['pid']}"
    ).stdout
    assert "heaviest" in screen
    assert "ranked_page.html:5" in screen
    assert max(map(len, screen.splitlines())) <= 80


def test_the_ranking_is_profiler_clis(recording):
    recorded = recording("ranked-157")
    answers = recorded.truth["profiler-cli"]
    report = ("report", recorded.folder / "named.json.gz", "--no-symbols", "--limit", 0)
    running = page_thread(profctl_json(*report))
    everything = page_thread(profctl_json(*report, "--waits"))

    ours = by_name(everything["functions"], "self_samples")
    theirs = Counter(answers["self"])
    assert len(theirs) > 10
    assert ours.total() == theirs.total()
    # A JS function also gets the samples in its compiled code, which the viewer leaves unnamed.
    scripts = {f["name"] for f in everything["functions"] if f["kind"] == "js"}
    assert set(theirs - ours) <= {""}
    assert set(ours - theirs) <= scripts | {""}
    totals = by_name(everything["functions"], "total_samples")
    assert [totals[name] for name in RANKED] == [answers["total"][name] for name in RANKED]
    assert running["cpu_ms"] == pytest.approx(answers["cpuMs"], rel=0.02)

    # Their "running" still has the waits that Firefox does not label as idle.
    ours = by_name(running["functions"], "self_samples")
    theirs = Counter(answers["self while running"])
    missing = {name: n for name, n in (theirs - ours).items() if name and not WAITS.search(name)}
    assert sum(missing.values()) <= 0.01 * theirs.total(), missing
    assert [name for name, _ in ours.most_common() if name in RANKED] == RANKED
    assert ours.most_common(1)[0][0] == RANKED[0]
    cpu = by_name(running["functions"], "self_cpu_ms")
    shares = [cpu[name] / sum(cpu[name] for name in RANKED) for name in RANKED]
    assert shares == pytest.approx([9 / 13, 3 / 13, 1 / 13], abs=SHARE_TOLERANCE)


def test_exports_hold_what_the_report_counted(firefox_made):
    path = firefox_made(157)
    page = page_thread(profctl_json("report", path))
    own = Counter()
    for line in profctl("export", path, "--format", "collapsed").stdout.splitlines():
        stack, _, count = line.rpartition(" ")
        if f"tid {page['tid']})" in stack:
            own[stack.rpartition(";")[2].partition(" (file:")[0]] += int(count)
    hottest = page["functions"][0]
    assert own[hottest["name"]] == pytest.approx(hottest["self_ms"], abs=1)  # intervals of 1 ms

    arguments = ("--format", "trace-event", "--threads", f"pid:{page['pid']}")
    events = json.loads(profctl("export", path, *arguments).stdout)["traceEvents"]
    frames = [e for e in events if e["tid"] == page["tid"] and e["ph"] in "BE"]
    assert [e["ts"] for e in frames] == sorted(e["ts"] for e in frames)
    phases = Counter(event["ph"] for event in events)
    assert (phases["B"], phases["b"]) == (phases["E"], phases["e"])
    [begin] = [e for e in events if e.get("args", {}).get("name") == "all rounds"]
    [end] = [e for e in events if e["ph"] == "e" and e["id"] == begin["id"]]
    calls = [e["ts"] for e in frames if e.get("name") == RANKED[0]]
    # A sample stands for the time since the one before, and gets its time before its stack.
    processes = trimming.read(path)["processes"]
    [raw] = [t for p in processes for t in p["threads"] if t["tid"] == page["tid"]]
    rows = raw["markers"]["data"]
    [began] = [row[1] for row in rows if row[5:] and row[5].get("name") == "all rounds"]
    earliest = [row[1] for row in raw["samples"]["data"] if row[1] <= began][-2]
    assert begin["ts"] - 1000 * (began - earliest) - 1 <= calls[0] < calls[-1] <= end["ts"]
