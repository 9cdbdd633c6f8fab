"""When each probe fired, over one launch or several. These are also the JSON's fields."""

import statistics
from collections.abc import Sequence

import msgspec

from profctl.settings.probes import Probe
from profctl.workflows.startup.io_log import IoLog, make_log
from profctl.workflows.startup.timeline import LaunchTimeline

FORMAT = "profctl-startup"
FORMAT_VERSION = 1


class ProbeTimes(msgspec.Struct):
    """Of several runs, the first is cold and the others are warm. A single run counts as warm."""

    name: str  # the probe's name
    guid: str  # its GUID
    times_ms: list[float | None]  # its time in each run; null where it did not fire
    missing: bool  # whether it fired in no run
    cold_ms: float | None  # its time in the cold run
    median_ms: float | None  # the median of the warm runs
    min_ms: float | None  # the earliest of the warm runs
    max_ms: float | None  # the latest of the warm runs
    stdev_ms: float | None  # the standard deviation of the warm runs


class StartupResult(msgspec.Struct, kw_only=True):
    format: str = FORMAT  # always "profctl-startup"
    version: int = FORMAT_VERSION  # the format's version, which is 1
    subject: str  # the Firefox or the file
    runs: int  # how many runs there were
    traced: bool  # whether I/O was recorded, which slows the runs
    zero_ms: float  # where time 0 is on the clock of the last run's profile or dump
    probes: list[ProbeTimes]  # the probes in the order that they fired, then the missing
    io: IoLog | None  # the last run's file I/O, if it was recorded


def summarise(
    subject: str, runs: Sequence[LaunchTimeline], probes: Sequence[Probe]
) -> StartupResult:
    rows = [_times(probe, [run.probes.get(probe.name) for run in runs]) for probe in probes]
    rows.sort(key=lambda row: (row.missing, row.median_ms or row.cold_ms or 0.0))
    last = runs[-1]
    return StartupResult(
        subject=subject,
        runs=len(runs),
        traced=last.io_source is not None,
        zero_ms=last.zero_ms,
        probes=rows,
        io=make_log(last, probes),
    )


def _times(probe: Probe, times: list[float | None]) -> ProbeTimes:
    times = [None if time is None else round(time, 3) for time in times]
    warm = [time for time in times[1:] or times if time is not None]
    return ProbeTimes(
        probe.name,
        probe.guid,
        times,
        missing=all(time is None for time in times),
        cold_ms=times[0],
        median_ms=round(statistics.median(warm), 3) if warm else None,
        min_ms=min(warm, default=None),
        max_ms=max(warm, default=None),
        stdev_ms=round(statistics.stdev(warm), 3) if len(warm) > 1 else None,
    )
