"""Finds the markers that belong to one request.

The parent fetches for a page's process, and both mark it under one id. A redirect ends a marker and
names the id of the next. Firefox also hands a request to a service worker by a redirect, to the
same URL and id. If the worker then fetches that URL itself, nothing links the two but the time.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from profctl.profile.model import Marker


@dataclass(eq=False)
class Hop:
    marker: Marker
    payload: dict[str, Any]

    @property
    def url(self) -> str:
        return str(self.payload.get("URI") or self.marker.name.partition(": ")[2])

    @property
    def id(self) -> str:
        return str(self.payload.get("id", id(self)))

    @property
    def next_id(self) -> str | None:
        found = self.payload.get("redirectId")
        return str(found) if self.is_redirect and found else None

    @property
    def is_redirect(self) -> bool:
        return self.payload.get("status") == "STATUS_REDIRECT"

    @property
    def is_in_parent(self) -> bool:
        return self.marker.thread.process.kind == "default"


class Hops:
    """Of one request. Where both processes marked a hop, the page's marker counts."""

    def __init__(self, hops: list[Hop]) -> None:
        self.last = max(hops, key=lambda h: (not h.is_redirect, not h.is_in_parent, h.marker.end))
        self.was_redirected = any(hop.url != self.last.url for hop in hops)
        # Only the parent sees the redirects of a navigation.
        earlier = [hop for hop in hops if hop.is_redirect and hop.url != self.last.url]
        self.first = min([*earlier, self.last], key=lambda hop: hop.marker.start)
        self.timed = self.last  # the one that has the phases
        self.went_to_worker = any(hop.next_id == hop.id for hop in hops)


def grouped(markers: list[Marker]) -> list[Hops]:
    hops = [Hop(marker, marker.payload) for marker in markers]
    first_ids: dict[str, str] = {}  # of the chain that each id is in
    chains = defaultdict(list)
    for hop in sorted(hops, key=lambda each: each.marker.start):
        if hop.next_id:
            first_ids.setdefault(hop.next_id, first_ids.get(hop.id, hop.id))
    for hop in hops:
        chains[first_ids.get(hop.id, hop.id)].append(hop)
    return _without_workers_own([Hops(chain) for chain in chains.values()])


def _without_workers_own(requests: list[Hops]) -> list[Hops]:
    handed_over = defaultdict(list)
    for request in requests:
        if request.went_to_worker:
            handed_over[request.first.url].append(request)
    kept = []
    for request in requests:
        is_workers = not request.went_to_worker and "innerWindowID" not in request.last.payload
        start, end = request.first.marker.start, request.last.marker.end
        around = (
            each
            for each in handed_over.get(request.first.url, ())
            if each.timed is each.last and each.first.marker.start <= start
            if end <= each.last.marker.end  # else the worker only filled its cache
        )
        if is_workers and (outer := next(around, None)):
            outer.timed = request.last
        else:
            kept.append(request)
    return kept
