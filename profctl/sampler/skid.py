"""Which of ptrace's samples at a system call to believe.

A stop takes some microseconds to reach another core, and takes effect at any call that ends first.
So calls that come often draw the samples of the code before them. The kernel's count of system
time has no such skid, and bounds what they may get.
"""

from dataclasses import dataclass

from profctl.sampler.tracks import TrackedThread

_LAG = 20_000_000  # that count grows by timer ticks, and /proc rounds it down to 10 ms
_STOP = 50_000  # of system time is the stop's own; about 30 µs were measured in a virtual machine


@dataclass
class _Account:
    cpu: int  # at the last sample
    booked: int  # system time at the first sample, and what stops and calls were given since


class Skid:
    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._accounts: dict[TrackedThread, _Account] = {}

    def forget(self, thread: TrackedThread) -> None:
        self._accounts.pop(thread, None)

    def is_believable(self, thread: TrackedThread, at_call: bool) -> bool:
        """Asked at each sample."""
        account = self._accounts.setdefault(thread, _Account(thread.cpu, thread.system))
        used, account.cpu = min(thread.cpu - account.cpu, self._interval), thread.cpu
        # Where stops are cheaper than that, the debt must not grow and hide later calls.
        account.booked = min(account.booked + _STOP, thread.system + 2 * _LAG)
        if at_call and account.booked > thread.system + _LAG:
            return False
        account.booked += used * at_call
        return True
