"""How much of a thread's time ptrace's samples give to system calls."""

import random
from itertools import cycle

import pytest

from profctl.sampler import calls
from profctl.sampler.skid import Skid
from support.spools import MS

CALLS = {kind: [number, 1 << 40, 0] for number, kind in calls.KINDS.items()}
CALL, NO_CALL = CALLS["path at"], [-1, 1 << 40, 0]


class Thread:
    """Half of the samples land at a call, and each stop takes 30 µs of system time."""

    cpu = system = exact_system = 0
    stop_cost, last_hold = 30_000, 100_000

    def work(self, skid, ms, in_calls, step=1, at_calls=None, sleeps=(False,)):
        believed, at_calls, sleeps = 0, cycle(at_calls or [False, True]), cycle(sleeps)
        for _ in range(ms // step):
            self.cpu += step * MS
            self.exact_system += round(in_calls * step * MS) + self.stop_cost
            self.system = self.exact_system // (10 * MS) * 10 * MS
            at_call = next(at_calls) and in_calls > 0
            call = CALL if at_call else NO_CALL
            is_believable = skid.is_believable(self, call, True, next(sleeps))
            assert is_believable or at_call
            believed += step * (at_call and is_believable)
        return believed / ms


@pytest.mark.parametrize("step", [1, 4], ids=["on-time", "late"])
@pytest.mark.parametrize("in_calls", [0.06, 0.2, 0.5])
def test_calls_get_their_true_share(in_calls, step):
    assert Thread().work(Skid(MS), 4000, in_calls, step) == pytest.approx(in_calls, abs=0.03)


@pytest.mark.parametrize("step", [1, 4], ids=["on-time", "late"])
def test_rare_calls_do_not_get_the_time_of_the_code_before_them(step):
    true_ms, lag_of_system_time_ms = 40, 20
    assert 4000 * Thread().work(Skid(MS), 4000, 0.01, step) <= true_ms + lag_of_system_time_ms


@pytest.mark.parametrize(
    ("kind", "had_cpu", "is_believed"),
    [("futex", False, False), ("futex", True, True), ("path at", False, True)],
)
def test_a_woken_thread_is_believed_unless_it_still_queues_in_its_wait(kind, had_cpu, is_believed):
    thread, skid = Thread(), Skid(MS)
    thread.work(skid, 1000, 0.01)
    assert not skid.is_believable(thread, CALLS[kind], had_cpu, has_just_slept=False)
    assert skid.is_believable(thread, CALLS[kind], had_cpu, has_just_slept=True) == is_believed


@pytest.mark.parametrize("interval", [50, 500])
def test_calls_get_their_share_of_few_samples_that_fall_by_chance(interval):
    at_calls = random.Random(1).choices([False, True], k=4000)
    found = Thread().work(Skid(interval * MS), 4000 * interval, 0.5, interval, at_calls)
    assert found == pytest.approx(0.5, abs=0.03)


def test_a_call_is_not_charged_for_the_bursts_before_it():
    sleeps = [True] * 4 + [False]
    at_calls = [not has_slept for has_slept in sleeps]
    found = Thread().work(Skid(MS), 4000, 0.2, at_calls=at_calls, sleeps=sleeps)
    assert found == pytest.approx(0.2, abs=0.03)


def test_the_slow_stops_of_a_busy_host_are_no_credit():
    thread = Thread()
    thread.stop_cost, thread.last_hold = 220_000, 450_000
    assert thread.work(Skid(MS), 4000, 0.06, 2) == pytest.approx(0.06, abs=0.03)


def test_a_long_stop_of_a_preempted_sampler_is_no_debt():
    thread, skid = Thread(), Skid(MS)
    thread.last_hold = 1000 * MS
    thread.work(skid, 1, 0)
    thread.last_hold = Thread.last_hold
    assert thread.work(skid, 4000, 0.2) == pytest.approx(0.2, abs=0.03)


def test_earlier_system_time_is_no_credit():
    thread, skid = Thread(), Skid(MS)
    thread.work(skid, 10, 0)
    thread.exact_system += 2000 * MS
    assert thread.work(skid, 4000, 0.05) == pytest.approx(0.05, abs=0.03)


def test_earlier_stops_are_no_debt():
    thread, skid = Thread(), Skid(MS)
    thread.work(skid, 30_000, 0)
    assert thread.work(skid, 4000, 0.2) == pytest.approx(0.2, abs=0.03)
