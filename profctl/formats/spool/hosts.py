"""The entry in the profile that each recorded process's threads go into."""

from bisect import bisect_left
from typing import Any

from profctl.formats.gecko import clock
from profctl.formats.gecko.clock import MONOTONIC_START
from profctl.formats.gecko.document import Profile
from profctl.formats.spool.records import ADDRESS_MASK, LIBRARY_SHIFT, Library
from profctl.formats.spool.summary import Summary
from profctl.profile.libraries import breakpad_id, file_name

RUN_MARKER, LOSS_MARKER = "ThreadRun", "LostSamples"
_FORMAT_VERSION = 31
_NOT_WRAPPED_MS = 1000
_NANOSECONDS_PER_UNIT = {"ns": 1, "µs": 1000}
_SPARE_ADDRESSES = 1 << 48  # above what a process uses, and exact in JavaScript
_PROCESS_TYPES = {"default": 0, "tab": 2, "gmplugin": 4, "gpu": 5, "vr": 6, "rdd": 7, "socket": 8}
_PROCESS_TYPES |= {"forkserver": 10, "utility": 11}
_COLORS = {"Idle": "transparent", "Other": "grey"}
_SCHEMAS: list[dict[str, Any]] = [
    {
        "name": RUN_MARKER,
        "tableLabel": "{marker.data.cpu} of CPU",
        "display": ["marker-chart", "marker-table", "timeline-overview"],
        "data": [
            {"key": "cpu", "label": "CPU time", "format": "duration"},
            {"key": "runs", "label": "Runs merged here", "format": "integer"},
        ],
    },
    {
        "name": LOSS_MARKER,
        "tableLabel": "{marker.data.count} samples lost",
        "display": ["marker-chart", "marker-table", "timeline-overview"],
        "data": [{"key": "count", "label": "Lost in all threads", "format": "integer"}],
    },
]


def empty_profile(summary: Summary) -> Profile:
    """For a recording that the sampler made alone."""
    job, target = summary.job, summary.target
    meta: dict[str, Any] = {
        "version": _FORMAT_VERSION,
        "startTime": (summary.origin + summary.epoch_offset) / 1e6,
        MONOTONIC_START: summary.origin,
        "shutdownTime": None,
        "interval": job.interval / 1e6,
        "stackwalk": int(job.takes_stacks and "stackwalk" in job.features),
        "debug": 0,
        "gcpoison": 0,
        "asyncstack": 0,
        "processType": 0,
        "product": "Firefox" if job.gecko else target.name if target else "",
        "oscpu": f"Linux {summary.machine}",
        "abi": f"{summary.machine}-gcc3",
        "categories": [],
        "markerSchema": [],
        "configuration": {
            "features": job.features,
            "threads": job.threads,
            "interval": job.interval / 1e6,
            "capacity": job.buffer_bytes // 8,
        },
    }
    profile = Profile(meta, other={"pages": [], "pausedRanges": []})
    Host(profile, profile, summary).cover()
    return profile


def child_profile(root: Profile, kind: str) -> Profile:
    """For a process that Firefox did not record. It shares its parent's clock."""
    meta = {key: value for key, value in root.meta.items() if key not in ("extensions", "profctl")}
    meta["processType"] = _PROCESS_TYPES.get(kind, 0)
    child = Profile(meta, other={"pages": [], "pausedRanges": []})
    if "sources" in root.other:
        child.other["sources"] = {"schema": _sources_schema(meta), "data": []}
    root.processes.append(child)
    return child


def _sources_schema(meta: dict[str, Any]) -> dict[str, int]:
    if meta.get("version", 0) < 34:
        return {"uuid": 0, "filename": 1}
    return {"id": 0, "filename": 1, "startLine": 2, "startColumn": 3, "sourceMapURL": 4}


def clock_origin(profile: Profile, summary: Summary) -> int:
    """When a process's times count from. Older versions give that only by the wall clock."""
    exact = clock.monotonic_ns(profile, 0)
    return exact or round(clock.epoch_ms(profile, 0) * 1e6) - summary.epoch_offset


