"""How a raw profile keeps what profctl's sampler knew of a thread.

A thread of the sampler's own has the table `profctlStates`, with notes in its field `profctl`.
A thread of Firefox's has the field `profctlKernel`. The viewer ignores all three.
"""

from array import array
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from profctl.formats import old_causes
from profctl.formats.damage import damaged
from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoThread
from profctl.profile.causes import Cause, WaitKind, Waker
from profctl.profile.kernel_record import FORMAT_VERSION, Counts, KernelRecord
from profctl.profile.samples import Samples, State

T = TypeVar("T")

FIELD = "profctlKernel"
STATES_VERSION = 2
# A stack, what it waited for, and its waker. Version 2 adds the kind, and the waker's pid and tid.
_CauseRow = tuple[int, str, str, WaitKind, int, int]


class _Header(msgspec.Struct):
    version: int = 0
    tid: int = 0
    counts: Counts = msgspec.field(default_factory=Counts)


class _Causes(msgspec.Struct):
    causes: list[_CauseRow]


def cause_row(stack: int, cause: Cause) -> _CauseRow:
    waker = cause.waker or Waker("")
    return stack, cause.name, waker.name, cause.kind, waker.pid, waker.tid


def read_causes(notes: Mapping[str, object]) -> dict[int, Cause]:
    """The waits stand without them, so damaged ones are left out."""
    try:
        if notes.get("version") == 1:
            old = msgspec.convert(notes.get("causes"), list[tuple[int, str, str]])
            return {stack: old_causes.from_texts(name, waker) for stack, name, waker in old}
        rows = msgspec.convert(notes, _Causes).causes
    except msgspec.ValidationError:
        return {}
    return {
        stack: Cause(kind, name, Waker(waker, pid, tid) if waker or tid else None)
        for stack, name, waker, kind, pid, tid in rows
    }


def read_states(raw: GeckoThread, version: object, start: float) -> Samples:
    import numpy as np  # slow to import, and saving a recording does not come here

    lengths, states, stacks, counts = array("d"), array("b"), array("i"), array("i")
    for rows in tables.batches(raw, tables.StateRow):
        lengths.fromlist([row.nanoseconds for row in rows])
        states.fromlist([row.state for row in rows])
        stacks.fromlist([row.stack for row in rows])
        counts.fromlist([row.count for row in rows])
    nanoseconds, is_running = np.asarray(lengths), np.asarray(states) == State.RUNNING.value
    if version == 1:  # it also counted the samples that pad a wait for the viewer
        np.asarray(counts)[~is_running] = 0
    ends = array("d", (start + nanoseconds.cumsum() / 1e6).tobytes())
    cpu = array("d", np.where(is_running, nanoseconds / 1e6, 0.0).tobytes())
    return Samples(start, ends, cpu, states, stacks, counts)


def read_record(raw: GeckoThread) -> KernelRecord | None:
    """Firefox's samples stand without it, so a version that is not known is left out."""
    if _decoded(raw, _Header).version != FORMAT_VERSION:
        return None
    record = _decoded(raw, KernelRecord)
    if not record.is_consistent:
        raise damaged(f"the columns of the kernel's record of {raw} do not fit each other")
    return record


def read_counts(raw: GeckoThread) -> Counts:
    return _decoded(raw, _Header).counts


def read_os_ids(raw: GeckoThread) -> list[int]:
    """The id by which the sampler knew one of Firefox's threads, if it did."""
    return [_decoded(raw, _Header).tid] if FIELD in raw.fields else []


def _decoded(raw: GeckoThread, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(raw.raw(FIELD) or b"{}", type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged(f"the kernel's record of {raw} cannot be read ({error})") from None
