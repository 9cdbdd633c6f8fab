"""From a processed profile to the model."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from profctl.formats.damage import UnsupportedProfile, damaged
from profctl.formats.gecko import counters, losses
from profctl.formats.gecko.document import GeckoProcess, number
from profctl.formats.gecko.frames import library, with_names
from profctl.formats.gecko.markers import MarkerReader
from profctl.formats.gecko.reader import PROCESS_LABELS, described
from profctl.formats.gecko.reader import read as read_raw
from profctl.formats.processed.document import Document, Table
from profctl.formats.processed.frames import StackTables
from profctl.formats.processed.markers import MarkerTable
from profctl.formats.processed.samples import (
    ProcessedSampleReader,
    SampleTable,
    is_firefoxs,
    not_time,
)
from profctl.formats.processed.versions import NEWEST, OLDEST, changes_since_newest
from profctl.formats.reading import Source
from profctl.profile.counters import CounterSeries
from profctl.profile.kernel_record import Counts
from profctl.profile.model import Caveat, Marker, MarkerFilter, Profile, ProfiledProcess, Thread
from profctl.profile.samples import Samples, Window
from profctl.profile.stacks import NO_STACK, Stacks
from profctl.settings.threads import MAIN_THREAD

_MARKERS_STACK = re.compile(rb'"cause"\s*:\s*{[^{}]*?"stack"\s*:\s*(\d{1,9})\b')


def read(source: Source) -> Profile:
    document = Document(source)
    if "preprocessedProfileVersion" not in document.meta and not document.slabs:
        return read_raw(source)  # that key was a marker's
    threads = document.threads()
    version, header = _version(document, threads), document.header()
    if (header.meta.get("sampleUnits") or {}).get("time") == "bytes":
        raise not_time("counts bytes")
    libraries = list(map(library, with_names(document.libs, document.libs)))
    shared = document.root.table("shared")
    common = StackTables(shared, shared, version, libraries, header.categories, is_firefoxs(header))
    sources: list[ProcessedSource] = []
    samples = ProcessedSampleReader(header, lambda: (each.table for each in sources))
    markers = MarkerReader(header, header.categories, {})
    processes: dict[str, ProfiledProcess] = {}
    listed: list[ProfiledProcess] = []
    counted: dict[str, list[Table]] = defaultdict(list)
    for raw in threads:
        tables = common
        if "stackTable" in raw:
            tables = replace(common, tables=raw, common=common)
        sources.append(
            ProcessedSource(raw, SampleTable(raw.table("samples")), tables, samples, markers)
        )
        pid, label = str(raw.get("pid", object, "")), raw.get("processName", str, "")
        process = processes.get(pid)
        is_main = raw.get("isMainThread", bool, raw.get("name", str, "") == MAIN_THREAD)
        if process is None or (is_main and label not in ("", process.label)):  # after an exec
            listed.append(process := _process(raw, pid, label))
            processes[pid] = process
        tid = _id(str(raw.get("tid", object, "")))
        thread = Thread(raw.get("name", str, ""), _id(pid), tid, process, sources[-1])
        thread.born = number(raw.get("registerTime", object, None))
        thread.died = number(raw.get("unregisterTime", object, None))
        process.threads.append(thread)
        process.site = process.site or str(raw.get("eTLD+1", object, "")) or None
    for counter in document.root.tables("counters", "a counter"):
        counted[str(counter.get("pid", object, ""))].append(counter)
    for pid, process in processes.items():
        process.counters = partial(_counters, counted[pid], header)
    listed.sort(key=lambda each: each.kind != "default")
    profile = described(header, listed or [ProfiledProcess(None, "")])
    profile.processes[0].libraries = dict.fromkeys(libraries, range(0))
    profile.format_name, profile.origin = "processed", (document, sources)
    profile.kept_since = profile.started
    if version > NEWEST:
        text = (
            f"The format has version {version}, newer than the {NEWEST} that profctl knows. "
            "Its tables look the same, but may be misread."
        )
        profile.caveats.append(Caveat("newer_format", text))
        source.remarks.warn(text)
    if losses.has_dropped_chunks(header) and profile.started is not None:
        spans = filter(None, (t.source.bounds(t) for t in profile.processes[0].threads))
        profile.kept_since = min((span.start for span in spans), default=profile.started)
        profile.lost_ms = max(0.0, profile.kept_since - profile.started)
    return profile


def _version(document: Document, threads: list[Table]) -> int:
    version, path = document.meta.get("preprocessedProfileVersion"), document.source.path
    if not isinstance(version, int):
        raise damaged("`meta.preprocessedProfileVersion` is not a whole number")
    if version < OLDEST:
        raise UnsupportedProfile(
            f"{path} has version {version} of the processed format; profctl reads {OLDEST} and "
            "later.",
            "`profctl open` shows it in the Firefox Profiler, whose Download upgrades it.",
        )
    shared = document.root.table("shared")
    if version > NEWEST and (changes := changes_since_newest(shared, threads)):
        raise UnsupportedProfile(
            f"{path} has version {version} of the processed format, whose tables differ from those "
            f"of version {NEWEST}: {', '.join(changes[:3])}.",
            "Upgrade profctl. Until then, `profctl open` shows it.",
        )
    return version


def _process(raw: Table, pid: str, label: str) -> ProfiledProcess:
    kind = raw.get("processType", str, "default")
    # Unlike all other times, these are on the process's own clock.
    own = GeckoProcess({}, other={"pausedRanges": raw.fields.get("pausedRanges")})
    pauses = losses.pauses(own, number(raw.get("processStartupTime", object, 0)) or 0.0)
    return ProfiledProcess(_id(pid), label or PROCESS_LABELS.get(kind, kind), kind, pauses=pauses)


def _counters(tables: list[Table], header: GeckoProcess) -> list[CounterSeries]:
    found = []
    for counter in tables:
        groups = counter.tables("sampleGroups", "a counter")  # old versions have these
        samples = (groups[0] if groups else counter).table("samples")
        change = np.nan_to_num(samples.numbers("count"))
        time = np.nan_to_num(samples.numbers("time", len(change)))
        time += np.nancumsum(samples.numbers("timeDeltas", len(change)))  # it has one or the other
        name, category = (counter.get(key, str, "") for key in ("name", "category"))
        found.append(counters.series(name, category, time.tolist(), change.tolist(), header))
    return found


def _id(text: str) -> int:
    """The format allows any text, and a reused id gets an ending."""
    return int(found[0]) if (found := re.match(r"[0-9]{1,18}", text)) else 0


@dataclass(eq=False)
class ProcessedSource:
    raw: Table
    table: SampleTable
    tables: StackTables
    sample_reader: ProcessedSampleReader
    marker_reader: MarkerReader
    is_loaded: bool = False  # whether its stacks were asked for, and so may have new names
    _marker_table: MarkerTable | None = None

    @cached_property
    def extracted(self) -> tuple[Stacks, np.ndarray]:
        """The stacks that its samples and markers use, and the index of each in the file."""
        self.is_loaded = True
        stack = self.table.stack
        if stack.max(initial=-1) >= len(self.tables):
            raise damaged("a sample has a stack that is out of range")
        payloads = memoryview(self.raw.table("markers").text("data"))
        marked = np.array(list(map(int, set(_MARKERS_STACK.findall(payloads)))), int)
        used = stack[np.diff(stack, prepend=-1) != 0], marked[marked < len(self.tables)]
        return self.tables.extract(np.union1d(*used))

    def _stack_in(self, payload: dict[str, Any]) -> int:
        match payload:
            case {"cause": {"stack": int(stack)}} if 0 <= stack < len(self.tables):
                rows = self.extracted[1]
                index = int(rows.searchsorted(stack))
                return index if stack in rows[index : index + 1] else NO_STACK
        return NO_STACK

    def stacks(self) -> Stacks:
        return self.extracted[0]

    def samples(self, thread: Thread, window: Window) -> Samples:
        read = partial(self.sample_reader.read, self.table, self.extracted[1], thread)
        return self.sample_reader.recent.get(thread, window, read)

    def markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        names = self.tables.strings
        if self._marker_table is None:
            self._marker_table = MarkerTable(self.raw.table("markers"), names, thread)
        rows = self._marker_table.rows(wanted)
        return self.marker_reader.joined(rows, names, thread, self._stack_in)

    def bounds(self, thread: Thread) -> Window | None:
        return self.sample_reader.bounds(self.table)

    def count(self, thread: Thread) -> int:
        return len(self.table.stack)

    def counts(self) -> Counts:
        return Counts()
