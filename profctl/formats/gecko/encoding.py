"""One thread of the model as Gecko's tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from profctl.formats.gecko import kernel_record, mapped_frames, names, tables
from profctl.formats.gecko.document import NANOSECONDS_PER_CPU_UNIT, GeckoProcess, GeckoThread
from profctl.formats.gecko.markers import INSTANT, INTERVAL, indexed_fields
from profctl.formats.gecko.padding import padded_counts
from profctl.formats.gecko.reader import GeckoSource
from profctl.profile.categories import IN_KERNEL, STATE_CATEGORIES
from profctl.profile.libraries import Library
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, ASLEEP, Samples, State
from profctl.profile.stacks import KERNEL, Frame, positions

_MARKER_COLUMNS = ("name", "startTime", "endTime", "phase", "category", "data")
_FRAME_COLUMNS = ["location", "relevantForJS", "innerWindowID", "implementation"]
_FRAME_COLUMNS += ["optimizations", "line", "column", "category", "subcategory"]
_FIRST_WITHOUT_OPTIMIZATIONS = 27
_BATCH = 256


class ThreadEncoder:
    """For the threads of one process, whose clock is `offset` behind the timeline."""

    def __init__(
        self, document: GeckoProcess, offset: float, starts: dict[Library, int], new_threads: int
    ) -> None:
        """`new_threads` counts the sampler's, in all processes."""
        self._interval, self._new_threads = document.number("interval") or 1.0, new_threads
        self._offset, self._starts = offset, starts
        self._categories = {name: index for index, name in enumerate(document.categories)}
        self._indexed = indexed_fields(document)
        self._cpu_unit = document.cpu_unit
        is_old = (document.number("version") or 0) < _FIRST_WITHOUT_OPTIMIZATIONS
        self._frame_columns = [c for c in _FRAME_COLUMNS if is_old or c != "optimizations"]

    def encode(self, thread: Thread) -> GeckoThread:
        if isinstance(thread.source, GeckoSource):
            return self._amended(thread, thread.source)
        return self._whole(thread)

    def _amended(self, thread: Thread, source: GeckoSource) -> GeckoThread:
        """As it was read, but for new names and markers, and the kernel's record."""
        raw, stacks = GeckoThread(dict(source.raw.fields)), source.loaded
        if record := thread.added_kernel_record:
            start = self._time(record.start)
            raw.set(kernel_record.FIELD, msgspec.structs.replace(record, start=start))
        if not (stacks and stacks.is_renamed) and not thread.added_markers:
            return raw
        strings = tables.strings(raw)
        if stacks and stacks.is_renamed:
            mapped_frames.amend(raw, stacks.frames, strings)
            names.amend(raw, stacks, strings, source.frame_reader.address_text, self._categories)
        if thread.added_markers:
            rows = self._marker_rows(thread.added_markers, strings)
            tables.append(
                raw, "markers", [dict(zip(_MARKER_COLUMNS, r, strict=True)) for r in rows]
            )
        raw.set("stringTable", strings)
        return raw

    def _whole(self, thread: Thread) -> GeckoThread:
        """`samples` is for the viewer, which weighs all alike. `profctlStates` has exact times."""
        stacks, samples, process = thread.stacks, thread.samples(ALL_TIME), thread.process
        order = stacks.in_order()
        new = positions(order)
        frames, links = (
            list(stacks.frames),
            [(new[stacks.parent[s]], stacks.frame[s]) for s in order],
        )

        @cache
        def frame_in(category: str, frame: int) -> int:
            frames.append(msgspec.structs.replace(frames[frame], category=category))
            return len(frames) - 1

        @cache
        def shown_as(state: int, stack: int) -> int:
            """The top frame gets a twin with the state's category, so all below it is shared."""
            category = (
                IN_KERNEL
                if stacks.top(stack).function == KERNEL
                else STATE_CATEGORIES[State(state)]
            )
            links.append((new[stacks.parent[stack]], frame_in(category, stacks.frame[stack])))
            return len(links) - 1

        interval = thread.interval_ms or self._interval
        padded = replace(samples, count=padded_counts(samples, stacks, interval, self._new_threads))
        for *_, state, stack, count in padded:
            if count:
                shown_as(state, stack)
        shown = (
            (shown_as(state, stack), self._time(time), 0, cpu)
            for state, stack, time, cpu in spread(padded, self._nanoseconds_per_unit(thread))
        )
        encoded: dict[str, object] = {}
        encoded["samples"] = _table(("stack", "time", "eventDelay", "threadCPUDelta"), shown)
        states = (
            (round(end * 1e6) - round(start * 1e6), state, new[stack], count)
            for start, end, _, state, stack, count in samples
        )
        encoded["profctlStates"] = _table(("nanoseconds", "state", "stack", "count"), states)
        encoded["stackTable"] = _table(("prefix", "frame"), iter(links))
        encoded["frameTable"] = _table(self._frame_columns, map(self._frame_row, enumerate(frames)))
        if (named := names.NamedFrames.of(frames, self._address)).frames:
            encoded[names.FIELD] = named
        strings = list(map(self._location, frames))
        encoded["markers"] = _table(_MARKER_COLUMNS, self._marker_rows(thread.markers(), strings))
        notes: dict[str, object] = {"engine": thread.engine, "cpuMs": round(samples.cpu_ms, 6)}
        notes |= {"pid": process.os_ids[0], "tid": thread.os_ids[0]}
        notes["version"] = kernel_record.STATES_VERSION
        notes["counts"] = thread.source.counts()
        notes["causes"] = [
            kernel_record.cause_row(new[stack] or 0, cause)
            for stack, cause in stacks.causes.items()
        ]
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

    def _nanoseconds_per_unit(self, thread: Thread) -> float:
        """Windows counts cycles, and the viewer draws all threads to one scale."""
        if "cycles" in self._cpu_unit:
            for other in thread.process.threads:
                if isinstance(other.source, GeckoSource):
                    rate = other.source.profile_reader.samples.cycles_per_ms
                    return 1e6 / rate if rate > 0 else 1
        return NANOSECONDS_PER_CPU_UNIT.get(self._cpu_unit, 1)

    def _time(self, time: float | None) -> Any:
        return None if time is None else round(time - self._offset, 6)

    def _location(self, frame: Frame) -> str:
        is_named = frame.address is None or frame.function.kind != "address"
        return names.location(frame.function) if is_named else self._address(frame)

    def _address(self, frame: Frame) -> str:
        return hex((frame.address or 0) + (self._starts[frame.library] if frame.library else 0))

    def _frame_row(self, numbered: tuple[int, Frame]) -> tuple[object, ...]:
        row, category = (numbered[0], False, 0), numbered[1].category
        unused = [None] * (len(self._frame_columns) - 5)
        return (*row, *unused, self._categories[category], 0) if category else row

    def _marker_rows(
        self, markers: Iterable[Marker], strings: list[str]
    ) -> Iterator[Sequence[Any]]:
        @cache
        def index(text: str) -> int:
            strings.append(text)
            return len(strings) - 1

        for marker in markers:
            data = marker.payload
            data |= {k: index(data[k]) for k in self._indexed.get(data["type"], ()) if k in data}
            end, phase = (self._time(marker.end), INTERVAL) if marker.is_interval else (0, INSTANT)
            category = self._categories[marker.category]
            yield index(marker.name), self._time(marker.start), end, phase, category, data


def spread(samples: Samples, cpu_unit: float) -> Iterator[tuple[int, int, float, int]]:
    """Each sample as often as it counts: state, stack, time, and CPU since the last."""
    left, total = sum(samples.count), int(round(samples.cpu_ms * 1e6) // cpu_unit)
    used, written = 0.0, 0
    for start, end, cpu, state, stack, count in samples:
        first = state in ASLEEP and count > 1  # a wait has one at each end
        for step in range(1, count + 1):
            share, left = (step - first) / (count - first), left - 1
            units = int(round((used + cpu * share) * 1e6) // cpu_unit)
            so_far = min(total, units) if left else total
            yield state, stack, start + (end - start) * share, so_far - written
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
