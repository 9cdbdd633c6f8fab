"""From a raw Gecko document to the model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import msgspec

from profctl.formats.damage import damaged
from profctl.formats.gecko import counters, files, kernel_record, losses, tables
from profctl.formats.gecko.document import (
    MONOTONIC_START,
    SCRUBBED,
    GeckoProcess,
    GeckoThread,
    number,
)
from profctl.formats.gecko.frames import FrameReader, with_names
from profctl.formats.gecko.markers import MarkerReader, indexed_fields, schemas
from profctl.formats.reading import Source
from profctl.formats.recent_samples import RecentSamples
from profctl.profile.kernel_record import Counts, KernelRecord
from profctl.profile.model import (
    Caveat,
    Extension,
    Marker,
    MarkerFilter,
    Profile,
    ProfiledProcess,
    Thread,
)
from profctl.profile.provenance import Provenance
from profctl.profile.samples import ALL_TIME, Samples, Window
from profctl.profile.stacks import Stacks

if TYPE_CHECKING:
    from profctl.formats.gecko.samples import SampleReader

_SITE = re.compile(r"https?://(?:\[[^]/]*\]|[^/:?#]+)")
PROCESS_LABELS = {
    "default": "Parent Process",
    "tab": "Content",
    "gpu": "GPU Process",
    "rdd": "RDD Process",
    "socket": "Socket Process",
}


class _Page(msgspec.Struct):
    id: int = msgspec.field(default=0, name="innerWindowID")
    url: str = ""


class _Sources(msgspec.Struct):
    schema: dict[str, tables.Index]
    data: list[list[object]]


def _sources(process: GeckoProcess, *columns: str) -> list[list[object]]:
    """Those columns of each script's row. Older versions of Firefox lack them."""
    table = process.optional("sources", _Sources)
    if not table or not set(columns) <= table.schema.keys():
        return []
    rows = (dict(enumerate(row)) for row in table.data)  # a row may end early
    return [[row.get(table.schema[column]) for column in columns] for row in rows]


def _source_maps(process: GeckoProcess) -> dict[str, str]:
    rows = _sources(process, "filename", "sourceMapURL")
    return {str(url): str(its_map or "") for url, its_map in rows}


def _script_starts(process: GeckoProcess) -> set[str]:
    rows = _sources(process, "filename", "startLine", "startColumn")
    return {f"{url}:{line}:{column}" for url, line, column in rows}


def _sites_of_pages(process: GeckoProcess) -> list[str]:
    found = (_SITE.match(page.url) for page in process.optional("pages", list[_Page]) or ())
    return sorted({site[0] for site in found if site})


def read(source: Source) -> Profile:
    return to_profile(files.parse(source))


def to_profile(root: GeckoProcess) -> Profile:
    reader = _ProfileReader(root)
    profile = described(root, [reader.process(each) for each in root.walk()])
    profile.provenance, profile.lost_ms = reader.provenance, losses.lost_to_wrap(root)
    # Firefox itself gives only its major version, and none as it quits.
    target = (reader.provenance or Provenance()).target
    if target.startswith(profile.product.removesuffix("0")):
        profile.product = target
    profile.kept_since = losses.kept_since(root) if profile.lost_ms else profile.started
    if losses.is_parent_alone(root):
        text = "Only the parent process is here: Firefox saved it before gathering its children."
        profile.caveats.insert(0, Caveat("missing_processes", text))
    if root.meta.get("version", 0) > files.NEWEST_VERSION:
        text = "The format is newer than profctl, and may be misread."
        profile.caveats.append(Caveat("newer_format", text))
    return profile


