"""How memory and the other counters went."""

import numpy as np

from profctl.analysis.findings import CounterCourse
from profctl.analysis.time.tally import SLOTS
from profctl.profile.counters import CounterSeries
from profctl.profile.model import ProfiledProcess
from profctl.profile.view import ProfileView


def courses(profile: ProfileView) -> list[CounterCourse]:
    """Of the chosen threads' processes: the levels first, and what grew the most."""
    if profile.during is not None:  # what is left between markers has no course
        return []
    found = [
        course
        for process in profile.processes
        if process.threads
        for series in process.counters()
        if (course := _course(profile, process, series))
    ]
    return sorted(found, key=lambda each: (not each.is_level, each.category, -each.growth))


def _course(
    profile: ProfileView, process: ProfiledProcess, series: CounterSeries
) -> CounterCourse | None:
    time, level = np.maximum.accumulate(series.time), np.cumsum(series.change)
    edges = np.linspace(*profile.window, SLOTS + 1)
    if not len(time) or time[0] > edges[-1]:
        return None
    # Firefox writes a sample only when the value changes, so it holds until the next.
    rows = np.maximum(np.searchsorted(time, edges, "right") - 1, 0)
    if series.is_level:
        course = level[rows[1:]]
        highest = rows[0] + level[rows[0] : rows[-1] + 1].argmax()
        peak = level[highest]
        peak_at = max(time[highest], edges[0])
    else:
        course = np.diff(level[rows])
        slot_ms = edges[1] - edges[0] or 1
        peak = course.max() * 1000 / slot_ms  # for each second
        peak_at = edges[course.argmax()]
    return CounterCourse(
        name=series.name,
        category=series.category,
        pid=process.pid,
        process=process.label,
        site=process.site,
        unit=series.unit,
        is_level=series.is_level,
        growth=round(float(level[rows[-1]] - level[rows[0]]), 3),
        peak=round(float(peak), 3),
        peak_ms=round(float(peak_at - profile.zero), 3),
        course=course.round(3).tolist(),
    )
