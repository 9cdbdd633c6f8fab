"""`run --runs`, and `compare` launching two commands."""

import json
import os
import shlex
import signal
from pathlib import Path

import psutil

from support.processes import PROFCTL, is_gone, profctl, profctl_json, running, until


def files(folder):
    return sorted(str(each.relative_to(folder)) for each in Path(folder).rglob("*.*"))


def test_two_commands_take_turns():
    old, new = (f"sh -c 'printf {letter} >> turns'" for letter in "AB")
    done = profctl("compare", "--runs", 4, "-o", "out", "--json", old, new, expect=None)
    assert Path("turns").read_text() == "AB" + "ABBAABBA"  # after a warm-up of each
    assert len(files("out")) == 8
    assert "Run 8 of 8" in done.stderr
    again = profctl_json("compare", "out/before", "out/after", expect=None)
    assert again["total"] == json.loads(done.stdout)["total"]


def test_a_failed_run_is_named_and_kept_apart():
    script = "echo >> count; echo oops; [ $(wc -l < count) != 2 ] || exit 3"
    done = profctl("run", "--runs", 3, "--warmup=0", "-o", "new/runs/", "--", "sh", "-c", script)
    assert "Run 2 is left out, in new/runs/left-out. sh exited with status 3." in done.stderr
    assert "Saved 2 runs in new/runs, and left out 1.\n" in done.stderr
    assert done.stdout == "oops\n" * 3
    assert Path("new/runs/left-out/run-002.log").read_text() == "sh exited with status 3.\n"
    refused = profctl("run", "--runs", 1, "-o", "new/runs", "--", "true", expect=2)
    assert "--append" in refused.stderr
    profctl("run", "--runs", 1, "--append", "-o", "new/runs", "--", "sh", "-c", script)
    runs = [f"run-00{number}.json.gz" for number in (1, 3, 4)]
    assert files("new/runs") == ["left-out/run-002.json.gz", "left-out/run-002.log", *runs]
    done = profctl("compare", "new/runs", "new/runs", "--json", expect=2)
    assert "too few remain to rule out a slowdown" in done.stderr
    assert json.loads(done.stdout)["after"]["left_out"] == ["new/runs/left-out/run-002.log"]


def test_each_run_reads_the_whole_input():
    Path("input").write_text("one\ntwo\n")
    with open("input") as lines:
        profctl("run", "--runs", 2, "--", "sh", "-c", "cat >> seen", stdin=lines)
    assert Path("seen").read_text() == "one\ntwo\n" * 3  # with the warm-up


def test_a_series_stops_at_once_if_its_first_run_lacks_the_marker():
    command = "sh -c 'echo >> count'"
    done = profctl("compare", "--runs", 9, "-o", "out", "--during=job", command, command, expect=2)
    assert "stops at its first run" in done.stderr and "'job'" in done.stderr
    assert Path("count").read_text() == "\n"
    assert files("out") == ["before/left-out/run-001.json.gz", "before/left-out/run-001.log"]


def test_a_closed_input_is_no_error():
    result = profctl_json("run", "--runs", 1, "--", "sleep", "0.1", preexec_fn=lambda: os.close(0))
    assert len(result["runs"]) == 1


def test_what_a_run_leaves_in_the_background_is_named():
    done = profctl("run", "--runs", 1, "--", "sh", "-c", "sleep 600 >&- 2>&- & echo $! > pid")
    pid = int(Path("pid").read_text())
    os.kill(pid, signal.SIGKILL)
    assert f"sh left PID {pid} running" in done.stderr


def test_a_command_that_always_fails_is_given_up_and_is_not_called_slower():
    done = profctl("compare", "--runs", 50, "false", "false", expect=2)
    assert "`false` failed 3 times in a row" in done.stderr


def test_ctrl_c_keeps_the_saved_runs_and_sets_the_cut_one_apart():
    script = "if [ -e first ]; then touch second; exec sleep 600; fi; touch first"
    command = [*PROFCTL, "run", "--runs", 9, "--warmup=0", "-o", "runs", "--json"]
    command += ["--", "sh", "-c", script]
    with running(command, False, process_group=0) as run:
        until(Path("second").exists, "the second run")
        os.killpg(run.pid, signal.SIGINT)
        result = json.load(run.stdout)
    assert [each["reason"] for each in result["left_out"]] == ["It was interrupted."]
    assert files("runs") == ["left-out/run-002.json.gz", "left-out/run-002.log", "run-001.json.gz"]


def test_a_program_that_outlasts_the_duration_is_ended_before_the_next_run():
    slow_to_end = "trap 'sleep 1; exit' TERM; echo $$ >> pids; sleep 600 & wait"
    script = f"echo $$ >> pids; sh -c {shlex.quote(slow_to_end)} & wait"
    result = profctl_json(
        "run", "--runs", 2, "--warmup=0", "--duration", "0.2s", "--", "sh", "-c", script
    )
    assert len(result["runs"]) == 2
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    assert not [pid for pid in pids if psutil.pid_exists(pid) and not is_gone(psutil.Process(pid))]
