"""Adds the user's marks that Firefox could not be given, just as Firefox would write them."""

import time
from typing import Any

import msgspec

from profctl.formats.gecko import clock, tables
from profctl.formats.gecko.document import Profile
from profctl.transform.selection import is_main

_INSTANT = 0
_TEXT_SCHEMA = {
    "name": "Text",
    "chartLabel": "{marker.data.name}",
    "tableLabel": "{marker.name} - {marker.data.name}",
    "display": ["marker-chart", "marker-table"],
    "data": [{"key": "name", "label": "Details", "format": "string", "searchable": True}],
}


class Mark(msgspec.Struct):
    text: str
    epoch_ms: float
    monotonic_ns: int

    @classmethod
    def now(cls, text: str) -> "Mark":
        return cls(text, time.time() * 1000, time.monotonic_ns())

    def time_in(self, profile: Profile) -> float:
        by_epoch = self.epoch_ms - clock.epoch_ms(profile, 0)
        start = clock.monotonic_ns(profile, 0)
        # Python's monotonic clock is Firefox's on Linux only.
        same_clock = start is not None and str(profile.meta.get("oscpu")).startswith("Linux")
        return (self.monotonic_ns - (start or 0)) / 1e6 if same_clock else by_epoch


def add_marks(profile: Profile, marks: list[Mark]) -> None:
    thread = next(filter(is_main, profile.threads), None) or next(iter(profile.threads), None)
    if thread is None or not marks:
        return
    schemas = profile.meta.setdefault("markerSchema", [])
    if not any(each.get("name") == "Text" for each in schemas):
        schemas.append(_TEXT_SCHEMA)
    text_schema = next(each for each in schemas if each.get("name") == "Text")
    indexed = any(field.get("format") == "unique-string" for field in text_schema["data"])
    table = msgspec.json.decode(thread.raw("markers") or b"{}", type=dict[str, msgspec.Raw])
    columns = msgspec.json.decode(table["schema"], type=dict[str, int])
    strings, rows = tables.strings(thread), []
    for mark in marks:
        strings += ["Mark", mark.text]
        row: dict[str, Any] = {
            "name": len(strings) - 2,
            "startTime": mark.time_in(profile),
            "endTime": 0,
            "phase": _INSTANT,
            "category": profile.categories.index("Other") if "Other" in profile.categories else 0,
            "data": {"type": "Text", "name": len(strings) - 1 if indexed else mark.text},
        }
        rows.append([row.get(column) for column in sorted(columns, key=columns.__getitem__)])
    # The table may be huge, so the rows are added to its text.
    old = memoryview(table["data"])[:-1]
    comma = b"," if bytes(old[1:64]).strip() else b""
    table["data"] = msgspec.Raw(b"".join((old, comma, msgspec.json.encode(rows)[1:])))
    thread.set("markers", table)
    thread.set("stringTable", strings)
