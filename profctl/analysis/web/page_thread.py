"""The main thread of a process that shows pages, with the markers that tell what a visitor felt."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from profctl.analysis.stalls import blame, signs
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, Samples, Window
from profctl.profile.view import ProfileView

FCP, LCP, LOAD = "FirstContentfulPaint", "LargestContentfulPaint", "DocumentLoad"
EVENT, FRAME, LONG_TASK = "DOMEvent", "RefreshDriverTick", "LongTask"
MARKERS = frozenset((FCP, LCP, LOAD, EVENT, FRAME, LONG_TASK))


def shows_pages(thread: Thread) -> bool:
    return thread.is_main and thread.process.kind == "tab"


class PageThread:
    def __init__(
        self, profile: ProfileView, thread: Thread, markers: Iterable[Marker] | None = None
    ) -> None:
        """`markers` saves reading them again. It needs also those outside the chosen part."""
        self.profile, self.thread = profile, thread
        if markers is None:
            markers = thread.markers(lambda name, _: name in MARKERS)
        self.markers: dict[str, list[Marker]] = defaultdict(list)  # by name, in order of time
        for marker in sorted(markers, key=lambda each: each.start):
            self.markers[marker.name].append(marker)

    @cached_property
    def _samples(self) -> Samples:
        return self.thread.samples(ALL_TIME)

    @cached_property
    def long_tasks(self) -> list[Window]:
        spans = [Window(each.start, each.end) for each in self.markers[LONG_TASK]]
        return signs.long_tasks(spans, self._samples) if spans else []

    def is_looked_at(self, span: Window) -> bool:
        return self.profile.window.touches(*span) and self.profile.touches(self.thread, span)

    def page_of(self, marker: Marker) -> str | None:
        window = marker.payload.get("innerWindowID")
        return self.profile.pages.get(window) if isinstance(window, int) else None

    def blamed(self, span: Window) -> tuple[str | None, str | None]:
        """The name and origin of the function that best explains that time."""
        found = blame.blame(self.thread.stacks, self._samples.within(span))
        return (found.function.name, found.function.origin) if found else (None, None)

    def since_zero(self, time: float) -> float:
        return round(time - self.profile.zero, 3)
