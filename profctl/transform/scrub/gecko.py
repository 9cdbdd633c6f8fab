"""Scrubs a raw profile.

Each thread has a string table, and one entry may serve both a frame and a marker. So each reference
is rewritten by its own rule into a new table, and what nothing refers to is left behind. Tables of
numbers stay JSON text, so most of a file is only copied.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from profctl.formats import old_causes
from profctl.formats.gecko import kernel_record, tables
from profctl.formats.gecko.document import GeckoProcess, GeckoThread
from profctl.formats.gecko.markers import indexed_fields
from profctl.formats.gecko.names import FIELD as NAMED_FRAMES
from profctl.formats.gecko.names import NamedFrames
from profctl.profile.causes import Cause, WaitKind
from profctl.profile.kernel_record import KernelRecord
from profctl.transform.scrub import origins
from profctl.transform.scrub.fields import FieldRule, NewStringTable
from profctl.transform.scrub.origins import FrameOrigins, Origin
from profctl.transform.scrub.scrubber import Scrubber

_Rows = list[list[Any]]
_Schema = dict[str, int]
_MAY_HOLD_TEXT = frozenset((str, list, dict))
_PROCESS_NUMBERS = ("pausedRanges", "profilingLog", "profileGatheringLog", "counters")
_SAMPLER_NUMBERS = ("engine", "cpuMs", "pid", "tid", "version", "startTime", "endTime", "counts")


def scrub(root: GeckoProcess, sampled: set[tuple[int, int]], scrubber: Scrubber) -> GeckoProcess:
    """In place. `sampled` has the pid and tid of each thread whose stacks are the sampler's."""
    firefox_windows = set[int]()
    for process in root.walk():
        pages = process.optional("pages", list[dict[str, Any]]) or []
        firefox_windows |= origins.firefox_windows(pages)
        scrubber.markers.learn_pages(pages)
        process.other["pages"] = scrubber.fields.pages(pages)

    threads: dict[GeckoProcess, list[_ThreadScrubber]] = {}
    for process in root.walk():
        frame_origins = FrameOrigins(process.meta, firefox_windows)
        threads[process] = []
        for thread in process.threads:
            is_sampled = (thread.pid, thread.tid) in sampled
            by_firefox = origins.is_recorded_by_firefox(root.meta) and not is_sampled
            each = _ThreadScrubber(thread, frame_origins if by_firefox else None, scrubber)
            each.learn_firefox_scripts()
            threads[process].append(each)

    for process in root.walk():
        scrubber.markers.learn_schemas(indexed_fields(root) | indexed_fields(process))
        process.threads = [each.scrubbed() for each in threads.pop(process)]

    rules = scrubber.fields.rules(*_PROCESS_NUMBERS) | {"sources": partial(_sources, scrubber)}
    for process in root.walk():
        process.meta = scrubber.meta(process.meta)
        process.libs = scrubber.fields.libs(process.libs)
        process.other = scrubber.fields.apply(process.other, _decoding(rules) | {"pages": list})
    return root


def _decoding(rules: dict[str, FieldRule]) -> dict[str, FieldRule]:
    """The same rules, for fields that may still be JSON text."""

    def decoded(rule: FieldRule, value: Any) -> Any:
        return rule(msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value)

    return {key: partial(decoded, rule) for key, rule in rules.items()}


def _sources(scrubber: Scrubber, table: dict[str, Any]) -> dict[str, Any]:
    value = scrubber.fields.value
    rules = {table["schema"]["filename"]: scrubber.texts.loaded_url}
    rows = [
        [value(cell, rules.get(column)) for column, cell in enumerate(row)] for row in table["data"]
    ]
    return {"schema": value(table["schema"]), "data": rows}


class _FrameFacts(tables.TableRow, rename={"window": "innerWindowID"}):
    table = "frameTable"
    location: tables.Index = 0
    category: tables.Index | None = None
    subcategory: tables.Index | None = None
    window: float | None = None


