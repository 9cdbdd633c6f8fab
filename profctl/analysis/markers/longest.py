"""The marker of each name that fills the most of the window."""

from collections import Counter

from profctl.analysis.results import LongMarker
from profctl.profile.marker_text import is_about_unregistered_thread, short_detail
from profctl.profile.model import WAITED_FOR, Marker
from profctl.profile.view import ProfileView

# These span time in which nothing is being done, or repeat the timeline.
_IGNORED_CATEGORIES = ("Idle", "Timer")
_IGNORED_NAMES = (
    *("Awake", "Running", WAITED_FOR, "PollWrapper"),
    *("Unregistered thread search", "DevTools:RDP Actor"),  # the profiler's work, and profctl's
)


def is_of_interest(name: str, is_interval: bool) -> bool:
    if not is_interval or name in _IGNORED_NAMES or is_about_unregistered_thread(name):
        return False
    return not name.endswith(("::Wait", "::Poll"))


def is_work(marker: Marker) -> bool:
    return marker.category not in _IGNORED_CATEGORIES


class LongMarkers:
    def __init__(self, profile: ProfileView) -> None:
        self._zero, (self._start, self._end) = profile.zero, profile.window
        self._longest: dict[str, tuple[float, Marker]] = {}
        self._counts = Counter[str]()

    def add(self, marker: Marker) -> None:
        if is_work(marker):
            name, inside = marker.name, min(marker.end, self._end) - max(marker.start, self._start)
            self._counts[name] += 1
            if name not in self._longest or inside > self._longest[name][0]:
                self._longest[name] = (inside, marker)

    def longest(self, limit: int | None) -> list[LongMarker]:
        return [
            LongMarker(
                name=marker.name,
                detail=short_detail(marker),
                category=marker.category,
                thread=marker.thread.name,
                pid=marker.thread.pid,
                tid=marker.thread.tid,
                start_ms=round(marker.start - self._zero, 3),
                duration_ms=round(marker.duration, 3),
                whole=marker.is_whole,
                count=self._counts[marker.name],
            )
            for _, marker in sorted(self._longest.values(), key=lambda entry: -entry[0])[:limit]
        ]
