"""The Windows build of Python under Wine. conda-forge has no Firefox for Windows, so the browser
is a Linux one behind a loopback port."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.firefox import DEVTOOLS_PREFS, launch
from support.processes import profctl, until
from support.tools import TOOLS, require

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PYTHON = TOOLS / "python-windows/python.exe"
DEPENDENCIES = [
    *("colorama", "msgspec", "platformdirs", "psutil", "pydantic"),
    *("pyelftools", "pyyaml", "rich", "tomli-w", "typer"),
]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Windows Python, and returns the finished process."""
    folder = tmp_path_factory.mktemp("wine")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site"]
    for_windows = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"]
    subprocess.run([*pip, *for_windows, *DEPENDENCIES], check=True)
    subprocess.run([*pip, "--no-deps", ROOT], check=True)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "WINEDEBUG": "-all",
        "WINEPATH": f"Z:{PYTHON.parent}/Library/bin",
        "PYTHONPATH": f"Z:{folder}/site",
    }

    def run(*arguments, expect=0):
        # Files, since Wine's services would hold a pipe open.
        with open(folder / "out", "w+b") as stdout, open(folder / "err", "w+b") as stderr:
            command = [require("wine"), PYTHON, *map(str, arguments)]
            done = subprocess.run(command, env=environment, input=b"", stdout=stdout, stderr=stderr)
        done.stdout, done.stderr = (
            (folder / n).read_text(errors="replace") for n in ("out", "err")
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "has a bug" not in done.stderr
        return done

    yield run
    subprocess.run([require("wineserver"), "--kill"], env=environment)


@pytest.fixture
def windows(python):
    return lambda *arguments, **options: python("-m", "profctl", *arguments, **options)


def test_features_presets_and_env(windows):
    assert "startup" in windows("--help").stdout
    features = json.loads(windows("features", "--json").stdout)
    assert (features["platform"], features["bitset"]) == ("windows-x86_64", 258)
    assert "notimerresolutionchange" in windows("features").stdout
    windows("presets", "save", "mine", "--features", "+notimerresolutionchange")
    assert "$env:MOZ_PROFILER_STARTUP = '1'" in windows("env", "--preset", "mine").stdout
    assert "mine" in windows("__complete", "powershell", "profctl start --preset m", "").stdout
    assert "Nothing is being recorded" in windows("status").stdout
    assert "needs Linux" in windows("doctor").stdout
    assert "needs Linux" in windows("run", "--", f"Z:{PYTHON}", "-V", expect=1).stderr
    assert "xperf" in windows("etw", "start", "--dry-run").stdout


def test_setup_and_undo(windows):
    Path("prefs.js").write_bytes(b'user_pref("a", 1);\r\n')
    windows("setup", ".", "--yes")
    assert b"devtools.chrome.enabled" in Path("prefs.js").read_bytes()
    windows("setup", ".", "--undo")
    assert [each.read_bytes() for each in Path().iterdir()] == [b'user_pref("a", 1);\r\n']


def test_devtools_over_a_port_then_reports_and_exports(python, windows):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    arguments = ("--headless", "--start-debugger-server", port)
    with launch(157, prefs=DEVTOOLS_PREFS, arguments=arguments) as firefox:
        until(lambda: "Started devtools server" in firefox.log, "the server")
        script = (
            "from profctl.backends.devtools_console import Console\n"
            f"print(Console('{port}', 60).call('() => Services.appinfo.processID'))"
        )
        assert int(python("-c", script).stdout) == firefox.pid
        recorded = profctl("record", firefox.pid, "--duration", "1s", "-o", "p.json.gz")
        assert "with devtools" in recorded.stderr
    assert "crunchNumbers" in windows("report", "p.json.gz", "--threads", "GeckoMain").stdout
    windows("export", "p.json.gz", "--format", "collapsed", "-o", "p.folded")
    assert "crunchNumbers" in Path("p.folded").read_text()
