"""Which of ptrace's samples at a system call to believe.

A stop takes some microseconds to reach another core, and takes effect at any call that ends first.
So calls that come often draw the samples of the code before them. The kernel's count of system
time has no such skid, and bounds what they may get.
"""

from dataclasses import dataclass

from profctl.sampler.tracks import TrackedThread
from profctl.system import procfs

_LAG = 20_000_000  # that count grows by timer ticks, and /proc rounds it down to 10 ms


@dataclass
class _Account:
    cpu: int  # at the last sample
    booked: int  # system time at the first sample, and the CPU time given to calls since


class Skid:
    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._accounts: dict[TrackedThread, _Account] = {}

    def forget(self, thread: TrackedThread) -> None:
        self._accounts.pop(thread, None)

    def is_believable(self, thread: TrackedThread, at_call: bool) -> bool:
        """Asked at each sample."""
        if not (account := self._accounts.get(thread)):
            account = self._accounts[thread] = _Account(thread.cpu, _system_time(thread))
        used, account.cpu = min(thread.cpu - account.cpu, self._interval), thread.cpu
        if at_call and account.booked > _system_time(thread) + _LAG:
            return False
        account.booked += used * at_call
        return True


def _system_time(thread: TrackedThread) -> int:
    stat = procfs.stat(thread.process.pid, thread.tid)
    return stat.system if stat else 0
