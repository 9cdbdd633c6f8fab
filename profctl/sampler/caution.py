"""Which threads ptrace may stop. A stop acts like a signal, and so can cut a system call short.

Nothing tells whether a running thread is inside a call, so this goes by what it has done so far.
"""

import os
import time
from dataclasses import dataclass
from functools import lru_cache

from profctl.sampler import calls
from profctl.sampler.tracks import TrackedThread
from profctl.system import procfs

_PROBATION = 10_000_000  # of CPU time, in which a thread is only watched
_ATOMIC = 4096  # a transfer of this size is never split
_ENDLESS = ("/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")  # reading them checks signals
_RESCAN = 100_000_000


@dataclass
class _History:
    """Times are on the thread's CPU clock."""

    watched_since: int
    io: procfs.Io | None
    is_spared: bool = False
    reads_much: bool = False
    sleeps: int = -1
    last_slept: int = 0
    has_just_slept: bool = False


class Caution:
    def __init__(self) -> None:
        self._histories: dict[TrackedThread, _History] = {}
        self._own_filters = _filters(procfs.status_text("self"))

    def forget(self, thread: TrackedThread) -> None:
        self._histories.pop(thread, None)

    def allows(self, thread: TrackedThread) -> bool:
        """Asked at each poll that finds it running, just before it would be stopped."""
        pid, tid, history = thread.process.pid, thread.tid, self._history(thread)
        if history.is_spared:
            return False
        status = procfs.status_text(f"{pid}/task/{tid}")
        before, history.io = history.io, procfs.io(pid, tid)
        # A filter of its own may forbid the call that resumes a sleep.
        if before is None or history.io is None or _filters(status) > self._own_filters:
            return False
        read, written, reads, writes, stored = map(int.__sub__, history.io, before)
        history.is_spared |= written - stored > _ATOMIC * writes
        history.reads_much |= read > _ATOMIC * reads
        sleeps = thread.sleeps(status)
        history.has_just_slept = sleeps > history.sleeps
        if history.has_just_slept:
            history.sleeps, history.last_slept = sleeps, thread.cpu
        if history.is_spared or thread.cpu - history.watched_since < _PROBATION:
            return False
        slept_lately = thread.cpu - history.last_slept < _PROBATION
        if not (slept_lately or history.reads_much):
            return True
        has_device, has_socket = _hazards(pid, tid, time.monotonic_ns() // _RESCAN)
        may_wait_for_more = has_socket or not calls.KINDS
        return not (history.reads_much and has_device) and not (slept_lately and may_wait_for_more)

    def has_just_slept(self, thread: TrackedThread) -> bool:
        """Between the last two times that `allows` was asked."""
        return self._history(thread).has_just_slept

    def seen_in(self, thread: TrackedThread, call: list[int]) -> None:
        """It waits in `call`, or was stopped there. Only x86_64 can restart an `epoll_wait`."""
        kind = calls.kind_of(call)
        if may_come_back_short(thread, call) or (
            kind == "epoll" and os.uname().machine != "x86_64"
        ):
            self._history(thread).is_spared = True

    def _history(self, thread: TrackedThread) -> _History:
        if thread not in self._histories:
            io = procfs.io(thread.process.pid, thread.tid)
            self._histories[thread] = _History(thread.cpu, io)
        return self._histories[thread]


def may_come_back_short(thread: TrackedThread, call: list[int]) -> bool:
    """A transfer with a socket or an endless device, or a large one with anything but a file."""
    if (kind := calls.kind_of(call)) != "transfer":
        return kind == "random bytes" and call[2] > _ATOMIC
    name = procfs.descriptor_name(thread.tid, call[1])
    is_file = name.startswith("/") and not name.startswith("/dev/")
    is_large = call[3] > _ATOMIC and call[0] not in calls.READS
    return name.startswith(("socket:", *_ENDLESS)) or (is_large and not is_file)


def _filters(status: bytes) -> int:
    return sum(procfs.numbers(status, "Seccomp_filters") or procfs.numbers(status, "Seccomp"))


@lru_cache(64)
def _hazards(pid: int, asker: int, period: int) -> tuple[bool, bool]:
    """Whether it has an endless device open, and a socket on which a transfer can wait.

    The answer is kept for one thread and one period.
    """
    names = {n: procfs.link(f"/proc/{pid}/fd/{n}") for n in procfs.numbers_in(f"/proc/{pid}/fd")}
    sockets = (n for n, name in names.items() if n > 2 and name.startswith("socket:"))
    blocking = {names[n] for n in sockets if procfs.is_blocking(pid, n)}
    streams = blocking and blocking - procfs.packet_sockets(pid)
    return any(name in _ENDLESS for name in names.values()), bool(streams)
