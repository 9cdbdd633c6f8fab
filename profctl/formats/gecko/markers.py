"""A thread's markers: halves joined, times on the timeline, and payloads decoded on demand.

Firefox writes an interval either as one row, or as a start and an end with the same name. A half
may be missing, if the recording began or ended between them. A network request is two intervals,
one until it was sent and one until it ended, which are joined in the same way.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import chain
from math import inf
from typing import Any, NamedTuple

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


class _Batch(NamedTuple):
    """Some thousands of a thread's rows."""

    names: set[int]  # as indexes into its strings
    read: Callable[[], list[tables.MarkerRow]]


def _batch_at(raw: GeckoThread, start: int) -> list[tables.MarkerRow]:
    _, rows = next(tables.located_batches(raw, tables.MarkerRow, start))
    return rows


class MarkerReader:
    """For the threads of one process."""

    def __init__(
        self, process: GeckoProcess, categories: list[str], pooled: dict[str, list[str]]
    ) -> None:
        """A process lists only the types that it used, so `pooled` has its parent's fields."""
        self._process, self._pooled = process, pooled
        self._categories = by_index(*categories)
        # With the table's text, since they hold only until that is replaced.
        self._known_batches: dict[GeckoThread, tuple[msgspec.Raw | None, list[_Batch]]] = {}

    @cached_property
    def _indexed(self) -> dict[str, list[str]]:
        return self._pooled | indexed_fields(self._process)

    def markers(self, raw: GeckoThread, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        names, is_wanted = tables.strings(raw), cache(wanted)

        def wanted_among(used: set[int], is_interval: bool) -> set[int]:
            return {index for index in used if is_wanted(names[index], is_interval)}

        def chosen() -> Iterator[list[tables.MarkerRow]]:
            for used, read in self._batches(raw):
                if max(used, default=-1) >= len(names):
                    raise damaged(f"a marker of {thread} has a name that is out of range")
                instants, intervals = wanted_among(used, False), wanted_among(used, True)
                if instants or intervals:
                    yield [
                        row
                        for row in read()
                        if row.name in (intervals if INTERVAL <= row.phase <= END else instants)
                    ]

        return self.joined(chain.from_iterable(chosen()), names, thread, _stack_in)

    def _batches(self, raw: GeckoThread) -> Iterator[_Batch]:
        """A report reads a thread's markers several times, mostly for a few rare names.

        So the first pass notes which names each batch has, and later ones skip those of no use.
        """
        text = raw.raw(tables.MarkerRow.table)
        if (known := self._known_batches.get(raw)) and known[0] is text:
            yield from known[1]
            return
        found: list[_Batch] = []
        for start, rows in tables.located_batches(raw, tables.MarkerRow):
            used = {row.name for row in rows}
            found.append(_Batch(used, partial(_batch_at, raw, start)))
            yield _Batch(used, rows.copy)
        if len(found) > 1:
            self._known_batches[raw] = text, found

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
