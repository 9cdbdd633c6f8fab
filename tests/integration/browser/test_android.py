"""Debian's adb, a stand-in adbd, and a real desktop Firefox as the app."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from support.adbd import APP, PACKAGE, Device, adb, adb_server, device_with_firefox, open_app
from support.processes import PROFCTL, is_gone, profctl, profctl_json, running, until
from support.saved import SavedProfile, leftovers

CONFIG = f"{PACKAGE}-geckoview-config.yaml"
SHELL_CODE = "$(touch ran); `touch ran` '\"& x"


@pytest.fixture
def server(monkeypatch):
    with adb_server(monkeypatch):
        yield


@pytest.fixture
def device(home, monkeypatch):
    with device_with_firefox(home, monkeypatch, profileable="no") as device:
        yield device


def test_each_trouble_with_devices_has_its_own_message(server, home, monkeypatch):
    assert "No Android device" in profctl("ps", "--android", expect=1).stderr
    locked = Device(home / "locked", authorised=False).plug_in()
    assert "not authorised" in profctl("start", *APP, expect=1).stderr
    other = Device(home / "other", version="157.0").plug_in()
    assert "Several devices" in profctl("start", *APP, expect=2).stderr
    assert "no device 'x'" in profctl("start", *APP, "--device", "x", expect=2).stderr
    chosen = ("--device", other.serial)
    assert "not running" in profctl("start", *APP, *chosen, expect=1).stderr
    typo = profctl("start", "--android", "org.mozilla.firefx", *chosen, expect=2)
    assert f"Did you mean '{PACKAGE}'?" in typo.stderr
    planned = profctl("run", *APP, *chosen, "--threads", "glean", "--dry-run")
    assert "The device has no simpleperf" in planned.stdout + planned.stderr
    assert "adb is not installed" in profctl("ps", "--android", expect=1, env={"PATH": ""}).stderr
    locked.unplug()
    other.unplug()


def test_live_control_and_a_pulled_cable(device):
    open_app(device)
    (row,) = profctl_json("ps", "--android")["processes"]
    assert (row["name"], row["pid"], row["backends"]) == (PACKAGE, device.facts["pid"], ["adb"])
    planned = profctl_json("start", *APP, "--dry-run")
    assert planned["platform"] == "android-arm"
    assert planned["settings"]["features"] == ["java", "js", "stackwalk"]
    profctl("start", *APP, "--features", "notimerresolutionchange", expect=2)

    strict = profctl("start", *APP, "--strict", expect=1)
    assert "did not turn on java" in strict.stderr
    started = profctl_json("start", *APP, "--threads", f"GeckoMain,glean.dispatcher,{SHELL_CODE}")
    assert started["backends"] == ["adb", "device-threads"]
    assert "Firefox did not turn on java." in started["warnings"]  # true of a desktop Firefox
    assert "isn't debuggable/profileable" in " ".join(started["notes"])
    assert "CPU time but no stacks" in " ".join(started["not_honoured"])
    assert (list(device.tmp.iterdir()), device.facts["security.perf_harden"]) == ([], "1")
    profctl("start", *APP, expect=1)
    profctl("mark", *APP, "tapped")
    profctl("pause", *APP)
    profctl("mark", *APP, "while paused")
    profctl("resume", *APP)
    assert profctl_json("status", *APP)["recordings"][0]["state"] == "recording"
    assert adb("forward", "--list").strip() == ""

    device.unplug()
    pulled = profctl("stop", *APP, "-o", "p.json", expect=1)
    assert "was disconnected" in pulled.stderr
    partial = SavedProfile("p.incomplete.json")
    assert "glean.dispatcher" in partial.names
    device.plug_in()
    profctl("stop", "-o", "p.json")
    profile = SavedProfile("p.json")
    dispatcher = profile.thread("glean.dispatcher")
    assert profile.has_frame("crunchNumbers")
    assert dispatcher["pid"] == device.facts["pid"]
    marks, pause = profile.marks(), profile.root["pausedRanges"][0]
    assert dispatcher["registerTime"] < marks["tapped"] < pause["startTime"]
    assert pause["startTime"] < marks["while paused"] < pause["endTime"]
    shift = partial.meta["startTime"] - profile.meta["startTime"]
    assert dispatcher["registerTime"] < partial.marks()["tapped"] + shift <= marks["tapped"]
    assert not (device.folder / "ran").exists()
    assert (adb("forward", "--list").strip(), leftovers()) == ("", [])


@pytest.mark.release
def test_a_launch_puts_everything_back_on_ctrl_c(device):
    theirs = "# mine\nenv:\n  KEPT: 'yes'\nargs:\n- --kept\n"
    (device.tmp / CONFIG).write_text(theirs)
    (device.tmp / CONFIG).chmod(0o640)
    device.facts |= {"debug_app": "com.example.other"}
    url = f"https://example.invalid/?{SHELL_CODE}"
    flags = ["--threads", f"GeckoMain,glean,{SHELL_CODE}", "--interval", 2, "-o", "p.json"]
    command = [*PROFCTL, "run", *APP, *flags, "--", url]
    began = time.time() * 1000
    with running(command, False, stderr=subprocess.STDOUT, process_group=0) as run:
        until(lambda: device.facts["pid"], "the app to be launched")
        os.killpg(run.pid, signal.SIGINT)
        printed = run.stdout.read()
        assert run.wait() == 0 and "did not start" not in printed, printed
    read = device.facts["config"]
    assert (read["env"]["KEPT"], read["args"], device.facts["url"]) == ("yes", ["--kept"], url)
    assert read["env"]["MOZ_PROFILER_STARTUP_FEATURES"] == "java,js,stackwalk"
    assert [(each.read_text(), each.stat().st_mode & 0o777) for each in device.tmp.iterdir()] == [
        (theirs, 0o640)
    ]
    assert device.facts["debug_app"] == "com.example.other"
    profile = SavedProfile("p.json")
    dispatcher = profile.thread("glean.dispatcher")
    assert profile.meta["configuration"]["threads"] == ["GeckoMain", "glean", SHELL_CODE]
    assert began < profile.meta["startTime"] + dispatcher["registerTime"]
    assert dispatcher["registerTime"] < profile.meta["profilingEndTime"]
    assert dispatcher["profctl"]["cpuMs"] > 0
    assert not (device.folder / "ran").exists()
    assert (adb("forward", "--list").strip(), leftovers()) == ("", [])


@pytest.mark.release
def test_remote_debugging_switched_off(device):
    device.facts |= {"remote_debugging": False}
    failed = profctl("run", *APP, "--timeout", 5, expect=1)
    assert "Remote debugging via USB" in failed.stderr
    assert (list(device.tmp.iterdir()), device.facts["debug_app"]) == ([], "null")
    assert "Remote debugging via USB" in profctl("start", *APP, expect=1).stderr
    assert (list(Path().iterdir()), leftovers()) == ([], [])


@pytest.mark.release
def test_a_reader_that_died_and_a_url_that_android_refuses(device):
    refused = profctl("run", *APP, "--", "nonsense:x", expect=1)
    assert "unable to resolve Intent" in refused.stderr
    open_app(device)
    profctl("start", *APP, "--threads", "glean.dispatcher", "--sampler", "procfs")
    (identity,) = Path.home().glob(".local/state/profctl/recordings/*/*/worker.json")
    reader = psutil.Process(json.loads(identity.read_text())["pid"])
    reader.kill()
    until(lambda: is_gone(reader), "its end")
    saved = profctl_json("stop", "-o", "p.json")
    assert not saved["complete"] and "died early" in " ".join(saved["warnings"])


def test_a_launch_spares_another_debug_app_that_is_running(device):
    device.facts |= {"debug_app": "init"}  # the one other process that the stand-in lists
    assert "would force-stop it" in profctl("run", *APP, "--duration", "1", expect=1).stderr
    assert (list(device.tmp.iterdir()), device.facts["debug_app"], leftovers()) == ([], "init", [])
