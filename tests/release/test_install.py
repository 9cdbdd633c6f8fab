"""Each way to install runs the README's main job, outside the checkout and without root."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.firefox import firefox_binary, launch, machine_to_itself
from support.saved import SavedProfile, deepest_stack
from support.tools import PYTHONS, TOOLS, require
from support.tracing import OFFLINE_FLAGS

pytestmark = pytest.mark.online
ROOT = Path(__file__).parents[2]
OLDEST, NEWEST = PYTHONS
USER = 65534 if os.geteuid() == 0 else None


def run(*command, user=None):
    ids = {"user": user, "group": user, "extra_groups": []} if user else {}
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **ids
    ).stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize(
    ("kind", "python"), [("wheel", OLDEST), ("wheel", NEWEST), ("sdist", NEWEST), ("git", OLDEST)]
)
def test_install(sources, kind, python, home, monkeypatch):
    monkeypatch.chdir(home)
    run(require(TOOLS / f"python-{python}/bin/python"), "-m", "venv", "venv")
    monkeypatch.setenv("CC", "false")  # installing needs no compiler
    run("venv/bin/pip", "install", "--quiet", sources[kind])
    profctl = Path("venv/bin/profctl").absolute()
    if USER:
        run("chown", "-R", f"{USER}:{USER}", home)
    with launch(153, user=USER) as firefox:
        run(profctl, "start", firefox.pid, "--threads", "glean.dispatcher,glean.init", user=USER)
        run(profctl, "stop", "-o", "p.json.gz", user=USER)
    flags = ("--preset", "glean", "--fresh-profile", "--duration", "20s", "-o", "launch.json.gz")
    command = (firefox_binary(153), "--headless")
    with machine_to_itself():
        run(profctl, "run", *OFFLINE_FLAGS, *flags, "--", *command, user=USER)
    for name in ("p.json.gz", "launch.json.gz"):
        assert deepest_stack(SavedProfile(name).thread("glean.dispatcher")) >= 5
        assert "glean.dispatcher" in run(profctl, "report", name, "--threads", "glean", user=USER)
    assert "glean.dispatcher" in run(profctl, "report", "p.json.gz", user=USER)
    assert "GeckoMain" in run(profctl, "report", "launch.json.gz", user=USER)
    assert json.loads(run(profctl, "features", "--platform", "arm", "--json"))["bitset"] == 258
    assert run(profctl, "completion", "zsh").startswith("#compdef profctl")
    assert "linux-arm64" in run(
        profctl, "__complete", "bash", "profctl features --platform ", "", ""
    )
    assert not list(Path("venv").glob("lib/*/site-packages/features"))
