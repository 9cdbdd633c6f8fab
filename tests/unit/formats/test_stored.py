"""What 0.1.0 wrote still opens whole. It writes no config.toml, so that one is typed."""

import json
import shutil
from pathlib import Path

import pytest

from profctl.workflows.startup.baseline import load_baseline
from support.saved import SavedProfile, leftovers, rows

STORED = Path(__file__).parents[2] / "stored/0.1.0"


def test_a_recordings_state_and_spool(cli, home):
    shutil.copytree(STORED / "recordings", home / ".local/state/profctl/recordings")
    cli("stop", "-o", "p.json", "--no-symbols")
    saved, captured = SavedProfile("p.json"), SavedProfile(STORED / "profile.json")
    assert saved.marks() == pytest.approx(captured.marks())
    assert saved.meta["profctl"]["settings"] == captured.meta["profctl"]["settings"]
    assert saved.meta["profctl"]["incomplete"] == leftovers() == []
    assert "libc.so.6" in cli("report", "p.json", "--waits").stdout


def test_a_saved_profile(cli):
    stored = SavedProfile(STORED / "profile.json")
    report = cli("report", STORED / "profile.json", "--json").json
    (thread,) = report["threads"]
    assert (thread["name"], thread["source"]) == ("sleep", "sampler")
    assert thread["samples"] == len(rows(stored.thread("sleep"), "samples"))
    assert "nanosleep" in cli("report", STORED / "profile.json").stdout
    assert "half way" in cli("markers", STORED / "profile.json", "Mark", "--list").stdout


def test_a_preset_and_a_config_file(cli, home):
    shutil.copytree(STORED / "config", home / ".config/profctl")
    variables = cli("env", "--json").json["variables"]
    wanted = {"FILTERS": "GeckoMain,glean", "INTERVAL": "2", "ENTRIES": str((256 << 20) // 8)}
    assert {name: variables[f"MOZ_PROFILER_STARTUP_{name}"] for name in wanted} == wanted
    assert "screenshots" in variables["MOZ_PROFILER_STARTUP_FEATURES"]


def test_what_setup_would_undo(cli):
    shutil.copytree(STORED / "firefox-profile", "profile")
    cli("setup", "profile", "--undo")
    (prefs,) = Path("profile").iterdir()
    original = ['user_pref("a", 1);', 'user_pref("devtools.chrome.enabled", false);']
    assert sorted(prefs.read_text().splitlines()) == original


def test_a_startup_result():
    stored = json.loads((STORED / "startup.json").read_text())
    baseline = load_baseline(STORED / "startup.json", traced=False)
    assert {each.name: each.times_ms for each in baseline.probes} == {
        each["name"]: each["times_ms"] for each in stored["probes"]
    }
