"""Network requests, and where each one's time went."""

import re

from profctl.analysis.findings import Request, thread_fields
from profctl.analysis.markers import request_hops
from profctl.formats.gecko.document import number
from profctl.profile.model import Marker
from profctl.profile.view import ProfileView

_OUTCOMES = {"STATUS_STOP": "done", "STATUS_REDIRECT": "redirected", "STATUS_CANCEL": "cancelled"}
_ABORTED = ("NS_BINDING_ABORTED", "NS_BINDING_CANCELLED_OLD_LOAD")
_FAVICON = re.compile(r"/favicon[^/?]*\.(?:ico|png|svg)(?:$|\?)")
_PHASES = {
    "dns": ("domainLookupStart", "domainLookupEnd"),
    "tcp": ("connectStart", "tcpConnectEnd"),
    "tls": ("secureConnectionStart", "connectEnd"),
    "ttfb": ("requestStart", "responseStart"),
    "download": ("responseStart", "responseEnd"),
    "main_thread": ("responseEnd", "endTime"),
}
MOMENTS = frozenset(("startTime", *(key for keys in _PHASES.values() for key in keys)))


def slowest_first(profile: ProfileView, markers: list[Marker]) -> list[Request]:
    """Favicons come last: Firefox holds them back on purpose, and nothing waits for them."""
    found = [_request(profile, hops) for hops in request_hops.grouped(markers)]
    return sorted(found, key=_rank)


def _rank(request: Request) -> tuple[bool, float]:
    return request.favicon, -request.duration_ms


def _request(profile: ProfileView, hops: request_hops.Hops) -> Request:
    last, payload = hops.last.marker, hops.last.payload
    outcome = _OUTCOMES.get(str(payload.get("status")), "open")
    error = str(payload.get("requestStatus"))  # one of Firefox's codes, such as NS_OK
    if outcome == "done" and error in _ABORTED:
        outcome = "cancelled"
    elif outcome == "done" and error.startswith("NS_ERROR"):
        outcome = "failed"
    start = min(hops.first.marker.start, last.start)
    duration = last.end - start
    timed = phases(hops.timed.marker)
    if timed and hops.was_redirected:
        timed["redirect"] = round(last.start - start, 3)
    if timed:
        others = sum(timed.values()) - timed["queued"]
        timed["queued"] = round(max(0, duration - others), 3)
    classes = str(payload.get("classOfService")).split(" | ")
    is_held_image = "Tail" in classes and str(payload.get("contentType")).startswith("image/")
    window = payload.get("innerWindowID")
    return Request(
        *thread_fields(last.thread),
        url=hops.first.url,
        start_ms=round(start - profile.zero, 3),
        duration_ms=round(duration, 3),
        finished=outcome != "open",
        outcome=outcome,
        error=error if outcome == "failed" else None,
        status=_whole(payload.get("responseStatus")),
        bytes=_whole(payload.get("count")),
        phases_ms=timed,
        redirected_to=hops.last.url if hops.last.url != hops.first.url else None,
        page=profile.pages.get(window) if isinstance(window, int) else None,
        blocks_rendering="Leader" in classes,
        favicon=is_held_image or bool(_FAVICON.search(hops.first.url)),
    )


def first(requests: list[Request], limit: int | None) -> list[Request]:
    """Up to `limit` that finished, and as many that did not: pages keep some open on purpose."""
    still_open = [each for each in requests if not each.finished]
    finished = [each for each in requests if each.finished]
    return sorted(still_open[:limit] + finished[:limit], key=_rank)


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) and value >= 0 else None


def phases(marker: Marker) -> dict[str, float]:
    """What Firefox does not time is `queued`: mostly the wait for its turn."""
    found, payload, duration = {}, marker.payload, marker.duration
    if str(payload.get("status")) not in _OUTCOMES:
        return {}
    for name, keys in _PHASES.items():
        start, end = (number(payload.get(key)) for key in keys)
        if start and end and end >= start:
            found[name] = round(end - start, 3)
    # A request that failed or was cancelled stayed to its end in the step that it last began.
    last = max(_PHASES, key=lambda name: number(payload.get(_PHASES[name][0])) or 0)
    start, end = (number(payload.get(key)) for key in (_PHASES[last][0], "endTime"))
    if last not in found and start and end and end >= start:
        found[last] = round(end - start, 3)
    return {"queued": round(max(0, duration - sum(found.values())), 3), **found} if found else {}
