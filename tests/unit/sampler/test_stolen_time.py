"""A virtual machine's host takes the CPU in mid-run. No real host can be asked to do that."""

import os

import pytest

from profctl.analysis.report import build
from profctl.formats import files
from profctl.formats.spool.records import BLOCKED, Job
from profctl.remarks import Remarks
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from profctl.system import procfs
from support.sampling import merged, track
from support.spools import MS


def follow(folder):
    pid = os.getpid()
    tracks = Tracks(Job(pid, "perf", ["nostacksampling"], ["busy"], MS, 1 << 20))
    recorder = Recorder(folder, tracks)
    return recorder, tracks.add_thread(pid, pid, "busy", recorder.started, False)


@pytest.mark.parametrize(
    ("clock_ms", "running", "runnable"),
    [((1, 2, 7), 7, 8), ((5, 12, 15), 15, 0)],
    ids=["stolen", "clock-read-late"],
)
def test_only_stolen_time_is_runnable(tmp_path, monkeypatch, clock_ms, running, runnable):
    recorder, thread = follow(tmp_path)
    tracks, began = recorder.tracks, recorder.started
    tracks.found_in_state(thread, True, began)
    runs = [(began + start * MS, began + end * MS) for start, end in [(8, 9), (10, 19), (21, 26)]]
    for (thread.running_since, end), cpu in zip(runs, clock_ms, strict=True):
        tracks.stop_running(thread, end, BLOCKED)
        monkeypatch.setattr(procfs, "schedstat", lambda *_, cpu=cpu: (cpu * MS, 0, 1))
        recorder.flush(end + MS)

    found = build(files.load(tmp_path, Remarks(), "spool"), None).threads[0].states_ms
    assert found == {
        "running": running,
        "runnable": runnable,
        "blocked": 12,
        "idle": 0,
        "unknown": 0,
    }
    assert track(merged(tmp_path), "busy").markers("Running")[-1][:2] == runs[-1]


@pytest.mark.parametrize(("clock_ms", "runnable"), [(496, 0), (290, 200)], ids=["behind", "stolen"])
def test_a_thread_that_never_sleeps_is_within_a_tick(tmp_path, monkeypatch, clock_ms, runnable):
    recorder, thread = follow(tmp_path)
    thread.running_since = recorder.started
    monkeypatch.setattr("profctl.sampler.recorder._longest_tick", lambda: 10 * MS)
    monkeypatch.setattr(procfs, "schedstat", lambda *_: (clock_ms * MS, 0, 1))
    recorder.flush(recorder.started + 500 * MS)
    found = build(files.load(tmp_path, Remarks(), "spool"), None).threads[0].states_ms
    assert (found["running"], found["runnable"]) == (500 - runnable, runnable)
