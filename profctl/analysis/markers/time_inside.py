"""The time that a thread spent inside some of its markers."""

from collections.abc import Callable, Iterable

import numpy as np

from profctl.profile.model import Thread
from profctl.profile.samples import edges
from profctl.profile.view import ProfileView

Spans = Iterable[tuple[float, float]]


def time_inside(profile: ProfileView, thread: Thread) -> Callable[[Spans], float]:
    """Gives the milliseconds of spans in the part that is looked at. An overlap counts once."""
    part = profile.window if profile.during is None else profile.during[thread]
    bounds = np.clip(part, *profile.window)
    # At each of those edges, how much time has been looked at so far. Every other one is an end.
    is_end = np.arange(len(bounds)) % 2 == 1
    so_far = np.cumsum(np.where(is_end, np.diff(bounds, prepend=bounds[0]), 0))

    def covered_ms(spans: Spans) -> float:
        times = np.interp(edges(spans), bounds, so_far)
        return float((times[1::2] - times[::2]).sum())

    return covered_ms
