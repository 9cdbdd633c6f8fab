"""A child process that joins Firefox's profiler during a pause is not paused with it."""

from profctl.formats.gecko.clock import offset_ms
from profctl.formats.gecko.document import Profile


def _pauses(process: Profile) -> list[tuple[float, float]]:
    return [
        (each["startTime"], each["endTime"] or float("inf"))
        for each in process.other_field("pausedRanges") or []
        if each["reason"] == "profiler-paused" and each["startTime"] is not None
    ]


def drop_paused_samples(profile: Profile) -> None:
    """From each child that missed one of its parent's pauses."""
    for child in profile.processes:
        offset, own = offset_ms(profile, child), _pauses(child)
        ended = child.meta.get("shutdownTime") or float("inf")
        pauses = [
            (start, end)
            for start, end in _pauses(profile)
            if offset < end and start < ended + offset
            if not any(since + offset < end and start < until + offset for since, until in own)
        ]
        for thread in child.threads if pauses else ():
            samples = thread.get("samples")
            column = samples["schema"]["time"]
            samples["data"] = [
                row
                for row in samples["data"]
                if not any(start < row[column] + offset < end for start, end in pauses)
            ]
            thread.set("samples", samples)
