import contextlib
import os
import signal
import stat
import subprocess
from pathlib import Path

import psutil
import pytest

import profctl as api
from profctl.firefox.devtools_console import Console
from profctl.firefox.prefs import written_values
from support.firefox import (
    DEVTOOLS_PREFS,
    OFFLINE_PREFS,
    desktop,
    launch,
    machine_to_itself,
    write_prefs,
)
from support.processes import is_gone, page_process, profctl, profctl_json, running, until
from support.saved import SavedProfile, leftovers
from support.tools import firefox_binary

SETTINGS = [
    *("--features", "js,screenshots,fileio,cpuallthreads", "--threads", "glean.disp,DOM Worker"),
    *("--interval", "2.5ms", "--buffer", "200MB"),
]
CODE = '"); Services.startup.quit(3); ("\\ ${1} `\u2028</script> é'
NEW_PROCESS = """async () => {
  const kept = await ChromeUtils.ensureHeadlessContentProcess("inference");
  const pid = kept.domProcess.osPid;
  Services.wm.getMostRecentWindow("navigator:browser").keptProcess = kept;
  return pid;
}"""


def in_browser(firefox, function, *arguments):
    with Console(str(firefox.socket), 60) as console:
        return console.call(function, *arguments)


def assert_the_saved_configuration_is_what_dry_run_printed(firefox):
    planned = profctl_json("start", firefox.pid, *SETTINGS, "--dry-run")
    assert "SamplerThread" not in firefox.thread_names()
    started = profctl_json("start", firefox.pid, *SETTINGS)
    saved = profctl_json("stop")
    assert "SamplerThread" not in firefox.thread_names()
    expected = planned["configuration"]
    assert started["backends"] == ["devtools", "sampler"]
    assert (expected["interval"], expected["capacity"]) == (2.5, 2**25)
    assert set(expected["features"]) == set(planned["settings"]["features"])
    assert "mainthreadio" in expected["features"]
    assert started["configuration"]["features"] == expected["features"]
    profile = SavedProfile(saved["path"])
    assert profile.meta["configuration"] == expected | {"activeTabID": 0}
    assert "glean.dispatcher" in profile.names


@pytest.mark.release
@pytest.mark.parametrize("version", [128, 140, 153])
def test_older_versions_save_what_dry_run_printed(version):
    with launch(version, devtools=True) as firefox:
        assert_the_saved_configuration_is_what_dry_run_printed(firefox)


@pytest.fixture(scope="class")
def firefox():
    with launch(157, devtools=True) as firefox:
        yield firefox


