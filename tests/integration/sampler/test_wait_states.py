"""Blocked or idle, for real threads, however the program was linked and named."""

import json
import sys

import pytest

from profctl.system import procfs
from support.processes import PROGRAMS, profctl, profctl_json, running, until
from support.sampling import build, tell

# The kinds of wait that each thread has, with the state of each.
EXPECTED = {
    "at_mutex": {("mutex", "blocked")},
    "at_semaphore": {("semaphore", "waiting")},
    "in_sleep": {("sleep", "blocked")},
    "tcp_client": {("reply", "blocked")},
    "tcp_server": {("request", "idle")},
    "on_pair": {("socket", "waiting")},
    "worker": {("condition", "idle"), ("sleep", "blocked")},
    "asker": {("condition", "idle"), ("condition", "blocked")},
}


def all_asleep(pid):
    threads = [stat for _, stat in procfs.live_threads(pid)]
    return {stat.name for stat in threads if stat.state == "S"} >= EXPECTED.keys()


@pytest.mark.parametrize(
    ("engine", "linking", "naming"),
    [("perf", (), ()), ("perf", ("-static",), ["--no-symbols"]), ("ptrace", ("-static",), ())],
)
def test_each_kind_of_wait_has_its_state(engine, linking, naming):
    with running([build("waiters", linking)]) as child:
        until(lambda: all_asleep(child.pid), "the threads to wait")
        profctl("start", child.pid, "--threads", "*", "--sampler", engine)
        tell(child, "")
        profctl("stop", child.pid, "-o", "out.json", *naming)
    report = profctl_json("report", "out.json", "--limit", 0, *naming)
    threads = {thread["name"]: thread for thread in report["threads"]}
    for name, expected in EXPECTED.items():
        seen = [wait for wait in threads[name]["waits"] if wait["kind"] != "unseen"]
        assert {(wait["kind"], wait["state"]) for wait in seen} == expected, name
    assert threads["at_mutex"]["waits"][0]["woken_by"] == "waiters"  # it holds the mutex
    assert (threads["in_sleep"]["samples"], threads["in_sleep"]["cpu_ms"]) == (0, 0)


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_a_python_loop_that_waits_for_a_lock_is_not_idle_and_keeps_no_stall_budget(engine):
    program = (sys.executable, PROGRAMS / "lock_loop.py")
    profctl("run", "--sampler", engine, "--no-symbols", "-o", "out.json", "--", *program)
    threads = profctl_json("report", "out.json", "--limit", 0)["threads"]
    [main] = [thread for thread in threads if thread["tid"] == thread["pid"]]
    [contender] = [thread for thread in threads if thread["name"] == "contender"]
    for thread in (main, contender):
        states = {wait["state"] for wait in thread["waits"] if wait["kind"] == "semaphore"}
        assert states and "idle" not in states
    done = profctl("report", "out.json", "--budget", "stall<=100ms", "--json", expect=None)
    [budget] = json.loads(done.stdout)["budgets"]
    assert done.returncode != 0 and budget["status"] != "kept"
