"""A marker in words, by the schema that its profile gives for its type."""

import re
from collections.abc import Iterable
from typing import Any

from profctl.profile.model import Marker, MarkerSchema, Thread
from profctl.settings.units import format_bytes
from profctl.text import holds

MARK = "Mark"  # of `profctl mark`
SCREENSHOT = "CompositorScreenshot"  # the name of such a marker, and the type of its payload
USER_TIMING = "UserTiming"  # performance.mark and performance.measure

_DETAIL_FIELDS = ("name", "eventType", "URI", "filename", "messageType", "label")
NOT_FIELDS = ("type", "stack", "cause")
# Such as {marker.data.url}, or {marker.data.isSync ? 'sync' : 'async'}.
_PLACEHOLDER = re.compile(r"\{marker\.(data\.)?(\w+)(?:\s*\?\s*'([^']*)'\s*:\s*'([^']*)')?\s*\}")
_UNITS = dict.fromkeys(("duration", "time", "milliseconds", "seconds"), "ms")
_UNITS |= {"microseconds": "us", "nanoseconds": "ns"}
_LONGEST_LABEL, _LONGEST_VALUE = 500, 2000
_ADDRESS = re.compile(r"@[0-9a-f]{6,16}\b")
_REQUEST = re.compile(r"Load \d+: ")

Schemas = dict[str, MarkerSchema]


def is_request(name: str) -> bool:
    return bool(_REQUEST.match(name))


def without_addresses(target: str) -> str:
    """An event's target, which Firefox writes as `button@7f8c72113220 id="save"`."""
    return _ADDRESS.sub("", target)


def kind_of(name: str) -> str:
    """Each request has a name of its own."""
    return "Load" if is_request(name) else name


def names(threads: Iterable[Thread], with_marks: bool = False) -> set[str]:
    """Of their markers; and if asked, the names that people gave to marks and measures."""
    found: set[str] = set()

    def is_read(name: str, _: bool) -> bool:
        found.add(name)
        return with_marks and name in (MARK, USER_TIMING)

    given = {short_detail(marker) for thread in threads for marker in thread.markers(is_read)}
    return {*map(kind_of, found), *given} - {""}


def short_detail(marker: Marker) -> str:
    """The first telling field that does not repeat its name."""
    payload = marker.payload
    for key in _DETAIL_FIELDS:
        text = payload.get(key)
        if not isinstance(text, str) or text in ("", marker.name):
            continue
        if not (is_request(marker.name) and text in marker.name):  # its name has the URL
            return text
    return ""


def title(marker: Marker) -> str:
    """Such as "DOMEvent: click"."""
    return join_title(marker.name, short_detail(marker))


def join_title(name: str, detail: str | None) -> str:
    return f"{name}: {detail}" if detail else name


def meant(threads: Iterable[Thread], text: str) -> list[Marker]:
    """By a name, by what a page called it, as "name: detail", or by a request's URL."""
    is_cut = "…" in text  # copied from a report that had no room for all of it

    def may_be(name: str, _: bool) -> bool:
        is_start = is_cut and holds(name, text.partition("…")[0].partition(": ")[0])
        return is_start or text.startswith(name) or name in (MARK, USER_TIMING) or is_request(name)

    def own_name(marker: Marker) -> str:
        is_named = marker.name in (MARK, USER_TIMING)
        return short_detail(marker) if is_named else _REQUEST.sub("", marker.name)

    candidates = [marker for thread in threads for marker in thread.markers(may_be)]
    return (
        [marker for marker in candidates if text in (marker.name, kind_of(marker.name))]
        or [marker for marker in candidates if own_name(marker) == text]
        or [marker for marker in candidates if title(marker) == text]
        or [marker for marker in candidates if is_cut and holds(title(marker), text)]
    )


def detail(marker: Marker, schemas: Schemas) -> str:
    """What the viewer's marker table shows beside the name."""
    payload = marker.payload
    schema = schemas.get(str(payload.get("type")))
    if not schema or not schema.label:
        return short_detail(marker)

    def filled(match: re.Match[str]) -> str:
        is_data, key, if_set, if_not_set = match.groups()
        value = payload.get(key) if is_data else None
        if if_set is not None:
            return str(if_set if value else if_not_set)
        _, kind = schema.fields.get(key, ("", ""))
        return "" if value is None else _text(value, kind)[:_LONGEST_VALUE]

    return _PLACEHOLDER.sub(filled, schema.label[:_LONGEST_LABEL]).strip(" -—:")


def fields(marker: Marker) -> dict[str, Any]:
    return {key: value for key, value in marker.payload.items() if key not in NOT_FIELDS}


def labelled_fields(marker: Marker, schemas: Schemas) -> dict[str, str]:
    """Those that the schema lists, or all of a type that has none."""
    values = {key: value for key, value in fields(marker).items() if value is not None}
    schema = schemas.get(str(marker.payload.get("type")))
    listed = schema.fields if schema and schema.fields else {key: (key, "") for key in values}
    return {
        label: _text(values[key], kind) for key, (label, kind) in listed.items() if key in values
    }


def _text(value: object, kind: str) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e30:
        return str(value)
    if kind == "bytes":
        return format_bytes(value)
    if kind == "percentage":
        return f"{value:.1%}"
    return f"{round(value, 3)} {_UNITS.get(kind, '')}".rstrip()


def is_about_unregistered_thread(name: str) -> bool:
    """Firefox names those markers "tid ID NAME"."""
    return name.startswith("tid ")
