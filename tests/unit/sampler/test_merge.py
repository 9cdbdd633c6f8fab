"""The spool and the merge, on recordings made up to the nanosecond."""

import random

import pytest

from profctl.errors import ProfctlError
from profctl.formats.gecko import padding
from profctl.formats.gecko.document import GeckoProcess, GeckoThread
from profctl.formats.spool import files as spool
from profctl.formats.spool import source
from profctl.formats.spool.records import (
    LIBRARY_SHIFT,
    LibraryInfo,
    ProcessInfo,
)
from profctl.timeline.kernel import merging
from support.sampling import merged, track, tracks
from support.spools import (
    EPOCH,
    MS,
    PARENT,
    PREEMPTED,
    START,
    STILL_RUNNING,
    WAIT,
    at,
    chunk,
    facts,
    glean,
    run,
    write,
)

MONOTONIC = "startTimeAsClockMonotonicNanosecondsSinceBoot"


def firefox(version=34, threads=((100, 0, None),), libs=(), **meta):
    """It started a second before the recording."""
    listed = []
    for tid, born, died in threads:
        listed.append(
            GeckoThread({"name": "GeckoMain", "pid": 100, "tid": tid, "processType": "default"})
        )
        listed[-1].fields |= {"registerTime": born, "unregisterTime": died, "stringTable": []}
        for table in ("samples", "markers", "stackTable", "frameTable"):
            listed[-1].set(table, {"schema": {}, "data": []})
    categories = [{"name": name} for name in ("Layout", "Other", "Idle")]
    meta = {"version": version, "startTime": (at(-1000) + EPOCH) / MS} | meta
    return GeckoProcess({"categories": categories, **meta}, list(libs), listed)


BURST = facts(2, [run(10, 12.5)], [(at(11), 0), (at(12), 0)], [(at(20), 1)])


