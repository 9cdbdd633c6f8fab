"""Which of ptrace's samples at a system call to believe.

A stop takes some microseconds to reach another core, and takes effect at any call that ends first.
So calls that come often draw the samples of the code before them. The kernel's count of system
time has no such skid, and bounds what they may get.
"""

from dataclasses import dataclass

from profctl.formats.spool.records import LONGEST_CLAIM
from profctl.sampler import calls
from profctl.sampler.tracks import TrackedThread

_LAG = 20_000_000  # that count grows by timer ticks, and /proc rounds it down to 10 ms
_STOP = 50_000  # of system time is the stop's own; about 30 µs were measured in a virtual machine
_SLOWEST_STOP = 400_000  # 290 µs were measured while its host took half of the CPU time
_CREDIT = 100_000_000  # evens out the ticks' chance, without saving up for later work
_WAITS = ("futex", "timer", "poll", "epoll", "child process", "")  # `select` has no kind


@dataclass
class _Account:
    cpu: int  # at the last sample
    booked: int  # system time at the first sample, and what stops and calls were given since


class Skid:
    def __init__(self, interval: int) -> None:
        self._longest = LONGEST_CLAIM * interval
        self._most_credit = max(_CREDIT, self._longest)  # samples fall by chance too
        self._accounts: dict[TrackedThread, _Account] = {}

    def forget(self, thread: TrackedThread) -> None:
        self._accounts.pop(thread, None)

    def is_believable(
        self, thread: TrackedThread, call: list[int], had_cpu: bool, has_just_slept: bool
    ) -> bool:
        """Asked at each sample."""
        account = self._accounts.setdefault(thread, _Account(thread.cpu, thread.system))
        used, account.cpu = min(thread.cpu - account.cpu, self._longest), thread.cpu
        account.booked = max(account.booked, thread.system - self._most_credit)
        # On a busy host, a stop's length and its system time grow in about this ratio.
        stop = min(max(_STOP, thread.last_hold // 2), _SLOWEST_STOP)
        # Where stops are cheaper, their debt must not grow and hide later calls.
        account.booked += stop * (account.booked < thread.system + 2 * _LAG)
        if not call or call[0] < 0:
            return True
        if has_just_slept:  # timer ticks can miss all of its short bursts, so they are no bound
            # A woken thread queues for a CPU where it waited, which is not where it used the last.
            return had_cpu or not (call[0] in calls.READS or calls.kind_of(call) in _WAITS)
        if account.booked > thread.system + _LAG:
            return False
        account.booked += used
        return True
