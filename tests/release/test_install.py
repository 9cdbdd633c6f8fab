"""Each way to install runs the README's main job, from outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.firefox import launch
from support.saved import SavedProfile, deepest_stack
from support.tools import PYTHONS, TOOLS, require

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
OLDEST, NEWEST = PYTHONS


def run(*command):
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True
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
def test_install(sources, kind, python, monkeypatch):
    run(require(TOOLS / f"python-{python}/bin/python"), "-m", "venv", "venv")
    monkeypatch.setenv("CC", "false")  # installing needs no compiler
    run("venv/bin/pip", "install", "--quiet", sources[kind])
    profctl = Path("venv/bin/profctl").absolute()
    with launch(153) as firefox:
        run(profctl, "start", firefox.pid, "--threads", "glean.dispatcher,glean.init")
        run(profctl, "stop", "-o", "p.json.gz")
    assert deepest_stack(SavedProfile("p.json.gz").thread("glean.dispatcher")) >= 5
    assert "glean.dispatcher" in run(profctl, "report", "p.json.gz")
    assert json.loads(run(profctl, "features", "--platform", "arm", "--json"))["bitset"] == 258
    assert run(profctl, "completion", "zsh").startswith("#compdef profctl")
    assert "linux-arm64" in run(
        profctl, "__complete", "bash", "profctl features --platform ", "", ""
    )
    assert not list(Path("venv").glob("lib/*/site-packages/features"))
