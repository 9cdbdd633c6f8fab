import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import firefox as harness
from support.firefox import launch
from support.processes import (
    INSTALLED,
    PROFCTL,
    PROGRAMS,
    page_process,
    profctl,
    profctl_json,
    running,
    until,
)
from support.profiles import profiler_cli
from support.sampling import plugin
from support.saved import SavedProfile, deepest_stack, leftovers


@pytest.fixture(scope="class", params=[pytest.param(153, marks=pytest.mark.release), 157])
def firefox(request):
    with launch(request.param) as firefox:
        yield firefox


def typed(*words):
    done = subprocess.run([INSTALLED, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


class TestStockFirefox:
    def test_gleans_dispatcher_gets_a_track_with_stacks(self, firefox):
        started = typed("start", firefox.pid, "--threads", "glean.dispatcher,glean.init")
        assert "with signal" in started.stdout
        assert "SamplerThread" in firefox.thread_names()
        stopped = typed("stop")
        (path,) = Path().iterdir()
        assert (path.suffix, path.stat().st_mode & 0o777) == (".gz", 0o600)
        assert path.name in stopped.stdout
        assert "glean.dispatcher" in stopped.stdout
        profile = SavedProfile(path)
        assert profile.names - {"glean.init"} == {"GeckoMain", "glean.dispatcher"}
        assert deepest_stack(profile.thread("glean.dispatcher")) >= 5
        if "glean.init" not in profile.names:  # it can start late
            assert "note: glean.init runs only during startup" in started.stderr
        assert (started.stderr + stopped.stderr).count("note: ") <= 2
        with profiler_cli(path) as query:
            assert "glean.dispatcher" in str(query("profile", "info"))
        assert list((firefox.home / "Downloads").iterdir()) == []
        assert "SamplerThread" not in firefox.thread_names()
        assert leftovers() == []

    def test_javascript_comes_too_and_older_files_stay(self, firefox):
        older = firefox.home / f"Downloads/profile_0_{firefox.pid}.json"
        older.write_text("the user's own")
        child = page_process(firefox.pid)
        started = profctl("start", child.pid, "--threads", "glean.dispatcher,GeckoMain,Compositer")
        assert f"its parent, {firefox.pid}" in started.stderr
        assert "Nearest: Compositor" in started.stderr
        again = profctl("start", firefox.pid, "--threads", "other", expect=1)
        assert "already being recorded" in again.stderr
        assert "DevTools" in profctl("pause", expect=1).stderr
        profctl("mark", "in the middle")
        (status,) = profctl_json("status", child.pid)["recordings"]
        assert (status["pid"], status["state"]) == (firefox.pid, "recording")
        Path("taken.json").write_text("mine")
        assert "--force" in profctl("stop", "-o", "taken.json", expect=2).stderr
        saved = profctl_json("stop", child.pid, "-o", "taken.json", "--force")
        profile = SavedProfile("taken.json")
        assert saved["complete"]
        assert profile.names == {"GeckoMain", "glean.dispatcher"}
        assert profile.has_frame("crunchNumbers")
        assert 0 < profile.marks()["in the middle"] < profile.meta["profilingEndTime"]
        assert [each.read_text() for each in older.parent.iterdir()] == ["the user's own"]
        older.unlink()

    def test_a_recording_that_something_else_began_is_saved_unfiltered(self, firefox):
        refused = profctl("start", firefox.pid, "--interval", "5", "--strict", expect=1)
        assert "interval" in refused.stderr
        assert "not being recorded" in profctl("stop", firefox.pid, expect=1).stderr
        os.kill(firefox.pid, signal.SIGUSR1)
        until(lambda: "SamplerThread" in firefox.thread_names(), "the profiler")
        profctl("start", firefox.pid, expect=1)
        (row,) = [each for each in profctl_json("ps")["processes"] if each["pid"] == firefox.pid]
        assert (row["recording"], row["profile"]) == (True, str(firefox.profile))
        assert "unfiltered" in profctl("stop", firefox.pid, "-o", "all.json.gz").stderr
        assert {"Compositor", "Socket Thread"} <= SavedProfile("all.json.gz").names
        assert leftovers() == []

    def test_ctrl_c_saves_and_unregistered_threads_are_added(self, firefox):
        flags = ["--threads", "Compositor", "--features", "+unregisteredthreads", "-o", "p.json"]
        command = [*PROFCTL, "record", firefox.pid, *flags]
        with running(command, handshake=False, stderr=-2) as record:
            assert any("Ctrl-C saves" in line for line in record.stdout)
            record.send_signal(signal.SIGINT)
            assert "Saved p.json" in record.stdout.read()
            assert record.wait() == 0
        names = SavedProfile("p.json").names
        assert {"Compositor", "glean.dispatcher", "gmain"} <= names
        assert "Socket Thread" not in names


@pytest.mark.release
def test_a_localised_download_folder_on_128(home):
    (home / "user-dirs.dirs").write_text('XDG_DOWNLOAD_DIR="$HOME/Téléchargements"\n')
    with launch(128, env={"XDG_CONFIG_HOME": str(home)}) as firefox:
        saved = profctl_json("record", firefox.pid, "--duration", "0.2", "--threads", "Gecko,glean")
        assert list((firefox.home / "Téléchargements").iterdir()) == []
    profile = SavedProfile(saved["path"])
    assert saved["backends"] == ["signal", "sampler"]
    assert "profctl" not in profile.thread("GeckoMain")
    assert "glean.dispatcher" in profile.names


@pytest.mark.release
def test_128_without_a_download_folder_is_told_beforehand():
    with launch(128) as firefox:
        refused = profctl("start", firefox.pid, "--backend", "signal", expect=1)
        assert "xdg-user-dirs-update" in refused.stderr
        checks = {each["name"]: each for each in profctl_json("doctor", firefox.pid)["checks"]}
        assert [
            name for name in ("devtools", "signal", "download folder") if checks[name]["ok"]
        ] == ["signal"]
        assert "xdg-user-dirs-update" in checks["download folder"]["fix"]
        assert f"profctl setup {firefox.pid}" in checks["devtools"]["fix"]
        assert "SamplerThread" not in firefox.thread_names()


@pytest.mark.release
def test_an_updated_firefox_is_not_run_and_moz_upload_dir_is_followed(home, monkeypatch):
    real, copy = harness.firefox_binary(140).parent, home / "app"
    shutil.copytree(real, copy)
    monkeypatch.setattr(harness, "firefox_binary", lambda _: copy / "firefox")
    (home / "uploads").mkdir()
    with launch(140, env={"MOZ_UPLOAD_DIR": str(home / "uploads")}) as firefox:
        for name in ("firefox-bin", "libxul.so"):
            (copy / name).unlink()
            (copy / name).write_text(f'#!/bin/sh\n[ "$MOZ_PROFILER_HELP" ] && touch {home}/ran\n')
            (copy / name).chmod(0o755)
        (copy / "application.ini").write_text("[App]\nVersion=157.0\nBuildID=20990101000000\n")
        saved = profctl_json("record", firefox.pid, "--duration", "0.1")
    assert "is not the file that is running" in saved["notes"][0]
    assert (saved["complete"], saved["not_honoured"]) == (True, [])
    assert "cpu" in SavedProfile(saved["path"]).meta["profctl"]["settings"]["features"]
    assert not (home / "ran").exists()


@contextlib.contextmanager
def gecko_without_handlers(version):
    """A program that has what profctl knows Firefox by, and that either signal would kill."""
    app = Path.home() / "app"
    app.mkdir()
    shutil.copy(shutil.which("sleep"), app / "firefox")
    shutil.copy(plugin("unused", 0), app / "libxul.so")
    (app / "application.ini").write_text(f"[App]\nVersion={version}.0\nBuildID=20990101000000\n")
    environment = os.environ | {"LD_PRELOAD": str(app / "libxul.so")}
    with (
        harness.machine_to_itself(),
        running([app / "firefox", 600], handshake=False, env=environment) as process,
    ):
        until(lambda: "libxul" in Path(f"/proc/{process.pid}/maps").read_text(), "its library")
        assert process.pid in [each["pid"] for each in profctl_json("ps")["processes"]]
        yield process


@contextlib.contextmanager
def firefox_115():
    with launch(115) as firefox:
        yield firefox.process


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(firefox_115, marks=pytest.mark.release),
        lambda: gecko_without_handlers(115),
        lambda: gecko_without_handlers(157),
        lambda: running(["sleep", "600"], handshake=False),
        lambda: running([sys.executable, PROGRAMS / "own_handlers.py"]),
    ],
    ids=["firefox-115", "like-115", "like-157", "sleep", "own-handlers"],
)
def test_what_is_not_proven_to_expect_signals_gets_none(target):
    with target() as process:
        profctl("stop", process.pid, expect=1)
        profctl("start", process.pid, "--backend", "signal", expect=1)
        assert "sampler records alone" in profctl("start", process.pid, "--threads", "*").stderr
        saved = profctl_json("stop", process.pid)
        assert process.poll() is None
        if "own_handlers" in str(process.args):
            assert process.communicate("\n")[0] == ""
    assert saved["backends"] == ["sampler"]
    assert max(map(deepest_stack, SavedProfile(saved["path"]).threads[:1])) >= 3
