"""One thread of the model as Gecko's tables."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import NANOSECONDS_PER_CPU_UNIT, GeckoProcess, GeckoThread
from profctl.formats.gecko.frames import location
from profctl.formats.gecko.markers import INSTANT, INTERVAL, indexed_fields
from profctl.formats.gecko.reader import STATES_VERSION, GeckoSource
from profctl.profile.libraries import Library
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, WAITING, Samples
from profctl.profile.stacks import NO_STACK, Frame

CATEGORY_COLORS = {"Idle": "transparent", "Other": "grey"}
_SHOWN = ["marker-chart", "marker-table", "timeline-overview"]
MARKER_SCHEMAS: dict[str, dict[str, Any]] = {
    "ThreadRun": {
        "name": "ThreadRun",
        "tableLabel": "{marker.data.cpu} of CPU",
        "display": _SHOWN,
        "data": [
            {"key": "cpu", "label": "CPU time", "format": "duration"},
            {"key": "runs", "label": "Runs merged here", "format": "integer"},
        ],
    },
    "LostSamples": {
        "name": "LostSamples",
        "tableLabel": "{marker.data.count} samples lost",
        "display": _SHOWN,
        "data": [{"key": "count", "label": "Lost in all threads", "format": "integer"}],
    },
    "WaitedFor": {
        "name": "WaitedFor",
        "tableLabel": "{marker.data.by} waited until this thread woke it",
        "display": _SHOWN[:2],
        "data": [
            {"key": "by", "label": "Thread", "format": "string"},
            {"key": "tid", "label": "Its id", "format": "integer"},
        ],
    },
    "Text": {
        "name": "Text",
        "chartLabel": "{marker.data.name}",
        "tableLabel": "{marker.name} - {marker.data.name}",
        "display": _SHOWN[:2],
        "data": [{"key": "name", "label": "Details", "format": "string", "searchable": True}],
    },
}
_MARKER_COLUMNS = ("name", "startTime", "endTime", "phase", "category", "data")
_FRAME_COLUMNS = ["location", "relevantForJS", "innerWindowID", "implementation"]
_FRAME_COLUMNS += ["optimizations", "line", "column", "category", "subcategory"]
_FIRST_WITHOUT_OPTIMIZATIONS = 27
_BATCH = 256


class ThreadEncoder:
    """For the threads of one process, whose clock is `offset` behind the timeline."""

    def __init__(self, document: GeckoProcess, offset: float, starts: dict[Library, int]) -> None:
        self._offset, self._starts = offset, starts
        self._categories = {name: index for index, name in enumerate(document.categories)}
        self._indexed = indexed_fields(document)
        self._cpu_unit = NANOSECONDS_PER_CPU_UNIT.get(document.cpu_unit, 1)
        is_old = (document.number("version") or 0) < _FIRST_WITHOUT_OPTIMIZATIONS
        self._frame_columns = [c for c in _FRAME_COLUMNS if is_old or c != "optimizations"]

    def encode(self, thread: Thread) -> GeckoThread:
        if isinstance(thread.source, GeckoSource):
            return self._amended(thread, thread.source)
        return self._whole(thread)

    def _amended(self, thread: Thread, source: GeckoSource) -> GeckoThread:
        """As it was read, but for new names and markers."""
        raw = GeckoThread(dict(source.raw.fields))
        if source.loaded is None and not thread.added_markers:
            return raw
        strings = tables.strings(raw)
        frames = source.loaded.frames if source.loaded else []
        for frame, row in zip(frames, tables.rows(raw, tables.FrameRow), strict=False):
            if frame.address is not None and frame.function.kind == "native":
                strings[row.location] = location(frame.function)
        if thread.added_markers:
            table = msgspec.json.decode(raw.raw("markers") or b"{}", type=dict[str, msgspec.Raw])
            schema = msgspec.json.decode(table["schema"], type=dict[str, int])
            columns = sorted(schema, key=schema.__getitem__)
            rows = list(self._marker_rows(thread.added_markers, columns, strings))
            # The table may be huge, so the rows are added to its text.
            old = memoryview(table["data"])[:-1]
            comma = b"," if bytes(old[1:64]).strip() else b""
            table["data"] = msgspec.Raw(b"".join((old, comma, msgspec.json.encode(rows)[1:])))
            raw.set("markers", table)
        raw.set("stringTable", strings)
        return raw

    def _whole(self, thread: Thread) -> GeckoThread:
        """`samples` is for the viewer, which weighs all alike. `profctlStates` has exact times."""
        stacks, samples, process = thread.stacks, thread.samples(ALL_TIME), thread.process
        frames, parents, tops = list(stacks.frames), stacks.parent[:], stacks.frame[:]
        # A wait's top frame gets a twin with the category, so that all below it is shared.
        idle = {stack: 0 for *_, state, stack, count in samples if count and state in WAITING}
        for stack in idle:
            idle[stack] = len(tops)
            parents.append(parents[stack])
            tops.append(len(frames))
            frames.append(msgspec.structs.replace(stacks.top(stack), category="Idle"))
        shown = (
            (idle[stack] if is_wait else stack, self._time(time), 0, cpu)
            for stack, is_wait, time, cpu in _spread(samples, self._cpu_unit)
        )
        encoded = {"samples": _table(("stack", "time", "eventDelay", "threadCPUDelta"), shown)}
        states = (
            (round(end * 1e6) - round(start * 1e6), state, stack, count)
            for start, end, _, state, stack, count in samples
        )
        encoded["profctlStates"] = _table(("nanoseconds", "state", "stack", "count"), states)
        links = ((None if p == NO_STACK else p, top) for p, top in zip(parents, tops, strict=True))
        encoded["stackTable"] = _table(("prefix", "frame"), links)
        encoded["frameTable"] = _table(self._frame_columns, map(self._frame_row, enumerate(frames)))
        strings = list(map(self._location, frames))
        markers = self._marker_rows(thread.markers(), _MARKER_COLUMNS, strings)
        encoded["markers"] = _table(_MARKER_COLUMNS, markers)
        notes: dict[str, object] = {"engine": thread.engine, "cpuMs": round(samples.cpu_ms, 6)}
        notes |= {"pid": process.os_ids[0], "tid": thread.os_ids[0], "version": STATES_VERSION}
        notes["counts"] = thread.source.counts()
        notes["causes"] = [(stack, *cause) for stack, cause in stacks.causes.items()]
        notes["startTime"] = self._time(samples.start)
        notes["endTime"] = self._time(samples.end[-1] if len(samples) else samples.start)
        fields = {"name": thread.name, "processType": process.kind, "processName": process.label}
        fields |= {
            "registerTime": self._time(thread.born),
            "unregisterTime": self._time(thread.died),
        }
        ids = {"pid": thread.pid, "tid": thread.tid, "profctl": notes}
        # Last, because writing the markers adds to it.
        return GeckoThread(fields | ids | encoded | {"stringTable": strings})

    def _time(self, time: float | None) -> Any:
        return None if time is None else round(time - self._offset, 6)

    def _location(self, frame: Frame) -> str:
        if frame.address is None or frame.function.kind != "address":
            return location(frame.function)
        return hex(frame.address + (self._starts[frame.library] if frame.library else 0))

    def _frame_row(self, numbered: tuple[int, Frame]) -> tuple[object, ...]:
        row, category = (numbered[0], False, 0), numbered[1].category
        unused = [None] * (len(self._frame_columns) - 5)
        return (*row, *unused, self._categories[category], 0) if category else row

    def _marker_rows(
        self, markers: Iterable[Marker], columns: Sequence[str], strings: list[str]
    ) -> Iterator[list[Any]]:
        @cache
        def index(text: str) -> int:
            strings.append(text)
            return len(strings) - 1

        for marker in markers:
            data = marker.payload
            data |= {k: index(data[k]) for k in self._indexed.get(data["type"], ()) if k in data}
            end, phase = (self._time(marker.end), INTERVAL) if marker.is_interval else (0, INSTANT)
            category = self._categories[marker.category]
            values = (index(marker.name), self._time(marker.start), end, phase, category, data)
            row = dict(zip(_MARKER_COLUMNS, values, strict=True))
            yield [row.get(column) for column in columns]


def _spread(samples: Samples, cpu_unit: int) -> Iterator[tuple[int, bool, float, int]]:
    """Each sample as often as it counts: stack, whether it waits, time, and CPU since the last."""
    left, total = sum(samples.count), round(samples.cpu_ms * 1e6) // cpu_unit
    used, written = 0.0, 0
    for start, end, cpu, state, stack, count in samples:
        is_wait = state in WAITING
        first = is_wait and count > 1  # a wait has one at each end
        for step in range(1, count + 1):
            share, left = (step - first) / (count - first), left - 1
            so_far = min(total, round((used + cpu * share) * 1e6) // cpu_unit) if left else total
            yield stack, is_wait, start + (end - start) * share, so_far - written
            written = so_far
        used += cpu


def _table(columns: Sequence[str], rows: Iterator[Sequence[object]]) -> Iterator[bytes]:
    """A few rows at a time, as they are written."""
    schema = msgspec.json.encode({name: index for index, name in enumerate(columns)})
    yield b'{"schema":%s,"data":[' % schema
    comma = b""
    while batch := list(islice(rows, _BATCH)):
        yield comma + msgspec.json.encode(batch)[1:-1]
        comma = b","
    yield b"]}"
