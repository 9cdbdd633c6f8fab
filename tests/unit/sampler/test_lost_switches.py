"""Two rings overflow in turn. No real target can be made to do that at chosen times."""

import os
import subprocess
from unittest.mock import MagicMock

import pytest

from profctl.formats.spool.records import Job
from profctl.sampler.perf import engine
from profctl.sampler.perf.parsing import LOST, SWITCH
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks

MS = 1_000_000


@pytest.mark.parametrize(("fate", "cpu_ms"), [("live", 900 - 110), ("zombie", 0), ("gone", 0)])
def test_only_a_live_thread_ran_until_the_later_loss(tmp_path, monkeypatch, request, fate, cpu_ms):
    child = subprocess.Popen(["true"])
    request.addfinalizer(child.wait)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    tid = {"live": os.getpid(), "zombie": child.pid, "gone": 1 << 30}[fate]
    for part in ("Rings", "Timers", "Family", "Alerts"):
        monkeypatch.setattr(engine, part, MagicMock())
    tracks = Tracks(Job(tid, "perf", ["nostacksampling"], ["busy"], MS, 1 << 20))
    perf = engine.PerfEngine(Recorder(tmp_path, tracks))
    thread = tracks.add_thread(tid, tid, "busy", 0, False)
    perf._play(
        [
            (100 * MS, LOST, 0, 1, 1000 * MS, perf._lives),
            (110 * MS, SWITCH, tid, 0),
            (900 * MS, LOST, 0, 1, 1000 * MS, perf._switches),
        ]
    )
    assert thread.cpu == cpu_ms * MS
