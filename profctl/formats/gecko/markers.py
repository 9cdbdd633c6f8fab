"""A thread's markers: halves joined, times on the timeline, and payloads decoded on demand.

Firefox writes an interval either as one row, or as a start and an end with the same name. A half
may be missing, if the recording began or ended between them. A network request is two intervals,
one until it was sent and one until it ended, which are joined in the same way.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import chain
from math import inf
from typing import Any

import msgspec

from profctl.formats.damage import damaged
from profctl.formats.gecko import losses, tables
from profctl.formats.gecko.document import GeckoProcess, GeckoThread, by_index
from profctl.profile.marker_text import SCREENSHOT, is_request
from profctl.profile.model import Marker, MarkerFilter, MarkerSchema, Thread
from profctl.profile.samples import Window
from profctl.profile.stacks import NO_STACK

INSTANT, INTERVAL, _START, END = range(4)
_INDEXED_FORMATS = ("unique-string", "flow-id", "terminating-flow-id")


def schemas(process: GeckoProcess) -> dict[str, MarkerSchema]:
    return {
        str(schema.get("name")): MarkerSchema(
            str(schema.get("tableLabel") or ""),
            {
                str(key): (str(field.get("label") or key), str(field.get("format")))
                for field in fields
                if isinstance(field, dict) and (key := field.get("key"))
            },
        )
        for schema in process.meta.get("markerSchema") or []
        if isinstance(fields := schema.get("data", schema.get("fields")), list)
    }


def indexed_fields(process: GeckoProcess) -> dict[str, list[str]]:
    """For each type of marker, the fields that hold an index into the string table."""
    return {
        name: [key for key, (_, kind) in schema.fields.items() if kind in _INDEXED_FORMATS]
        for name, schema in schemas(process).items()
    }


def _stack_in(payload: dict[str, Any]) -> int:
    match payload:
        case {"stack": {"samples": {"schema": {"stack": int(column)}, "data": [list(row), *_]}}}:
            if 0 <= column < len(row) and isinstance(stack := row[column], int):
                return stack
    return NO_STACK


class MarkerReader:
    """For the threads of one process."""

    def __init__(
        self, process: GeckoProcess, categories: list[str], pooled: dict[str, list[str]]
    ) -> None:
        """A process lists only the types that it used, so `pooled` has its parent's fields."""
        self._process, self._pooled = process, pooled
        self._categories = by_index(*categories)

    @cached_property
    def _indexed(self) -> dict[str, list[str]]:
        return self._pooled | indexed_fields(self._process)

    def markers(self, raw: GeckoThread, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        names, is_wanted = tables.strings(raw), cache(wanted)

        def chosen(rows: list[tables.MarkerRow]) -> list[tables.MarkerRow]:
            try:
                return [r for r in rows if is_wanted(names[r.name], INTERVAL <= r.phase <= END)]
            except IndexError:
                raise damaged(f"a marker of {thread} has a name that is out of range") from None

        batches = map(chosen, tables.batches(raw, tables.MarkerRow))
        return self.joined(chain.from_iterable(batches), names, thread, _stack_in)

    def joined(
        self,
        rows: Iterable[tables.MarkerRow],
        names: list[str],
        thread: Thread,
        find_stack: Callable[[dict[str, Any]], int],
    ) -> Iterator[Marker]:
        """An end joins the latest open start of its name. A request's halves are intervals.

        A lone half reaches to the edge of the thread's samples, or else of the recording.
        """
        offset = thread.offset_ms
        decode = partial(self._payload, names)
        edges: Window | None = None  # found when first needed
        opened: dict[str, list[Marker]] = {}
        end = offset  # that of the latest interval
        for row in rows:
            name, phase = names[row.name], row.phase
            start = (row.start_time or 0.0) + offset
            category = self._categories.get(row.category, "Other")
            data = (row.data.copy(),)  # or it would keep the text of its neighbours alive
            marker = Marker(
                thread, name, start, start, True, category, data, decode, True, find_stack
            )
            if category == "Network" and is_request(name):
                phase = _START if marker.payload.get("status") == "STATUS_START" else END
                if phase == END and not opened.get(name):  # its first half was not recorded
                    phase, marker.is_whole = INTERVAL, False
            if phase == _START:
                marker.is_whole = False
                opened.setdefault(name, []).append(marker)
                continue
            if phase in (INTERVAL, END):
                end = marker.end = (row.end_time or 0.0) + offset
            else:
                marker.is_interval = False
            if phase == END and opened.get(name):
                marker = opened[name].pop()
                marker.end = end
                marker.is_whole = True
                marker.data += data  # the payloads of both halves
            elif phase == END:
                edges = edges or self._edges(thread)
                marker.start, marker.is_whole = min(edges.start, end), False
            if marker.end < marker.start:  # a page may measure from a later mark to an earlier
                marker.start, marker.end = marker.end, marker.start
            yield marker
        for marker in chain.from_iterable(opened.values()):
            edges = edges or self._edges(thread)
            marker.end = max(marker.start, end if edges.end == -inf else edges.end)
            yield marker

    def _edges(self, thread: Thread) -> Window:
        first, last = losses.kept_since(self._process), self._process.number("profilingEndTime")
        return thread.source.bounds(thread) or Window(
            inf if first is None else first + thread.offset_ms,
            -inf if last is None else last + thread.offset_ms,
        )

    def _payload(self, strings: list[str], texts: tuple[msgspec.Raw, ...]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for text in texts:
            try:
                part = msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                raise damaged(f"a marker cannot be read ({error})") from None
            if isinstance(part, dict):
                kind = str(part.get("type"))
                # No schema says that a screenshot's image is in the string table.
                for key in ["url"] if kind == SCREENSHOT else self._indexed.get(kind, ()):
                    if isinstance(index := part.get(key), int) and 0 <= index < len(strings):
                        part[key] = strings[index]
                merged = merged | part if merged else part
        return merged
