import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import psutil
import pytest

from profctl.errors import ProfctlError
from profctl.firefox.devtools_console import Console
from profctl.system.process import OsProcess
from support.firefox import (
    BUSY_PAGE,
    DEVTOOLS_PREFS,
    LEAN_PREFS,
    OFFLINE_PREFS,
    launch,
    machine_to_itself,
    write_prefs,
)
from support.kernel import unshare
from support.processes import (
    PROFCTL,
    PROGRAMS,
    is_gone,
    kill_tree,
    page_process,
    profctl,
    profctl_json,
    running,
    until,
)
from support.saved import SavedProfile, leftovers
from support.tools import firefox_binary, require

PREFS = OFFLINE_PREFS | LEAN_PREFS
FRESH = ["--fresh-profile", *(f"--pref={k}={json.dumps(v)}" for k, v in PREFS.items())]


@pytest.fixture(autouse=True)
def own_temporary_folder(home, monkeypatch):
    (home / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(home / "tmp"))
    with machine_to_itself():
        yield
        for process in psutil.process_iter(["environ"]):
            ours = (process.info["environ"] or {}).get("TMPDIR") == str(home / "tmp")
            if ours and process.pid != os.getpid():
                kill_tree(process.pid)


def script(name, body):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@contextlib.contextmanager
def run_in_background(*arguments):
    """profctl in a process group of its own, as in a terminal; and its Firefox, once that is up."""
    command = [*PROFCTL, "run", "--json", *arguments]
    with open("stderr", "w") as log, running(command, False, stderr=log, process_group=0) as run:

        def firefox():
            assert run.poll() is None, Path("stderr").read_text()
            states = Path.home().glob(".local/state/profctl/recordings/*/state.json")
            with contextlib.suppress(FileNotFoundError):  # it is being launched again
                found = [json.loads(each.read_text()) for each in states]
                return next((s["target"]["pid"] for s in found if "PID" in s["label"]), None)

        yield run, psutil.Process(until(firefox, "Firefox to open its profile"))


def press_ctrl_c(run):
    os.killpg(run.pid, signal.SIGINT)
    return result_of(run)


def result_of(run, status=0):
    printed = run.stdout.read()
    assert run.wait() == status, Path("stderr").read_text()
    return json.loads(printed or "null")


def quit_cleanly(firefox, how="Ci.nsIAppStartup.eForceQuit"):
    process = OsProcess.find(firefox.pid)
    (socket,) = until(process.listening_sockets, "its server")
    with contextlib.suppress(ProfctlError), Console(socket, 60) as console:
        console.call(f"() => Services.startup.quit({how})")


@pytest.mark.parametrize(
    "version",
    [
        pytest.param(128, marks=pytest.mark.release),
        pytest.param(140, marks=pytest.mark.release),
        pytest.param(153, marks=pytest.mark.release),
        157,
    ],
)
def test_the_saved_configuration_is_what_dry_run_printed(version, home):
    settings = ["--features", "+unregisteredthreads,+ipcmessages,-js", "--threads", "Compositor"]
    settings += ["--interval", "1.5", "--buffer", "256MiB", "--duration", "1s", *FRESH]
    command = ["--", firefox_binary(version), "--headless"]
    planned = profctl_json("run", *settings, "--dry-run", *command)
    bit = 18 if version == 157 else 19
    assert int(planned["variables"]["MOZ_PROFILER_STARTUP_FEATURES_BITFIELD"]) >> bit == 1
    saved = profctl_json("run", *settings, *command)
    profile = SavedProfile(saved["path"])
    assert profile.meta["configuration"] == planned["configuration"] | {"activeTabID": 0}
    assert (saved["complete"], saved["not_honoured"]) == (True, [])
    assert "selectProfile" in profile.threads[0]["stringTable"]  # a marker of its first moments
    assert not psutil.pid_exists(saved["pid"])
    assert leftovers() == []
    assert list((home / "tmp").glob("profctl*")) == []


@pytest.mark.release
def test_gleans_threads_are_seen_from_birth_and_ctrl_c_saves():
    command = [
        "--",
        firefox_binary(153),
        "--headless",
    ]
    with run_in_background("--preset", "glean", *FRESH, *command) as (run, firefox):

        def glean_init_has_come_and_gone():
            profctl("capture", "-o", "so-far.json", "--force", "--no-symbols", expect=None)
            threads = SavedProfile("so-far.json").threads if Path("so-far.json").exists() else ()
            return any(t["name"] == "glean.init" and t["unregisterTime"] for t in threads)

        until(glean_init_has_come_and_gone, "glean.init", 120)
        saved = press_ctrl_c(run)
        assert is_gone(firefox)
    profile = SavedProfile(saved["path"])
    dispatcher, init = profile.thread("glean.dispatcher"), profile.thread("glean.init")
    assert saved["complete"]
    assert 0 < dispatcher["registerTime"] < init["registerTime"] < init["unregisterTime"]
    assert min(profile.sample_times(dispatcher)) < dispatcher["registerTime"] + 50


