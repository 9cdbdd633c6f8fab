"""Stalls, hangs and deaths in a real Firefox: `watch`, `capture` and `stop`."""

import platform
import re
import signal
from pathlib import Path

import psutil
import pytest

from profctl.system import procfs
from support.kernel import allows_perf
from support.processes import is_gone, profctl, profctl_json, until
from support.sampling import let_run, tracks
from support.saved import SavedProfile, leftovers
from support.stalling import STALLS, stalling_firefox, watching

QUICK = ("--before", "500ms", "--after", "100ms", "--cooldown", "0")
RELEASE = pytest.mark.release
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def planted(watch, firefox, name):
    firefox.await_profiler(name)
    firefox.do(name, 700)
    found = watch.next_in(name)
    assert found["pid"] == firefox.pid_of(name)
    assert all(each["stall"]["duration_ms"] >= 500 for each in watch.captures)
    return found


@pytest.mark.parametrize(
    ("version", "backend"),
    [
        (157, "devtools"),
        *(pytest.param(each, "devtools", marks=RELEASE) for each in (128, 140, 153)),
        *(pytest.param(each, "signal", marks=RELEASE) for each in (140, 157)),
    ],
)
def test_stalls_are_captured_in_the_parent_and_in_each_tab(version, backend):
    with stalling_firefox(version) as firefox:
        with watching(firefox.pid, "--backend", backend, *QUICK) as watch:
            firefox.do("mark", "long before")
            firefox.open_another_site()
            firefox.do("churn", 1000, until_said="churned")
            captures = [planted(watch, firefox, name) for name in STALLS]
            watch.finish()
        assert "SamplerThread" not in firefox.firefox.thread_names()
        assert list(firefox.firefox.home.glob("Downloads/*")) == leftovers() == []
    assert [each["stall"]["state"] for each in captures[1::2]] == ["blocked"] * 2
    assert "spinInTab" not in [each["stall"]["function"] for each in watch.captures[1:]]
    last, saved = captures[-1], SavedProfile(captures[-1]["path"])
    report = profctl_json("report", last["path"])
    assert report["stalls"][0]["duration_ms"] == last["stall"]["duration_ms"]
    assert not [each for each in report["caveats"] if "wrap" in each["kind"]]
    assert not saved.has_frame("long before") and not saved.has_frame("churn")
    assert saved.has_frame("Trigger")


@RELEASE
def test_watching_ends_once_firefox_has_kept_too_much_of_the_saves():
    def mapped():
        regions = psutil.Process(firefox.pid).memory_maps()
        return sum(each.rss for each in regions if "mozilla-ipc" in each.path)

    with stalling_firefox() as firefox:
        before = mapped()
        with watching(firefox.pid, "--max-leak", "64KiB", *QUICK) as watch:
            firefox.do("spinInTab", 700)
            assert len(watch.finish(interrupt=False)) == 1
        assert "past --max-leak, 64 KiB" in watch.said
        assert mapped() - before > 64 << 10
        assert "SamplerThread" not in firefox.firefox.thread_names()


@RELEASE
def test_a_stall_is_captured_after_firefoxs_buffer_was_emptied():
    with stalling_firefox() as firefox, watching(firefox.pid, "-v", *QUICK) as watch:
        firefox.do("churn", 1000, until_said="churned")
        until(lambda: "buffer is emptied" in watch.said, "half a minute to pass", 90)
        planted(watch, firefox, "spinInTab")
        saved = profctl_json("capture", "-o", "all.json")
        watch.finish()
    assert "emptied its buffer" in " ".join(saved["warnings"])
    assert SavedProfile("all.json").has_frame("spinInTab")
    assert not SavedProfile("all.json").has_frame("churn")


@RELEASE
def test_a_hang_is_captured_while_it_lasts_and_again_when_it_ends():
    with stalling_firefox() as firefox, watching(firefox.pid, "--on", "stall:2s,exit") as watch:
        firefox.begin("blockInParent", 18_000)
        hang = watch.next()
        assert "took" not in firefox.firefox.log
        assert (hang["complete"], hang["stall"]["whole"]) == (False, False)
        main = next(each for each in tracks(hang["path"]) if each.tid == firefox.pid)
        assert "sem_" in " ".join(main.waiting[-1].frames)
        assert watch.next()["stall"]["function"] == "blockInParent"
        firefox.signal_tab(signal.SIGKILL)
        killed = watch.next()
        assert (killed["pid"], killed["what"]) == (firefox.tab, "was killed by SIGKILL")
        assert watch.finish() == []


@pytest.mark.release
@pytest.mark.skipif(KERNEL < (6, 15), reason="the exit status is lost once the parent collects it")
def test_the_way_firefox_ends_a_helper_is_no_event_and_no_loss():
    def decoder():
        children = psutil.Process(firefox.pid).children(recursive=True)
        return next(
            (each for each in children if procfs.gecko_process_type(each.pid) == "rdd"), None
        )

    with stalling_firefox() as firefox:
        helper = until(decoder, "the media decoder")
        with watching(firefox.pid, "--on", "exit", "--after", "100ms") as watch:
            helper.terminate()
            until(lambda: is_gone(helper), "the decoder to end")
            firefox.signal_tab(signal.SIGTERM)
            (event,) = [watch.next(), *watch.finish()]
    assert (event["pid"], event["what"]) == (firefox.tab, "was killed by SIGTERM")
    assert helper.pid in [each.pid for each in tracks(event["path"])]
    caveats = profctl_json("report", event["path"])["caveats"]
    assert str(helper.pid) not in " ".join(c["text"] for c in caveats if "process" in c["kind"])


def test_capture_and_stop_save_what_they_can_and_name_the_rest():
    with stalling_firefox() as firefox:
        profctl("start", firefox.pid, "--backend", "signal")
        firefox.do("spinInTab", 100)
        assert profctl_json("capture", "-o", "first.json")["complete"]
        assert SavedProfile("first.json").has_frame("spinInTab")

        firefox.begin("spinInTab", 60_000)
        let_run(firefox.tab, 300)
        firefox.signal_tab(signal.SIGKILL)
        until(lambda: not psutil.pid_exists(firefox.tab), "the tab to be collected")
        stopped = profctl_json("stop", "-o", "rest.json", "--scrub")
        said = " ".join(stopped["warnings"])
        assert f"The tab process {firefox.tab} was killed by SIGKILL." in said
        assert "begins at the last capture" in said
        (dead,) = (each for each in tracks("rest.json") if each.pid == firefox.tab)
        assert dead.notes["cpuMs"] > 0
        assert dead.markers("Process ended")
        assert "127.0.0.1" in Path("first.json").read_text()
        assert "127.0.0.1" not in Path("rest.json").read_text()

        profctl("start", firefox.pid, "--backend", "devtools")
        firefox.begin("spinInParent", 60_000)
        let_run(firefox.pid, 500)
        hung = profctl_json("capture", "-o", "hung.json", "--timeout", "1s")
        assert not hung["complete"]
        assert "Firefox's own part is missing" in " ".join(hung["warnings"])
        main = next(each for each in tracks("hung.json") if each.tid == firefox.pid)
        assert main.running if allows_perf() else main.notes["cpuMs"] > 0
    profctl("stop", "--no-symbols")
