"""Watching, series and exports need no command line."""

import sys
from pathlib import Path

from profctl.recording.assembly import Saving
from profctl.recording.launch_plan import LaunchOptions
from profctl.remarks import Remarks
from profctl.sampler.triggers import parse_triggers
from profctl.settings.layers import flag_layer
from profctl.workflows.export import Export, convert
from profctl.workflows.series import Series, SeriesRecorder
from profctl.workflows.watch.session import WatchOptions, WatchSession
from support.processes import running
from support.profiles import process, steady, thread, written


def test_watch_captures_a_crash(capsys):
    options = WatchOptions(Path("out"), parse_triggers(["exit"]), 10**9, 0, 0, 1 << 30, 1 << 30)
    captures = []
    with running([sys.executable, "-c", "print('ready', flush=True); input()"]) as child:
        session = WatchSession(child.pid, flag_layer({}), options, Saving(), Remarks())
        totals = session.run(lambda _: child.kill(), captures.append, lambda: False)
    assert (totals.captures, [each.event.kind for each in captures]) == (1, ["exit"])
    assert list(Path("out").iterdir()) == [captures[0].path]
    assert capsys.readouterr() == ("", "")


def test_a_series_is_recorded():
    series = Series(["sh", "-c", "echo >> count"], Path("runs"))
    recorder = SeriesRecorder(flag_layer({}), LaunchOptions(), Saving(), Remarks(), 30)
    recorder.check([series], append=False)
    recorder.record([series], 2, lambda: False)
    warm_up, saved = 1, 2
    assert (len(series.saved), Path("count").read_text()) == (saved, "\n" * (warm_up + saved))


def test_a_profile_is_converted():
    file = Path(written(process(thread(samples=steady(("work", 5))), profilingStartTime=0)))
    remarks = Remarks()
    assert b";work " in b"".join(convert(Export(file, "collapsed"), remarks))
    assert remarks.warnings == []
