"""A Firefox that is quit during a recording keeps its own part of it."""

import contextlib

import profctl as api
from profctl.errors import ProfctlError
from profctl.firefox.devtools_console import Console
from support.firefox import launch
from support.processes import profctl
from support.saved import SavedProfile, leftovers


def in_browser(firefox, function):
    with Console(str(firefox.socket), 60) as console:
        return console.call(function)


def test_firefox_saves_as_it_quits_and_only_during_a_recording():
    with launch(157, devtools=True) as firefox:
        profctl("start", firefox.pid)
        profctl("stop", "-o", "first.json", "--no-symbols")
        assert in_browser(firefox, "() => Services.env.get('MOZ_PROFILER_SHUTDOWN')") == ""
        with api.record(firefox.pid, output="p.json", symbols=False) as recording:
            recording.mark("last")
            with contextlib.suppress(ProfctlError):
                in_browser(firefox, "() => Services.startup.quit(Ci.nsIAppStartup.eForceQuit)")
            assert firefox.process.wait(60) == 0
    assert recording.result.complete, recording.warnings
    profile = SavedProfile("p.json")
    assert profile.meta["shutdownTime"] and profile.has_frame("crunchNumbers")
    assert "last" in profile.marks()
    assert leftovers() == []
