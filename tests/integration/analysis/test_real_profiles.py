import json
from collections import Counter

import pytest

from profctl.formats import files
from profctl.remarks import Remarks
from support.check import problems
from support.processes import profctl, profctl_json
from support.profiles import all_markers, as_document, profiler_cli

RANKED = ["heaviest", "middling", "lightest"]
each_version = pytest.mark.parametrize("version", [pytest.param(153, marks=pytest.mark.slow), 157])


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
    assert "unresolved_symbols" in kinds
    assert not kinds & {"buffer_wrapped", "missing_processes"}
    timer = next(t for t in report["threads"] if t["name"] == "Timer")
    assert timer["waiting_ms"] > timer["running_ms"]
    screen = profctl(
        "report", firefox_made(version), "--threads", f"pid:{page_thread(report)['pid']}"
    ).stdout
    assert "heaviest" in screen
    assert "ranked_page.html:5" in screen
    assert max(map(len, screen.splitlines())) <= 80


def test_the_ranking_is_profiler_clis(firefox_made):
    profctl("symbolicate", firefox_made(157), "-o", "named.json.gz")
    running = page_thread(profctl_json("report", "named.json.gz", "--limit", 0))
    everything = page_thread(profctl_json("report", "named.json.gz", "--limit", 0, "--waits"))
    with profiler_cli("named.json.gz") as query:
        [listed] = [t for t in query("thread", "list")["threads"] if t["tid"] == running["tid"]]
        words = ("thread", "functions", "--thread", listed["threadHandle"], "--limit", 0)
        their_running, their_all = query(*words), query(*words, "--include-idle")

    def ranking(functions, own, total):
        """Names of addresses and of top-level scripts are spelled differently. And the viewer
        lists a function twice if only some of its frames have a source index."""
        unnamed = ("0x", "(root scope)", "(top level)")
        owns, totals = Counter(), Counter()
        for number, f in enumerate(functions):
            key = ("", number) if any(mark in f["name"] for mark in unnamed) else (f["name"], 0)
            owns[key] += f[own]
            totals[key] += f[total]
        # Totals of namesakes can overlap, so only those of the page's functions are compared.
        rows = ((-n, key[0], totals[key] * (key[0] in RANKED)) for key, n in owns.items() if n)
        return sorted(rows)

    ours = ranking(everything["functions"], "self_samples", "total_samples")
    assert len(ours) > 10
    assert ours == ranking(their_all["functions"], "selfSamples", "totalSamples")
    assert running["cpu_ms"] == pytest.approx(listed["cpuMs"], rel=0.02)
    # Their "running" still has the waits that Firefox does not label as idle.
    ours = ranking(running["functions"], "self_samples", "total_samples")
    theirs = ranking(their_running["functions"], "selfSamples", "totalSamples")
    names = {name for _, name, _ in ours}
    assert [row[:2] for row in ours if row[1]] == [r[:2] for r in theirs if r[1] and r[1] in names]
    assert ours[0][1] == RANKED[0]


def test_exports_hold_what_the_report_counted(firefox_made):
    path = firefox_made(157)
    page = page_thread(profctl_json("report", path))
    own = Counter()
    for line in profctl("export", path, "--format", "collapsed").stdout.splitlines():
        stack, _, count = line.rpartition(" ")
        if f"tid {page['tid']})" in stack:
            own[stack.rpartition(";")[2].partition(" (file:")[0]] += int(count)
    hottest = page["functions"][0]
    assert own[hottest["name"]] == hottest["self_samples"]

    arguments = ("--format", "trace-event", "--threads", f"pid:{page['pid']}")
    events = json.loads(profctl("export", path, *arguments).stdout)["traceEvents"]
    frames = [e for e in events if e["tid"] == page["tid"] and e["ph"] in "BE"]
    assert [e["ts"] for e in frames] == sorted(e["ts"] for e in frames)
    phases = Counter(event["ph"] for event in events)
    assert (phases["B"], phases["b"]) == (phases["E"], phases["e"])
    [begin] = [e for e in events if e.get("args", {}).get("name") == "all rounds"]
    [end] = [e for e in events if e["ph"] == "e" and e["id"] == begin["id"]]
    calls = [e["ts"] for e in frames if e.get("name") == RANKED[0]]
    assert begin["ts"] - 1000 <= calls[0] < calls[-1] <= end["ts"] + 1000
