"""A thread's life as periods that follow each other with no gap. Times are nanoseconds."""

from collections.abc import Iterable, Sequence

import msgspec

from profctl.profile.causes import NO_CAUSE, Cause
from profctl.profile.kernel_record import FORMAT_VERSION, KernelRecord
from profctl.profile.samples import State
from profctl.profile.stacks import NO_STACK


class Period(msgspec.Struct, gc=False):
    """With switch records, a period is one run, one wait for a CPU or one sleep.

    Between two polls only totals are known, so there a period may hold some of each.
    """

    start: int
    end: int
    running: int = 0
    runnable: int = 0
    runs: int = 0  # how many are known to begin in it
    # These describe the rest of its time.
    state: State = State.WAITING
    cause: Cause = NO_CAUSE
    stack: int = NO_STACK

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def asleep(self) -> int:
        return self.end - self.start - self.running - self.runnable

    @property
    def is_one_sleep(self) -> bool:
        return not (self.running or self.runnable)


def with_sleeps_joined(periods: Iterable[Period]) -> list[Period]:
    """With no work between them, two periods of sleep are one sleep."""
    found: list[Period] = []
    for period in periods:
        if found and period.is_one_sleep and found[-1].is_one_sleep:
            found[-1].end = period.end
        elif period.length > 0:
            found.append(period)
    return found


def as_record(periods: Sequence[Period], engine: str, tid: int) -> KernelRecord:
    """As a saved profile keeps them. The caller sets the record's start."""
    record = KernelRecord(FORMAT_VERSION, engine, tid)
    causes = {NO_CAUSE: 0}
    for period in periods:
        record.length.append(period.length)
        record.running.append(period.running)
        record.runnable.append(period.runnable)
        record.state.append(period.state)
        record.cause.append(causes.setdefault(period.cause, len(causes)))
    record.causes = list(causes)
    return record
