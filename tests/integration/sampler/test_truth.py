"""A few rows of `benchmarks/truth_table.py`: the report against a target's own clocks."""

import os
import sys

import psutil
import pytest

from profctl.system import procfs
from support import truth
from support.processes import profctl, profctl_json, running, until
from support.sampling import build, sampler_of
from support.tools import require


def missed(checks):
    return [str(check) for check in checks if not check.holds]


@pytest.mark.parametrize(
    ("engine", "scenario"),
    [
        ("perf", "kernel"),
        ("perf", "waits"),
        ("perf", "bursts"),
        ("ptrace", "memcpy"),
        ("ptrace", "calls"),
    ],
)
def test_every_millisecond_is_accounted_for(engine, scenario):
    assert not missed(truth.of_thread(*truth.record(scenario, 2000, "--sampler", engine)))


def test_a_thread_that_wakes_often_and_ends_within_a_chunk_has_all_its_cpu_time():
    checks = truth.of_thread(*truth.record("bursts", 300, "--sampler", "perf"))
    assert not missed(check for check in checks if check.what == "CPU")


def test_a_thread_with_a_quarter_of_a_core_is_runnable():
    core = {min(os.sched_getaffinity(0))}
    clocks, report = truth.record("memcpy", 2000, "--sampler", "perf", hogs_per_core=3, cores=core)
    assert clocks["cpu"] < 0.3 * clocks["span"]
    assert not missed(truth.of_thread(clocks, report))


def test_ptrace_gives_no_cpu_time_to_the_sleep_that_a_queued_thread_is_leaving(request):
    cores = os.sched_getaffinity(0)
    request.addfinalizer(lambda: os.sched_setaffinity(0, cores))
    os.sched_setaffinity(0, {min(cores)})  # the sampler too, so it never finds the thread on a CPU
    clocks, report = truth.record("bursts", 2000, "--sampler", "ptrace", hogs_per_core=2)
    cpu = {each["name"]: each["self_cpu_ms"] for each in report["functions"]}
    assert cpu["clock_nanosleep"] <= truth.SHARE_TOLERANCE * clocks["cpu"]


def test_a_thread_that_is_slow_to_go_on_after_ptraces_stops_is_not_asleep():
    with running([build("timed_target")]) as child:
        profctl("start", child.pid, "--threads", "timed", "--sampler", "ptrace")
        sampler = sampler_of(child.pid).pid
        delay = [require("strace"), "-qqo", os.devnull, "--inject=ptrace:delay_enter=1ms"]
        with running([*delay, "-p", sampler], handshake=False):
            until(lambda: procfs.status(sampler, "TracerPid") != [0], "strace to attach")
            clocks = truth.perform(child, "memcpy", 2000)
        profctl("stop", child.pid, "-o", "truth.json")
    checks = truth.of_thread(clocks, truth.report_on_everything())
    assert not missed(check for check in checks if check.what in ("CPU", "runnable", "asleep"))


def test_thousands_of_short_threads_have_their_own_cpu_time():
    assert not missed(truth.of_brief_threads(*truth.record("churn", 500, "--sampler", "perf")))


@pytest.mark.release
def test_threads_whose_exits_were_lost_get_no_cpu_time_after_them():
    with running([build("timed_target")]) as child:
        profctl("start", child.pid, "--threads", "timed,brief", "--sampler", "perf")
        sampler, used = sampler_of(child.pid), 0
        for _ in range(3):
            sampler.suspend()  # so that its rings overflow
            clocks = truth.perform(child, "churn", 500)
            sampler.resume()
            used += clocks["cpu"] + clocks["others_cpu"]
            until(lambda: sampler.status() == psutil.STATUS_SLEEPING, "it to catch up")
        saved = profctl_json("stop", child.pid, "-o", "truth.json", expect=None)
    assert "fell behind" in " ".join(saved["warnings"])
    assert sum(each["cpu_ms"] for each in truth.report_on_everything()["threads"]) <= used


def test_a_pages_loop_on_a_loaded_machine():
    assert not missed(truth.js_loop(157, hogs_per_core=2))


EXEC_IN_A_THREAD = """
import os, sys, threading, time
AFTER = "import time; print(time.thread_time() * 1000, flush=True); input()"
def work():
    while time.thread_time() < 2: pass
    os.execv(sys.executable, [sys.executable, "-c", AFTER])
print("ready", flush=True)
input()
threading.Thread(target=work).start()
"""


def test_a_thread_that_calls_exec_has_its_cpu_time_once():
    with running([sys.executable, "-c", EXEC_IN_A_THREAD]) as child:
        profctl("start", child.pid, "--threads", "*", "--sampler", "perf")
        print(file=child.stdin, flush=True)
        own = float(child.stdout.readline())
        profctl("stop", child.pid, "-o", "truth.json")
    found = sum(each["cpu_ms"] for each in truth.report_on_everything()["threads"])
    assert found == pytest.approx(own, rel=truth.TOTAL_TOLERANCE)
