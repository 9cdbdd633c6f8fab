"""A page's load: its milestones, and the requests and tasks that each had to wait for.

Firefox marks each milestone from the navigation's start, so that start tells which belong together.
The window's id does not: Firefox repeats the largest paint with the ids of other documents.
A load that has reached no milestone is known by the request for its document.
"""

import re
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from profctl.analysis.findings import Request, thread_fields
from profctl.analysis.web.page_thread import FCP, LCP, LOAD, PageThread, is_for_a_tab
from profctl.analysis.web.results import HoldUp, PageLoad
from profctl.profile.model import Marker
from profctl.profile.samples import STALL_MS, Window

_SAME_START_MS = 0.01
_SAME_PHASE_MS = 1  # a request and the load event that it ends can be marked in either order
_NOT_A_SITE = re.compile(r"about:|chrome:|resource:|moz-extension:")


class _Navigation(NamedTuple):
    span: Window  # to its last milestone, or without end if it has none
    url: str | None
    milestones: dict[str, Marker]


def of(page: PageThread, requests: Sequence[Request]) -> list[PageLoad]:
    """In order of time."""
    navigations = _navigations(page)
    starts = [each.span.start for each in navigations]
    found = []
    for (span, url, milestones), left in zip(navigations, [*starts[1:], inf], strict=False):
        loading = span if milestones else Window(span.start, left)
        if page.is_looked_at(loading) and not _NOT_A_SITE.match(url or ""):
            found.append(_load(page, milestones, url, Window(span.start, left), requests))
    return found


def blocking_ms(page: PageThread, span: Window) -> float:
    """Total Blocking Time: what the long tasks in `span` took beyond 50 ms each."""
    tasks = filter(page.is_looked_at, page.long_tasks)
    return round(sum(max(0.0, task.overlap(span) - STALL_MS) for task in tasks), 3)


def _navigations(page: PageThread) -> list[_Navigation]:
    """In order of time."""
    documents = [
        each
        for each in page.requests
        if is_for_a_tab(each) and each.payload.get("status") != "STATUS_REDIRECT"
    ]
    found = []
    for milestones in _milestones(page):
        start = next(iter(milestones.values())).start
        span = Window(start, max(each.end for each in milestones.values()))
        found.append(_Navigation(span, _url(page, milestones), milestones))
        # Its own document is the one that was asked for nearest to its start.
        meanwhile = [each for each in documents if span.touches(each.start, each.end)]
        if meanwhile:
            documents.remove(min(meanwhile, key=lambda each: abs(each.start - start)))
    for each in documents:
        found.append(_Navigation(Window(each.start, inf), each.payload.get("URI"), {}))
    return sorted(found, key=lambda each: each.span.start)


def _milestones(page: PageThread) -> list[dict[str, Marker]]:
    """Those of each navigation, by name. Of several with one name, the last to end counts."""
    markers = [each for name in (FCP, LCP, LOAD) for each in page.markers[name] if each.is_whole]
    found: list[dict[str, Marker]] = []
    start = -inf
    for marker in sorted(markers, key=lambda each: each.start):
        if marker.start - start > _SAME_START_MS:
            start = marker.start
            found.append({})
        if marker.end >= found[-1].get(marker.name, marker).end:
            found[-1][marker.name] = marker
    return found


def _url(page: PageThread, milestones: dict[str, Marker]) -> str | None:
    urls = (page.page_of(milestones[name]) for name in (FCP, LOAD, LCP) if name in milestones)
    return next(filter(None, urls), None)


def _load(
    page: PageThread,
    milestones: dict[str, Marker],
    url: str | None,
    stay: Window,
    requests: Sequence[Request],
) -> PageLoad:
    """`stay` lasts from this navigation to the thread's next."""
    keys = {FCP: "fcp", LCP: "lcp", LOAD: "load"}
    times = {keys[name]: round(each.duration, 3) for name, each in milestones.items()}
    largest = milestones[LCP].payload if LCP in milestones else {}
    painted = milestones[FCP].end if FCP in milestones else stay.start
    load = PageLoad(
        *thread_fields(page.thread),
        url=url,
        start_ms=page.since_zero(stay.start),
        fcp_ms=times.get("fcp"),
        lcp_ms=times.get("lcp"),
        lcp_element=str(largest.get("element") or "") or None,
        lcp_url=str(largest.get("imageURL") or "") or None,
        load_ms=times.get("load"),
        blocking_ms=blocking_ms(page, Window(painted, stay.end)),
        held_by=[],
    )
    # When each was reached, counted as a request's start is. The earliest comes first.
    reached = {key: load.start_ms + times[key] for key in sorted(times, key=times.__getitem__)}
    held_by = [*_requests_in_the_way(load, reached, requests), *_tasks(page, stay, reached)]
    long_enough = (each for each in held_by if each.duration_ms >= STALL_MS)
    load.held_by = sorted(long_enough, key=lambda each: -each.duration_ms)
    return load


def _requests_in_the_way(
    load: PageLoad, reached: dict[str, float], requests: Sequence[Request]
) -> Iterator[HoldUp]:
    """The document, what blocks rendering, the largest image, and the last before a milestone."""

    def end(request: Request) -> float:
        return request.start_ms + request.duration_ms

    def is_document(request: Request) -> bool:
        return (load.url or "").partition("#")[0] in (request.url, request.redirected_to)

    own = [
        each
        for each in requests
        if each.finished and not each.favicon and each.start_ms >= load.start_ms - _SAME_PHASE_MS
        if each.tid == load.tid and (each.page == load.url or is_document(each))
    ]
    images = [each for each in own if load.lcp_url in (each.url, each.redirected_to or each.url)]
    held: dict[int, HoldUp] = {}
    previous = load.start_ms
    for milestone, time in reached.items():
        done = [each for each in own if end(each) <= time + _SAME_PHASE_MS]
        needed = [each for each in done if is_document(each) or each.blocks_rendering]
        if milestone == "lcp" and images:
            needed += [each for each in done if each in images]
        elif milestone != "fcp" and (late := [each for each in done if end(each) > previous]):
            needed.append(max(late, key=end))
        for each in needed:
            # The largest image also holds up the load event, but that is the lesser news.
            key = "lcp" if each in images and "lcp" in reached else milestone
            hold_up = HoldUp("request", key, each.start_ms, each.duration_ms, each.url, None, None)
            held.setdefault(id(each), hold_up)
        previous = time
    return iter(held.values())


def _tasks(page: PageThread, stay: Window, reached: dict[str, float]) -> Iterator[HoldUp]:
    for task in page.long_tasks:
        start = page.since_zero(task.start)
        milestone = next((key for key, time in reached.items() if start < time), None)
        if milestone and task.end > stay.start:
            duration = round(task.duration, 3)
            yield HoldUp("task", milestone, start, duration, None, *page.blamed(task))
