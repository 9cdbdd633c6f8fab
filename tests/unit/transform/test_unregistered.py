"""Tracks from the markers of `unregisteredthreads`, as Gecko's SpyOnUnregisteredThreads writes."""

import json
from pathlib import Path

import pytest

from profctl.formats import files
from profctl.formats.reading import Source
from profctl.remarks import Remarks
from profctl.render.viewer.contents import Contents
from profctl.settings.threads import ThreadFilter
from profctl.transform.unregistered import add_tracks
from support import processed
from support.profiles import process, steady, thread, written
from support.saved import rows


def life(tid, name, start=None, end=None, event="Thread disappeared"):
    data = {"type": "UnregisteredThreadLifetime", "Thread Id": tid, "Thread Name": name}
    markers = [] if start is None else [(f"tid {tid} {name}", start, 0, 2, data)]
    if end is not None:
        markers.append((f"tid {tid} {name}", 0, end, 3, data | {"End Event": event}))
    return markers


def cpu(tid, name, start, end, ms):
    data = {"type": "UnregisteredThreadCPU", "Thread Id": tid, "CPU Time": round(ms * 1e6)}
    return [(f"tid {tid} {name}", start, end, 1, data)]


DISPATCHER = [
    *life(7, "glean.dispatche", 10),
    *cpu(7, "glean.dispatche", 20, 30, 4),
    *cpu(7, "glean.dispatche", 30, 31, 15.6),  # a whole tick of a coarse clock
]
INIT = [*life(8, "glean.init", 40, 60), *cpu(8, "glean.init", 45, 50, 2)]


def recorded(*markers, others=(), name="profile.json", **fields):
    main = thread(samples=steady(("main", 100)), markers=markers)
    configuration = {"features": ["unregisteredthreads"], "threads": ["GeckoMain"]}
    return written(process(main, *others, configuration=configuration, **fields), name)


def tracks(cli, path):
    threads = cli("report", path, "--json").json["threads"]
    return [each for each in threads if each["source"] == "markers"]


def test_a_track_has_the_life_and_cpu_time_and_nothing_else(cli):
    dispatcher, init = tracks(cli, recorded(*DISPATCHER, *INIT))
    assert (dispatcher["name"], dispatcher["tid"]) == ("glean.dispatcher", 7)
    assert (dispatcher["cpu_ms"], dispatcher["span_ms"], dispatcher["samples"]) == (19.6, 90, 0)
    assert {state: ms for state, ms in init["states_ms"].items() if ms} == {
        "running": 2,
        "waiting": 18,
    }
    text = cli("report", "profile.json").stdout
    assert "No stacks for glean.dispatcher, glean.init" in text
    assert "tid 7 glean" not in text  # its life is not one of the main thread's long markers


def test_threads_that_firefox_records_itself_get_no_second_track(cli):
    own = thread("Renderer", steady(("draw", 100)), tid=5)
    coming = [*life(4, "Timer", 1, 3, "Thread registered itself"), *cpu(4, "Timer", 1, 2, 1)]
    going = life(6, "StreamTrans #1", 70, 72)
    twin = [*life(5, "Renderer", 90), *cpu(5, "Renderer", 91, 92, 1)]
    assert tracks(cli, recorded(*coming, *going, *twin, others=[own])) == []


def test_an_id_that_is_used_again_is_another_thread(cli):
    first = [*life(9, "glean.upload", 10, 20), *cpu(9, "glean.upload", 11, 15, 3)]
    second = [*life(9, "glean.upload", 50, 70), *cpu(9, "glean.upload", 51, 55, 1)]
    found = tracks(cli, recorded(*first, *second))
    assert [(each["cpu_ms"], each["span_ms"]) for each in found] == [(3, 10), (1, 20)]
    assert len({each["tid"] for each in found}) == 2


def test_a_thread_whose_start_was_lost_keeps_its_cpu_time(cli):
    (found,) = tracks(cli, recorded(*cpu(7, "glean.dispatche", 20, 30, 4)))
    assert (found["name"], found["cpu_ms"], found["span_ms"]) == ("glean.dispatcher", 4, 80)


def test_nothing_is_claimed_of_a_pause(cli):
    pauses = {"pausedRanges": [{"startTime": 60, "endTime": 80, "reason": "profiler-paused"}]}
    (found,) = tracks(cli, recorded(*DISPATCHER, other=pauses))
    assert found["states_ms"]["unknown"] == 20


def test_saved_tracks_follow_the_filter_and_the_last_names(cli, tmp_path):
    misnamed = [*life(7, "firefox", 10), *cpu(7, "firefox", 20, 30, 4)]
    profile = files.load(recorded(*misnamed, *INIT), Remarks())
    seen = add_tracks(profile, ThreadFilter(["glean.dispatcher"]), {7: "glean.dispatche"})
    assert seen == {"glean.dispatcher", "glean.init"}
    files.save(profile, tmp_path / "saved.json")
    cli("scrub", tmp_path / "saved.json", "-o", "clean.json")
    for path in (tmp_path / "saved.json", "clean.json"):
        found = [each for each in tracks(cli, path) if each["tid"] == 7]
        assert [(each["name"], each["cpu_ms"]) for each in found] == [("glean.dispatcher", 4)]


