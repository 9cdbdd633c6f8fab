"""Tells whether a run's recording ended before its work did.

If `--duration` stops two busy programs after a second, both have used a second of CPU, however much
work each had left. Such a run's time is only a lower bound.

A program other than Firefox shows that it is done by exiting. Firefox does not exit, so it counts
as done if its threads had come to rest before the end.
"""

import numpy as np

from profctl.profile.model import Caveat, Thread
from profctl.profile.samples import ACTIVE, Window
from profctl.profile.view import ProfileView

_LAST_MS = 500  # how much of the end is examined
_BUSY_SHARE = 0.5


def cut_short(profile: ProfileView, threads: list[Thread]) -> Caveat | None:
    provenance = profile.provenance
    if provenance is None or provenance.cut_short_ms is None:
        return None
    end = min(provenance.cut_short_ms, profile.extent[1].end)
    if profile.window.end < end:  # the user chose an earlier part
        return None
    is_firefox = "startup" in provenance.backends
    last_moments = Window(max(end - _LAST_MS, profile.window.start), end)
    if is_firefox and not any(_is_busy(profile, thread, last_moments) for thread in threads):
        return None
    return Caveat(
        "cut_short",
        "The program was still at work when its recording was cut short, as by --duration, "
        "so its time is a lower bound.",
    )


def _is_busy(profile: ProfileView, thread: Thread, window: Window) -> bool:
    samples = profile.samples(thread).within(window)
    if not len(samples):
        return False
    active_ms = samples.lengths[np.isin(np.asarray(samples.state), ACTIVE)].sum()
    return bool(active_ms > _BUSY_SHARE * window.duration)
