"""A launched program gets what it would get without profctl, and its status is passed on."""

import json
import os
import resource
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from profctl.system.launcher import Launcher
from support.processes import PROFCTL, profctl
from support.sampling import build

ENVIRONMENT = {"PATH": os.defpath, "ODD": os.fsdecode(b"caf\xe9"), "EMPTY": ""}


def observed(prefix, variables=None, closes_stdin=False):
    """What the program sees of itself, when a caller with unusual settings runs `prefix`."""
    Path("seen").unlink(missing_ok=True)
    Path("input").touch()

    def be_unusual():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGUSR1, signal.SIGCHLD})
        resource.setrlimit(resource.RLIMIT_NOFILE, (333, 999))
        os.umask(0o027)
        if closes_stdin:
            os.close(0)

    environment = ENVIRONMENT | {"HOME": os.environ["HOME"]} | (variables or {})
    with open("input") as stdin, open("out", "w") as out, open("err", "w") as err:
        extra = os.dup2(out.fileno(), 77)
        streams = {"stdin": stdin, "stdout": out, "stderr": err, "pass_fds": [extra]}
        subprocess.run(prefix, env=environment, preexec_fn=be_unusual, timeout=60, **streams)
        os.close(extra)
    assert Path("seen").exists(), Path("err").read_text()
    return Path("seen").read_bytes()


@pytest.fixture
def program():
    return str(build("describe_self"))


@pytest.mark.parametrize(
    ("flags", "variables", "closes_stdin"),
    [([], {}, False), ([], {"LC_CTYPE": "C"}, True), (["--runs", "1"], {}, True)],
)
def test_run_passes_on_what_it_was_given(program, flags, variables, closes_stdin):
    alone = observed([program], variables, closes_stdin)
    assert b"fd 77" in alone and b"ODD=caf\xe9" in alone
    assert observed([*PROFCTL, "run", *flags, "--", program], variables, closes_stdin) == alone
    assert Path("out").read_text() == ""
    assert "Saved" in Path("err").read_text()


def test_compare_passes_on_what_it_was_given(program):
    command = [*PROFCTL, "compare", "--runs", "1", shlex.quote(program), shlex.quote(program)]
    assert observed(command) == observed([program]) * 2


def test_startup_adds_only_the_profilers_variables(program):
    lines = observed([*PROFCTL, "startup", "--firefox", "157", "--", program]).splitlines()
    others = [line for line in lines if not line.startswith(b"MOZ_PROFILER_")]
    assert others == observed([program]).splitlines() != lines


def test_only_the_program_holds_the_callers_descriptors_below_an_ancestor():
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    launcher = Launcher(has_ancestor=True)
    os.close(writing)
    child = launcher.exec_program("/bin/bash", ["bash", "-c", f"echo hi >&{writing}; exit 7"], {})
    with open(reading) as pipe:
        assert pipe.read() == "hi\n"  # which ends only when no one else holds the pipe
    assert child.wait() == 7
    launcher.close()


@pytest.mark.parametrize(
    ("flags", "script", "status"),
    [
        ([], "exit 0", 0),
        ([], "kill -TERM $$", 143),
        (["--duration", "0.1s"], "until [ -e p.json ]; do sleep 0.05; done; exit 5", 5),
    ],
)
def test_exit_code_is_the_programs_and_the_profile_is_saved(flags, script, status):
    profctl("run", "--exit-code", *flags, "-o", "p.json", "--", "sh", "-c", script, expect=status)
    assert Path("p.json").exists()


def test_exit_code_survives_a_caller_that_ignores_sigchld():
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    profctl("run", "--exit-code", "--", "sh", "-c", "exit 4", expect=4, preexec_fn=ignore)


def test_exit_code_of_a_series_is_that_of_its_first_failure():
    script = "[ -e once ] && exit 6; touch once"
    profctl("run", "--exit-code", "--runs", 2, "--warmup=0", "--", "sh", "-c", script, expect=6)


def test_json_has_stdout_to_itself():
    done = profctl("run", "--json", "--runs", 1, "--", "echo", "hello")
    assert len(json.loads(done.stdout)["runs"]) == 1
    assert "hello" in done.stderr


def test_a_series_stops_once_a_run_has_used_up_a_pipe():
    refused = profctl("run", "--runs", 2, "--", "cat", input="once\n", expect=2)
    assert (refused.stdout, "from a pipe" in refused.stderr) == ("once\n", True)
    profctl("run", "--runs", 2, "-o", "unread", "--", "true", input="once\n")


def test_an_orphan_that_exits_during_a_run_does_not_stay_a_zombie():
    script = "(sleep 0.1 & echo $! > pid); while kill -0 $(cat pid); do sleep 0.05; done"
    profctl("run", "--runs", 1, "--", "sh", "-c", script)
