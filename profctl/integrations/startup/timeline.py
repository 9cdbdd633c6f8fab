"""One launch as probes and file I/O, whichever tool saw it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from profctl.analysis.probes import find_probes
from profctl.formats.gecko.clock import kept_since, recorded_span
from profctl.formats.gecko.document import Profile
from profctl.formats.gecko.markers import thread_markers
from profctl.profile import provenance
from profctl.remarks import Remarks
from profctl.settings.probes import Probe
from profctl.settings.threads import MAIN_THREAD

Operation = Literal["read", "write", "sync"]
IoSource = Literal["markers", "strace", "xperf"]

_MARKER_OPERATIONS: dict[object, Operation] = {"read": "read", "write": "write", "fsync": "sync"}
_WRAPPED_AFTER_MS = 200  # the first entry of a whole buffer follows the start by a few ms


class FileIo(msgspec.Struct, gc=False):
    """One call, or `count` alike that a thread made in a row."""

    time_ms: float
    operation: Operation
    file: str
    bytes: int | None  # None where the source does not say
    duration_ms: float
    pid: int
    tid: int
    thread: str = ""
    main_thread: bool = False
    count: int = 1


@dataclass
class LaunchTimeline:
    """Times count from `zero_ms` on the source's own clock."""

    probes: dict[str, float]  # those that fired
    zero_ms: float = 0.0
    io_source: IoSource | None = None
    io: list[FileIo] = field(default_factory=list)


def from_profile(
    profile: Profile, probes: Sequence[Probe], with_io: bool, remarks: Remarks
) -> LaunchTimeline:
    """Zero is the start of the recording: a launcher may have held the process before that."""
    zero = recorded_span(profile)[0] or 0.0
    for sentence in provenance.read(profile).incomplete:
        remarks.warn(sentence)
    markers = find_probes(profile, probes)
    if (kept_since(profile) or 0.0) - zero > _WRAPPED_AFTER_MS and probes[0].name not in markers:
        remarks.warn("The profile's buffer filled, so the earliest probes may be lost.")
    fired = {name: marker.start - zero for name, marker in markers.items()}
    io = list(_io_markers(profile, zero)) if with_io else []
    return LaunchTimeline(fired, zero, "markers" if io else None, io)


def main_threads(profile: Profile) -> set[int]:
    return {t.tid for t in profile.all_threads() if t.name == MAIN_THREAD and not t.from_sampler}


def _io_markers(profile: Profile, zero: float) -> Iterator[FileIo]:
    """The main thread's markers include other threads' I/O, some of it also on their own tracks."""
    names = {thread.tid: thread.name for thread in profile.all_threads()}
    mains = main_threads(profile)
    seen = set()
    for process in profile.walk():
        for thread in process.threads:
            for marker in thread_markers(profile, process, thread):
                payload = marker.payload if "IO" in marker.name else {}
                operation = _MARKER_OPERATIONS.get(str(payload.get("operation")))
                if payload.get("type") != "FileIO" or not operation:
                    continue
                tid = other if isinstance(other := payload.get("threadId"), int) else marker.tid
                if (key := (tid, marker.start, marker.end, operation)) in seen:
                    continue
                seen.add(key)
                file = str(payload.get("filename") or "(unknown)")
                call = (marker.start - zero, operation, file, None, marker.duration)
                yield FileIo(*call, marker.pid, tid, names.get(tid, ""), tid in mains)
