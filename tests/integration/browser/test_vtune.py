"""VTune's two ways in, without VTune: the tests call the collector, and compile an ITT library."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from profctl.formats import files
from profctl.remarks import Remarks
from support import profiles
from support.firefox import BUSY_PAGE, launch, machine_to_itself
from support.processes import profctl, profctl_json, running, until
from support.tools import firefox_binary
from support.tracing import OFFLINE_FLAGS, itt_collector, itt_events, topic, vtune_rows

SEND = """
import sys, pathlib
from profctl.formats.files import load
from profctl.remarks import Remarks
from profctl.workflows.vtune import itt
itt.require_collector()
print(itt.send(load(pathlib.Path("profile.json"), Remarks()), Remarks()))
"""


def vtune(step, pid, *flags, expect=0):
    Path("data.0").mkdir(exist_ok=True)
    variables = {
        "AMPLXE_COLLECT_CMD": step,
        "AMPLXE_DATA_DIR": str(Path("data.0").absolute()),
        "AMPLXE_HOSTNAME": "lab-7",
        "AMPLXE_COLLECT_PID": str(pid),
    }
    return profctl("vtune", "collector", *flags, env=os.environ | variables, expect=expect)


def test_the_collector_starts_and_stops_firefoxs_profiler(home):
    with launch(157, devtools=True) as firefox:
        before = time.time() * 1000
        vtune("start", firefox.pid)
        until(lambda: "SamplerThread" in firefox.thread_names(), "the profiler")
        assert "goes on as it was" not in vtune("pause", firefox.pid).stderr
        assert "paused" in profctl("status", firefox.pid).stdout.lower()
        vtune("resume", firefox.pid)
        vtune("stop", firefox.pid)
        assert firefox.process.poll() is None
        until(lambda: "SamplerThread" not in firefox.thread_names(), "the profiler's end")
    rows = vtune_rows("data.0/firefox-hostname-lab-7.csv")
    assert (firefox.pid, firefox.pid) in {row[3:] for row in rows}
    assert all(before < end < time.time() * 1000 for _, _, end, *_ in rows)
    assert files.load(Path("data.0/gecko-profile.json.gz"), Remarks()).threads
    assert not list(home.glob(".local/state/profctl/vtune*"))


def test_start_does_not_wait_for_firefox_and_stop_says_that_none_came():
    with running(["sleep", "600"], handshake=False) as sleeper:
        vtune("start", sleeper.pid, "--timeout", "1h")
        assert "already begun" in vtune("start", sleeper.pid, expect=1).stderr
        assert "No Firefox appeared" in vtune("stop", sleeper.pid, expect=1).stderr
        assert "No collection" in vtune("stop", sleeper.pid, expect=1).stderr
        assert sleeper.poll() is None
    assert not os.listdir("data.0")


def test_the_collector_refuses_what_it_cannot_do(cli, monkeypatch):
    assert "-custom-collector" in cli("vtune", "collector", expect=2).stderr
    monkeypatch.setenv("AMPLXE_COLLECT_CMD", "start")
    assert "AMPLXE_DATA_DIR" in cli("vtune", "collector", expect=2).stderr
    monkeypatch.setenv("AMPLXE_DATA_DIR", ".")
    assert "--interval" in cli("vtune", "collector", "--interval", "soon", expect=2).stderr


def assert_all_arrived(got, done, path):
    profile = files.load(Path(path), Remarks())
    sent = sorted(
        (
            start,
            max(start, profile.monotonic_ns + round(each.end * 1e6)) if each.is_interval else -1,
        )
        for each in profiles.all_markers(profile)
        if each.is_whole and (start := profile.monotonic_ns + round(each.start * 1e6))
    )
    markers = [event for event in got.events if not event[1].startswith("Probe: ")]
    assert sent
    assert sorted((start, end or -1) for _, _, start, end in markers) == sent
    assert f"Sent {len(got.events):,} markers to the ITT collector." in done["notes"]


@pytest.mark.release
def test_run_sends_real_markers_and_firefox_does_not_load_the_collector(home):
    variables = itt_collector(home)
    Path("firefox").write_text(f'#!/bin/sh\nenv > seen\nexec "{firefox_binary(157)}" "$@"\n')
    Path("firefox").chmod(0o755)
    flags = ["--itt", "--fresh-profile", *OFFLINE_FLAGS, "--duration", "2s", "--no-symbols"]
    with machine_to_itself():
        command = ["run", *flags, "-o", "p.json", "--", "./firefox", "--headless", BUSY_PAGE]
        done = profctl_json(*command, env=os.environ | variables)
    got = itt_events(variables)
    assert_all_arrived(got, done, "p.json")
    frequency, base, then = got.clock
    assert frequency == 10**9
    assert 0 <= then - base < 10**9
    [main] = [event for event in got.events if event[1] == "Probe: main"]
    assert main[0] == "Main Process"
    assert base < main[2] < time.monotonic_ns()
    assert got.loads == 1
    assert "INTEL_" not in Path("seen").read_text()


@pytest.mark.release
def test_record_sends_real_markers(home):
    variables = itt_collector(home)
    with launch(153, devtools=True) as firefox:
        flags = ["--itt", "--duration", "1s", "--no-symbols", "-o", "p.json"]
        done = profctl_json("record", firefox.pid, *flags, env=os.environ | variables)
    got = itt_events(variables)
    assert_all_arrived(got, done, "p.json")
    assert {"Main Process", "Content Process", "Compositor"} <= set(got.threads)


@pytest.mark.parametrize("defines", [[], ["-DNO_MARKERS"]])
def test_threads_are_named_and_overlapping_markers_keep_their_times(home, defines):
    markers = [("A", 1, 3, 1), ("B", 2, 4, 1), ("C\t", 5, None, 0), topic("xpcom-shutdown", 6, 7)]
    children = [
        profiles.process(profiles.thread(pid=pid, tid=pid, processType=kind))
        for pid, kind in enumerate(["tab", "gpu", "gmplugin", "socket"], start=2)
    ]
    threads = [profiles.thread(markers=markers), profiles.thread("Renderer", tid=9)]
    zero, now = time.monotonic_ns(), time.time() * 1000  # as in Firefox 128, only a wall clock
    profiles.written(profiles.process(*threads, processes=children, startTime=now))
    variables = itt_collector(home, *defines)
    said = subprocess.check_output([sys.executable, "-c", SEND], env=os.environ | variables)
    got = itt_events(variables)
    kinds = ["Content", "GPU", "Plugin", "Unknown"]
    assert got.threads == ["Main Process", "Renderer", *(f"{kind} Process" for kind in kinds)]
    first = min(event[2] for event in got.events) - 10**6
    assert abs(first - zero) < 10**9
    assert int(said) == 5
    assert {(n, (a - first) / 1e6, b and (b - first) / 1e6) for _, n, a, b in got.events} == {
        ("A", 1, 3),
        ("B", 2, 4),
        ("C\\t", 5, 5 if defines else None),
        ("NotifyObservers: xpcom-shutdown", 6, 7),
        ("Probe: xpcom-shutdown", 6, 7),
    }


def test_without_a_collector_nothing_is_started(home):
    def said(variables):
        done = profctl("run", "--itt", "--", "touch", "ran", env=os.environ | variables, expect=1)
        assert not os.listdir()
        return done.stderr

    assert "no ITT collector is listening" in said({})
    assert "could not be loaded" in said({"INTEL_LIBITTNOTIFY64": str(home / "absent.so")})
    assert "lacks __itt_clock_domain_create" in said(itt_collector(home, "-DNO_CLOCKS"))
    (home / "ittapi.py").write_text("raise ImportError")
    assert "profctl[vtune]" in said({"PYTHONPATH": str(home)})
