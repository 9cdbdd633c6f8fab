"""pprof's profile.proto, as `go tool pprof` and Pyroscope read it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import count

from isal import igzip

from profctl.formats.protobuf import field, message, packed
from profctl.profile.model import Profile, Thread
from profctl.profile.samples import State
from profctl.profile.stacks import Frame, Function
from profctl.profile.view import ProfileView

_SAMPLE_TYPE, _SAMPLE, _, _LOCATION, _FUNCTION, _STRING = range(1, 7)
_TIME, _DURATION, _PERIOD_TYPE, _PERIOD, _DEFAULT_TYPE = 9, 10, 11, 12, 14
_LABEL, _LINE = 3, 4  # of a sample, and of a location
_TYPES = {"samples": "count", "cpu": "nanoseconds", "wall": "nanoseconds"}

_Line = tuple[Function, str | None, int | None]


def write(profile: Profile) -> Iterator[bytes]:
    """Gzipped, as the format requires of a file whatever its name."""
    yield igzip.compress(b"".join(_fields(profile)), mtime=0)


def _fields(profile: Profile) -> Iterator[bytes]:
    """`wall` is the time that `report` gives a function. A sample's labels name its thread."""
    profile = ProfileView.of(profile)
    writer = _Writer()
    types = [message(writer.string(name), writer.string(unit)) for name, unit in _TYPES.items()]
    yield from (field(_SAMPLE_TYPE, each) for each in types)
    yield field(_PERIOD_TYPE, types[-1]) + field(_PERIOD, round(profile.interval_ms * 1e6))
    yield field(_DEFAULT_TYPE, writer.string("wall"))
    yield field(_TIME, round((profile.epoch_ms + profile.window.start) * 1e6))
    yield field(_DURATION, round(profile.window.duration * 1e6))
    for thread in profile.threads:
        yield from writer.samples(profile, thread)
    yield from writer.tables


class _Writer:
    def __init__(self) -> None:
        self.tables: list[bytes] = []
        self._string_ids, self._ids = count(), count(1)
        self.string, self._location = cache(self._new_string), cache(self._new_location)
        self._function = cache(self._new_function)
        self.string("")

    def samples(self, profile: ProfileView, thread: Thread) -> Iterator[bytes]:
        # For each stack and state, the values of `_TYPES`.
        sums: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0])
        for start, end, cpu, state, stack, taken in profile.samples(thread):
            if state in profile.counted:
                values = sums[stack, state]
                values[0] += taken
                values[1] += cpu * 1e6
                values[2] += (end - start) * 1e6
        thread.stacks.check_depth(stack for stack, _ in sums)
        labels = {"thread": thread.name, "tid": str(thread.tid), "pid": str(thread.pid)}
        labels["process"] = thread.process.label
        for (stack, state), values in sums.items():
            places = map(self._location, _calls(thread.stacks.frames_of(stack)))
            texts = (labels | {"state": State(state).name.lower()}).items()
            named = (field(_LABEL, message(self.string(k), self.string(v))) for k, v in texts if v)
            yield field(
                _SAMPLE, message(packed(places), packed(map(round, values))) + b"".join(named)
            )

    def _new_string(self, text: str) -> int:
        self.tables.append(field(_STRING, text.encode(errors="replace")))
        return next(self._string_ids)

    def _new_function(self, function: Function, file: str | None) -> int:
        # Without a mangled name, pprof leaves the name as it is.
        number, name = next(self._ids), self.string(function.name)
        entry = message(number, name, None, self.string(file or function.origin))
        self.tables.append(field(_FUNCTION, entry))
        return number

    def _new_location(self, lines: tuple[_Line, ...]) -> int:
        number = next(self._ids)
        parts = [message(self._function(function, file), line) for function, file, line in lines]
        entry = message(number) + b"".join(field(_LINE, part) for part in parts)
        self.tables.append(field(_LOCATION, entry))
        return number


def _calls(frames: list[Frame]) -> Iterator[tuple[_Line, ...]]:
    """Top first: each real call, after the calls that were inlined in it."""
    lines: list[_Line] = []
    for frame in reversed(frames):
        lines.append((frame.function, frame.file, frame.line))
        if not frame.inline_depth or frame is frames[0]:
            yield tuple(lines)
            lines.clear()