@pytest.mark.parametrize(
    "engine",
    ["auto", *(pytest.param(each, marks=pytest.mark.release) for each in ("ptrace", "procfs"))],
)
def test_quitting_the_browser_saves_through_a_forking_wrapper(engine):
    wrapper = script("browser", f'FIREFOX="{firefox_binary(153)}"\n"$FIREFOX" "$@" &')
    flags = ("--features", "js,power", "--threads", "GeckoMain,gmain", "--sampler", engine)
    with run_in_background(*flags, *FRESH, "--", wrapper, "--headless") as (
        run,
        firefox,
    ):
        quit_cleanly(firefox)
        saved = result_of(run)
    profile = SavedProfile(saved["path"])
    assert "passed by name" in saved["notes"][0]
    assert profile.meta["configuration"]["features"] == ["js", "power"]
    assert profile.meta["shutdownTime"]
    assert profile.thread("gmain")["pid"] == firefox.pid  # the sampler outlived the wrapper


@pytest.mark.release
@pytest.mark.parametrize("is_known", [True, False], ids=["by its app id", "by any wrapper"])
def test_a_sandbox_with_a_tmp_and_a_home_of_its_own(home, monkeypatch, is_known):
    require("bwrap")
    unshare("--map-current-user", "--mount")
    monkeypatch.setenv("APP_BINARY", str(firefox_binary(157)))
    command = [PROGRAMS / "flatpak", "run", "org.mozilla.firefox"]
    if not is_known:
        command = [script("jail", f'exec "{PROGRAMS}/flatpak" run org.example.Other "$@"')]
        refused = profctl("run", *FRESH, "--", *command, "--headless", expect=1)
        assert "cannot see" in refused.stderr and "--shared-dir" in refused.stderr
    (home / "Downloads").mkdir()
    flags = ["--threads=GeckoMain,glean.dispatcher", *FRESH]
    with run_in_background(*flags, "--", *command, "--headless", "about:blank") as (run, app):
        saved = press_ctrl_c(run)
    assert ("launched again" in " ".join(saved["notes"])) != is_known
    assert (saved["complete"], saved["not_honoured"], is_gone(app)) == (True, [], True)
    profile = SavedProfile(saved["path"])
    assert "profctl" not in profile.thread("GeckoMain")
    assert (
        profile.thread("glean.dispatcher")["pid"] == profile.thread("GeckoMain")["pid"] == app.pid
    )
    assert [*home.rglob("profctl-*"), *leftovers()] == []
    assert profctl_json("ps")["processes"] == []


@pytest.mark.release
def test_a_wrapper_that_drops_the_environment_is_named():
    wrapper = script("browser", f'exec env -i HOME="$HOME" "{firefox_binary(157)}" "$@"')
    saved = profctl_json("run", "--duration", "1s", *FRESH, "--", wrapper, "--headless")
    assert "dropped the environment" in saved["not_honoured"][0]
    assert "profctl" not in SavedProfile(saved["path"]).thread("GeckoMain")


def test_a_firefox_that_is_not_on_the_throwaway_profile_is_never_closed(home):
    write_prefs(home / "own", OFFLINE_PREFS)
    own = f"exec '{firefox_binary(157)}' --headless --profile {home}/own >/dev/null 2>&1"
    with run_in_background(*FRESH, "--", "sh", "-c", own) as (run, firefox):
        until((home / "Downloads").exists, "Firefox to choose its download folder")
        saved = press_ctrl_c(run)
    assert "not on a throwaway profile" in saved["not_honoured"][0]
    assert not is_gone(firefox)


@pytest.mark.release
def test_a_restart_ends_the_recording_and_leaves_no_browser(home):
    with run_in_background(*FRESH, "--", firefox_binary(157), "--headless") as (run, firefox):
        refused = profctl("start", firefox.pid, "--restart", expect=1)
        assert "throwaway profile" in refused.stderr
        quit_cleanly(firefox, "Ci.nsIAppStartup.eForceQuit | Ci.nsIAppStartup.eRestart")
        saved = result_of(run)
    assert "Firefox restarted" in saved["warnings"][0]
    assert profctl_json("ps")["processes"] == []
    assert list((home / "tmp").glob("profctl*")) == []


