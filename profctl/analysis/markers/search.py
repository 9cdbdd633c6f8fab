"""Markers that match a search: summed up by name, or one by one."""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from math import inf
from typing import Any, Literal

import numpy as np

from profctl.analysis.findings import InThread, thread_fields
from profctl.analysis.markers import requests
from profctl.analysis.stalls import blame
from profctl.profile import marker_text
from profctl.profile.model import Marker
from profctl.profile.stacks import NO_STACK
from profctl.profile.view import ProfileView
from profctl.text import holds

Order = Literal["length", "time"]

_TEXTS_REMEMBERED = 50_000  # markers repeat few texts very often


@dataclass(frozen=True)
class Search:
    """Text matches in any case. A whole name matches only itself."""

    text: str = ""  # part of the name, the category or any field
    name: str = ""
    category: str = ""
    min_ms: float = 0.0
    max_ms: float = inf


@dataclass
class MarkerTotal:
    """The markers of one name. The times are of its intervals, and null if it has only instants."""

    name: str  # the markers' name
    value: str | None  # the value of the field that `--by` names
    category: str  # Firefox's category for them
    count: int  # how many there are
    intervals: int  # how many of them have a length
    unfinished: int  # the intervals that began before the recording or had not ended
    total_ms: float | None  # the sum of the lengths
    median_ms: float | None  # the median length
    p95_ms: float | None  # the 95th percentile
    p99_ms: float | None  # the 99th percentile
    longest_ms: float | None  # the longest


@dataclass
class FoundMarker(InThread):
    name: str  # the marker's name
    category: str  # Firefox's category for it
    detail: str  # a short text from its fields
    start_ms: float  # when it began
    duration_ms: float | None  # how long it lasted; null for an instant
    whole: bool  # false if its start or end was not recorded
    fields: dict[str, Any]  # its fields, as recorded
    labelled_fields: dict[str, str]  # its fields, as the profile's schema shows them
    stack: list[str]  # up to 30 named frames, the innermost first


@dataclass
class _Lengths:
    count: int = 0
    unfinished: int = 0
    lengths: "array[float]" = field(default_factory=lambda: array("d"))


def totals(profile: ProfileView, search: Search, by: str | None = None) -> list[MarkerTotal]:
    """The most time first, and then the instants by their count."""
    groups: dict[tuple[str, str | None, str], _Lengths] = defaultdict(_Lengths)
    kind_of = cache(marker_text.kind_of)
    for marker in _matching(profile, search):
        value = None if by is None else _field(marker, by, profile)
        group = groups[kind_of(marker.name), value, marker.category]
        group.count += 1
        if marker.is_interval:
            group.lengths.append(marker.duration)
            if not marker.is_whole:
                group.unfinished += 1
    found = []
    for key, group in groups.items():
        times: Any = [None] * 5
        if lengths := group.lengths:
            # The nearest rank, so that each is a length that a marker really had.
            ranks = np.percentile(lengths, (50, 95, 99, 100), method="inverted_cdf")
            times = np.round([np.sum(lengths), *ranks], 3).tolist()
        found.append(MarkerTotal(*key, group.count, len(lengths), group.unfinished, *times))
    return sorted(found, key=lambda each: (-(each.total_ms or 0), -each.count, each.name))


def single(
    profile: ProfileView, search: Search, order: Order, limit: int | None
) -> tuple[list[FoundMarker], int]:
    """The first `limit` in that order, and how many match."""
    count = 0

    def counted() -> Iterator[Marker]:
        nonlocal count
        for marker in _matching(profile, search):
            count += 1
            yield marker

    def rank(marker: Marker) -> tuple[float, float]:
        return -marker.duration if order == "length" else 0, marker.start

    first = heapq.nsmallest(limit, counted(), rank) if limit else sorted(counted(), key=rank)
    profile.name_frames(*(marker.thread for marker in first if marker.stack != NO_STACK))
    return [_found(marker, profile) for marker in first], count


def _matching(profile: ProfileView, search: Search) -> Iterator[Marker]:
    has_category = cache(lambda category: holds(category, search.category))
    start = -inf if profile.started is None else profile.window.start
    end = inf if profile.stopped is None else profile.stopped
    has_text = _text_test(search.text)
    has_limits = search.min_ms > 0 or search.max_ms < inf
    for marker in _named(profile, search.name):
        # The viewer, too, leaves out those before and after the recording.
        if marker.end < start or end < marker.start:
            continue
        if has_limits and not search.min_ms <= marker.duration <= search.max_ms:
            continue
        if search.category and not has_category(marker.category):
            continue
        if not search.text or has_text(marker):
            yield marker


def _named(profile: ProfileView, text: str) -> Iterator[Marker]:
    if text and (found := marker_text.meant(profile.threads, text)):
        return (marker for marker in found if profile.touches(marker.thread, marker))
    has_name = cache(lambda name, _: holds(name, text))
    return (marker for thread in profile.threads for marker in profile.markers(thread, has_name))


def _text_test(text: str) -> Callable[[Marker], bool]:
    """Whether a marker has `text` in its title, its category or a field."""
    has_text = lru_cache(_TEXTS_REMEMBERED)(lambda each: holds(each, text))
    # Otherwise it is in the title only if it is in the name or in a field.
    may_span_title = any(char in text for char in ": …~")

    def test(marker: Marker) -> bool:
        if has_text(marker.name) or has_text(marker.category):
            return True
        for key, value in marker.payload.items():
            if type(value) is str and has_text(value) and key not in marker_text.NOT_FIELDS:
                return True
        return may_span_title and has_text(marker_text.title(marker))

    return test


def _field(marker: Marker, name: str, profile: ProfileView) -> str | None:
    """By its key or its label. Each marker also has a thread, a process and a detail."""
    thread = marker.thread
    if (value := marker.payload.get(name)) is not None:
        return str(value)
    if name == "thread":
        return f"{thread.name} tid:{thread.tid}"
    if name == "process":
        return f"{thread.process.site or thread.process.label} pid:{thread.pid}"
    if name == "detail":
        return marker_text.detail(marker, profile.marker_schemas) or None
    return marker_text.labelled_fields(marker, profile.marker_schemas).get(name)


def _found(marker: Marker, profile: ProfileView) -> FoundMarker:
    labelled = marker_text.labelled_fields(marker, profile.marker_schemas)
    if marker_text.is_request(marker.name):  # its moments are on its own process's clock
        labelled = {key: text for key, text in labelled.items() if key not in requests.MOMENTS}
        phases = requests.phases(marker).items()
        labelled["phases"] = ", ".join(f"{name} {ms:.1f} ms" for name, ms in phases if ms >= 0.05)
    return FoundMarker(
        *thread_fields(marker.thread),
        name=marker.name,
        category=marker.category,
        detail=marker_text.detail(marker, profile.marker_schemas),
        start_ms=round(marker.start - profile.zero, 3),
        duration_ms=round(marker.duration, 3) if marker.is_interval else None,
        whole=marker.is_whole,
        fields=marker_text.fields(marker),
        labelled_fields=labelled,
        stack=blame.names(marker.thread.stacks, marker.stack),
    )
