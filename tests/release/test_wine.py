"""The Windows build of Python under Wine. conda-forge has no Firefox for Windows, so the browser
is a stand-in that relays to a Linux one."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from profctl.firefox.devtools_console import Console
from support.firefox import DEVTOOLS_PREFS, launch
from support.processes import PROGRAMS, until
from support.saved import SavedProfile
from support.tools import TOOLS, require

pytestmark = pytest.mark.online
ROOT = Path(__file__).parents[2]
PYTHON = TOOLS / "python-windows/python.exe"
START = """() => Services.profiler.StartProfiler(
  2**26, 2, ["js", "stackwalk", "unregisteredthreads"], ["GeckoMain", "glean.dispatcher"], 0, 0)"""
# Rust's random numbers come from this DLL, which Wine 8 lacks. It has an older function for them.
FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def dependencies():
    """Their newest versions. pip would judge their markers by this machine."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    windows = {"sys_platform": "win32", "platform_machine": "AMD64"}
    listed = map(Requirement, project["dependencies"])
    wanted = [each for each in listed if not each.marker or each.marker.evaluate(windows)]
    return ["colorama", *(f"{each.name}{each.specifier}" for each in wanted)]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Windows Python, and returns the finished process."""
    folder = tmp_path_factory.mktemp("wine")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site"]
    for_windows = ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"]
    subprocess.run([*pip, *for_windows, *dependencies()], check=True)
    subprocess.run([*pip, "--no-deps", ROOT], check=True)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b",  # numpy needs more of it than Wine's own has
        "WINEPATH": f"Z:{PYTHON.parent}/Library/bin",
        "PYTHONPATH": f"Z:{folder}/site",
    }

    # Wine's services start first, or they would hold open the pipes of the first command.
    (folder / ".wine").mkdir()
    for command in ([require("wineserver"), "--persistent"], [require("wine"), "wineboot"]):
        subprocess.run(command, env=environment, stdout=-3, stderr=-3, check=True)
    (folder / "dll.def").write_text(FORWARDER)
    dll = folder / ".wine/drive_c/windows/system32/bcryptprimitives.dll"
    link = [require("ld"), "-m", "i386pep", "--dll", "-e", "0", "-o", dll, folder / "dll.def"]
    subprocess.run(link, check=True)

    def run(*arguments, expect=0):
        command = [require("wine"), PYTHON, *map(str, arguments)]
        done = subprocess.run(
            command, env=environment, input="", capture_output=True, text=True, errors="replace"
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
    for command in (["watch", "-o", "hangs"], ["threads", os.getpid()]):
        cause, _ = windows(*command, expect=1).stderr.splitlines()
        assert "needs Linux" in cause
    assert "xperf" in windows("etw", "start", "--dry-run").stdout


def test_setup_and_undo(windows):
    Path("prefs.js").write_bytes(b'user_pref("a", 1);\r\n')
    windows("setup", ".", "--yes")
    assert b"devtools.chrome.enabled" in Path("prefs.js").read_bytes()
    windows("setup", ".", "--undo")
    assert [each.read_bytes() for each in Path().iterdir()] == [b'user_pref("a", 1);\r\n']


def stand_in():
    """A copy of python.exe that is laid out like a Firefox."""
    folder = Path("app").absolute()
    folder.mkdir()
    for each in PYTHON.parent.iterdir():
        (folder / each.name).symlink_to(each)
    shutil.copy(PYTHON, folder / "firefox.exe")
    shutil.copy(PYTHON, folder / "nmhproxy.exe")
    shutil.copy(PYTHON.with_name("python3.dll"), folder / "xul.dll")
    (folder / "application.ini").write_text("[App]\nName=Firefox\nVersion=157.0\nBuildID=1\n")
    return f"Z:{folder}/firefox.exe"


FIND = """
import json, subprocess, sys
firefox, script = sys.argv[1:]
def profctl(*words):
    command = [sys.executable, "-m", "profctl", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
beside = firefox.replace("firefox.exe", "nmhproxy.exe")
helper = subprocess.Popen([beside, "-c", "input()"], **pipes)
launcher = subprocess.Popen([firefox, script, "0", "0", "--profile", ".", "--headless"], **pipes)
browser = int(launcher.stdout.readline())
listed = [each["pid"] for each in profctl("ps")["processes"]]
print(json.dumps([browser, listed, profctl("setup", launcher.pid, "--yes")["changed"]]))
"""


def test_only_the_browser_is_a_firefox_and_its_launcher_leads_to_it(python):
    done = python("-c", FIND, stand_in(), PROGRAMS / "windows_browser.py")
    browser, listed, found_its_profile = json.loads(done.stdout)
    assert (listed, found_its_profile) == ([browser], True)


def test_run_over_a_port_then_reports_and_exports(windows):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    arguments = ("--headless", "--start-debugger-server", port)
    with launch(157, prefs=DEVTOOLS_PREFS, arguments=arguments) as firefox:
        until(lambda: "Started devtools server" in firefox.log, "the server")
        settings = ["--fresh-profile", "--interval", "2", "--duration", "2s", "-o", "p.json.gz"]
        settings += ["--threads", "GeckoMain,glean.dispatcher"]
        command = [stand_in(), PROGRAMS / "windows_browser.py", port, firefox.pid]
        with Console(port, 60) as console:  # what the variables would do in a Windows Firefox
            console.call(START)
        saved = json.loads(windows("run", *settings, "--json", "--", *command).stdout)
        assert (saved["backends"], saved["complete"], saved["not_honoured"]) == (
            ["startup"],
            True,
            [],
        )
        assert "SamplerThread" not in firefox.thread_names()
    glean = json.loads(windows("report", "p.json.gz", "--threads", "glean", "--json").stdout)
    assert {(t["name"], t["source"]) for t in glean["threads"]} == {("glean.dispatcher", "markers")}
    assert "crunchNumbers" in windows("report", "p.json.gz", "--threads", "GeckoMain").stdout
    windows("export", "p.json.gz", "--format", "collapsed", "-o", "p.folded")
    assert "crunchNumbers" in Path("p.folded").read_text()
    assert "Awake" in windows("markers", "p.json.gz").stdout
    windows("export", "p.json.gz", "--format", "html", "-o", "p.html")
    assert "crunchNumbers" in Path("p.html").read_text()
    windows("scrub", "p.json.gz", "-o", "clean.json.gz")
    assert "busy_page" not in json.dumps(SavedProfile("clean.json.gz").root)
    early = ("--between", "0s", "1s")  # Firefox may still have been at work at the end
    compared = json.loads(windows("compare", "p.json.gz", "clean.json.gz", *early, "--json").stdout)
    assert compared["verdict"] == "inconclusive"  # one run a side
