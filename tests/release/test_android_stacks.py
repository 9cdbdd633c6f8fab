"""Stacks from the stand-in simpleperf. perf needs root."""

import subprocess

import psutil
import pytest

from support.adbd import APP, PACKAGE, adb, open_app
from support.late_thread import late_thread, profileable_device
from support.processes import PROFCTL, profctl, profctl_json, running
from support.sampling import tracks
from support.saved import SavedProfile

pytestmark = [pytest.mark.root, pytest.mark.perf]


@pytest.fixture
def device(home, monkeypatch):
    with profileable_device(home, monkeypatch) as device:
        yield device


def test_a_late_thread_has_its_functions_on_firefoxs_clock(device):
    open_app(device)
    started = profctl_json("start", *APP, "--threads", "late.worker", "--features=-java")
    assert (started["sampler"], started["not_honoured"]) == ("simpleperf", []), started
    truths = [late_thread(device)]
    profctl("capture", *APP, "-o", "so-far.json")
    profctl("pause", *APP)
    late_thread(device)
    profctl("resume", *APP)
    truths.append(late_thread(device))
    assert profctl_json("stop", "-o", "p.json", "--symbol-dir", "symbols")["complete"]
    assert len(tracks("so-far.json", "late.worker")) == 1
    SavedProfile("p.json")
    found = [each for each in tracks("p.json", "late.worker") if each.notes["cpuMs"]]
    found.sort(key=lambda track: track.start)  # they are in the order of their ids, which wrap
    for track, (start, end, *_) in zip(found, truths, strict=True):
        assert track.start < (start + end) / 2 < track.end
        assert any("burn" in sample.frames for sample in track.running)
        assert any("doze" in sample.frames for sample in track.waiting)


def test_a_launch_that_crashes_keeps_gleans_stacks(device):
    command = ["run", *APP, "--threads", "glean.dispatcher", "--interval", 10, "-o", "p.json"]
    with running([*PROFCTL, *command], False, stderr=subprocess.STDOUT) as run:
        said = next(line for line in run.stdout if "Ctrl-C" in line)
        adb("shell", f"am force-stop {PACKAGE}")
        said += run.stdout.read()
        assert run.wait() == 0 and "Firefox's own part is missing" in said, said
    dispatcher = tracks("p.json", "glean.dispatcher")[0]
    assert dispatcher.notes["engine"] == "simpleperf"
    assert any("syscall" in sample.frames for sample in dispatcher.waiting)


def test_a_launch_that_fails_leaves_no_simpleperf_waiting(device):
    failed = profctl("run", *APP, "--threads", "glean", "--", "nonsense:x", expect=1)
    assert "unable to resolve Intent" in failed.stderr
    commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert [each for each in commands if f"{device.tmp}/profctl-" in each] == []


@pytest.mark.release
def test_before_android_13_there_are_no_context_switches(home, monkeypatch):
    with profileable_device(home, monkeypatch, sdk=30) as device:
        open_app(device)
        profctl("start", *APP, "--threads", "late.worker", "--features=-java")
        late_thread(device)
        assert profctl_json("stop", "-o", "p.json", "--symbol-dir", "symbols")["complete"]
    (track,) = tracks("p.json", "late.worker")
    assert any("burn" in sample.frames for sample in track.running)
    assert any("doze" in sample.frames for sample in track.waiting)
    (thread,) = profctl_json("report", "p.json", "--threads", "late.worker")["threads"]
    assert thread["states_ms"]["unknown"] == 0
