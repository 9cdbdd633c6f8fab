"""One launch as probes and file I/O, whichever tool saw it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from profctl.profile.model import Profile
from profctl.profile.probes import find_probes
from profctl.remarks import Remarks
from profctl.settings.probes import Probe
from profctl.settings.threads import MAIN_THREAD

Operation = Literal["read", "write", "sync"]
IoSource = Literal["markers", "strace", "xperf"]

_MARKER_OPERATIONS: dict[object, Operation] = {"read": "read", "write": "write", "fsync": "sync"}


class FileIo(msgspec.Struct, gc=False):
    """One call, or `count` alike that a thread made in a row."""

    time_ms: float  # when the call began
    operation: Operation  # what it did
    file: str  # the file's path
    bytes: int | None  # the bytes moved; null where the source does not say
    duration_ms: float  # how long it took
    pid: int  # the process's id
    tid: int  # the thread's id
    thread: str = ""  # the thread's name
    main_thread: bool = False  # whether that is a main thread
    count: int = 1  # how many calls this entry stands for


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
    zero = profile.started or 0.0
    for sentence in profile.provenance.incomplete if profile.provenance else ():
        remarks.warn(sentence)
    markers = find_probes(profile, probes)
    if profile.lost_ms and probes[0].name not in markers:
        remarks.warn("The profile's buffer filled, so the earliest probes may be lost.")
    fired = {name: marker.start - zero for name, marker in markers.items()}
    io = list(_io_markers(profile, zero)) if with_io else []
    return LaunchTimeline(fired, zero, "markers" if io else None, io)


def main_threads(profile: Profile) -> set[int]:
    return {t.tid for t in profile.threads if t.name == MAIN_THREAD and not t.engine}


def _io_markers(profile: Profile, zero: float) -> Iterator[FileIo]:
    """The main thread's markers include other threads' I/O, some of it also on their own tracks."""
    names = {thread.tid: thread.name for thread in profile.threads}
    mains = main_threads(profile)
    seen = set()
    for thread in profile.threads:
        for marker in thread.markers(lambda name, _: "IO" in name):
            payload = marker.payload
            operation = _MARKER_OPERATIONS.get(str(payload.get("operation")))
            if payload.get("type") != "FileIO" or not operation:
                continue
            tid = other if isinstance(other := payload.get("threadId"), int) else thread.tid
            if (key := (tid, marker.start, marker.end, operation)) in seen:
                continue
            seen.add(key)
            file = str(payload.get("filename") or "(unknown)")
            call = (marker.start - zero, operation, file, None, marker.duration)
            yield FileIo(*call, thread.pid, tid, names.get(tid, ""), tid in mains)