class Host:
    """One process of the profile: its clock, its categories and its libraries."""

    def __init__(self, root: Profile, profile: Profile, summary: Summary) -> None:
        self.profile = profile
        self._summary = summary
        self._starts: dict[tuple[int, int], int] = {}
        self.origin = clock_origin(profile, summary)
        # The viewer reads all of these from the parent only.
        for each in (root, profile):
            categories = each.meta.setdefault("categories", [])
            for name in [name for name in _COLORS if name not in each.categories]:
                categories.append(
                    {"name": name, "color": _COLORS[name], "subcategories": ["Other"]}
                )
            schemas = each.meta.setdefault("markerSchema", [])
            schemas += [schema for schema in _SCHEMAS if schema not in schemas]
            units = each.meta.setdefault("sampleUnits", {"time": "ms", "eventDelay": "ms"})
            units.setdefault("threadCPUDelta", "ns")
        self.idle, self.other = (profile.categories.index(name) for name in _COLORS)
        self.cpu_unit = _NANOSECONDS_PER_UNIT.get(root.meta["sampleUnits"]["threadCPUDelta"], 1)

    def ms(self, time: int) -> float:
        return (time - self.origin) / 1e6

    def cover(self) -> None:
        """Widen the span that the viewer shows to the sampler's."""
        meta, (start, end) = self.profile.meta, clock.recorded_span(self.profile)
        first, last = self.ms(self._summary.start), self.ms(self._summary.end)
        if self.profile.threads and None in (start, end):
            return  # an old Firefox: the viewer goes by the samples
        kept = clock.kept_since(self.profile)
        if start is None or kept is None or kept - start < _NOT_WRAPPED_MS:  # else it tells of that
            meta["contentEarliestTime"] = min(first, kept or first)
        meta["profilingStartTime"] = min(first, start or first)
        meta["profilingEndTime"] = max(last, end or last)

    def add_pauses(self) -> None:
        ranges = self.profile.other_field("pausedRanges") or []
        for start, end in self._summary.pauses:
            since, until = self.ms(start), self.ms(end)
            if not any(_overlaps(known, since, until) for known in ranges):
                ranges.append({"startTime": since, "endTime": until, "reason": "profiler-paused"})
        self.profile.other["pausedRanges"] = ranges

    def address(self, process: int, frame: int) -> int:
        """The address for a frame of the spool, with its library added to `libs`."""
        key = (process, frame >> LIBRARY_SHIFT)
        if key not in self._starts:
            library = self._summary.libraries.get(key)
            self._starts[key] = self._place(library) if library else 0
        return self._starts[key] + (frame & ADDRESS_MASK)

    def _place(self, library: Library) -> int:
        libs = self.profile.libs
        code_id = library.build_id.hex()
        identity = breakpad_id(code_id or library.text_hash.hex())
        for known in libs:
            if (
                known.get("breakpadId") == identity
                and known.get("name")
                and not known.get("offset")
            ):
                return int(known["start"])
        start = library.start
        # Another library may have had these addresses, before an exec or after a dlclose.
        if any(known["start"] < start + library.size and start < known["end"] for known in libs):
            start = max(_SPARE_ADDRESSES, *(known["end"] for known in libs)) + 0xFFFF & ~0xFFFF
        path = "linux-vdso.so.1" if library.path == "[vdso]" else library.path
        entry = {"start": start, "end": start + library.size, "offset": 0, "arch": ""}
        entry |= {"name": file_name(path), "path": path, "debugName": file_name(path)}
        entry |= {"debugPath": path, "breakpadId": identity, "codeId": code_id}
        libs.insert(bisect_left(libs, start, key=lambda known: known["start"]), entry)
        return start


def _overlaps(known: dict[str, Any], since: float, until: float) -> bool:
    """Whether Firefox noted this pause too."""
    start, end = known.get("startTime"), known.get("endTime")
    is_pause = known.get("reason") == "profiler-paused"
    return is_pause and (start is None or start < until) and (end is None or since < end)
