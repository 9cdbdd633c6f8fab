"""Trace Event JSON, as Perfetto reads it: samples as a flame chart, and markers beside it."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, count, islice
from typing import Any

import msgspec

from profctl.profile.model import Profile, Thread
from profctl.profile.stacks import NO_STACK, ROOT, Function
from profctl.profile.view import ProfileView

_EVENTS_IN_CHUNK = 2000
_NOT_PRINTABLE_ASCII = re.compile("[^\n -~]+")
_encode = msgspec.json.Encoder().encode


def write(profile: Profile) -> Iterator[bytes]:
    """An event on each line. Times are microseconds from the recording's start."""
    profile = ProfileView.of(profile)
    about = {"start_epoch_ms": profile.epoch_ms + profile.zero}
    yield b'{"displayTimeUnit":"ms","otherData":%s,"traceEvents":[' % _encode(about)
    separator, ids = b"\n", count(1)
    for thread in profile.threads:
        events = chain(_names(thread), _slices(profile, thread), _markers(profile, thread, ids))
        ending = b',"pid":%d,"tid":%d}' % (thread.pid, thread.tid)
        while some := list(islice(events, _EVENTS_IN_CHUNK)):
            yield _as_ascii(separator + (ending + b",\n").join(some) + ending)
            separator = b",\n"
    yield b"\n]}\n"


def _unclosed(event: dict[str, Any]) -> bytes:
    """An event's text without its last brace, where its thread's ids go."""
    return _encode(event)[:-1]


def _as_ascii(text: bytes) -> bytes:
    """So that it is safe for a terminal too."""
    if text.isascii() and b"\x7f" not in text:
        return text
    return _NOT_PRINTABLE_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text.decode()).encode()


def _microseconds(ms: float) -> float:
    return round(ms * 1e6) / 1000 if ms > 0 else 0


def _names(thread: Thread) -> Iterator[bytes]:
    yield _unclosed({"ph": "M", "name": "process_name", "args": {"name": thread.process.label}})
    yield _unclosed({"ph": "M", "name": "thread_name", "args": {"name": thread.name}})


def _slices(profile: ProfileView, thread: Thread) -> Iterator[bytes]:
    """A frame stays open for as long as samples in a row have it."""
    changes, until = [(0.0, NO_STACK)], 0.0
    for start, until, _, state, stack, _ in profile.samples(thread):
        shown = stack if state in profile.counted else NO_STACK
        if until > start and shown != changes[-1][1]:
            changes.append((start, shown))
    stacks, zero = thread.stacks, profile.zero
    stacks.check_depth(stack for _, stack in changes)
    frame_of, parent_of = stacks.frame, stacks.parent
    functions = [frame.function for frame in stacks.frames]

    @cache
    def described(frame: int) -> bytes:  # speedscope knows an end by its name and arguments
        (name, kind, origin), file = functions[frame], stacks.frames[frame].file
        args = {"origin": origin} | ({"file": file} if file else {})
        return _encode({"name": name, "cat": kind, "args": args})[1:-1]

    # Of the open frames, from the root up: their stacks, each with its depth, and their events.
    depths: dict[int, int] = {NO_STACK: 0}
    opened: list[tuple[Function, bytes]] = []
    for time, stack in [*changes, (until, NO_STACK)]:
        new = []  # from the top down to a stack that is open
        while stack not in depths:
            if functions[frame_of[stack]] != ROOT:
                new.append(stack)
            stack = parent_of[stack]
        shared = depths[stack]
        while len(depths) > shared + 1:
            depths.popitem()
        new.reverse()
        for each in new:
            depths[each] = len(depths)
        # Another stack may still have the same functions, at other lines.
        frames = [frame_of[each] for each in new]
        same = 0
        for frame, (function, _) in zip(frames, opened[shared:], strict=False):
            if functions[frame] != function:
                break
            same += 1
        ts = _encode(_microseconds(time - zero))
        begin, end = b'{"ph":"B","ts":%s,' % ts, b'{"ph":"E","ts":%s,' % ts
        while len(opened) > shared + same:
            yield end + opened.pop()[1]
        for frame in frames[same:]:
            text = described(frame)
            opened.append((functions[frame], text))
            yield begin + text


def _markers(profile: ProfileView, thread: Thread, ids: Iterator[int]) -> Iterator[bytes]:
    """Intervals may overlap without nesting, which only asynchronous events can."""
    described = cache(lambda name, category: _encode({"name": name, "cat": category})[1:-1])
    zero, of_thread = profile.zero, {"thread": thread.name}
    for marker in profile.markers(thread):
        payload = marker.payload | of_thread
        # These are indexes into tables that this format lacks.
        payload.pop("stack", None)
        payload.pop("cause", None)
        name, args = described(marker.name, marker.category), _encode(payload)
        start = _encode(_microseconds(marker.start - zero))
        if marker.is_interval:
            number = next(ids)
            end = _encode(_microseconds(max(marker.start, marker.end) - zero))
            yield b'{"ph":"b",%s,"id":"0x%x","ts":%s,"args":%s' % (name, number, start, args)
            yield b'{"ph":"e",%s,"id":"0x%x","ts":%s' % (name, number, end)
        else:
            yield b'{"ph":"i","s":"t",%s,"ts":%s,"args":%s' % (name, start, args)