def test_samples_of_a_burst_and_of_the_wait_after_it(tmp_path):
    result = merged(write(tmp_path, [chunk(0, 30, BURST, last=True)]))
    found = track(result, "glean")
    # It waited 10 ms for a CPU, ran for 2.5 and slept for 17.5: a sample for each millisecond.
    shown = [(s.category, s.frames[-1]) for s in found.samples]
    assert shown[:12] == [("Waiting for a CPU", "0x6000")] * 10 + [("Running", "0x6000")] * 2
    assert shown[12:] == [("Waiting", "0x7000")] * 18
    assert [(s.time, s.cpu) for s in found.samples if s.cpu] == [
        *[(at(11), MS), (at(12), MS), (at(12.5), MS // 2)]
    ]
    assert found.samples[-1].time == at(30)
    assert found.markers("Running") == [(at(10), at(12.5), {"type": "ThreadRun", "cpu": 2.5})]
    assert found.notes["cpuMs"] == 2.5
    assert not result.ended_early


@pytest.mark.parametrize("clock", [{}, {MONOTONIC: at(-1000), "startTime": 5.0}])
def test_times_and_units_are_firefoxs(tmp_path, clock):
    profile = firefox(sampleUnits={"threadCPUDelta": "µs"}, profilingStartTime=1005, **clock)
    profile.meta["profilingEndTime"] = 1020
    profile = merged(write(tmp_path, [chunk(0, 30, BURST)]), profile).profile
    first = next(row for row in profile.threads[1].get("samples")["data"] if row[3])
    assert first[1:] == [pytest.approx(1011, abs=0.001), 0, 1000]
    span = [profile.meta["profilingStartTime"], profile.meta["profilingEndTime"]]
    assert span == pytest.approx([1000, 1030], abs=0.001)


@pytest.mark.parametrize(("earliest", "after"), [(6, 0), (9000, 9000)])
def test_the_sign_that_firefoxs_buffer_wrapped_is_neither_made_nor_lost(tmp_path, earliest, after):
    span = {"profilingStartTime": 5, "contentEarliestTime": earliest, "profilingEndTime": 9999}
    profile = firefox(**{MONOTONIC: START}, **span)
    profile = merged(write(tmp_path, [chunk(0, 30, BURST)]), profile).profile
    assert [profile.meta[key] for key in span] == [0, after, 9999]


@pytest.mark.parametrize(("version", "has_column"), [(25, True), (27, False), (36, False)])
def test_the_frame_table_follows_the_version(tmp_path, version, has_column):
    profile = firefox(version, **{MONOTONIC: START})
    found = track(merged(write(tmp_path, [chunk(0, 30, BURST)]), profile), "glean")
    assert ("optimizations" in found.thread.get("frameTable")["schema"]) == has_column
    assert len(found.waiting) == 18


def test_firefoxs_version_of_a_thread_wins_but_not_over_an_earlier_user_of_its_tid(tmp_path):
    ours = [glean(2, 101, end=10), glean(3, 101, start=20), glean(4, 102)]
    profile = firefox(threads=[(100, 0, None), (101, 21, None)], **{MONOTONIC: START})
    profile = merged(write(tmp_path, [chunk(0, 30)], ours), profile).profile
    assert [(each.tid, each.end) for each in tracks(profile)] == [
        (101 + (1 << 22), at(10)),
        (102, None),
    ]


def test_a_process_that_firefox_missed_gets_an_entry(tmp_path):
    child = ProcessInfo(5, [200], "Isolated Web Content", "tab")
    profile = firefox(**{MONOTONIC: START})
    profile = merged(
        write(tmp_path, [], [glean(tid=201, process=5)], [PARENT, child]), profile
    ).profile
    (added,) = profile.processes
    assert (added.threads[0].get("processName"), added.meta["processType"]) == (
        "Isolated Web Content",
        2,
    )
    assert [(thread.pid, thread.tid) for thread in added.threads] == [(200, 201)]


def test_libraries_are_shared_with_firefox_and_never_overlap(tmp_path):
    libraries = [
        LibraryInfo(1, number, 0x10000, 0x1000, f"/lib{number}.so", bytes([number] * 20), b"")
        for number in (1, 2)
    ]
    known = {"start": 0x10000, "end": 0x11000, "offset": 0, "name": "lib2.so"}
    profile = firefox(libs=[known | {"breakpadId": "02" * 16 + "0"}], **{MONOTONIC: START})
    stacks = [(1 << LIBRARY_SHIFT | 0x10, 2 << LIBRARY_SHIFT | 0x20), WAIT]
    profile = merged(
        write(tmp_path, [chunk(0, 30, BURST, stacks=stacks)], libraries=libraries), profile
    ).profile
    assert [lib["name"] for lib in profile.libs] == ["lib2.so", "lib1.so"]
    moved = hex(profile.libs[1]["start"] + 0x10)
    assert track(profile, "glean").running[0].frames == ("(root)", moved, "0x10020")


def test_a_run_across_chunks_is_one_interval(tmp_path):
    parts = [run(1, 5, STILL_RUNNING)], [run(5, 6, PREEMPTED), run(7, 8)]
    chunks = [chunk(5 * n, 5 * n + 5, facts(2, p, [], [])) for n, p in enumerate(parts)]
    found = track(merged(write(tmp_path, chunks)), "glean")
    assert [marker[:2] for marker in found.markers("Running")] == [(at(1), at(6)), (at(7), at(8))]


def test_too_many_runs_are_merged_and_keep_their_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MOST_MARKERS", 10)
    many = facts(2, [run(n, n + 0.25) for n in range(95)], [], [])
    markers = track(merged(write(tmp_path, [chunk(0, 99, many)])), "glean").markers("Running")
    assert len(markers) == 10
    assert sum(data.get("runs", 1) for *_, data in markers) == 95
    assert sum(data["cpu"] for *_, data in markers) == 95 / 4


def test_merging_closes_the_shortest_gaps():
    joined = merging.merged([run(0, 1), run(2, 3), run(50, 51), run(51.5, 52)], 2)
    assert [(each.start, each.end) for each in joined] == [(at(0), at(3)), (at(50), at(52))]


def test_merging_keeps_the_runs_on_both_sides_of_a_reading_apart():
    runs = [run(0, 1), run(2, 3), run(50, 51), run(51.5, 52), run(53, 54)]
    joined = merging.merged(runs, 3, [at(51.2)])
    assert [each.start for each in joined] == [at(0), at(51.5), at(53)]


def test_a_day_of_sleep_takes_few_samples(tmp_path):
    day = 86_400_000
    found = track(merged(write(tmp_path, [chunk(0, day, BURST)])), "glean")
    assert len(found.waiting) == 100 * 2.5  # for each millisecond that it ran
    assert found.waiting[-1].time == at(day)


def test_a_spool_cut_or_damaged_anywhere_gives_what_came_before(tmp_path):
    chunks = [chunk(0, 30, BURST), chunk(30, 40, facts(2, [run(35, 36)], [], []))]
    (path,) = write(tmp_path, chunks).iterdir()
    whole, seeded = path.read_bytes(), random.Random(4)
    outcomes = set()
    for position in range(0, len(whole) + 1, 5):
        for rest in (b"", seeded.randbytes(2) + whole[position + 2 :]):
            path.write_bytes(whole[:position] + rest)
            try:
                result = merged(tmp_path)
            except ProfctlError:
                continue
            assert result.ended_early
            outcomes.add(sum(each.notes["cpuMs"] for each in tracks(result)))
    assert {0, 2.5} <= outcomes <= {0, 2.5, 3.5}


def test_a_spool_of_another_version_is_named(tmp_path):
    (tmp_path / "spool-000000001").write_bytes(spool.MAGIC + b"\x09rest")
    with pytest.raises(ProfctlError, match="has version 9"):
        merged(tmp_path)


@pytest.mark.parametrize(("threads", "period"), [(1, 10), (1, 200), (30, 200)])
def test_the_viewers_shares_are_true_and_idle_threads_stay_small(
    tmp_path, threads, period, monkeypatch
):
    """Each burst lasts 0.2 ms, and yet has a sample."""
    monkeypatch.setattr(padding, "_MOST_AT_REST", 4000)
    starts = range(0, 4000, period)
    runs = [run(start, start + 0.2) for start in starts]
    taken, looks = ([(at(start + ms), n) for start in starts] for n, ms in ((0, 0.1), (1, 5)))
    activity = (facts(2 + n, runs, taken, looks) for n in range(threads))
    infos = [glean(2 + n, 101 + n) for n in range(threads)]
    found = tracks(merged(write(tmp_path, [chunk(0, 4000, *activity)], infos)))
    assert len(found[0].running) / len(found[0].samples) == pytest.approx(0.2 / period, abs=0.011)
    assert sum(len(each.samples) for each in found) <= 4200
