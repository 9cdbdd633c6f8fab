"""How much of a thread's waiting the sampler explains, against the thread's own clocks."""

import os
import sys

import pytest

from support import truth
from support.processes import PROGRAMS, profctl, profctl_json, running
from support.sampling import build, tell
from support.truth import timed_thread, waited

pytestmark = pytest.mark.perf
IS_ROOT = os.geteuid() == 0


def test_a_locks_holder_is_the_waker():
    clocks, thread = timed_thread("lock", 1500)
    assert waited(thread, caller="take_lock", woken_by="holder") >= 0.9 * clocks["asleep"]


def test_a_stall_in_a_lock_has_its_length():
    with running([sys.executable, PROGRAMS / "held_lock.py"]) as child:
        profctl("start", child.pid, "--threads", "*", "--sampler", "perf")
        [(_, nanoseconds)] = tell(child, "")
        profctl("stop", child.pid, "-o", "out.json")
    (stall,) = profctl_json("report", "out.json")["stalls"]
    assert stall["waiting_for"]["ms"] == pytest.approx(nanoseconds / 1e6, rel=0.05)


def test_short_waits_have_their_own_stacks():
    clocks, thread = timed_thread("bursts", 1500)
    least = 0.97 if IS_ROOT else 0.9
    assert waited(thread, caller="sleep_1_ms", object="timer") >= least * clocks["asleep"]
    assert thread["activity"]["wakes"] == pytest.approx(clocks["sleeps"], abs=2)
    if IS_ROOT:
        assert waited(thread, woken_by="(interrupt)") >= least * clocks["asleep"]


def test_the_time_that_an_application_waits_for_glean():
    with running([sys.executable, PROGRAMS / "glean_app.py"]) as app:
        profctl("start", app.pid, "--threads", "glean.dispatcher")
        waits = sorted(tell(app, 100)[0][0] / 1e6 for _ in range(10))
        profctl("stop", app.pid, "-o", "glean.json")
    (thread,) = profctl_json("report", "glean.json", "--threads", "dispatcher")["threads"]
    (waiter,) = thread["activity"]["waited_for_by"]
    assert waiter["tid"] == app.pid
    # Without privilege, a wait whose waker cannot be known is left out whole.
    known = waiter["count"]
    assert known >= (10 if IS_ROOT else 5)
    assert 0.95 * sum(waits[:known]) <= waiter["ms"] <= 1.05 * sum(waits[-known:])


@pytest.mark.root
def test_kernel_time_has_its_user_frame_without_stack_walking():
    clocks, thread = timed_thread("kernel", 1500, "--features", "leaf")
    (reading,) = (each for each in thread["functions"] if "read" in each["name"].split("_")[-1:])
    assert reading["self_ms"] == pytest.approx(clocks["steps"]["read_zeros"], rel=0.05)


@pytest.fixture
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def test_waits_are_seen_on_a_core_that_is_shared_with_the_sampler(one_core):
    with running(["chrt", "--idle", "0", build("timed_target")]) as child:
        profctl("start", child.pid, "--threads", "timed", "--sampler", "perf")
        clocks = truth.perform(child, "lock", 1500)
        profctl("stop", child.pid, "-o", "out.json")
    (thread,) = (t for t in profctl_json("report", "out.json")["threads"] if t["name"] == "timed")
    assert waited(thread, caller="take_lock") >= 0.9 * clocks["asleep"]


def test_the_sampler_leaves_a_shared_core_to_a_thread_of_low_priority(one_core):
    """Each time the thread gets the core back, that wakes the sampler, which takes it again."""
    script = """if 1:
        import os, time
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        print("ready", flush=True)
        input()
        wall, cpu = time.monotonic(), time.thread_time()
        while time.monotonic() < wall + 1.5: pass
        print((time.thread_time() - cpu) / 1.5, flush=True)
        input()"""
    with running([sys.executable, "-c", script]) as child:
        profctl("start", child.pid, "--threads", "*", "--sampler", "perf", "--interval", "20ms")
        print(file=child.stdin, flush=True)
        its_share = float(child.stdout.readline())
        profctl("stop", child.pid, "-o", "out.json")
    assert its_share > 0.75
