"""A web page's screenshots, milestones, slow interactions and requests, for the timeline."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from profctl.analysis.markers.requests import slowest_first
from profctl.analysis.results import Report
from profctl.profile.marker_text import SCREENSHOT, is_request
from profctl.profile.view import ProfileView
from profctl.render import web_words, words
from profctl.render.page import targets
from profctl.render.page.document import shown
from profctl.render.terminal.layout import duration

MOST_REQUESTS, MOST_SCREENSHOTS = 300, 60

_LONGEST_IMAGE = 40_000  # as text; Firefox's are far smaller
_IMAGE = re.compile(r"data:image/(?:jpeg|png|webp);base64,[A-Za-z0-9+/=]+")


def of(profile: ProfileView, report: Report) -> dict[str, Any]:
    interactions = [
        {
            "text": shown(f"{web_words.interaction(each)}: {duration(each.duration_ms)}"),
            "target": targets.of_interaction(each),
        }
        for each in report.interactions
    ]
    return {
        "screenshots": _screenshots(profile),
        "milestones": sorted(_milestones(report), key=lambda each: each["ms"]),
        "interactions": interactions,
        "requests": _requests(profile),
    }


def _milestones(report: Report) -> Iterator[dict[str, Any]]:
    for load in report.page_loads:
        for name, ms in (("FCP", load.fcp_ms), ("LCP", load.lcp_ms), ("load", load.load_ms)):
            if ms is not None and report.start_ms <= load.start_ms + ms <= report.end_ms:
                text = shown(f"{name} after {duration(ms)}: {load.url or load.process}")
                yield {"ms": load.start_ms + ms, "name": name, "text": text}


def _requests(profile: ProfileView) -> list[dict[str, Any]]:
    """The slowest, in order of time."""
    markers = [
        marker
        for thread in profile.threads
        for marker in profile.markers(thread, lambda name, _: is_request(name))
        if marker.category == "Network"
    ]
    slowest = slowest_first(profile, markers)[:MOST_REQUESTS]
    return [
        {
            "text": shown(f"{words.at_least(each.duration_ms, each.finished)}: {each.url}"),
            "target": targets.of_span(each, each.start_ms, each.duration_ms),
        }
        for each in sorted(slowest, key=lambda each: each.start_ms)
    ]


def _screenshots(profile: ProfileView) -> list[tuple[float, str]]:
    """Of the window that has the most: the latest one at each of some evenly spaced moments."""
    by_window: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for thread in profile.threads:
        for marker in profile.markers(thread, lambda name, _: name == SCREENSHOT):
            payload = marker.payload
            image = str(payload.get("url"))
            if len(image) <= _LONGEST_IMAGE and _IMAGE.fullmatch(image):
                by_window[str(payload.get("windowID"))].append((marker.start, image))
    if not by_window:
        return []
    shots = max(by_window.values(), key=len)
    shots.sort()
    moments = np.linspace(*profile.window, MOST_SCREENSHOTS)
    counts = np.unique(np.searchsorted([time for time, _ in shots], moments, "right"))
    chosen = (shots[count - 1] for count in counts.tolist() if count)
    return [(round(time - profile.zero, 3), image) for time, image in chosen]