class TestControl:
    def test_the_saved_configuration_is_what_dry_run_printed(self, firefox):
        assert_the_saved_configuration_is_what_dry_run_printed(firefox)

    def test_a_paused_span_has_no_samples_and_marks_stay_text(self, firefox):
        profctl("start", firefox.pid, "--threads", f"GeckoMain,gmain,glean,{CODE[:24]}")
        profctl("mark", CODE)
        profctl("pause")
        profctl("mark", firefox.pid, "paused")
        assert profctl_json("status")["recordings"][0]["state"] == "paused"
        in_browser(firefox, "async () => { await Services.fog.testFlushAllChildren(); }")
        profctl("mark", "still paused")
        profctl("resume")
        profctl("mark", "resumed")
        profctl("capture", "-o", "captured.json")
        profctl("mark", "after the capture")
        profctl("stop", "-o", "whole.json")
        whole = SavedProfile("whole.json")
        marks = whole.marks()
        assert marks.keys() - SavedProfile("captured.json").marks().keys() == {"after the capture"}
        assert sorted(marks, key=marks.get)[:4] == [CODE, "paused", "still paused", "resumed"]
        for name in ("GeckoMain", "glean.dispatcher"):
            times = whole.sample_times(whole.thread(name))
            assert min(times) < marks["paused"] < marks["still paused"] < max(times)
        times = [time for thread in whole.threads for time in whole.sample_times(thread)]
        assert not [time for time in times if marks["paused"] < time < marks["still paused"]]

    def test_a_process_that_starts_during_a_last_pause_has_no_samples_in_it(self, firefox):
        profctl("start", firefox.pid, "--threads", "GeckoMain")
        profctl("pause")
        profctl("mark", "paused")
        pid = in_browser(firefox, NEW_PROCESS)
        profctl("pause")
        profctl("stop", "-o", "p.json", "--no-symbols")
        saved = SavedProfile("p.json")
        assert pid in {thread["pid"] for thread in saved.threads}
        times = [time for thread in saved.threads for time in saved.sample_times(thread)]
        assert max(times) < saved.marks()["paused"]

    def test_only_restart_restarts_and_it_saves_first(self, firefox):
        begin = '() => Services.profiler.StartProfiler(2**24, 7, ["js"], ["Compositor"], 0, 0)'
        in_browser(firefox, begin)
        profctl("start", firefox.pid, expect=1)
        profctl("mark", firefox.pid, "theirs")
        (status,) = profctl_json("status", firefox.pid)["recordings"]
        assert (status["started_by_profctl"], status["configuration"]["interval"]) == (False, 7)
        assert leftovers() == []
        started = profctl_json("start", firefox.pid, "--interval", 3, "--restart")
        assert started["configuration"]["interval"] == 3
        (earlier,) = Path().iterdir()
        assert SavedProfile(earlier).meta["interval"] == 7
        in_browser(firefox, begin)
        assert "Firefox has interval 7, not 3.0." in profctl_json("stop")["not_honoured"]

    def test_python_api(self, firefox):
        with pytest.raises(ZeroDivisionError):
            with api.record(firefox.pid, threads=["glean"], output="a.json.gz") as recording:
                recording.mark("login")
                recording.pause()
                recording.resume()
                assert recording.capture("b.json").complete
                _ = 1 / 0
        assert recording.backends == ["devtools", "sampler"]
        assert recording.result.path == Path("a.json.gz").absolute()
        assert "glean.dispatcher" in [thread.name for thread in recording.result.threads]
        assert list(SavedProfile("a.json.gz").marks()) == ["login"]
        with (
            pytest.raises(api.BadInput, match="Did you mean"),
            api.record(firefox.pid, features="jss"),
        ):
            pass
        assert leftovers() == []

    def test_a_child_that_exited_before_a_capture_is_still_in_the_whole(self, firefox):
        close_the_page = """() => {
          const tabs = Services.wm.getMostRecentWindow("navigator:browser").gBrowser;
          tabs.addTrustedTab("about:license");
          tabs.removeTab(tabs.tabs[0]);
        }"""
        page = page_process(firefox.pid)
        with api.record(firefox.pid, threads="GeckoMain", output="whole.json") as recording:
            in_browser(firefox, close_the_page)
            until(lambda: is_gone(page), "the page's process to exit")
            recording.capture("captured.json")
        for name in ("captured.json", "whole.json"):
            pages = [t for t in SavedProfile(name).threads if t["pid"] == page.pid]
            assert ["profctl" in thread for thread in pages] == [False]

    def test_a_hung_browser_is_saved_by_a_signal(self, firefox):
        profctl("start", firefox.pid, "--threads", "GeckoMain")
        profctl("capture", "-o", "before.json", "--no-symbols")  # its part is no restart
        flag = firefox.home / "go-on"
        hang = """path => { Services.tm.dispatchToMainThread(function hangsTheBrowser() {
          const file = Cc["@mozilla.org/file/local;1"].createInstance(Ci.nsIFile);
          file.initWithPath(path); while (!file.exists()); }); }"""
        with contextlib.suppress(api.TimedOut), Console(str(firefox.socket), 60) as console:
            console.timeout = 1
            console.call(hang, str(flag))
        failed = profctl("stop", "-o", "hang.json", "--timeout", 3, expect=1)
        assert "A signal is used instead" in failed.stderr
        partial = SavedProfile("hang.incomplete.json")
        assert "parent process only" in partial.meta["profctl"]["incomplete"][0]
        assert partial.has_frame("hangsTheBrowser")
        flag.touch()
        assert profctl_json("stop", "-o", "hang.json")["complete"]
        assert len(SavedProfile("hang.json").processes) > 1
        assert list((firefox.home / "Downloads").iterdir()) == []


