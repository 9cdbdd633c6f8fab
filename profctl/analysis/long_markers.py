"""The marker of each name that fills the most of the window."""

from collections import Counter

from profctl.analysis.results import LongMarker
from profctl.profile.model import WAITED_FOR, Marker, Profile

# These span time in which nothing is being done, or repeat the timeline.
_IGNORED_CATEGORIES = ("Idle", "Timer")
_IGNORED_NAMES = ("Awake", "Running", WAITED_FOR, "PollWrapper")
_DETAIL_FIELDS = ("name", "eventType", "URI", "filename", "label")


def long_markers(profile: Profile, limit: int | None) -> list[LongMarker]:
    longest: dict[str, tuple[float, Marker]] = {}
    counts, (start, end) = Counter[str](), profile.window
    for thread in profile.threads:
        for marker in profile.markers(thread, _is_of_interest):
            if marker.category not in _IGNORED_CATEGORIES:
                name, inside = marker.name, min(marker.end, end) - max(marker.start, start)
                counts[name] += 1
                if name not in longest or inside > longest[name][0]:
                    longest[name] = (inside, marker)
    return [
        LongMarker(
            name=marker.name,
            detail=_detail(marker),
            category=marker.category,
            thread=marker.thread.name,
            pid=marker.thread.pid,
            tid=marker.thread.tid,
            start_ms=round(marker.start - profile.zero, 3),
            duration_ms=round(marker.duration, 3),
            whole=marker.is_whole,
            count=counts[marker.name],
        )
        for _, marker in sorted(longest.values(), key=lambda entry: -entry[0])[:limit]
    ]


def _is_of_interest(name: str, is_interval: bool) -> bool:
    return is_interval and name not in _IGNORED_NAMES and not name.endswith(("::Wait", "::Poll"))


def _detail(marker: Marker) -> str:
    payload = marker.payload
    texts = (payload.get(key) for key in _DETAIL_FIELDS)
    return next((text for text in texts if isinstance(text, str) and text not in marker.name), "")
