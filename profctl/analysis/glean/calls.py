"""The calls into Glean that Firefox marked, on whichever thread made them."""

from typing import NamedTuple

from profctl.profile.model import Marker, Thread

_CATEGORY = "Telemetry"
_OLDER_TELEMETRY = ("Histogram::", "ChildHistogram::", "Scalar::", "ChildScalar::")
_PING = "Ping::"
_BEFORE_LABELS = "\x1e"  # in the id of a metric that has two labels


class Subject(NamedTuple):
    """A metric, with all of its labels, or a ping."""

    name: str
    is_ping: bool = False


class Call(NamedTuple):
    time: float
    subject: Subject
    method: str  # such as "Counter::add"


def calls_on(thread: Thread) -> list[Call]:
    if thread.engine:
        return []
    markers = thread.markers(lambda name, _: "::" in name and not name.startswith(_OLDER_TELEMETRY))
    return [_call(marker) for marker in markers if marker.category == _CATEGORY]


def _call(marker: Marker) -> Call:
    payload = marker.payload
    name = ".".join(str(payload[key]) for key in ("cat", "id") if payload.get(key))
    name = name.partition(_BEFORE_LABELS)[0]
    subject = Subject(name or marker.name, marker.name.startswith(_PING))
    return Call(marker.end, subject, marker.name)
