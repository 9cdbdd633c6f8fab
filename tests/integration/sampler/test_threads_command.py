"""`profctl threads`."""

import json
import signal
import subprocess

import pexpect

from support.processes import PROFCTL, profctl, profctl_json, running
from support.sampling import build, target


def test_busiest_first_with_full_names():
    with target("dispatcher,busy") as child:
        found = profctl_json("threads", child.pid)["threads"]
    assert found[0]["name"] == "busy"
    assert found[0]["state"] == "running"
    assert found[0]["cpu_percent"] > 5
    (dispatcher,) = [each for each in found if each["name"] == "glean.dispatcher"]
    assert dispatcher["os_name"] == "glean.dispatche"
    assert (dispatcher["state"], dispatcher["cpu_percent"]) == ("sleeping", 0)


def test_a_filter_is_previewed_across_child_processes():
    with running(["sh", "-c", '"$0" dispatcher,sleepers 2; true', build()]) as shell:
        wanted = "glean.dispatcher,sleper,glean.init"
        result = profctl_json("threads", shell.pid, "--threads", wanted)
    assert {each["name"] for each in result["threads"]} == {"sampler_target", "glean.dispatcher"}
    assert "sleeper" in result["warnings"][0]
    assert "glean.init runs only during startup" in result["notes"][-1]


def test_a_name_stays_text_and_the_table_fits():
    with target("named", "\x1b[31m[b]\nx") as child:
        lines = profctl("threads", child.pid).stdout.splitlines()
    assert len(lines) == 3
    assert any(r"\x1b[31m[b]\nx" in line for line in lines)
    assert max(map(len, lines)) <= 80


def test_an_empty_filter_is_bad_input():
    assert "empty" in profctl("threads", 1, "--threads", " ,", expect=2).stderr


def test_watch_draws_sparklines_on_a_terminal_until_ctrl_c(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    with target("shares,sleepers", 40) as child:
        arguments = [*PROFCTL[1:], "threads", str(child.pid), "--watch"]
        with pexpect.spawn(PROFCTL[0], arguments, encoding="utf-8", timeout=30) as terminal:
            terminal.expect("shares [^\n]*[▁-█]{2}")
            terminal.expect("21 of 42 threads")
            terminal.kill(signal.SIGINT)
            terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0


def test_watch_in_a_pipe_ends_with_the_target():
    with target() as child:
        command = [*PROFCTL, "threads", child.pid, "--watch", "--json"]
        with running(command, handshake=False, stderr=subprocess.PIPE) as watcher:
            assert json.loads(watcher.stdout.readline())["pid"] == child.pid
            child.stdin.close()
            assert "has ended" in watcher.communicate(timeout=60)[1]
    assert watcher.returncode == 0
