"""Two rings overflow in turn. No real target can be made to do that at chosen times."""

import os
from unittest.mock import MagicMock

import pytest

from profctl.formats.spool.records import Job
from profctl.sampler.perf import engine
from profctl.sampler.perf.parsing import LOST, SWITCH
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks

MS, PID, NO_SUCH_TID = 1_000_000, os.getpid(), 1 << 30


@pytest.mark.parametrize(
    ("tid", "cpu_ms"), [(PID, 900 - 110), (NO_SUCH_TID, 0)], ids=["live", "gone"]
)
def test_only_a_live_thread_ran_until_the_later_loss(tmp_path, monkeypatch, tid, cpu_ms):
    for part in ("Rings", "Timers", "Family", "Alerts"):
        monkeypatch.setattr(engine, part, MagicMock())
    tracks = Tracks(Job(PID, "perf", ["nostacksampling"], ["busy"], MS, 1 << 20))
    perf = engine.PerfEngine(Recorder(tmp_path, tracks))
    thread = tracks.add_thread(PID, tid, "busy", 0, False)
    perf._play(
        [
            (100 * MS, LOST, 0, 1, 1000 * MS, perf._lives),
            (110 * MS, SWITCH, tid, 0),
            (900 * MS, LOST, 0, 1, 1000 * MS, perf._switches),
        ]
    )
    assert thread.cpu == cpu_ms * MS
