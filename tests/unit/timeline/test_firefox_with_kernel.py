"""The kernel says how long, and Firefox's samples say where."""

from collections import Counter

import numpy as np
import pytest

from profctl.profile.causes import BRIEF_WAIT, Cause, WaitKind, Waker
from profctl.profile.samples import Samples, State
from profctl.profile.stacks import PAUSED, UNSEEN_WAIT, Frame, Function, Stacks
from profctl.timeline.kernel.firefox import with_kernel_record
from profctl.timeline.kernel.periods import Period, as_record
from support.spools import MS

RUNNING, RUNNABLE, BLOCKED, IDLE, UNKNOWN, WAITING = State
GLEAN = Cause(WaitKind.CONDITION, "lock 0x10", Waker("glean.dispatcher", 1, 2))


def joined(rows, periods):
    """Rows have an end, a state, a function and a count. Periods have an end and their fields."""
    stacks, numbers = Stacks(), {}
    for _, _, name, _ in rows:
        if isinstance(name, Function):
            numbers[name] = stacks.stackless(name)
        elif name not in numbers:
            stacks.frames.append(Frame(Function(name)))
            numbers[name] = stacks.add(-1, len(stacks.frames) - 1)
    end, state, names, count = zip(*rows, strict=True)
    columns = map(np.array, (state, [numbers[name] for name in names], count))
    inferred = Samples(0, np.array(end, float), None, *columns)
    inferred.cpu = inferred.lengths * (inferred.state == RUNNING)
    listed, now = [], 0
    for until, fields in periods:
        times = {key: round(fields.pop(key, 0) * MS) for key in ("running", "runnable")}
        listed.append(Period(now, now := round(until * MS), **times, **fields))
    samples = with_kernel_record(inferred, as_record(listed, "perf", 1), stacks, 1)
    times, counts = Counter(), Counter()
    for start, end, _, state, stack, count in samples:
        name = stacks.top(stack).function.name
        times[State(state), name, stacks.cause(stack).name] += end - start
        counts[name] += count
    assert samples.cpu_ms == pytest.approx(
        sum(ms for key, ms in times.items() if key[0] == RUNNING)
    )
    assert +counts == +Counter(
        {n: sum(r[3] for r in rows if r[2] == n) for n in names if type(n) is str}
    )
    return {key: round(ms, 3) for key, ms in times.items() if ms > 1e-6}


def test_a_thread_that_was_preempted_in_a_system_call_did_not_wait_for_it():
    rows = [(10, RUNNING, "work", 10), (40, BLOCKED, "write", 30), (50, RUNNING, "work", 10)]
    periods = [(10, {"running": 10}), (40, {"runnable": 30}), (50, {"running": 10})]
    found = joined(rows, periods)
    assert found == {(RUNNING, "work", ""): 20, (RUNNABLE, "write", ""): 30}


def test_a_stale_stack_gets_the_kernels_cause_and_state():
    rows = [(10, RUNNING, "work", 10), (1400, IDLE, UNSEEN_WAIT, 0), (1410, RUNNING, "work", 10)]
    periods = [(10, {"running": 10}), (1400, {"state": BLOCKED, "cause": GLEAN})]
    found = joined(rows, [*periods, (1410, {"running": 10})])
    assert found[BLOCKED, UNSEEN_WAIT.name, "lock 0x10"] == 1390


@pytest.mark.parametrize(
    ("firefoxs", "kernels", "state"),
    [
        (IDLE, BLOCKED, IDLE),
        (BLOCKED, IDLE, BLOCKED),
        (WAITING, IDLE, IDLE),
        (WAITING, WAITING, WAITING),
    ],
)
def test_firefoxs_label_decides_a_wait_if_there_is_one(firefoxs, kernels, state):
    assert joined([(100, firefoxs, "wait", 100)], [(100, {"state": kernels})]) == {
        (state, "wait", ""): 100
    }


def test_the_profilers_hold_is_neither_cpu_time_nor_a_wait_for_a_cpu():
    rows = [(0.1, RUNNABLE, "work", 0), (1, RUNNING, "work", 1)]
    found = joined(rows, [(0.1, {}), (1, {"running": 0.9})])
    assert found == {(BLOCKED, "work", BRIEF_WAIT): 0.1, (RUNNING, "work", ""): 0.9}


def test_a_short_sleep_behind_a_stale_stack_is_no_preemption():
    rows = [(10, RUNNING, "work", 10), (110, RUNNABLE, "work", 100)]
    found = joined(rows, [(10, {"running": 10}), (110, {})])
    assert found == {(RUNNING, "work", ""): 10, (WAITING, UNSEEN_WAIT.name, ""): 100}


def test_a_polls_totals_go_where_firefox_saw_the_work():
    rows = [(30, IDLE, "poll", 30), (34, RUNNING, "work", 4), (36, RUNNABLE, "work", 2)]
    found = joined([*rows, (50, IDLE, "poll", 14)], [(50, {"running": 5, "runnable": 1})])
    assert found == {(IDLE, "poll", ""): 44, (RUNNING, "work", ""): 5, (RUNNABLE, "work", ""): 1}


def test_where_the_kernels_record_does_not_reach_the_inferred_rows_stay():
    rows = [(10, UNKNOWN, PAUSED, 0), (20, RUNNING, "work", 10), (30, RUNNING, "later", 10)]
    found = joined(rows, [(10, {"running": 10}), (20, {"runnable": 10})])
    assert found == {
        (UNKNOWN, PAUSED.name, ""): 10,
        (RUNNABLE, "work", ""): 10,
        (RUNNING, "later", ""): 10,
    }
