"""Trace Event JSON, as Perfetto reads it: samples as a flame chart, and markers beside it."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from profctl.profile.model import Profile, Thread
from profctl.profile.stacks import NO_STACK, Function
from profctl.profile.view import ProfileView

_Event = dict[str, Any]


def write(profile: Profile) -> Iterator[bytes]:
    """An event on each line. Times are microseconds from the recording's start."""
    profile = ProfileView.of(profile)
    encode = json.JSONEncoder(separators=(",", ":")).encode  # ASCII, so safe for a terminal too
    about = {"start_epoch_ms": profile.epoch_ms + profile.zero}
    yield f'{{"displayTimeUnit":"ms","otherData":{encode(about)},"traceEvents":['.encode()
    separator, ids = "\n", count(1)
    for thread in profile.threads:
        for events in (_names(thread), _slices(profile, thread), _markers(profile, thread, ids)):
            for event in events:
                yield (separator + encode(event | {"pid": thread.pid, "tid": thread.tid})).encode()
                separator = ",\n"
    yield b"\n]}\n"


def _microseconds(profile: ProfileView, time: float) -> float:
    return round(max(0, time - profile.zero) * 1000, 3)


def _names(thread: Thread) -> Iterator[_Event]:
    yield {"ph": "M", "name": "process_name", "args": {"name": thread.process.label}}
    yield {"ph": "M", "name": "thread_name", "args": {"name": thread.name}}


def _slices(profile: ProfileView, thread: Thread) -> Iterator[_Event]:
    """A frame stays open for as long as samples in a row have it."""
    changes, until = [(0.0, NO_STACK)], 0.0
    for start, until, _, state, stack, _ in profile.samples(thread):
        shown = stack if state in profile.counted else NO_STACK
        if until > start and shown != changes[-1][1]:
            changes.append((start, shown))
    thread.stacks.check_depth(stack for _, stack in changes)
    opened: list[tuple[Function, _Event]] = []
    for time, stack in [*changes, (until, NO_STACK)]:
        frames = thread.stacks.frames_of(stack)
        ts = _microseconds(profile, time)
        shared = 0  # how many of the open frames this stack has too
        for frame, (function, _) in zip(frames, opened, strict=False):
            if frame.function != function:
                break
            shared += 1
        while len(opened) > shared:  # speedscope knows an end by its name and arguments
            yield {"ph": "E", "ts": ts, **opened.pop()[1]}
        for frame in frames[shared:]:
            name, kind, origin = frame.function
            args = {"origin": origin} | ({"file": frame.file} if frame.file else {})
            opened.append((frame.function, {"name": name, "cat": kind, "args": args}))
            yield {"ph": "B", "ts": ts, **opened[-1][1]}


def _markers(profile: ProfileView, thread: Thread, ids: Iterator[int]) -> Iterator[_Event]:
    """Intervals may overlap without nesting, which only asynchronous events can."""
    for marker in profile.markers(thread):
        payload = marker.payload | {"thread": thread.name}
        for key in ("stack", "cause"):  # indexes into tables that this format lacks
            payload.pop(key, None)
        event = {"name": marker.name, "cat": marker.category}
        start = {"ts": _microseconds(profile, marker.start), "args": payload}
        if marker.is_interval:
            event["id"] = hex(next(ids))
            yield {"ph": "b", **event, **start}
            yield {"ph": "e", **event, "ts": _microseconds(profile, max(marker.start, marker.end))}
        else:
            yield {"ph": "i", "s": "t", **event, **start}
