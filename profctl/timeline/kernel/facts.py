"""What the sampler saw of one thread, unaltered. The spool stores these types as they are.

Times are CLOCK_MONOTONIC, and durations are nanoseconds.
"""

from enum import IntEnum

import msgspec

from profctl.profile.causes import WaitKind, Waker
from profctl.profile.stacks import NO_STACK


class Ending(IntEnum):
    """How a run ended."""

    SLEPT = 0
    PREEMPTED = 1
    STILL_RUNNING = 2  # the sampler wrote it down before it was over


class Run(msgspec.Struct, array_like=True, gc=False):
    """From a switch onto a CPU to the next switch off it.

    Where there are too many to keep, neighbours are merged, and `count` says how many. A count of
    0 marks a span whose switches are unknown. With no length, it only says what state follows.
    """

    start: int
    end: int
    on_cpu: int
    ending: Ending
    count: int = 1


class Reading(msgspec.Struct, array_like=True, gc=False):
    """The kernel's counters for a thread. Each counts from the thread's birth."""

    time: int
    cpu: int
    queued: int  # time spent waiting for a CPU
    bytes_read: int | None = None
    bytes_written: int | None = None
    # The polling engines also note these, as they have no runs.
    is_asleep: bool = False
    sleeps: int | None = None
    write_calls: int = 0  # read together with the bytes


class Wait(msgspec.Struct, array_like=True, gc=False):
    """What a sleeping thread was found waiting for."""

    time: int
    kind: WaitKind
    name: str = ""
    stack_pointer: int = 0  # tells one place in the code from another, with no need for symbols
    stack: int = NO_STACK
    holder: Waker | None = None  # of the mutex; or the thread whose end it waits for
    futex: int = 0  # its address. Neighbours count as one, since glibc's condition uses two.
    call: int = 0  # the system call's number


class Wake(msgspec.Struct, array_like=True, gc=False):
    """The end of a sleep whose waker is known."""

    time: int  # when it had a CPU again
    waker: Waker
    asleep_since: int
    awake_since: int  # when the work before this sleep began
    sent: int | None = None  # when the waker woke it, if the kernel reported that


class Facts(msgspec.Struct, array_like=True):
    """Each list is in order of time."""

    thread: int = 0  # its key in the spool
    wakes: list[Wake] = []
    samples: list[tuple[int, int]] = []  # time and stack, of a running thread
    runs: list[Run] = []
    readings: list[Reading] = []
    waits: list[Wait] = []
    wake_count: int | None = None  # also of those whose waker is unknown
