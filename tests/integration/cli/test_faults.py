"""Kills, rivals and odd output, with targets other than Firefox."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from support import forking
from support.processes import (
    PROFCTL,
    PROGRAMS,
    profctl,
    profctl_json,
    running,
)
from support.sampling import target
from support.saved import SavedProfile, leftovers


@pytest.mark.parametrize(("command", "last"), [("start", "os.link"), ("stop", "os.rmdir")])
def test_stop_removes_a_folder_that_a_kill_left_without_a_state(command, last):
    def hook(event, arguments):
        folders = [Path(each) for each in leftovers()] if event == last else []
        if any(each.is_dir() and not any(each.glob("[!.]*")) for each in folders):
            os.kill(os.getpid(), signal.SIGKILL)

    with running(["sleep", "600"], handshake=False) as target:
        if command == "stop":
            profctl("start", target.pid)
        assert forking.run([command, str(target.pid)], hook).returncode == -signal.SIGKILL
        [folder] = filter(os.path.isdir, leftovers())
        Path(folder, ".profctl-00.part").touch()  # as on a file system without nameless files
        assert "is not being recorded" in profctl("stop", target.pid, expect=1).stderr
        assert leftovers() == []


def test_stop_removes_what_a_watch_was_removing_when_it_was_killed():
    def hook(event, arguments):
        if event == "os.rmdir" and str(arguments[0]).endswith("/sampler"):
            os.kill(os.getpid(), signal.SIGKILL)

    with running(["sleep", "600"], handshake=False) as target:
        watch = ["watch", str(target.pid), "-o", "captures", "--duration", "100ms"]
        assert forking.run(watch, hook).returncode == -signal.SIGKILL
        assert "had already ended" in profctl("stop", target.pid, expect=1).stderr
        assert leftovers() == []


def test_a_failed_save_keeps_the_recording():
    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16_000, 16_000))

    with target("sleepers", 40) as child:
        profctl("start", child.pid)
        failed = profctl("stop", child.pid, "-o", "p.json", expect=1, preexec_fn=small_files_only)
    assert "is kept in" in failed.stderr and not Path("p.json").exists()
    profctl("stop", child.pid, "-o", "p.json")
    assert (len(SavedProfile("p.json").threads), leftovers()) == (41, [])


def test_a_waiting_record_takes_nothing_that_is_not_its_own():
    with running(["sleep", "600"], False) as sleeper:
        command = [*PROFCTL, "record", sleeper.pid, "-o", "p.json"]
        with running(command, False, stderr=subprocess.STDOUT) as record:
            assert any("Ctrl-C saves" in line for line in record.stdout)
            profctl("start", sleeper.pid, "--restart", "--interval", 20)
            assert "Another profctl ended this recording" in record.stdout.read()
        assert SavedProfile(profctl_json("stop")["path"]).meta["interval"] == 20
        with running(command, False, stderr=subprocess.STDOUT) as record:
            assert any("Ctrl-C saves" in line for line in record.stdout)
            Path("p.json").write_text("someone else's")
            record.terminate()
            assert "Saved p-2.json" in record.stdout.read()
        nothing = profctl("record", sleeper.pid, "--threads", "slep", "--duration", "0.1", expect=1)
    assert "No thread matched" in nothing.stderr
    assert (Path("p.json").read_text(), leftovers()) == ("someone else's", [])


def test_odd_thread_names_stay_text():
    names = ["with space", "(a) [b] )", "two\nlines", "\udcff\udcfebytes", "\x1b[31mred"]
    with running([sys.executable, PROGRAMS / "odd_names.py", *names]) as program:
        printed = profctl("record", program.pid, "--duration", "0.1", "-o", "p.json").stdout
        printed += profctl("threads", program.pid).stdout + profctl("report", "p.json").stdout
    assert {*names[:3], names[4], "\ufffd\ufffdbytes"} <= SavedProfile("p.json").names
    assert "two\\nlines" in printed
    assert "\x1b" not in printed


def test_a_reader_that_leaves_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROFCTL, "features", "--firefox", "157"], stdout=writer, stderr=-1)
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_follows_no_color(no_color):

    with running(["sleep", "600"], False) as sleeper:
        profctl("record", sleeper.pid, "--duration", "0.1", "-o", "p.json")
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm-256color"}
    for command in (["features"], ["report", "p.json"]):
        screen = pexpect.spawn(PROFCTL[0], PROFCTL[1:] + command, env=environment).read()
        assert (b"\x1b[" in screen) == (not no_color)
        assert "\x1b" not in profctl(*command).stdout
