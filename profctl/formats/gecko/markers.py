"""Markers as typed objects on the parent's timeline. `clock` converts the times."""

from collections.abc import Iterator
from typing import Any

import msgspec

from profctl.formats.gecko import tables
from profctl.formats.gecko.clock import kept_since, offset_ms, recorded_span
from profctl.formats.gecko.document import Profile, Thread, damaged

_INSTANT, _INTERVAL, _START, _END = range(4)
_INDEXED_FORMATS = ("unique-string", "flow-id", "terminating-flow-id")


class _Source:
    """What all the markers of a thread share."""

    def __init__(self, profile: Profile, process: Profile, thread: Thread) -> None:
        self.pid, self.tid = thread.pid, thread.tid
        self.strings = tables.strings(thread)
        # A process lists only the types that it used, and the viewer pools them.
        schemas = [
            *(profile.meta.get("markerSchema") or []),
            *(process.meta.get("markerSchema") or []),
        ]
        self.schemas = {str(schema.get("name")): schema for schema in schemas}

    def resolve(self, payload: dict[str, Any]) -> dict[str, Any]:
        fields = self.schemas.get(str(payload.get("type")), {}).get("data")
        for field in fields if isinstance(fields, list) else []:
            if isinstance(field, dict) and field.get("format") in _INDEXED_FORMATS:
                key = str(field.get("key"))
                index = payload.get(key)
                if isinstance(index, int) and 0 <= index < len(self.strings):
                    payload[key] = self.strings[index]
        return payload


class Marker(msgspec.Struct, gc=False):
    name: str
    start: float  # milliseconds on the parent's timeline
    end: float  # equal to `start` for an instant
    is_interval: bool
    category: str
    _source: _Source
    _texts: tuple[msgspec.Raw, ...]
    is_whole: bool = True  # False if it began before the recording, or had not ended

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def pid(self) -> int:
        return self._source.pid

    @property
    def tid(self) -> int:
        return self._source.tid

    def detached(self) -> "Marker":
        """A copy that is cheap to keep: this one holds on to the text of its neighbours."""
        kept = Marker(*msgspec.structs.astuple(self))
        kept._texts = tuple(text.copy() for text in self._texts)
        return kept

    @property
    def payload(self) -> dict[str, Any]:
        """Decoded on each access, with string indexes replaced by their text; may be empty."""
        merged: dict[str, Any] = {}
        for text in self._texts:
            try:
                part = msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                raise damaged(f"a marker '{self.name}' cannot be read ({error})") from None
            if isinstance(part, dict):
                merged |= self._source.resolve(part)
        return merged


def all_markers(profile: Profile) -> Iterator[Marker]:
    """The markers of every thread, a thread at a time."""
    for process in profile.walk():
        for thread in process.threads:
            yield from thread_markers(profile, process, thread)


def thread_markers(profile: Profile, process: Profile, thread: Thread) -> Iterator[Marker]:
    """The markers of `thread`, which is in `process`, which is `profile` or a process below it.

    They come as recorded, which is roughly in order of their ends. An end joins the latest open
    start of its name; a half without a partner stretches to the edge of the recording.
    """
    source = _Source(profile, process, thread)
    names, offset = source.strings, offset_ms(profile, process)
    categories: dict[int | None, str] = dict(enumerate(process.categories or profile.categories))
    first, last = kept_since(process), recorded_span(process)[1]
    opened: dict[str, list[Marker]] = {}
    end = offset
    for row in tables.rows(thread, tables.MarkerRow):
        try:
            name = names[row.name]
        except IndexError:
            raise damaged(f"a marker of {thread} has a name that is out of range") from None
        phase, category = row.phase, categories.get(row.category, "Other")
        start = (row.start_time or 0.0) + offset
        if phase == _INTERVAL:
            end = (row.end_time or 0.0) + offset
            yield Marker(name, start, end, True, category, source, (row.data,))
        elif phase == _START:
            half = Marker(name, start, start, True, category, source, (row.data.copy(),), False)
            opened.setdefault(name, []).append(half)
        elif phase == _END:
            end = (row.end_time or 0.0) + offset
            if halves := opened.get(name):
                marker = halves.pop()
                marker.end, marker.is_whole = end, True
                marker._texts += (row.data,)
                yield marker
            else:
                start = end if first is None else min(first + offset, end)
                yield Marker(name, start, end, True, category, source, (row.data,), False)
        else:
            yield Marker(name, start, start, False, category, source, (row.data,))
    for halves in opened.values():
        for marker in halves:
            marker.end = max(marker.start, end if last is None else last + offset)
            yield marker
