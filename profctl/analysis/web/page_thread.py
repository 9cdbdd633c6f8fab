"""The main thread of a process that shows pages, with the markers that tell what a visitor felt."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from profctl.analysis import own_work
from profctl.analysis.stalls import blame, signs
from profctl.profile.marker_text import is_request
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, STALL_MS, Samples, Window
from profctl.profile.view import ProfileView

FCP, LCP, LOAD = "FirstContentfulPaint", "LargestContentfulPaint", "DocumentLoad"
EVENT, FRAME, LONG_TASK = "DOMEvent", "RefreshDriverTick", "LongTask"
MARKERS = frozenset((FCP, LCP, LOAD, EVENT, FRAME, LONG_TASK))


def shows_pages(thread: Thread) -> bool:
    return thread.is_main and thread.process.kind == "tab"


def request_markers(thread: Thread) -> list[Marker]:
    found = thread.markers(lambda name, _: is_request(name))
    return [each for each in found if each.category == "Network"]


def is_for_a_tab(request: Marker) -> bool:
    """Whether it fetches a tab's document. Those are urgent, and no page's window asks for them."""
    payload = request.payload
    is_urgent = "UrgentStart" in str(payload.get("classOfService")).split(" | ")
    return is_urgent and not payload.get("innerWindowID")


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
        ended = signs.long_tasks(spans, self._samples)
        return [*ended, self.unfinished_task] if self.unfinished_task else ended

    @cached_property
    def unfinished_task(self) -> Window | None:
        """The long task in which the samples end. Firefox marks one only once it has ended."""
        samples = self._samples
        if not len(samples):
            return None
        if samples.long_events is None:
            busy = signs.never_idle(samples)
        else:
            busy = signs.long_tasks(samples.long_events[-1:], samples)
        if not busy or busy[-1].end < samples.end[-1] - self.profile.interval_ms:
            return None
        marked_until = [each.end for each in self.markers[LONG_TASK][-1:]]
        task = Window(max(busy[-1].start, samples.start, *marked_until), busy[-1].end)
        if task.duration < STALL_MS:
            return None
        is_own = own_work.stacks(self.profile, self.thread)
        return None if own_work.fills(is_own, self.thread, samples.within(task)) else task

    @property
    def has_samples(self) -> bool:
        return len(self._samples) > 0

    @cached_property
    def requests(self) -> list[Marker]:
        return request_markers(self.thread)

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