def described(root: GeckoProcess, processes: list[ProfiledProcess]) -> Profile:
    """With what `meta` and Firefox's logs say, which the processed format has too."""
    meta = root.meta
    version = str(meta.get("misc") or "").removeprefix("rv:")
    cores = root.number("logicalCPUs")
    processor = (meta.get("CPUName"), cores and f"{cores:g} CPUs")
    build = (meta.get("appBuildID"), meta.get("debug") and "debug")
    profile = Profile(
        product=f"{meta.get('product') or ''} {version}".strip(),
        interval_ms=max(root.number("interval") or 1.0, 0.001),
        epoch_ms=root.number("startTime") or 0.0,
        processes=processes,
        monotonic_ns=int(meta[MONOTONIC_START]) if root.number(MONOTONIC_START) else None,
        platform=str(meta.get("oscpu") or ""),
        processor=", ".join(str(part).strip() for part in processor if part),
        build_id=", ".join(str(part) for part in build if part),
        started=root.number("profilingStartTime"),
        stopped=root.number("profilingEndTime"),
        configuration=meta.get("configuration"),
        is_scrubbed=meta.get(SCRUBBED) is True,
        extensions=_extensions(meta.get("extensions")),
    )
    for each in root.walk():
        profile.pages |= {page.id: page.url for page in each.optional("pages", list[_Page]) or ()}
        profile.source_maps |= _source_maps(each)
        if each is root or each.meta.get("markerSchema") is not meta.get("markerSchema"):
            profile.marker_schemas |= schemas(each)
    profile.unanswered = sorted(losses.unanswered(root) - {each.pid for each in profile.threads})
    if "cycles" in root.cpu_unit:
        text = "CPU time is estimated from cycles: about the highest rate counts as a whole core."
        profile.caveats.append(Caveat("estimated_cpu", text))
    return profile


def _extensions(table: Any) -> list[Extension]:
    """The raw format has a row for each, and the processed one a column for each field."""
    match table:
        case {"data": list(rows)}:
            pass
        case {"id": list(ids), "name": list(names), "baseURL": list(urls)}:
            rows = list(zip(ids, names, urls, strict=False))
        case _:
            return []
    whole = (row for row in rows if isinstance(row, list | tuple) and len(row) == 3 and all(row))
    return [Extension(*map(str, row)) for row in whole]


def _provenance(root: GeckoProcess) -> Provenance | None:
    try:
        return msgspec.convert(root.meta.get("profctl"), Provenance | None)
    except msgspec.ValidationError as error:
        return Provenance(incomplete=[f"profctl's notes in this file are damaged: {error}."])


class _ProfileReader:
    def __init__(self, root: GeckoProcess) -> None:
        self._root, self.provenance = root, _provenance(root)
        self._pooled, self._categories = indexed_fields(root), root.categories
        self.recent = RecentSamples(root.number("profilingEndTime"))
        # Apart from those, so that the sampler's threads never push out Firefox's, which cost more.
        self.recent_states = RecentSamples(None)

    @cached_property
    def samples(self) -> "SampleReader":
        from profctl.formats.gecko.samples import SampleReader  # numpy is slow to import

        settings = self.provenance.settings if self.provenance else {}
        return SampleReader(self._root, number(settings.get("interval_ms")))

    def process(self, document: GeckoProcess) -> ProfiledProcess:
        offset, threads = document.offset_ms(self._root), document.threads
        kind = str(threads[0].get("processType", "")) if threads else ""
        labels = (str(each.get("processName")) for each in threads if "processName" in each.fields)
        logged = () if threads else document.optional("profilingLog", dict[int, msgspec.Raw]) or ()
        libs = with_names(document.libs, self._root.libs)
        categories = document.categories
        frames = FrameReader(libs, categories, _script_starts(document))
        markers = MarkerReader(document, categories or self._categories, self._pooled)
        process = ProfiledProcess(
            pid=threads[0].pid if threads else next(iter(logged), None),
            label=next(labels, PROCESS_LABELS.get(kind, kind)),
            kind=kind,
            libraries=frames.libraries(),
            pauses=losses.pauses(document, offset),
            origin=document,
            site=next((str(site) for each in threads if (site := each.get("eTLD+1"))), None),
            counters=partial(counters.read, document, offset),
        )
        if kind == "tab" and not process.site:  # without site isolation, as under Puppeteer
            process.page_sites = _sites_of_pages(document)
            process.site = process.page_sites[0] if len(process.page_sites) == 1 else None
        for raw in threads:
            source = GeckoSource(raw, document, self, frames, markers)
            thread = Thread(raw.name, raw.pid, raw.tid, process, source, offset)
            born, died = number(raw.get("registerTime")), number(raw.get("unregisterTime"))
            thread.born = None if born is None else born + offset
            thread.died = None if died is None else died + offset
            if "profctl" in raw.fields:
                thread.engine = str(source.notes.get("engine", ""))
                thread.os_ids = [int(number(source.notes.get("tid")) or raw.tid)]
            else:
                thread.os_ids = kernel_record.read_os_ids(raw)
            process.threads.append(thread)
        return process


