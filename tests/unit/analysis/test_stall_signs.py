"""Stalls that Firefox's `LongTask` markers miss, and markers that are no stall."""

import numpy as np
import pytest

from profctl.analysis.stalls.finding import Stalls
from profctl.profile.samples import Samples, State
from profctl.profile.view import ProfileView
from support.processes import profctl_json
from support.profiles import loaded, process, script, steady, thread, written

IDLE = ("Sleep", 10, 0)
REQUEST = "XMLHttpRequestMainThread::SendInternal"


def judged(main, status):
    """The stalls, once `stall<=500ms` has been found to have that status."""
    path = written(process(main, profilingStartTime=0))
    expect = 0 if status == "kept" else 1
    found = profctl_json("report", path, "--budget", "stall<=500ms", expect=expect)
    assert found["budgets"][0]["status"] == status
    return [(each["duration_ms"], each["function"], each["state"]) for each in found["stalls"]]


def nested_loop(*callers):
    """Three seconds, with a brief event every 600 ms. Firefox marks the time between as tasks."""
    parts = [([*callers, "Sleep"], 599, 0), ([*callers, "Task"], 1)] * 5
    return parts, [("LongTask", 10 + 600 * n, 609 + 600 * n, 1) for n in range(5)]


@pytest.mark.parametrize("has_ended", [True, False])
def test_a_synchronous_request_is_one_stall(has_ended):
    parts, markers = nested_loop(script("load"), f"SpinEventLoopUntil {REQUEST}")
    if has_ended:
        parts.append(IDLE)
        markers.append(("SpinEventLoop", 10, 3010, 1, {"name": REQUEST}))
    main = thread(samples=steady(IDLE, *parts), markers=markers)
    assert judged(main, "broken") == [(3000, "load", "blocked")]


def test_an_open_alert_is_no_stall_but_the_work_before_it_is():
    parts, markers = nested_loop(script("ask"), "SpinEventLoopUntil openPromptSync")
    assert judged(thread(samples=steady(IDLE, *parts), markers=markers), "kept") == []

    markers[0] = ("LongTask", 10, 619, 1)
    samples = steady(IDLE, ([script("prepare")], 80), ([script("ask"), "Sleep"], 529, 0), IDLE)
    main = thread(samples=samples, markers=markers[:1])
    assert judged(main, "kept") == [(80, "prepare", "running")]


@pytest.mark.parametrize("top", ["syscall (in libc.so.6)", "send (in libxul.so)"])
def test_a_wait_for_gleans_queue_is_a_stall(top):
    """Firefox does not mark a wait in Rust as sleep, and its stack may be from just before."""
    stack = ["XRE_main", "block_on_queue (in libxul.so)", top]
    samples = steady(IDLE, (stack, 1), (stack, 7900, 0), IDLE)
    main = thread(samples=samples, markers=[("Awake", 10, 7911, 1)])
    [(ms, _, state)] = judged(main, "broken")
    assert (ms, state) == (pytest.approx(7900, abs=1), "blocked")


def test_a_thread_that_is_blocked_outside_any_task_stalls_although_sampling_wakes_it():
    """The states are the kernel's. Firefox has one stale stack, and a task that ended before."""
    woken = [(9.9, State.BLOCKED), (0.08, State.RUNNABLE), (0.02, State.RUNNING)] * 141
    rows = [(60, State.RUNNING), (100, State.IDLE), *woken, (3, State.BLOCKED), (5, State.RUNNING)]
    lengths, states = map(np.array, zip(*rows, strict=True))
    zeros = np.zeros(len(rows), int)
    samples = Samples(0, lengths.cumsum(), None, states, stack=zeros, count=zeros)
    stale = steady(("shutdown (in libxul.so)", 1578, 0))
    profile = loaded(process(thread(samples=stale, markers=[("LongTask", 0, 60, 1)])))
    [main] = profile.threads

    stalls = Stalls(ProfileView.of(profile), None)
    stalls.add(main, samples, list(main.markers()))
    assert (stalls.count, stalls.longest_ms) == (2, pytest.approx(1413))


def test_a_wait_that_may_be_a_stall_makes_the_budget_unsure():
    stale = "work (in libxul.so)"
    samples = steady(IDLE, (stale, 1), (stale, 900, 0), ("next", 1), IDLE)
    assert judged(thread(samples=samples), "unsure") == []
