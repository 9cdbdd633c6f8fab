"""Finds the markers at a time among many."""

from collections.abc import Iterable

import numpy as np

from profctl.profile.model import Marker
from profctl.profile.samples import Window


class MarkerIndex:
    def __init__(self, markers: Iterable[Marker]) -> None:
        self.all = sorted(markers, key=lambda each: each.start)
        self._start, self._end = np.array([(m.start, m.end) for m in self.all]).reshape(-1, 2).T
        # The latest end so far. It is sorted, so it tells where those that reach a time begin.
        self._reached = np.maximum.accumulate(self._end)

    def begun_in(self, span: Window) -> list[Marker]:
        return self.all[self._start.searchsorted(span.start) : self._after(span.end)]

    def overlapping(self, span: Window) -> list[Marker]:
        near = self.all[self._reached.searchsorted(span.start) : self._after(span.end)]
        return [each for each in near if span.overlap(Window(each.start, each.end))]

    def covering(self, span: Window) -> list[Marker]:
        """Those that fill half of `span` or more."""
        middle = (span.start + span.end) / 2
        rows = slice(self._reached.searchsorted(middle), self._after(middle))
        inside = np.minimum(self._end[rows], span.end) - np.maximum(self._start[rows], span.start)
        return [self.all[rows.start + row] for row in np.flatnonzero(inside >= span.duration / 2)]

    def _after(self, time: float) -> int:
        return int(self._start.searchsorted(time, "right"))
