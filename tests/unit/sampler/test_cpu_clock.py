"""A thread's CPU clock against its runs. No real kernel or host can be given these timings."""

import os

import pytest

from profctl.analysis.report import build
from profctl.formats import files
from profctl.formats.spool.records import BLOCKED, Job
from profctl.remarks import Remarks
from profctl.sampler import cpu_clock
from profctl.sampler.perf.family import Family
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from profctl.system import procfs
from support.sampling import merged, track
from support.spools import MS


class Followed:
    """One thread, which begins asleep. Times are milliseconds since the recording began."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.patch, pid = folder, monkeypatch.setattr, os.getpid()
        self.tracks = Tracks(Job(pid, "perf", ["nostacksampling"], ["busy"], MS, 1 << 20))
        self.recorder = Recorder(folder, self.tracks)
        self.thread = self.tracks.add_thread(pid, pid, "busy", self.at(0), False)
        self.tracks.found_in_state(self.thread, True, self.at(0))
        self.files = {}  # of the kernel
        self.patch(procfs, "read", lambda path, **_: self.files.get(path, b""))
        self.patch(cpu_clock, "_longest_tick", cpu_clock._longest_tick.__wrapped__)

    def at(self, time):
        return self.recorder.started + round(time * MS)

    def wake(self, time):
        self.thread.running_since, self.thread.is_waiting = self.at(time), False

    def run(self, start, end):
        self.wake(start)
        self.tracks.stop_running(self.thread, self.at(end), BLOCKED)

    def clock(self, cpu, at):
        self.patch(procfs, "schedstat", lambda *_: cpu and (cpu * MS, 0, 1))
        self.patch("profctl.sampler.tracks.monotonic_ns", lambda: self.at(at))

    def flush(self, time, cpu, late=0):
        self.clock(cpu, time + late)
        self.recorder.flush(self.at(time))

    def running_and_runnable(self):
        states = build(files.load(self.folder, Remarks(), "spool"), None).threads[0].states_ms
        return states["running"], states["runnable"]


@pytest.fixture
def followed(tmp_path, monkeypatch):
    return Followed(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("clock_ms", "late", "expected"),
    [((1, 2, 7), 0, (7, 8)), ((5, 12, 15), 5, (15, 0)), ((5, 6, 11), 0, (11, 8))],
    ids=["stolen", "clock-read-late", "stolen-after-slow-switches"],
)
def test_only_stolen_time_is_runnable(followed, clock_ms, late, expected):
    for (start, end), cpu in zip([(8, 9), (10, 19), (21, 26)], clock_ms, strict=True):
        followed.run(start, end)
        followed.flush(end + 1, cpu, late)
    assert followed.running_and_runnable() == expected
    last = track(merged(followed.folder), "busy").markers("Running")[-1]
    assert last[:2] == (followed.at(21), followed.at(26))


@pytest.mark.parametrize(
    ("clock_ms", "tickless", "runnable"),
    [(496, "", 0), (290, "(null)", 200), (290, "2-3", 0)],
    ids=["behind", "stolen", "tickless"],
)
def test_a_thread_that_never_sleeps_is_within_a_tick(followed, clock_ms, tickless, runnable):
    followed.files["/sys/devices/system/cpu/nohz_full"] = tickless.encode()
    followed.wake(0)
    followed.flush(500, clock_ms)
    assert followed.running_and_runnable() == (500 - runnable, runnable)


def test_a_thread_that_is_running_at_a_chunks_end_gets_its_switches(followed):
    followed.run(10, 20)
    followed.wake(40)
    followed.flush(40, 14)
    assert followed.running_and_runnable() == (14, 0)


@pytest.mark.parametrize("is_end_seen", [True, False])
@pytest.mark.parametrize(("read_at", "clock_ms"), [(25, 14), (34, 18), (45, 24)])
def test_a_thread_that_has_gone_keeps_its_last_reading(followed, read_at, clock_ms, is_end_seen):
    followed.run(10, 20)
    followed.clock(clock_ms, read_at)
    followed.thread.read_counts()  # perhaps before the records of what it has done are played
    followed.run(30, 40)
    if is_end_seen:
        followed.tracks.end_thread(followed.thread, followed.at(50))
    followed.flush(60, None)
    assert followed.running_and_runnable() == (24, 0)


def test_a_thread_that_has_gone_loses_what_was_stolen_before_its_last_reading(followed):
    followed.clock(200, 300)
    followed.thread.read_counts()
    followed.run(0, 320)
    followed.tracks.end_thread(followed.thread, followed.at(320))
    followed.flush(400, None)
    assert followed.running_and_runnable() == (200 + 10 + 20, 90)  # with a tick, and its last 20


def test_a_run_that_was_read_early_counts_once_when_its_thread_ends(followed):
    followed.run(90, 100)
    followed.flush(100, 40, late=40)
    followed.run(105, 135)
    followed.tracks.end_thread(followed.thread, followed.at(150))
    followed.flush(200, None)
    assert followed.running_and_runnable() == (40, 0)


@pytest.mark.parametrize("paused", [True, False])
def test_a_run_just_after_a_chunk_without_runs_is_kept(followed, paused):
    followed.flush(5, 0)
    followed.recorder.set_paused(paused, followed.at(5))
    followed.tracks.note_state(followed.thread, followed.at(10))
    followed.flush(20, 3, late=4)
    followed.recorder.set_paused(False, followed.at(20))
    followed.run(21, 24)
    followed.flush(30, 3)
    assert followed.running_and_runnable() == (3, 0)


def exec_in_another_thread(followed, time):
    """The caller takes over the id of the first thread, which has ended."""
    first, at = followed.thread, followed.at(time)
    followed.tracks.end_thread(first, at)
    Family(followed.recorder, None).named(at, first.tid, first.tid, "busy", True)
    followed.thread = followed.tracks.threads[first.tid]
    return first


@pytest.fixture
def with_two_threads(followed):
    followed.tracks.add_thread(os.getpid(), -1, "caller", followed.at(0), False)
    return followed


@pytest.mark.parametrize(("late", "sleeps_at"), [(0, 180), (40, 180), (40, 105)])
def test_a_clock_that_began_before_an_exec_counts_from_there(with_two_threads, late, sleeps_at):
    followed = with_two_threads
    followed.patch(procfs, "cpu_time", lambda *_: (300 + 30) * MS)  # the exec is heard of late
    exec_in_another_thread(followed, 0)
    followed.flush(100, 300 + min(100 + late, sleeps_at), late)
    followed.tracks.stop_running(followed.thread, followed.at(sleeps_at), BLOCKED)
    followed.flush(200, 300 + sleeps_at)
    assert followed.running_and_runnable() == (sleeps_at, 0)


@pytest.mark.parametrize("late", [0, 5])
def test_stolen_time_is_found_again_after_an_exec(with_two_threads, late):
    followed = with_two_threads
    exec_in_another_thread(followed, 0)
    followed.tracks.stop_running(followed.thread, followed.at(50), BLOCKED)
    followed.flush(100, 300 + 50, late)
    followed.run(110, 190)
    followed.flush(200, 300 + 50 + 60, late)
    assert followed.running_and_runnable() == (110, 20)


@pytest.mark.parametrize(("lates", "stolen"), [((40, 40), 0), ((0.5, 0.2), 20)])
def test_the_first_baseline_after_an_exec_may_stay(with_two_threads, lates, stolen):
    followed = with_two_threads
    exec_in_another_thread(followed, 0)
    followed.flush(100, 300 + 100 + int(lates[0]), lates[0])
    followed.tracks.stop_running(followed.thread, followed.at(180), BLOCKED)
    followed.flush(200, 300 + 180 - stolen, lates[1])
    assert followed.running_and_runnable() == (180 - stolen, stolen)


def test_the_first_thread_gets_no_counts_of_the_one_that_called_exec(with_two_threads):
    followed = with_two_threads
    followed.patch(procfs, "schedstat", lambda *_: (300 * MS, 50 * MS, 1))
    followed.patch(procfs, "io", lambda *_: (0, 1 << 20))
    followed.thread.read_counts()  # before the exec is heard of
    first = exec_in_another_thread(followed, 10)
    first.read_counts()
    assert (first.reading, first.queued_lately, first.counts) == (None, 0, ())
