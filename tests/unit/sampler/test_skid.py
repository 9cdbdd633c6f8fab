"""How much of a thread's time ptrace's samples give to system calls."""

import pytest

from profctl.sampler.skid import Skid
from support.spools import MS


class Thread:
    """Every other sample lands at a call, and each stop takes 30 µs of system time."""

    cpu = system = exact_system = 0

    def work(self, skid, ms, in_calls, step=1):
        believed = 0
        for number in range(ms // step):
            self.cpu += step * MS
            self.exact_system += round(in_calls * step * MS) + 30_000
            self.system = self.exact_system // (10 * MS) * 10 * MS
            at_call = bool(in_calls and number % 2)
            is_believable = skid.is_believable(self, at_call)
            assert is_believable or at_call
            believed += step * (at_call and is_believable)
        return believed / ms


@pytest.mark.parametrize("step", [1, 4], ids=["on-time", "late"])
@pytest.mark.parametrize("in_calls", [0.01, 0.2, 0.5])
def test_calls_get_their_true_share(in_calls, step):
    assert Thread().work(Skid(MS), 4000, in_calls, step) == pytest.approx(in_calls, abs=0.03)


def test_earlier_system_time_is_no_credit():
    thread, skid = Thread(), Skid(MS)
    thread.work(skid, 10, 0)
    thread.exact_system += 2000 * MS
    assert thread.work(skid, 4000, 0.05) == pytest.approx(0.05, abs=0.03)


def test_earlier_stops_are_no_debt():
    thread, skid = Thread(), Skid(MS)
    thread.work(skid, 30_000, 0)
    assert thread.work(skid, 4000, 0.2) == pytest.approx(0.2, abs=0.03)
