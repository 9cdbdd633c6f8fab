"""What each release wrote still opens whole. None writes a config.toml, so that one is typed.

tests/replay/test_stored.py has the recordings and profiles of the releases after 0.1.0.
"""

import json
import shutil
from pathlib import Path

import pytest

from profctl.workflows.startup.baseline import load_baseline
from support.saved import SavedProfile, leftovers, rows

RELEASES = sorted((Path(__file__).parents[2] / "stored").iterdir())
FIRST = RELEASES[0]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_a_recordings_state_and_spool(cli, home):
    shutil.copytree(FIRST / "recordings", home / ".local/state/profctl/recordings")
    cli("stop", "-o", "p.json", "--no-symbols")
    saved, captured = SavedProfile("p.json"), SavedProfile(FIRST / "profile.json")
    assert saved.marks() == pytest.approx(captured.marks())
    assert saved.meta["profctl"]["settings"] == captured.meta["profctl"]["settings"]
    assert saved.meta["profctl"]["incomplete"] == leftovers() == []
    assert "libc.so.6" in cli("report", "p.json", "--waits").stdout


def test_a_saved_profile(cli):
    stored = SavedProfile(FIRST / "profile.json")
    report = cli("report", FIRST / "profile.json", "--json").json
    (thread,) = report["threads"]
    assert (thread["name"], thread["source"]) == ("sleep", "sampler")
    assert thread["samples"] == len(rows(stored.thread("sleep"), "samples"))
    assert "nanosleep" in cli("report", FIRST / "profile.json").stdout
    assert "half way" in cli("markers", FIRST / "profile.json", "Mark", "--list").stdout


@each_release
def test_a_preset_and_a_config_file(cli, home, release):
    shutil.copytree(release / "config", home / ".config/profctl")
    variables = cli("env", "--json").json["variables"]
    wanted = {"FILTERS": "GeckoMain,glean", "INTERVAL": "2", "ENTRIES": str((256 << 20) // 8)}
    assert {name: variables[f"MOZ_PROFILER_STARTUP_{name}"] for name in wanted} == wanted
    assert "screenshots" in variables["MOZ_PROFILER_STARTUP_FEATURES"]


@each_release
def test_what_setup_would_undo(cli, release):
    shutil.copytree(release / "firefox-profile", "profile")
    cli("setup", "profile", "--undo")
    (prefs,) = Path("profile").iterdir()
    original = ['user_pref("a", 1);', 'user_pref("devtools.chrome.enabled", false);']
    assert sorted(prefs.read_text().splitlines()) == original


@each_release
def test_a_startup_result(release):
    stored = json.loads((release / "startup.json").read_text())
    baseline = load_baseline(release / "startup.json", traced=False)
    assert {each.name: each.times_ms for each in baseline.probes} == {
        each["name"]: each["times_ms"] for each in stored["probes"]
    }
