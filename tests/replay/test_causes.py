"""Firefox on a page with planted faults, against the page's own clocks and profiler-cli."""

from collections import Counter
from itertools import accumulate

import pytest

import profctl as api
from support import trimming, troubles
from support.processes import profctl
from support.profiles import processed_copy

RECORDED_NOW = [pytest.param(version, marks=pytest.mark.release) for version in (140, 153)]
each_version = pytest.mark.parametrize("version", [128, *RECORDED_NOW, 157])
LEAKED = 40 * (3 << 20)


@pytest.fixture
def troubled(recording):
    return lambda version: recording(f"troubled-{version}")


@each_version
def test_the_first_screen_names_each_planted_cause(troubled, version):
    screen = profctl("report", troubled(version).path).stdout.partition("\nThread ")[0]
    lines = screen[screen.index("Firefox 1") :].splitlines()
    planted = [
        ("rebuildIndex", "127.0.0.1"),
        ("in click on button", troubled(version).truth["url"]),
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


@pytest.mark.parametrize("version", [128, 157])
def test_the_times_are_the_pages_own(troubled, version):
    troubles.assert_the_times_are_the_pages_own(troubled(version))


@pytest.mark.parametrize("version", [*RECORDED_NOW, 157])
def test_a_leak_grows_by_its_size_less_what_firefox_freed_meanwhile(troubled, version):
    path = troubled(version).path
    [memory] = api.load(path, threads="127.0.0.1", between=("leaking", "leaked")).counters
    processes = trimming.read(path)["processes"]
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
    recorded = troubled(version)
    ours = api.load(recorded.path, threads=f"tid:{recorded.truth['page']}")
    theirs = recorded.truth["profiler-cli"]
    # The viewer makes up "Jank" from the samples.
    counts = {name: count for name, count in theirs["markers"].items() if name != "Jank"}
    assert Counter(marker.name for marker in ours.markers()) == counts
    planted = {url: phases for url, phases in theirs["requests"] if not url.endswith("/go")}
    assert (len(ours.requests), len(planted)) == (len(theirs["requests"]), 4)
    for url, their_phases in planted.items():
        [found] = [each.phases_ms for each in ours.requests if each.url == url]
        phases = {name.replace("_t", "T"): ms for name, ms in found.items() if name != "queued"}
        assert phases == pytest.approx(their_phases, abs=0.001)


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
