"""How often a real thread can sleep depends on the machine, so here it is given a rate."""

import os
from unittest.mock import MagicMock

import pytest

from profctl.formats.spool.records import Job
from profctl.sampler.kernel import Kernel
from profctl.sampler.perf import alerts
from profctl.sampler.perf.switches import Switches
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Tracks
from support.spools import MS


@pytest.mark.parametrize(("sleeps_per_ms", "is_watched"), [(2, True), (4, True), (7, False)])
def test_a_thread_that_switches_all_the_time_is_left_alone(
    tmp_path, monkeypatch, sleeps_per_ms, is_watched
):
    control, kernel, pid = MagicMock(), Kernel(), os.getpid()
    monkeypatch.setattr(alerts, "fcntl", control)
    monkeypatch.setattr(alerts, "attach", lambda *_: [-1])
    tracks = Tracks(Job(pid, "perf", ["leaf"], ["busy"], MS, 1 << 20), kernel)
    state = Switches(tracks).add(tracks.add_thread(pid, pid, "busy", 0, False))
    watcher = alerts.Alerts(Recorder(tmp_path, tracks), MagicMock(), 0)
    for now in range(1000, 1100):
        kernel.now = lambda now=now: now * MS
        state.wakes += sleeps_per_ms
        watcher.update([state], False)
    requests = [call.args[1] for call in control.ioctl.call_args_list]
    assert requests == ([] if is_watched else [alerts.events.DISABLE])
