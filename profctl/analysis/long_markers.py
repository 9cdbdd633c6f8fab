"""The marker of each name that fills the most of the window."""

from collections import Counter

from profctl.analysis.results import LongMarker
from profctl.analysis.track import Track
from profctl.analysis.window import Window
from profctl.formats.gecko.markers import Marker

# These span time in which nothing is being done, or repeat the timeline.
_DULL_CATEGORIES = ("Idle", "Timer")
_DULL_NAMES = ("Awake", "Running", "PollWrapper")
_DETAIL_FIELDS = ("name", "eventType", "URI", "filename", "label")


class LongMarkers:
    def __init__(self) -> None:
        self._longest: dict[str, tuple[float, Marker, str]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, track: Track) -> None:
        longest, counts, thread = self._longest, self._counts, track.thread.name
        start, end = track.window.start, track.window.end
        for marker in track.markers():
            if marker.is_interval and marker.category not in _DULL_CATEGORIES:
                name = marker.name
                counts[name] += 1
                inside = min(marker.end, end) - max(marker.start, start)
                if name not in longest or inside > longest[name][0]:
                    longest[name] = (inside, marker.detached(), thread)

    def top(self, window: Window, limit: int | None) -> list[LongMarker]:
        entries = [
            entry
            for name, entry in self._longest.items()
            if name not in _DULL_NAMES and not name.endswith(("::Wait", "::Poll"))
        ]
        return [
            LongMarker(
                name=marker.name,
                detail=_detail(marker),
                category=marker.category,
                thread=thread,
                pid=marker.pid,
                tid=marker.tid,
                start_ms=round(marker.start - window.zero, 3),
                duration_ms=round(marker.duration, 3),
                whole=marker.is_whole,
                count=self._counts[marker.name],
            )
            for _, marker, thread in sorted(entries, key=lambda entry: -entry[0])[:limit]
        ]


def _detail(marker: Marker) -> str:
    payload = marker.payload
    texts = (payload.get(key) for key in _DETAIL_FIELDS)
    return next((text for text in texts if isinstance(text, str) and text not in marker.name), "")
