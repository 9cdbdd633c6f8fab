"""A real Firefox on a page with planted faults, against the page's own clocks and profiler-cli."""

import json
from collections import Counter
from functools import cache
from itertools import accumulate

import pytest

import profctl as api
from support import troubles
from support.processes import profctl, profctl_json
from support.profiles import processed_copy, profiler_cli
from support.saved import SavedProfile, stack_texts

OLDER = [pytest.param(version, marks=pytest.mark.release) for version in (128, 140, 153)]
each_version = pytest.mark.parametrize("version", [*OLDER, 157])
REFLOWS, LEAKED = 1500, 40 * (3 << 20)
EDGES_MS = 10  # the event around the timed call, and a sample at each end


def shows_the_wait(path):
    saved = SavedProfile(path)
    asking = (t for t in saved.threads if any("askParent (" in each for each in t["stringTable"]))
    stacks = (stack for thread in asking for stack in stack_texts(thread))
    return any("pthread_cond_wait" in stack and "askParent (" in stack for stack in stacks)


@pytest.fixture(scope="session")
def troubled(tmp_path_factory):
    @cache
    def record(version):
        path = tmp_path_factory.mktemp("troubled") / "profile.json"
        # One time in 20, Firefox repeats a stack from just before a wait, and never sees the wait.
        for _ in range(4):
            path.unlink(missing_ok=True)
            truth = troubles.record(version, path, *["--features", "+memory"] * (version > 128))
            if shows_the_wait(path):
                break
        return truth

    return record


@each_version
def test_the_first_screen_names_each_planted_cause(troubled, version):
    screen = profctl("report", troubled(version).path).stdout.partition("\nThread ")[0]
    lines = screen[screen.index("Firefox 1") :].splitlines()
    planted = [
        ("rebuildIndex", "127.0.0.1"),
        ("in click on button", troubled(version).url),
        ("forced reflows", "measureRows"),
        ("GC pauses", "makeGarbage"),
        ("/slow", "server"),
        ("/quick", "main thread"),
        ("/never", "not finished"),
        ("askParent", "blocked"),
        ("Parent tid:", "answerSlowly"),
        *[("MiB", "Memory of 127.0.0.1")] * (version > 128),
    ]
    assert [pair for pair in planted if not any(all(map(x.count, pair)) for x in lines)] == []
    assert len(lines) <= 32
    assert max(map(len, lines)) <= 80


@each_version
def test_the_times_are_the_pages_own(troubled, version):
    truth = troubled(version)
    found = api.load(truth.path, threads="127.0.0.1")
    stalls = {stall.function: stall for stall in reversed(found.stalls)}
    assert stalls["rebuildIndex"].duration_ms == pytest.approx(truth.hang, abs=EDGES_MS)
    assert stalls["askParent"].waiting_for.ms == pytest.approx(truth.sync, rel=0.05)
    [slow] = [each for each in found.requests if each.url.endswith("/slow")]
    # Firefox notes the time after it sends a request, so the server may begin while it is queued.
    at_server = slow.phases_ms["queued"] + slow.phases_ms["ttfb"]
    assert troubles.SLOW_SERVER_MS <= at_server <= slow.duration_ms <= truth.slow
    assert max(slow.phases_ms, key=slow.phases_ms.get) == "ttfb"
    hang = api.load(truth.path, during="hang", waits=True).function("rebuildIndex")
    assert hang.total_ms == pytest.approx(truth.hang, abs=EDGES_MS)
    assert hang.callers[0].name == "timed"
    assert [cost.count for cost in found.costs if cost.kind == "reflow"] == [REFLOWS]


@pytest.mark.parametrize("version", [*OLDER[1:], 157])
def test_a_leak_grows_by_its_size_less_what_firefox_freed_meanwhile(troubled, version):
    path = troubled(version).path
    [memory] = api.load(path, threads="127.0.0.1", between=("leaking", "leaked")).counters
    processes = json.loads(path.read_text())["processes"]
    [page] = [p for p in processes if p["threads"][0]["pid"] == memory.pid]
    payloads = ((row[5], row[1]) for row in page["threads"][0]["markers"]["data"] if row[5:])
    marks = {data["name"]: time for data, time in payloads if data["type"] == "UserTiming"}
    [rows] = [each["samples"]["data"] for each in page["counters"] if each["name"] == "malloc"]
    changes = [row[1] for row in rows if marks["leaking"] < row[0] <= marks["leaked"]]
    before = sum(row[1] for row in rows if row[0] <= marks["leaking"])
    assert (memory.growth, memory.peak) == (sum(changes), before + max(accumulate(changes)))
    freed = -sum(change for change in changes if change < -100_000)
    assert memory.growth + freed == pytest.approx(LEAKED, rel=0.05)


@each_version
def test_marker_counts_and_request_phases_are_profiler_clis(troubled, version):
    path = troubled(version).path
    tid = profctl_json("report", path, "--threads", "127.0.0.1")["threads"][0]["tid"]
    ours = api.load(path, threads=f"tid:{tid}")
    with profiler_cli(path) as query:
        [handle] = [
            t["threadHandle"] for t in query("thread", "list")["threads"] if t["tid"] == tid
        ]
        by_type = query("thread", "markers", "--thread", handle)["byType"]
        requests = query("thread", "network", "--thread", handle, "--limit", 0)["requests"]
    theirs = {each["markerName"]: each["count"] for each in by_type}
    theirs.pop("Jank", None)  # the viewer makes these up from the samples
    assert Counter(marker.name for marker in ours.markers()) == theirs
    planted = [each for each in requests if not each["url"].endswith("/go")]
    assert (len(ours.requests), len(planted)) == (len(requests), 4)
    for request in planted:
        [found] = [each.phases_ms for each in ours.requests if each.url == request["url"]]
        phases = {name.replace("_t", "T"): ms for name, ms in found.items() if name != "queued"}
        assert phases == pytest.approx(request["phases"], abs=0.001)


def test_the_viewers_copy_gives_the_same_findings(troubled):
    raw, copy = (
        api.load(path, threads="127.0.0.1", symbols=False)
        for path in (troubled(157).path, processed_copy(troubled(157).path))
    )

    def gist(found):
        return {
            **{(s.function, round(s.start_ms)): s.duration_ms for s in found.stalls[:2]},
            **{
                (c.kind, c.count, *(x.function for x in c.causes[:1])): c.total_ms
                for c in found.costs
            },
            **{(r.url, r.finished): r.duration_ms for r in found.requests},
            **{c.name: c.growth for c in found.counters},
        }

    assert gist(copy) == pytest.approx(gist(raw), abs=0.01)
