"""What the kernel knew of a thread. A saved profile has these types as they are."""

from typing import Annotated, NamedTuple

import msgspec

from profctl.profile.causes import Cause

FORMAT_VERSION = 1
Nanoseconds = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]


class Write(NamedTuple):
    """What a thread had written between two readings of its counters."""

    ms: float  # of the later reading, from the start of the thread's record
    bytes: int
    calls: int = 0  # of `write` and its kin; 0 if they were not counted


class Counts(msgspec.Struct, rename="camel", omit_defaults=True):
    """What the kernel counted for a thread during the whole recording; None if it did not."""

    wakes: int | None = None
    bytes_read: int | None = None
    bytes_written: int | None = None
    writes: list[Write] = []


class KernelRecord(msgspec.Struct, rename="camel"):
    """Every moment of a thread whose stacks Firefox took. The five lists are columns of a table.

    Each row begins where the one before it ends. Its state and cause are those of the time in it
    that is neither running nor runnable.
    """

    version: int
    engine: str
    tid: int  # as the sampler saw it, which is how a waker is known
    start: float = 0.0  # in milliseconds; in a file, by the clock of the thread's process
    length: list[Nanoseconds] = []
    running: list[Nanoseconds] = []
    runnable: list[Nanoseconds] = []
    state: list[Annotated[int, msgspec.Meta(ge=2, le=5)]] = []
    cause: list[Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]] = []  # an index into `causes`
    causes: list[Cause] = []
    counts: Counts = msgspec.field(default_factory=Counts)

    @property
    def is_consistent(self) -> bool:
        columns = (self.running, self.runnable, self.state, self.cause)
        has_all_rows = all(len(column) == len(self.length) for column in columns)
        return has_all_rows and max(self.cause, default=-1) < len(self.causes)
