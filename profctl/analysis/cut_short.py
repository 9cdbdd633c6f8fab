"""Tells whether a run's recording ended before its work did.

If `--duration` stops two busy programs after a second, both have used a second of CPU, however much
work each had left. Such a run's time is only a lower bound.

A program other than Firefox shows that it is done by exiting. Firefox does not exit, so it counts
as done if its threads had come to rest before the end. The same goes for what a program that has
exited left running in the background.
"""

from math import inf

import numpy as np

from profctl.profile.model import Caveat, Thread
from profctl.profile.samples import ACTIVE, Window
from profctl.profile.view import ProfileView

_LAST_MS = 500  # how much of the end is examined
_BUSY_SHARE = 0.5


def cut_short(profile: ProfileView, threads: list[Thread]) -> Caveat | None:
    provenance = profile.provenance
    if provenance is None or (provenance.cut_short_ms is None and not provenance.left_running):
        return None
    end = min(provenance.cut_short_ms or inf, profile.extent[1].end)
    if profile.window.end < end:  # the user chose an earlier part
        return None
    may_be_done = "startup" in provenance.backends or provenance.cut_short_ms is None
    last_moments = Window(max(end - _LAST_MS, profile.window.start), end)
    if may_be_done and not any(_is_busy(profile, thread, last_moments) for thread in threads):
        return None
    return Caveat(
        "cut_short",
        "The program, or a process that it left running, was still at work when the recording "
        "was cut short, so its time is a lower bound.",
    )


def _is_busy(profile: ProfileView, thread: Thread, window: Window) -> bool:
    if thread.died is not None and thread.died < window.end:
        return False
    window = Window(max(window.start, thread.born or -inf), window.end)
    samples = profile.samples(thread).within(window)
    if not len(samples):
        return False
    active_ms = samples.lengths[np.isin(np.asarray(samples.state), ACTIVE)].sum()
    return bool(active_ms > _BUSY_SHARE * window.duration)
