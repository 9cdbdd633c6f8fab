"""Two rings overflow in turn. No real target can be made to do that at chosen times."""

import os
from unittest.mock import MagicMock

from profctl.formats.spool.records import Job
from profctl.sampler.perf import engine
from profctl.sampler.perf.records import Lost, Purpose, Switch
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from profctl.timeline.kernel.facts import Ending, Run

MS, PID = 1_000_000, os.getpid()


def test_a_run_is_known_only_until_the_first_loss(tmp_path, monkeypatch):
    """Its switch out may be among the lost. Its clock gives the rest of its CPU time."""
    for part in ("Rings", "Timers", "Family", "Alerts", "Sleepers"):
        monkeypatch.setattr(engine, part, MagicMock())
    job = Job(PID, "perf", ["nostacksampling"], ["busy"], MS, 1 << 20)
    tracks = Tracks(job, MagicMock(now=lambda: 0))
    perf = engine.PerfEngine(Recorder(tmp_path, tracks))
    thread = tracks.add_thread(PID, PID, "busy", 0, False)
    perf._switches.add(thread)
    perf._play(
        [
            Switch(40 * MS, PID, is_out=False, was_preempted=False),
            Lost(100 * MS, 0, Purpose.LIVES, 1, 1000 * MS),
            Switch(110 * MS, PID, is_out=False, was_preempted=False),
            Lost(900 * MS, 0, Purpose.SWITCHES, 1, 1000 * MS),
        ]
    )
    assert thread.facts.runs == [
        Run(40 * MS, 100 * MS, 60 * MS, Ending.STILL_RUNNING),
        Run(110 * MS, 110 * MS, 0, Ending.STILL_RUNNING),
    ]
    perf._family.reattached = []
    perf._ask_proc([])
    perf._family.catch_up.assert_called_once_with(100 * MS)
