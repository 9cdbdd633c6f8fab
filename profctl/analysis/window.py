"""The stretch of a recording to look at: all of it, or what `--between` names."""

from dataclasses import dataclass
from math import inf

from profctl.errors import BadInput
from profctl.formats.gecko import tables
from profctl.formats.gecko.clock import kept_since, offset_ms, recorded_span
from profctl.formats.gecko.document import Profile
from profctl.formats.gecko.markers import all_markers, thread_markers
from profctl.settings.units import parse_seconds
from profctl.text import did_you_mean


@dataclass(frozen=True)
class Window:
    """In milliseconds on the parent's timeline. Times are shown counted from `zero`."""

    zero: float
    start: float
    end: float
    is_whole: bool = True

    @property
    def duration(self) -> float:
        return self.end - self.start


def whole(profile: Profile) -> Window:
    """From the profiler's start, or the oldest data that it kept, to the last sample."""
    times = [
        sample.time + offset_ms(profile, process)
        for process in profile.walk()
        for thread in process.threads
        for sample in tables.first_and_last_sample(thread)
    ]
    started, stopped = recorded_span(profile)
    if not times and stopped is not None:
        times = [stopped]
    times = times or [marker.end for marker in all_markers(profile)] or [0.0]
    zero = min(times) if started is None else min(started, *times)
    kept = kept_since(profile)
    start = zero if kept is None else max(zero, min(kept, *times))
    # Children go on sampling while the parent saves. The viewer leaves that out too.
    end = max(times) if stopped is None else min(max(times), stopped)
    return Window(zero, start, max(start, end))


def paused_ranges(process: Profile) -> list[tuple[float, float]]:
    """When Firefox took no samples in this process, on its own clock; sorted and apart."""
    entries = process.optional("pausedRanges", list[dict[str, float | str | None]]) or []
    ranges: list[tuple[float, float]] = []
    pairs = ((entry.get("startTime"), entry.get("endTime")) for entry in entries)
    for start, end in sorted(
        (start, end if isinstance(end, float) else inf)
        for start, end in pairs
        if isinstance(start, float)
    ):
        if ranges and start <= ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(end, ranges[-1][1]))
        else:
            ranges.append((start, end))
    return ranges


def select(profile: Profile, between: tuple[str, str] | None) -> Window:
    """Each edge is the text of a mark, a time, `start`, `end`, or the name of a marker."""
    everything = whole(profile)
    if between is None:
        return everything
    first, last = between
    start = min(start for start, _ in _moments(profile, everything, first))
    end = min((end for _, end in _moments(profile, everything, last) if end > start), default=None)
    if end is None or start > everything.end or end < everything.start:
        raise BadInput(
            f"--between: nothing was recorded from '{first}', which is at "
            f"{(start - everything.zero) / 1000:.3f}s, to '{last}'.",
            f"Give the earlier one first; the recording lasts {everything.duration / 1000:.3f}s.",
        )
    start = max(start, everything.start)
    return Window(everything.zero, start, max(start, min(end, everything.end)), is_whole=False)


def _moments(profile: Profile, everything: Window, text: str) -> list[tuple[float, float]]:
    """Every start and end that `text` may mean, from the first kind of meaning that has any."""
    marks = [
        (str(marker.payload.get("name")), marker)
        for thread in profile.threads
        for marker in thread_markers(profile, profile, thread)
        if marker.name == "Mark"
    ]
    if found := [(marker.start, marker.end) for name, marker in marks if name == text]:
        return found
    if (time := _time(text, everything)) is not None:
        return [(time, time)]
    names = set()
    for marker in all_markers(profile):
        names.add(marker.name)
        if marker.name == text:
            found.append((marker.start, marker.end))
    if not found:
        raise BadInput(
            f"--between: '{text}' is not a time, a mark or the name of a marker in this profile.",
            did_you_mean(
                text,
                [*names, *(name for name, _ in marks)],
                "Write a time such as 1.5s, or the text that `profctl mark` was given.",
            ),
        )
    return found


def _time(text: str, everything: Window) -> float | None:
    word = text.strip().lower()
    if word == "end":
        return everything.end
    if word == "start" or (word.startswith("0") and not word.rstrip("msuµ ").strip("0.")):
        return everything.zero
    try:
        return everything.zero + parse_seconds(word, "--between") * 1000
    except BadInput:
        return None
