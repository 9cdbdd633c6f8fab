"""Network requests, and where each one's time went."""

from profctl.analysis.findings import Request, thread_fields
from profctl.formats.gecko.document import number
from profctl.profile.model import Marker
from profctl.profile.view import ProfileView

_OUTCOMES = {"STATUS_STOP": "done", "STATUS_REDIRECT": "redirected", "STATUS_CANCEL": "cancelled"}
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
    """The parent fetches for a page's process, and both mark it. The page's marker is kept."""
    found: dict[object, Request] = {}
    for marker in sorted(markers, key=lambda each: each.thread.process.kind != "default"):
        payload = marker.payload
        outcome = _OUTCOMES.get(str(payload.get("status")), "open")
        error = str(payload.get("requestStatus"))  # one of Firefox's codes, such as NS_OK
        if outcome == "done" and error.startswith("NS_ERROR"):
            outcome = "failed"
        url = str(payload.get("URI") or marker.name.partition(": ")[2])
        found[str(payload.get("id", id(marker))), url] = Request(
            *thread_fields(marker.thread),
            url=url,
            start_ms=round(marker.start - profile.zero, 3),
            duration_ms=round(marker.duration, 3),
            finished=outcome != "open",
            outcome=outcome,
            error=error if outcome == "failed" else None,
            status=_whole(payload.get("responseStatus")),
            bytes=_whole(payload.get("count")),
            phases_ms=phases(marker),
        )
    return sorted(found.values(), key=lambda request: -request.duration_ms)


def first(requests: list[Request], limit: int | None) -> list[Request]:
    """Up to `limit` that finished, and as many that did not: pages keep some open on purpose."""
    still_open = [each for each in requests if not each.finished]
    finished = [each for each in requests if each.finished]
    return sorted(still_open[:limit] + finished[:limit], key=lambda each: -each.duration_ms)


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