@pytest.mark.parametrize("version", [pytest.param(153, marks=pytest.mark.release), 157])
def test_a_firefox_launched_without_flags_is_given_one_server(version, home):
    with desktop() as variables:
        variables["XDG_RUNTIME_DIR"] = str(home)
        with launch(version, prefs=DEVTOOLS_PREFS, arguments=(), env=variables) as firefox:
            for _ in range(2):
                saved = profctl_json("record", firefox.pid, "--duration", 0.1, "--interval", 4)
                assert saved["backends"] == ["devtools", "sampler"]
            (folder,) = home.glob("profctl-devtools-*")
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            firefox.socket = folder / "socket"
            count = "() => [...Services.wm.getEnumerator('navigator:browser')].length"
            assert in_browser(firefox, count) == 1


@pytest.mark.release
def test_signals_take_over_when_no_server_opens(home):
    with desktop() as variables:
        variables |= {
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "XDG_RUNTIME_DIR": str(home),
        }
        with launch(157, prefs=DEVTOOLS_PREFS, arguments=(), env=variables) as firefox:
            started = profctl_json("start", firefox.pid, "--timeout", 9, "--interval", "5ms")
            assert started["backends"] == ["signal", "sampler"]
            assert "asked to open a DevTools server, and did not" in started["notes"][0]
            assert profctl_json("stop")["complete"]
    assert list(home.glob("profctl-devtools-*")) == []


@pytest.mark.release
def test_setup_and_undo_across_a_real_restart(home):
    profile, socket = home / "profile", home / "socket"
    write_prefs(profile, OFFLINE_PREFS)
    (profile / "prefs.js").write_text('user_pref("devtools.chrome.enabled", true);\n')
    user_js = (profile / "user.js").read_bytes()

    def devtools_prefs():
        values = written_values((profile / "prefs.js").read_text())
        return {name: value for name, value in values.items() if name in DEVTOOLS_PREFS}

    profctl("setup", profile, "--yes")
    command = [firefox_binary(157), "--headless", "--profile", profile]
    command += ["--start-debugger-server", socket]
    with machine_to_itself(), running(command, False, stderr=subprocess.DEVNULL) as firefox:
        until(socket.exists, "the server that the prefs allow")
        refused = profctl("setup", firefox.pid, "--undo", expect=1)
        assert "Reset devtools.debugger.remote-enabled." in refused.stdout
        assert "Set devtools.chrome.enabled to true." in refused.stdout
        with contextlib.suppress(api.ProfctlError), Console(str(socket), 60) as console:
            console.call("() => Services.startup.quit(Ci.nsIAppStartup.eForceQuit)")
        firefox.communicate(timeout=60)
    assert "// Mozilla User Preferences" in (profile / "prefs.js").read_text()
    assert len(devtools_prefs()) == 3
    profctl("setup", profile, "--undo")
    assert devtools_prefs() == {"devtools.chrome.enabled": "true"}
    assert (profile / "user.js").read_bytes() == user_js
    assert not list(profile.glob("*profctl*"))


def test_setup_writes_nothing_to_a_profile_in_use():
    with launch(153) as firefox:
        os.kill(firefox.pid, signal.SIGSTOP)  # or it would write its own prefs meanwhile
        until(lambda: psutil.Process(firefox.pid).status() == "stopped", "it to freeze")
        before = {
            path: path.read_bytes() for path in firefox.profile.glob("*.js*") if path.is_file()
        }
        for which in (firefox.pid, firefox.profile):
            refused = profctl("setup", which, "--yes", expect=1)
            assert "about:config" in refused.stdout
            assert refused.stdout.count("Set devtools.") == 3
        assert {p: p.read_bytes() for p in firefox.profile.glob("*.js*") if p.is_file()} == before
