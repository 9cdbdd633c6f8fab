"""A baseline passes no launch whose probes went missing."""

import json
from pathlib import Path

import msgspec
import pytest

from profctl.settings.probes import END_OF_LAUNCH, probe_table
from profctl.workflows.startup import measure
from profctl.workflows.startup.result import summarise
from profctl.workflows.startup.timeline import LaunchTimeline

WHOLE = {"main": 5.0, "first-paint": 400.0, END_OF_LAUNCH: 900.0}


def result(*launches):
    return summarise("Firefox", [LaunchTimeline(each) for each in launches], probe_table())


def save(path, *launches):
    Path(path).write_text(json.dumps(msgspec.to_builtins(result(*launches))))


@pytest.mark.parametrize(("unpainted", "status"), [(0, 0), (1, 1), (6, 1)])
def test_a_probe_that_stops_firing_fails(cli, monkeypatch, unpainted, status):
    save("before.json", *[WHOLE] * 6)
    launches = [WHOLE] * (6 - unpainted) + [{"main": 5.0, END_OF_LAUNCH: 900.0}] * unpainted
    monkeypatch.setattr(measure, "measure", lambda *_: (result(*launches), None))
    done = cli("startup", "--baseline", "before.json", "--", "firefox", expect=status)
    assert ("but not now: first-paint" in done.stderr) == bool(status)


def test_a_baseline_of_a_failed_launch_is_refused(cli):
    save("before.json", {"main": 5.0})
    done = cli("startup", "--baseline", "before.json", "--", "firefox", expect=2)
    assert "never opened a window" in done.stderr
