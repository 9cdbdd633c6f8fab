"""speedscope's own JSON: a profile for each thread, in order of time."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from profctl import __version__
from profctl.profile.model import Profile, Thread
from profctl.profile.stacks import Frame
from profctl.profile.view import ProfileView

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
_encode = json.JSONEncoder(separators=(",", ":")).encode  # ASCII, so safe for a terminal too


def write(profile: Profile) -> Iterator[bytes]:
    """The busiest thread is shown first. One without any counted time is left out."""
    profile = ProfileView.of(profile)
    frames: dict[tuple[str, str], tuple[int, dict[str, object]]] = {}

    def index(frame: Frame) -> int:
        function = frame.function
        entry: dict[str, object] = {"name": function.name, "file": frame.file or function.origin}
        entry |= {"line": frame.line} if frame.line else {}
        return frames.setdefault((function.name, function.origin), (len(frames), entry))[0]

    head = {"$schema": _SCHEMA, "exporter": f"profctl {__version__}", "name": profile.product}
    yield f'{_encode(head)[:-1]},"profiles":['.encode()
    totals: list[float] = []
    for thread in profile.threads:
        stacks, weights = _stretches(profile, thread)
        if not weights:
            continue
        path = cache(lambda stack, t=thread: _encode([*map(index, t.stacks.frames_of(stack))]))
        title = f"{thread.name} ({thread.process.label}, tid {thread.tid})"
        about: dict[str, object] = {
            "type": "sampled",
            "name": title,
            "unit": "milliseconds",
            "weights": weights,
        }
        about |= {"startValue": 0, "endValue": sum(weights)}
        yield f'{"," if totals else ""}{_encode(about)[:-1]},"samples":[{path(stacks[0])}'.encode()
        yield from (f",{path(stack)}".encode() for stack in stacks[1:])
        yield b"]}"
        totals.append(sum(weights))
    shared = _encode({"frames": [entry for _, entry in frames.values()]})
    busiest = totals.index(max(totals)) if totals else 0
    yield f'],"shared":{shared},"activeProfileIndex":{busiest}}}\n'.encode()


def _stretches(profile: ProfileView, thread: Thread) -> tuple[list[int], list[float]]:
    counted = (
        row for row in profile.samples(thread) if row[3] in profile.counted and row[1] > row[0]
    )
    stacks, weights = [], []
    for stack, rows in groupby(counted, key=lambda row: row[4]):
        stacks.append(stack)
        weights.append(round(sum(end - start for start, end, *_ in rows), 6))
    thread.stacks.check_depth(stacks)
    return stacks, weights
