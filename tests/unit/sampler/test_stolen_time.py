"""A virtual machine's host takes the CPU in mid-run. No real host can be asked to do that."""

import os

from profctl.analysis.report import build
from profctl.formats import files
from profctl.formats.spool.records import BLOCKED, Job
from profctl.remarks import Remarks
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from profctl.system import procfs
from support.sampling import merged, track
from support.spools import MS


def test_stolen_time_is_runnable_and_moves_no_run(tmp_path, monkeypatch):
    pid = os.getpid()
    tracks = Tracks(Job(pid, "perf", ["nostacksampling"], ["busy"], MS, 1 << 20))
    recorder = Recorder(tmp_path, tracks)
    began = recorder.started
    thread = tracks.add_thread(pid, pid, "busy", began, False)
    runs = [(began + start * MS, began + end * MS) for start, end in [(0, 1), (10, 19)]]
    for thread.running_since, end in runs:
        tracks.stop_running(thread, end, BLOCKED)
    monkeypatch.setattr(procfs, "schedstat", lambda *_: (2 * MS, 0, 2))
    recorder.flush(began + 20 * MS, last=True)

    profile = files.load(tmp_path, Remarks(), "spool")
    states = build(profile, None).threads[0].states_ms
    assert states == {"running": 2, "runnable": 8, "blocked": 10, "idle": 0, "unknown": 0}
    assert [marker[:2] for marker in track(merged(tmp_path), "busy").markers("Running")] == runs
