"""Each process counts milliseconds from its own start. The parent's count is "the timeline"."""

from profctl.formats.gecko.document import Profile, number

MONOTONIC_START = "startTimeAsClockMonotonicNanosecondsSinceBoot"


def offset_ms(profile: Profile, process: Profile) -> float:
    """What to add to a time in `process` to put it on the timeline of `profile`, its parent."""
    parent, child = (
        number(profile.meta.get(MONOTONIC_START)),
        number(process.meta.get(MONOTONIC_START)),
    )
    if parent and child:  # unlike the wall clock, this one cannot be set between two starts
        return (child - parent) / 1e6
    return epoch_ms(process, 0) - epoch_ms(profile, 0)


def epoch_ms(profile: Profile, time_ms: float) -> float:
    """A time on the timeline, in milliseconds since 1970 UTC."""
    return (number(profile.meta.get("startTime")) or 0.0) + time_ms


def monotonic_ns(profile: Profile, time_ms: float) -> int | None:
    """A time on the timeline, on CLOCK_MONOTONIC. None if the profile lacks that clock."""
    start = profile.meta.get(MONOTONIC_START)
    return int(start) + round(time_ms * 1e6) if start and number(start) else None


def recorded_span(profile: Profile) -> tuple[float | None, float | None]:
    """When the profiler started and stopped in this process, on its own clock, if it says."""
    meta = profile.meta
    return number(meta.get("profilingStartTime")), number(meta.get("profilingEndTime"))


def kept_since(profile: Profile) -> float | None:
    """The time of this process's oldest data: later than its start once the buffer has wrapped."""
    earliest = number(profile.meta.get("contentEarliestTime"))
    return recorded_span(profile)[0] if earliest is None else earliest
