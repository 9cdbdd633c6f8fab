"""Trace Event JSON, as Perfetto reads it: samples as a flame chart, and markers beside it."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import count, islice, pairwise
from typing import Any

import msgspec

from profctl.profile.model import Profile, Thread
from profctl.profile.stacks import NO_STACK, ROOT, Function, Stacks
from profctl.profile.view import ProfileView

_PARTS_IN_CHUNK = 100
_STEPS_REMEMBERED = 4096  # a thread mostly goes back and forth between a few stacks
_NOT_PRINTABLE_ASCII = re.compile("[^\n -~]+")
_DELETE = 0x7F  # the one control character that JSON does not escape
_BEGIN = b',\n{"ph":"b",%s,"id":"0x%x","ts":%s,"args":%s%s'
_END = b',\n{"ph":"e",%s,"id":"0x%x","ts":%s%s'
_INSTANT = b',\n{"ph":"i","s":"t",%s,"ts":%s,"args":%s%s'
_encode = msgspec.json.Encoder().encode


def write(profile: Profile) -> Iterator[bytes]:
    """An event on each line. Times are microseconds from the recording's start."""
    profile = ProfileView.of(profile)
    about = {"start_epoch_ms": profile.epoch_ms + profile.zero}
    yield b'{"displayTimeUnit":"ms","otherData":%s,"traceEvents":[' % _encode(about)
    events = _chunks(_events(profile))
    yield next(events, b"").removeprefix(b",")
    yield from events
    yield b"\n]}\n"


def _events(profile: ProfileView) -> Iterator[bytes]:
    """Their text in parts, with a comma and a line break before each event."""
    ids = count(1)
    for thread in profile.threads:
        ending = b',"pid":%d,"tid":%d}' % (thread.pid, thread.tid)
        for kind, name in (("process_name", thread.process.label), ("thread_name", thread.name)):
            yield b',\n{"ph":"M",%s%s' % (_members({"name": kind, "args": {"name": name}}), ending)
        yield from _slices(profile, thread, ending)
        yield from _markers(profile, thread, ending, ids)


def _chunks(parts: Iterator[bytes]) -> Iterator[bytes]:
    while some := list(islice(parts, _PARTS_IN_CHUNK)):
        yield b"".join(some)


def _members(fields: dict[str, Any]) -> bytes:
    """An object's text without its braces."""
    return _as_ascii(_encode(fields)[1:-1])


def _as_ascii(text: bytes) -> bytes:
    """So that it is safe for a terminal too."""
    if text.isascii() and _DELETE not in text:
        return text
    return _NOT_PRINTABLE_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text.decode()).encode()


def _microseconds(ms: float) -> float:
    return round(ms * 1e6) / 1000 if ms > 0 else 0


def _slices(profile: ProfileView, thread: Thread, ending: bytes) -> Iterator[bytes]:
    """A frame stays open for as long as samples in a row have it."""
    changes, until = [(0.0, NO_STACK)], 0.0
    counted, last = profile.counted, NO_STACK
    for start, until, _, state, stack, _ in profile.samples(thread):
        shown = stack if state in counted else NO_STACK
        if until > start and shown != last:
            changes.append((start, shown))
            last = shown
    stacks, zero = thread.stacks, profile.zero
    stacks.check_depth(stack for _, stack in changes)
    path, depth = _paths(stacks)

    @cache
    def described(index: int) -> bytes:  # speedscope knows an end by its name and arguments
        frame = stacks.frames[index]
        name, kind, origin = frame.function
        args = {"origin": origin} | ({"file": frame.file} if frame.file else {})
        return _members({"name": name, "cat": kind, "args": args}) + ending

    @lru_cache(_STEPS_REMEMBERED)
    def step(before: int, after: int) -> tuple[int, list[bytes]]:
        """How many frames stay open, and those that open above them."""
        opening = []
        while path[before] != path[after]:
            if depth[before] > depth[after]:
                before = stacks.parent[before]
                continue
            parent = stacks.parent[after]
            if depth[after] > depth[parent]:
                opening.append(described(stacks.frame[after]))
            after = parent
        return depth[after], opening[::-1]

    opened: list[bytes] = []  # from the root up
    for (_, before), (time, after) in pairwise([*changes, (until, NO_STACK)]):
        kept, opening = step(before, after)
        ts = _encode(_microseconds(time - zero))
        if closing := opened[kept:]:
            end = b',\n{"ph":"E","ts":%s,' % ts
            yield end
            yield end.join(reversed(closing))
        if opening:
            begin = b',\n{"ph":"B","ts":%s,' % ts
            yield begin
            yield begin.join(opening)
        opened[kept:] = opening


def _paths(stacks: Stacks) -> tuple[list[int], list[int]]:
    """For each stack, a number for its functions and how many they are, both without the root.

    Stacks with the same functions at other lines share a number. NO_STACK indexes the last slot.
    """
    path, depth = [0] * (len(stacks) + 1), [0] * (len(stacks) + 1)
    numbers: dict[tuple[int, Function], int] = {}
    for stack in stacks.in_order():
        parent, function = stacks.parent[stack], stacks.top(stack).function
        if function == ROOT:
            path[stack], depth[stack] = path[parent], depth[parent]
        else:
            path[stack] = numbers.setdefault((path[parent], function), len(numbers) + 1)
            depth[stack] = depth[parent] + 1
    return path, depth


def _markers(
    profile: ProfileView, thread: Thread, ending: bytes, ids: Iterator[int]
) -> Iterator[bytes]:
    """Intervals may overlap without nesting, which only asynchronous events can."""
    described = cache(lambda name, category: _members({"name": name, "cat": category}))
    zero, of_thread = profile.zero, {"thread": thread.name}
    for marker in profile.markers(thread):
        payload = marker.payload | of_thread
        # These are indexes into tables that this format lacks.
        payload.pop("stack", None)
        payload.pop("cause", None)
        name, args = described(marker.name, marker.category), _as_ascii(_encode(payload))
        start = _encode(_microseconds(marker.start - zero))
        if marker.is_interval:
            number = next(ids)
            end = _encode(_microseconds(max(marker.start, marker.end) - zero))
            yield _BEGIN % (name, number, start, args, ending)
            yield _END % (name, number, end, ending)
        else:
            yield _INSTANT % (name, start, args, ending)