@pytest.mark.parametrize(
    ("budget", "flags", "status"),
    [
        ("glean.dispatcher<=22ms", [], "kept"),
        ("glean.dispatcher<=19ms", [], "broken"),
        ("glean.dispatcher<=20ms", [], "unsure"),  # it may have run before Firefox saw it
        ("glean.dispatcher<=22ms", ["--between", "0.05s", "0.09s"], "unsure"),
        ("glean.init<=50ms", [], "unsure"),  # it ended, and there may have been more like it
    ],
)
def test_a_budget_is_kept_only_by_what_the_markers_can_tell(cli, budget, flags, status):
    path, exit_code = recorded(*DISPATCHER, *INIT), 0 if status == "kept" else 1
    result = cli("report", path, "--json", "--budget", f"thread:{budget}", *flags, expect=exit_code)
    assert [each["status"] for each in result.json["budgets"]] == [status]


def test_a_comparison_sees_such_a_track(cli):
    more = cpu(7, "glean.dispatche", 50, 90, 30)
    before, after = recorded(*DISPATCHER), recorded(*DISPATCHER, *more, name="after.json")
    text = cli("compare", before, after, "--threads", "glean").stdout
    assert "20 ms" in text and "50 ms" in text


def test_a_comparison_says_that_only_one_side_has_such_tracks(cli):
    result = cli("compare", recorded(), recorded(*DISPATCHER, name="after.json"), "--json").json
    assert any("differ in their recorder" in text for text in result["warnings"])


def test_on_windows_the_viewer_gets_cycles_like_those_of_the_other_threads():
    units = {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "variable CPU cycles"}
    main = thread(samples=steady(("main", 100, 3)), markers=INIT)  # 3 million cycles each ms
    configuration = {"features": ["unregisteredthreads"]}
    path = written(process(main, configuration=configuration, sampleUnits=units))
    new = json.loads(served(path).read_bytes())
    cycles = sum(row["threadCPUDelta"] for row in rows(new["threads"][1], "samples"))
    assert cycles == pytest.approx(2 * 3e6)


def test_scrubbing_leaves_the_markers_that_the_tracks_are_made_of(cli):
    coming = [*life(4, "Timer", 1, 3, "Thread registered itself"), *cpu(4, "Timer", 1, 2, 1)]
    cli("scrub", recorded(*DISPATCHER, *coming), "-o", "clean.json")
    assert tracks(cli, "clean.json") == tracks(cli, "profile.json") != []


def with_unregistered_thread(version):
    """A processed profile with a thread that lives from 2 to 10 ms, and runs for 3 of them."""
    root = processed.document(version, threadCPUDelta=[1000] * 10)
    root["meta"] |= {"configuration": {"features": ["unregisteredthreads"]}}
    root["meta"] |= {"sampleUnits": {"threadCPUDelta": "µs"}, "initialVisibleThreads": [0]}
    main = root["threads"][0]
    strings, table = (root["shared"] if version >= 56 else main)["stringArray"], main["markers"]
    for name, *row in [*life(8, "glean.init", 2, 10), *cpu(8, "glean.init", 4, 9, 3)]:
        strings.append(name)
        keys = ("name", "category", "startTime", "endTime", "phase", "data")
        for key, value in zip(keys, (len(strings) - 1, 0, *row), strict=True):
            table[key].append(value)
        table["length"] += 1
    return root


def begins_with(new, old):
    """Whether `new` has all that `old` has, in the same places."""
    if isinstance(old, dict):
        return all(key == "length" or begins_with(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) >= len(old) and all(map(begins_with, new, old))
    return new == old


def served(path):
    Path("served").write_bytes(b"".join(Contents.of(Source(path, Remarks())).pieces))
    return Path("served")


@pytest.mark.parametrize("version", processed.STEPS)
def test_the_viewer_gets_the_tracks_of_a_processed_profile_and_all_else(cli, version):
    original = with_unregistered_thread(version)
    new = json.loads(served(written(original)).read_bytes())
    assert begins_with(new, original) and new["meta"]["initialVisibleThreads"] == [0, 1]
    main, init = new["threads"]
    assert (init["name"], init["pid"], init["tid"]) == ("glean.init", main["pid"], 8)
    assert sum(init["samples"]["threadCPUDelta"]) == 3000
    (read,) = cli("report", "served", "--threads", "glean", "--json").json["threads"]
    assert read["samples"] == 8
    assert json.loads(served(written(new)).read_bytes()) == new  # and not a second time


def test_the_viewer_gets_the_tracks_of_a_jslb_file():
    Path("packed").write_bytes(processed.jslb(with_unregistered_thread(processed.STEPS[-1])))
    threads = files.load(served(Path("packed")), Remarks()).threads
    assert [(each.name, each.source.count(each)) for each in threads] == [
        ("GeckoMain", 10),
        ("glean.init", 8),
    ]
