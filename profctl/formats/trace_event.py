"""Trace Event JSON, as Perfetto reads it: samples as a flame chart, and markers beside it."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from profctl.analysis.tally import Tally
from profctl.analysis.track import Track
from profctl.formats.gecko.clock import epoch_ms
from profctl.formats.gecko.locations import ROOT, Function
from profctl.formats.request import Request

_Event = dict[str, Any]


def render(request: Request) -> Iterator[str]:
    """An event on each line. Times are microseconds from the recording's start."""
    encode = json.JSONEncoder(separators=(",", ":")).encode  # ASCII, so safe for a terminal too
    about = {"start_epoch_ms": epoch_ms(request.profile, request.window.zero)}
    yield f'{{"displayTimeUnit":"ms","otherData":{encode(about)},"traceEvents":['
    separator, ids = "\n", count(1)
    for track in request.tracks():
        owner = {"pid": track.thread.pid, "tid": track.thread.tid}
        for events in (_names(track), _slices(track, request.with_waits), _markers(track, ids)):
            for event in events:
                yield separator + encode(event | owner)
                separator = ",\n"
    yield "\n]}\n"


def _microseconds(track: Track, time: float) -> float:
    return round(max(0, time - track.window.zero) * 1000, 3)


def _names(track: Track) -> Iterator[_Event]:
    yield {"ph": "M", "name": "process_name", "args": {"name": track.process.label}}
    yield {"ph": "M", "name": "thread_name", "args": {"name": track.thread.name}}


def _slices(track: Track, with_waits: bool) -> Iterator[_Event]:
    """A frame stays open for as long as samples in a row have it."""
    running = None if with_waits else Tally(track).running
    opened: list[Function] = []
    previous, until = None, 0.0

    def close(depth: int) -> Iterator[_Event]:
        while len(opened) > depth:
            opened.pop()
            yield {"ph": "E", "ts": _microseconds(track, until)}

    for stack, start, end in track.stretches():
        if running is not None and stack not in running:
            continue
        if start - until > track.interval / 2:
            yield from close(0)
        elif stack == previous:
            until = max(until, end)
            continue
        frames = [function for function in track.stacks.upward(stack) if function != ROOT][::-1]
        shared = 0
        while shared < min(len(frames), len(opened)) and frames[shared] == opened[shared]:
            shared += 1
        start = until = max(start, until) if opened else start
        yield from close(shared)
        for function in frames[shared:]:
            opened.append(function)
            event = {"ph": "B", "ts": _microseconds(track, start), "name": function.name}
            yield event | {"cat": function.kind, "args": {"origin": function.origin}}
        previous, until = stack, max(until, end)
    yield from close(0)


def _markers(track: Track, ids: Iterator[int]) -> Iterator[_Event]:
    """Intervals may overlap without nesting, which only asynchronous events can."""
    thread = track.thread.name
    for marker in track.markers():
        payload = marker.payload
        payload.pop("stack", None)  # indexes into tables that this format lacks
        event = {"name": marker.name, "cat": marker.category}
        start = {"ts": _microseconds(track, marker.start), "args": payload | {"thread": thread}}
        if marker.is_interval:
            event["id"] = hex(next(ids))
            yield {"ph": "b", **event, **start}
            yield {"ph": "e", **event, "ts": _microseconds(track, max(marker.start, marker.end))}
        else:
            yield {"ph": "i", "s": "t", **event, **start}
