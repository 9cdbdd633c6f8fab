"""speedscope's own JSON: a profile for each thread, in order of time."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter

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
        if frame.line:
            entry["line"] = frame.line
        number, _ = frames.setdefault((function.name, function.origin), (len(frames), entry))
        return number

    # The text is written in pieces, so each object loses its closing brace to take more members.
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
    """The stacks in order of time, each with its milliseconds. Like ones in a row become one."""
    counted = (
        (stack, end - start)
        for start, end, _, state, stack, _ in profile.samples(thread)
        if state in profile.counted and end > start
    )
    stacks, weights = [], []
    for stack, rows in groupby(counted, key=itemgetter(0)):
        stacks.append(stack)
        weights.append(round(sum(ms for _, ms in rows), 6))
    thread.stacks.check_depth(stacks)
    return stacks, weights
