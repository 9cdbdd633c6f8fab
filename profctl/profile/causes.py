"""What a wait was for, and who ended it."""

from enum import StrEnum
from typing import NamedTuple


class WaitKind(StrEnum):
    """The values are stored in files, so they never change."""

    UNSEEN = "unseen"
    FILE = "file"
    PAGE_FAULT = "page_fault"
    STOPPED = "stopped"  # by a signal, such as Ctrl-Z's, or by a debugger
    FILE_LOCK = "file_lock"
    MUTEX = "mutex"
    JOIN = "join"  # for another thread to end
    CHILD = "child"  # for a child process to end
    SLEEP = "sleep"
    WRITE = "write"  # for room in a pipe, a socket or a device
    REPLY = "reply"  # on a TCP connection that the program opened
    EVENTS = "events"  # a poll, or a signal
    REQUEST = "request"  # standard input, a new connection, or data on one that was accepted
    CONDITION = "condition"  # a futex, as conditions and channels use
    SEMAPHORE = "semaphore"  # one of glibc's. Python makes both locks and queues of these.
    MUTEX_OR_CONDITION = "mutex_or_condition"  # a futex whose value would fit both
    PIPE = "pipe"  # for data from a pipe or a device
    SOCKET = "socket"  # for data from any other socket
    OTHER = "other"  # in a system call that profctl does not know
    BRIEF = "brief"  # between two of Firefox's samples that both found the thread at work


FUTEXES = (WaitKind.MUTEX, WaitKind.CONDITION, WaitKind.MUTEX_OR_CONDITION, WaitKind.SEMAPHORE)


class Waker(NamedTuple):
    """A thread that ended a wait. Its ids are those that the sampler saw, and 0 if unknown."""

    name: str
    pid: int = 0
    tid: int = 0


INTERRUPT = Waker("(interrupt)")  # a timer, a disk or the network


class Cause(NamedTuple):
    kind: WaitKind = WaitKind.UNSEEN
    name: str = ""  # only to show: a path, or such as "timer", "lock 0x7f00" or "pipe:[1234]"
    waker: Waker | None = None


NO_CAUSE = Cause()
BRIEF_WAIT = "Firefox's profiler or a brief wait"  # the name of each cause of the kind BRIEF