@pytest.mark.release
def test_a_launch_with_a_damaged_state_loses_nothing(home):
    with run_in_background(*FRESH, "--", firefox_binary(157), "--headless") as (run, firefox):
        run.kill()
        run.wait()
        quit_cleanly(firefox)
        until(lambda: is_gone(firefox), "Firefox to quit")
    (state,) = home.glob(".local/state/profctl/recordings/*/state.json")
    state.write_text("{")
    assert SavedProfile(profctl_json("stop")["path"]).meta["shutdownTime"]
    assert (list((home / "tmp").glob("profctl*")), leftovers()) == ([], [])


@pytest.mark.parametrize(
    "prefs",
    [{}, pytest.param(DEVTOOLS_PREFS, marks=pytest.mark.release)],
    ids=["by-signal", "by-devtools"],
)
def test_the_users_own_browser_is_left_running_and_untouched(home, prefs):
    write_prefs(home / "own", OFFLINE_PREFS | prefs)
    user_js = (home / "own/user.js").read_bytes()
    command = ["--", "firefox", "--headless", "--profile", home / "own", BUSY_PAGE]
    with run_in_background("--interval", 3, *command) as (run, firefox):
        until(lambda: page_process(firefox.pid), "the page")
        saved = press_ctrl_c(run)
    assert not is_gone(firefox)
    assert "SamplerThread" not in OsProcess.find(firefox.pid).thread_names().values()
    assert "left running" in saved["notes"][-1]
    assert (saved["complete"], SavedProfile(saved["path"]).meta["interval"]) == (True, 3)
    assert (home / "own/user.js").read_bytes() == user_js
    assert leftovers() == []


@pytest.mark.release
def test_an_ending_that_could_not_save_is_refused_beforehand(home):
    command = ["--", firefox_binary(115), "--headless", "--profile", home / "own"]
    refused = profctl("run", "--duration", "1s", *command, expect=1)
    assert "could not save" in refused.stderr
    assert not (home / "own").exists()


def test_a_launch_that_only_hands_over_says_so():
    with launch(157) as firefox:
        command = ["--", firefox.binary, "--headless", "--profile", firefox.profile]
        assert "hands over" in profctl("run", *command, expect=1).stderr
        remote = script("firefox-remote", ': firefox "$@"')
        assert "hands over" in profctl("run", "--", remote, expect=1).stderr
    assert leftovers() == []
    assert not list(Path().glob("profile-*"))


def test_any_other_program_runs_as_it_would_alone():
    report = "import os, signal; print(os.environ.get('MOZ_PROFILER_STARTUP'), input()); exit(3)"
    done = profctl("run", "-o", "p.json", "--", sys.executable, "-c", report, input="typed\n")
    assert done.stdout.startswith("None typed\n")
    assert "exited with status 3" in done.stderr
    assert SavedProfile("p.json").meta["profctl"]["backends"] == ["sampler"]
    signals = ["grep", "SigIgn", "/proc/self/status"]
    assert profctl("run", "--", *signals).stdout.startswith(
        subprocess.check_output(signals, text=True)
    )


def test_another_program_gets_ctrl_c_too():
    command = [*PROFCTL, "run", "-o", "p.json", "--", "sleep", "600"]
    with running(command, False, stderr=subprocess.STDOUT, process_group=0) as run:
        assert any("Ctrl-C saves" in line for line in run.stdout)
        os.killpg(run.pid, signal.SIGINT)
        assert "Saved p.json" in run.stdout.read()  # which ends only once sleep has too


def test_another_program_keeps_its_terminal():
    command = [*PROFCTL[1:], "run", "--", "sh", "-c", "echo through-$0 > /dev/tty"]
    assert b"through-sh" in pexpect.spawn(PROFCTL[0], command).read()


def test_a_program_that_cannot_run_leaves_nothing():
    Path("garbage").write_bytes(b"\x7fELF nonsense")
    Path("garbage").chmod(0o755)
    assert "Exec format error" in profctl("run", "--", "./garbage", expect=1).stderr
    assert leftovers() == []


@pytest.mark.release
def test_env_makes_a_real_firefox_record():
    settings = ["--features", "js,bandwidth", "--threads", "GeckoMain", "--interval", "2"]
    variables = profctl_json("env", *settings, "--firefox", firefox_binary(157))["variables"]
    with launch(157, env=variables) as firefox:
        saved = profctl_json("stop", firefox.pid)
    configuration = SavedProfile(saved["path"]).meta["configuration"]
    assert (configuration["features"], configuration["interval"]) == (["js", "bandwidth"], 2)
