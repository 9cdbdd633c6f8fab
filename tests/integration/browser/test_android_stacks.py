"""Stacks from the stand-in simpleperf, held against a thread's own clocks. perf needs root."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from support.adbd import APP, PACKAGE, adb, device_with_firefox, open_app
from support.processes import PROFCTL, PROGRAMS, profctl, profctl_json, running, until
from support.sampling import tracks
from support.saved import SavedProfile, leftovers
from support.tools import require

pytestmark = pytest.mark.root


@pytest.fixture
def device(home, monkeypatch):
    """Its copy of the library is stripped, and the one in `symbols` is not."""
    require("perf")
    Path("symbols").mkdir()
    flags = ["-shared", "-fPIC", "-pthread", "-O0", "-Wl,--build-id", "-o", "symbols/liblate.so"]
    subprocess.run([require("gcc"), *flags, PROGRAMS / "late_thread.c"], check=True)
    subprocess.run(["strip", "symbols/liblate.so", "-o", home / "liblate.so"], check=True)
    facts = {"profileable": "yes", "preload": str(home / "liblate.so")}
    with device_with_firefox(home, monkeypatch, **facts) as device:
        os.mkfifo(device.folder / "orders")
        yield device
        assert (list(device.tmp.iterdir()), leftovers()) == ([], [])
        assert device.facts["security.perf_harden"] == "1"


def late_thread(device):
    """Its start, end, CPU time, time asleep and stolen time."""
    clocks = device.folder / "clocks"
    earlier = len(clocks.read_text().splitlines())
    (device.folder / "orders").write_text(".")
    return [*map(int, until(lambda: clocks.read_text().splitlines()[earlier:], "it")[0].split())]


def test_a_late_thread_has_its_own_times_and_functions_on_firefoxs_clock(device):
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
    for track, (start, end, cpu, slept, stolen) in zip(found, truths, strict=True):
        assert track.start == pytest.approx(start, abs=5e6)
        assert track.end == pytest.approx(end, abs=5e6)
        # A trace has only the switches, so it cannot tell stolen time from CPU time.
        assert track.notes["cpuMs"] == pytest.approx((cpu + stolen) / 1e6, rel=0.05)
        report = profctl_json("report", "p.json", "--threads", f"tid:{track.tid}")
        functions = {each["name"]: each for each in report["functions"]}
        # The timer fires once for a long theft, so only some of that time has a stack.
        assert 0.95 * 300 <= functions["burn"]["total_cpu_ms"] <= 1.05 * 300 + stolen / 1e6
        dozing = sum("doze" in sample.frames for sample in track.waiting)  # one for each ms
        assert dozing == pytest.approx(slept / 1e6, rel=0.05)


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
