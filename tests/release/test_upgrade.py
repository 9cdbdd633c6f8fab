"""Each release, unpacked from git, begins a recording; this version saves it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.adbd import APP, device_with_firefox, open_app
from support.firefox import (
    BUSY_PAGE,
    launch,
    machine_to_itself,
)
from support.processes import is_gone, profctl, profctl_json, running, until
from support.sampling import let_run, sampler_of, target
from support.saved import SavedProfile, leftovers
from support.tools import firefox_binary, require
from support.tracing import OFFLINE_FLAGS

COMMITS = {"0.1.0": "aa0e024", "0.2.0": "32c32e0"}
STATE_VERSIONS = {"0.1.0": 1, "0.2.0": 2}
GIT_FOLDER = Path(__file__).parents[2] / ".git"
THREADS = ("--threads", "GeckoMain,glean.dispatcher")


@pytest.fixture(scope="module", params=COMMITS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def release(version, tmp_path_factory):
    """The command that runs it."""
    if not os.path.lexists(GIT_FOLDER):
        pytest.skip("this copy has no git history")
    git = [require("git"), "-c", "safe.directory=*", "--git-dir", GIT_FOLDER]
    archive = subprocess.run([*git, "archive", COMMITS[version]], capture_output=True)
    if archive.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"git cannot give the release: {archive.stderr.decode()}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "profctl"]


@pytest.fixture
def old(release):
    def run(*arguments, **options):
        command = [*release, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == 0, done.stderr

    return run


def stored_states():
    paths = Path.home().glob(".local/state/profctl/recordings/*/state.json")
    return [json.loads(path.read_text()) for path in paths]


def status():
    """The stand-in for an Android app is also listed as a Firefox of this machine's."""
    (recording,) = (r for r in profctl_json("status")["recordings"] if r["started_by_profctl"])
    return recording


def mark_and_stop(version, backends):
    assert [state["version"] for state in stored_states()] == [STATE_VERSIONS[version]]
    profctl("mark", "upgraded")
    saved = profctl_json("stop", "-o", "p.json")
    assert (saved["backends"], saved["complete"]) == (backends, True)
    until(lambda: not leftovers(), "nothing to be left")
    profile = SavedProfile("p.json")
    assert "upgraded" in profile.marks()
    return profile


def test_a_plain_process(old, version):
    with target("busy") as child:
        old("start", child.pid, "--threads", "busy")
        sampler = sampler_of(child.pid)
        let_run(child.pid, 100)
        assert status()["sampler"] == "perf"
        profile = mark_and_stop(version, ["sampler"])
        assert is_gone(sampler) and child.poll() is None
    assert profile.has_frame("descend")


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
def test_its_sampler_is_frozen_or_killed(old, version, fate):
    with target("busy") as child:
        old("start", child.pid, "--threads", "busy")
        let_run(child.pid, 100)
        old("capture", "-o", "so-far.json")
        sampler = sampler_of(child.pid)
        sampler.send_signal(fate)
        until(lambda: is_gone(sampler) or sampler.status() == psutil.STATUS_STOPPED, "the signal")
        if fate == signal.SIGSTOP and version == "0.1.0":  # `stop` itself resumes a later one
            profctl("stop", "-o", "p.json", "--timeout", "1s", expect=1)
            assert SavedProfile("p.incomplete.json").has_frame("descend")
            sampler.resume()
        saved = profctl_json("stop", "-o", "p.json")
    assert saved["complete"] == (fate == signal.SIGSTOP)
    assert is_gone(sampler) and SavedProfile("p.json").has_frame("descend")


@pytest.mark.parametrize("backend", ["devtools", "signal"])
def test_firefox(old, version, backend):
    with launch(157, devtools=backend == "devtools") as firefox:
        old("start", firefox.pid, *THREADS)
        profile = mark_and_stop(version, [backend, "sampler"])
        until(lambda: "SamplerThread" not in firefox.thread_names(), "the profiler's end")
    assert profile.has_frame("crunchNumbers") and "glean.dispatcher" in profile.names


def test_a_launch(release, version):
    flags = ["--fresh-profile", *OFFLINE_FLAGS, *THREADS]
    command = [*release, "run", *flags, "--", firefox_binary(157), "--headless", BUSY_PAGE]
    with (
        machine_to_itself(),
        open("log", "w") as log,
        running(command, handshake=False, stderr=log) as run,
    ):
        # Its label has a PID once Firefox has opened its profile.
        (state,) = until(lambda: [s for s in stored_states() if "PID" in s["label"]], "Firefox")
        firefox = psutil.Process(state["target"]["pid"])
        try:
            startup = state["memo"] if version == "0.1.0" else state["backend_states"]["startup"]
            until(Path(startup["scratch"], "socket").exists, "its DevTools server")
            mark_and_stop(version, ["startup", "sampler"])
            assert is_gone(firefox) and not Path(startup["scratch"]).exists()
            assert run.wait(60) == 1  # another profctl ended its recording, so it saves nothing
        finally:
            if not is_gone(firefox):
                firefox.kill()


def test_an_android_app(old, version, home, monkeypatch):
    with device_with_firefox(home, monkeypatch) as device:
        open_app(device)
        old("start", *APP, *THREADS)
        assert "glean.dispatcher" in mark_and_stop(version, ["adb", "device-threads"]).names


def vtune(step, pid):
    variables = {"COLLECT_CMD": step, "DATA_DIR": os.getcwd(), "COLLECT_PID": str(pid)}
    return os.environ | {f"AMPLXE_{name}": value for name, value in variables.items()}


def test_a_collection_by_vtune(old):
    with launch(157, devtools=True) as firefox:
        old("vtune", "collector", env=vtune("start", firefox.pid))
        paused = profctl("vtune", "collector", env=vtune("pause", firefox.pid))
        assert (status()["state"], paused.stderr) == ("paused", "")
        saved = profctl_json("vtune", "collector", env=vtune("stop", firefox.pid))
    assert Path(saved["file"]).exists() and "GeckoMain" in SavedProfile(saved["profile"]).names


def test_a_collection_by_vtune_that_still_waits_for_firefox(old):
    with running(["sleep", "600"], handshake=False) as sleeper:
        old("vtune", "collector", "--timeout", "1h", env=vtune("start", sleeper.pid))
        stopped = profctl("vtune", "collector", env=vtune("stop", sleeper.pid), expect=1)
    assert "No Firefox appeared" in stopped.stderr
    assert leftovers() == []