@dataclass
class GeckoSource:
    raw: GeckoThread
    document: GeckoProcess
    profile_reader: _ProfileReader
    frame_reader: FrameReader
    marker_reader: MarkerReader
    loaded: Stacks | None = None  # with any names that were added since

    @cached_property
    def notes(self) -> dict[str, object]:
        """What profctl's sampler noted about a thread of its own."""
        notes = self.raw.get("profctl")
        return notes if isinstance(notes, dict) else {}

    @property
    def _has_states(self) -> bool:
        is_known = self.notes.get("version") in (1, kernel_record.STATES_VERSION)
        return is_known and "profctlStates" in self.raw.fields

    def kernel_record(self, thread: Thread) -> KernelRecord | None:
        """Of one of Firefox's own threads, with its start on the profile's timeline."""
        if thread.added_kernel_record:
            return thread.added_kernel_record
        if record := kernel_record.read_record(self.raw):
            record.start += thread.offset_ms
        return record

    def counts(self) -> Counts:
        if not self.notes:
            return kernel_record.read_counts(self.raw)
        try:
            return msgspec.convert(self.notes.get("counts"), Counts)
        except msgspec.ValidationError:
            return Counts()

    def stacks(self) -> Stacks:
        self.loaded = self.frame_reader.stacks(self.raw)
        self.loaded.causes = kernel_record.read_causes(self.notes)
        return self.loaded

    def samples(self, thread: Thread, window: Window) -> Samples:
        if not self._has_states:
            return self.profile_reader.recent.get(thread, window, partial(self._inferred, thread))
        recent = self.profile_reader.recent_states
        return recent.get(thread, ALL_TIME, lambda cuts: self._recorded(thread))

    def _recorded(self, thread: Thread) -> Samples:
        start = (number(self.notes.get("startTime")) or 0.0) + thread.offset_ms
        samples = kernel_record.read_states(self.raw, self.notes.get("version"), start)
        if max(samples.stack, default=-1) >= len(thread.stacks):
            raise damaged(f"a sample of {thread} has a stack that is out of range")
        return samples

    def _inferred(self, thread: Thread, cuts: list[float]) -> Samples:
        record = self.kernel_record(thread)
        return self.profile_reader.samples.read(self.raw, self.document, thread, cuts, record)

    def markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        return self.marker_reader.markers(self.raw, thread, wanted)

    def bounds(self, thread: Thread) -> Window | None:
        if self._has_states:
            times = [number(self.notes.get(key)) or 0.0 for key in ("startTime", "endTime")]
        else:
            times = [row.time for row in tables.first_and_last_sample(self.raw)]
        offset = thread.offset_ms
        return Window(min(times) + offset, max(times) + offset) if times else None

    def count(self, thread: Thread) -> int:
        if self._has_states:
            return sum(self.samples(thread, ALL_TIME).count)
        return sum(map(len, tables.batches(self.raw, tables.SampleRow)))