class _ThreadScrubber:
    def __init__(
        self, thread: GeckoThread, frame_origins: FrameOrigins | None, scrubber: Scrubber
    ) -> None:
        """`frame_origins` is None if a recorder other than Firefox took the thread's stacks."""
        self._thread, self._frame_origins, self._scrubber = thread, frame_origins, scrubber
        self._origins: list[Origin] = []  # for each row of the frame table

    def learn_firefox_scripts(self) -> None:
        thread, frame_origins = self._thread, self._frame_origins
        hosts_scripts = origins.hosts_firefox_scripts(thread.name, thread.get("processType"))
        own_locations = set()
        for row in tables.rows(thread, _FrameFacts):
            origin = Origin.NATIVE
            if frame_origins:
                origin = frame_origins.of(row.category, row.subcategory, row.window, hosts_scripts)
            if origin is Origin.FIREFOX_SCRIPT:
                own_locations.add(row.location)
            self._origins.append(origin)
        strings = tables.strings(thread) if own_locations else []
        for location in own_locations:
            self._scrubber.frames.learn_frame(strings[location])

    def scrubbed(self) -> GeckoThread:
        fields = self._scrubber.fields
        strings = NewStringTable(tables.strings(self._thread))
        frame_rules = {each: partial(self._scrubber.frames.frame, origin=each) for each in Origin}
        next_origin = iter(self._origins).__next__

        def frames(rows: _Rows, schema: _Schema) -> None:
            location, tier = schema["location"], schema.get("implementation")
            for row in rows:
                _keep_only_numbers(row)
                row[location] = strings.index(row[location], frame_rules[next_origin()])
                if tier is not None and tier < len(row):
                    row[tier] = strings.index(row[tier], self._scrubber.texts.untrusted)

        rules = _decoding(fields.thread_rules() | {"profctl": self._sampler_notes})
        for key in ("samples", "stackTable", "profctlStates"):
            rules[key] = self._table_rule(key)
        rules["frameTable"] = self._table_rule("frameTable", frames)
        rules["markers"] = self._table_rule("markers", partial(self._markers, strings))
        rules[NAMED_FRAMES] = lambda _: self._named_frames()
        rules[kernel_record.FIELD] = lambda _: self._kernel_record()
        rules["stringTable"] = lambda _: strings.new  # it fills as the other rules run
        return GeckoThread(fields.apply(dict(self._thread.fields), rules))

    def _markers(self, strings: NewStringTable, rows: _Rows, schema: _Schema) -> None:
        markers, marker_name = self._scrubber.markers, self._scrubber.texts.marker_name
        name, data = schema["name"], schema["data"]
        kept = []
        for row in rows:
            has_payload = data < len(row)
            payload = row[data] if has_payload else None
            if markers.drop_if_screenshot(payload):
                continue
            if has_payload:
                row[data] = None
            _keep_only_numbers(row)
            if payload is not None:
                row[data] = markers.payload(strings.old[row[name]], payload, strings)
            row[name] = strings.index(row[name], marker_name)
            kept.append(row)
        rows[:] = kept

    def _table_rule(
        self, key: str, change: Callable[[_Rows, _Schema], None] | None = None
    ) -> FieldRule:
        """Without `change`, the table should hold only numbers, and is decoded only if not."""
        value = self._scrubber.fields.value

        def rule(_: Any) -> Iterator[bytes | memoryview]:
            text, schema = tables.opened(self._thread, key)
            rows: list[bytes | memoryview] = [text]
            if change:
                rows = list(tables.changed_rows(self._thread, key, change))
            elif tables.has_quote(text):
                rows = [msgspec.json.encode(value(msgspec.json.decode(text)))]
            return iter([b'{"schema":%s,"data":' % msgspec.json.encode(value(schema)), *rows, b"}"])

        return rule

    def _sampler_notes(self, notes: Any) -> Any:
        fields = self._scrubber.fields
        return fields.apply(notes, fields.rules(*_SAMPLER_NUMBERS) | {"causes": self._wait_causes})

    def _wait_causes(self, rows: _Rows) -> _Rows:
        """Version 1 has only the first three columns."""
        texts = self._scrubber.texts
        found = []
        for stack, name, waker, *typed in rows:
            kind = WaitKind(typed[0]) if typed else old_causes.from_texts(name).kind
            found.append([int(stack), texts.wait_cause(kind, name), texts.thread(waker)])
            if typed:
                found[-1] += [kind, *map(int, typed[1:])]
        return found

    def _kernel_record(self) -> KernelRecord | None:
        record, texts = kernel_record.read_record(self._thread), self._scrubber.texts
        if record:
            record.engine = texts.constant(record.engine)
            for index, (kind, name, waker) in enumerate(record.causes):
                waker = waker and waker._replace(name=texts.thread(waker.name))
                record.causes[index] = Cause(kind, texts.wait_cause(kind, name), waker)
        return record

    def _named_frames(self) -> NamedFrames:
        named = NamedFrames.read(self._thread)
        named.files = list(map(self._scrubber.texts.source_file, named.files))
        named.frames = [
            (frame, hex(int(address, 16)), depth, file, line)
            for frame, address, depth, file, line in named.frames
        ]
        return named


def _keep_only_numbers(row: list[Any]) -> None:
    if not _MAY_HOLD_TEXT.isdisjoint(map(type, row)):
        row[:] = [None if type(cell) in _MAY_HOLD_TEXT else cell for cell in row]
