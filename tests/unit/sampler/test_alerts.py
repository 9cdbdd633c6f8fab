"""How often a real thread can sleep depends on the machine, so here it is given a rate."""

import os
from unittest.mock import MagicMock

import pytest

from profctl.formats.spool.records import Job
from profctl.sampler.perf import alerts
from profctl.sampler.tracks import Tracks
from support.spools import MS


@pytest.mark.parametrize(("sleeps_per_ms", "is_watched"), [(2, True), (4, True), (7, False)])
def test_a_thread_that_switches_all_the_time_is_left_alone(monkeypatch, sleeps_per_ms, is_watched):
    clock, kernel, pid = MagicMock(), MagicMock(), os.getpid()
    monkeypatch.setattr(alerts, "time", clock)
    monkeypatch.setattr(alerts, "fcntl", kernel)
    monkeypatch.setattr(alerts, "attach", lambda *_: [-1])
    tracks = Tracks(Job(pid, "perf", ["leaf"], ["busy"], MS, 1 << 20))
    thread = tracks.add_thread(pid, pid, "busy", 0, False)
    watcher = alerts.Alerts(tracks, MagicMock(), 0)
    tracks.found_in_state(thread, True, 0)
    for now in range(1000, 1100):
        clock.monotonic_ns.return_value = now * MS
        thread.wakes += sleeps_per_ms
        watcher.update(False)
    requests = [call.args[1] for call in kernel.ioctl.call_args_list]
    assert requests == ([] if is_watched else [alerts.events.DISABLE])
