"""The kernel's records, once they are parsed. Times are CLOCK_MONOTONIC nanoseconds."""

from enum import Enum, auto

import msgspec

from profctl.system.procfs import Mapping


class Purpose(Enum):
    """Of a ring."""

    LIVES = auto()  # births, names and exits
    SWITCHES = auto()  # and mappings, and wake-ups
    TIMERS = auto()  # samples of running threads
    ALERTS = auto()  # with privilege, samples of threads as they leave their CPU


class Record(msgspec.Struct, gc=False):
    time: int
    tid: int


class Switch(Record, gc=False):
    is_out: bool
    was_preempted: bool


class Sample(Record, gc=False):
    purpose: Purpose
    registers: tuple[int, ...]  # none if only an address was asked for
    stack: bytes = b""  # from the stack pointer on
    asked_size: int = 0  # of that copy
    address: int = 0


class Birth(Record):
    pid: int
    creator_tid: int


class Exit(Record):
    pid: int


class Name(Record):
    pid: int
    name: str
    by_exec: bool


class NewMapping(Record):
    pid: int
    mapping: Mapping


class Waking(Record):
    """Its `tid` is the waker's."""

    woken_tid: int
    in_interrupt: bool


class Lost(Record):
    """Records were lost from its `time` on."""

    purpose: Purpose
    count: int
    until: int
