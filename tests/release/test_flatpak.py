"""Firefox as a real Flatpak, which `scripts/setup --release` builds offline."""

import contextlib
import json
import subprocess
from pathlib import Path

import psutil
import pytest

from support.firefox import OFFLINE_PREFS, desktop, machine_to_itself, write_prefs
from support.outer_ids import assert_outer_ids, thread_ids
from support.processes import kill_tree, profctl, profctl_json, running, until
from support.saved import SavedProfile, leftovers
from support.tools import TOOLS, require

APP = "org.mozilla.firefox"
SYSTEM = TOOLS / "flatpak/system"
THREADS = ["--threads", "GeckoMain,glean.dispatcher"]


@pytest.fixture
def launcher(home, monkeypatch):
    """The script that Flatpak exports for the app, on a desktop where it has never run."""
    require("flatpak")
    for folder in ("Downloads", "run", ".config"):
        (home / folder).mkdir(0o700)
    (home / ".config/user-dirs.dirs").write_text('XDG_DOWNLOAD_DIR="$HOME/Downloads"\n')
    with machine_to_itself(), desktop() as variables:
        variables |= {"FLATPAK_SYSTEM_DIR": str(SYSTEM), "XDG_RUNTIME_DIR": str(home / "run")}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        try:
            yield require(SYSTEM / "exports/bin" / APP)
        finally:
            for pid in sandboxes():
                kill_tree(pid)


def sandboxes():
    """Those of this test, since Flatpak lists them in XDG_RUNTIME_DIR."""
    return list(map(int, subprocess.check_output(["flatpak", "ps", "--columns=pid"]).split()))


@contextlib.contextmanager
def browser(launcher, profile):
    """The row of `profctl ps`, once the window is up."""
    stages = profile / "sessionCheckpoints.json"
    stages.unlink(missing_ok=True)
    with running([launcher, "about:blank"], handshake=False, stderr=subprocess.DEVNULL):
        until(lambda: stages.exists() and "windows-restored" in stages.read_text(), "the window")
        rows = profctl_json("ps")["processes"]
        (row,) = (each for each in rows if each["profile"] == str(profile))
        yield row


def test_a_first_launch_by_the_exported_launcher(launcher, home):
    prefs = [f"--pref={name}={json.dumps(value)}" for name, value in OFFLINE_PREFS.items()]
    flags = ["--fresh-profile", *prefs, *THREADS, "--duration", "3s"]
    saved = profctl_json("run", *flags, "--", launcher, "--headless")
    assert (saved["complete"], saved["not_honoured"]) == (True, [])
    assert "Downloads" not in " ".join(saved["notes"])
    assert SavedProfile(saved["path"]).names == {"GeckoMain", "glean.dispatcher"}
    assert {"GeckoMain", "glean.dispatcher"} == {
        each["name"] for each in saved["threads"] if each["pid"] == saved["pid"]
    }
    assert [*home.rglob("profctl-*"), *leftovers()] == []


def test_signals_then_setup_then_exact_settings(launcher, home):
    root = home / ".var/app" / APP / ".mozilla/firefox"  # ~/.mozilla/firefox, in the sandbox
    profile = root / "own"
    write_prefs(profile, OFFLINE_PREFS)
    (root / "profiles.ini").write_text(
        "[General]\nStartWithLastProfile=1\n[Profile0]\nName=own\nIsRelative=1\nPath=own\nDefault=1\n"
    )
    # Firefox takes over an older default only if this install was the last to use it.
    (profile / "compatibility.ini").write_text(
        "[Compatibility]\nLastPlatformDir=/app/lib/firefox\n"
    )
    with browser(launcher, profile) as row:
        assert Path(row["binary"]).is_relative_to(SYSTEM)
        (sandbox,) = sandboxes()
        started = profctl_json("start", sandbox, *THREADS)
        assert (started["pid"], started["backends"]) == (row["pid"], ["signal", "sampler"])
        assert "is not the file" not in " ".join(started["notes"])
        alive = thread_ids(row["pid"])
        saved = profctl_json("stop", sandbox)
        assert_outer_ids(saved, row["pid"], alive)
        assert SavedProfile(saved["path"]).names == {"GeckoMain", "glean.dispatcher"}
        assert str(profile) in profctl("setup", sandbox, expect=1).stderr  # it is in use
    assert profctl_json("setup", "--yes")["profile"] == str(profile)

    with browser(launcher, profile) as row:
        for _ in range(2):
            started = profctl_json("start", row["pid"], *THREADS, "--interval", "4")
            assert (started["backends"], started["not_honoured"]) == (["devtools", "sampler"], [])
            alive = thread_ids(row["pid"])
            saved = profctl_json("stop")
            assert_outer_ids(saved, row["pid"], alive)
            recorded = SavedProfile(saved["path"])
            assert recorded.meta["interval"] == 4
            assert recorded.names == {"GeckoMain", "glean.dispatcher"}
        by_pid = profctl_json("record", "--threads", f"pid:{row['pid']}", "--duration", "0.5s")
        assert {"Compositor", "glean.dispatcher"} <= SavedProfile(by_pid["path"]).names
        assert {each["pid"] for each in by_pid["threads"]} == {row["pid"]}
        assert len(list(root.parents[1].glob("profctl-devtools-*"))) == 1
        until(lambda: len(sandboxes()) == 1, "the second launch to end")
        assert psutil.pid_exists(row["pid"])
    assert [*(home / "Downloads").iterdir(), *leftovers()] == []
