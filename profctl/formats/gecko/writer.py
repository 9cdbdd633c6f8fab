"""From the model to a raw Gecko profile. What Firefox wrote is kept, at Firefox's own version."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import msgspec

from profctl.formats.gecko import files, losses
from profctl.formats.gecko.display import CATEGORY_COLORS, MARKER_SCHEMAS
from profctl.formats.gecko.document import MONOTONIC_START, GeckoProcess
from profctl.formats.gecko.encoding import ThreadEncoder
from profctl.formats.gecko.frames import with_names
from profctl.formats.gecko.reader import GeckoSource
from profctl.profile.libraries import Library
from profctl.profile.model import Profile, ProfiledProcess

_FORMAT_VERSION = 31  # of a profile that Firefox had no part in
_SPARE_ADDRESSES = 1 << 48  # above what a process uses, and exact in JavaScript
_ALIGNMENT = 1 << 16
_SAMPLERS_MARKERS = ("ThreadRun", "LostSamples", "WaitedFor")
_PROCESS_TYPES = {"default": 0, "tab": 2, "gmplugin": 4, "gpu": 5, "vr": 6, "rdd": 7, "socket": 8}
_PROCESS_TYPES |= {"forkserver": 10, "utility": 11}


def write(profile: Profile) -> Iterator[bytes | memoryview]:
    """It changes neither the profile nor the document that it was read from."""
    parent, *children = profile.processes
    root = _copy(parent.origin) if isinstance(parent.origin, GeckoProcess) else _new_root(profile)
    if any(map(_has_new_threads, profile.processes)):
        _declare(root, _SAMPLERS_MARKERS)  # the viewer reads these from the parent
        _set_time_range(root, profile)
    if profile.provenance and "profctl" not in root.meta:
        # Its texts may quote a name or a path that is not UTF-8, which JSON cannot hold.
        text = json.dumps(msgspec.to_builtins(profile.provenance), ensure_ascii=False)
        root.meta["profctl"] = json.loads(text.encode(errors="replace"))
    for child in children:
        is_read = isinstance(child.origin, GeckoProcess)
        root.processes.append(_copy(child.origin) if is_read else _new_child(root, child))
    new_threads = sum(not isinstance(thread.source, GeckoSource) for thread in profile.threads)
    for document, process in zip(root.walk(), profile.processes, strict=True):
        _fill(document, process, root, new_threads)
    return files.pieces(root)


def _has_new_threads(process: ProfiledProcess) -> bool:
    return not all(isinstance(thread.source, GeckoSource) for thread in process.threads)


def _copy(read: Any) -> GeckoProcess:
    document: GeckoProcess = read
    meta, libs, other = deepcopy(document.meta), list(document.libs), dict(document.other)
    return replace(document, meta=meta, libs=libs, other=other, processes=[])


def _new_root(profile: Profile) -> GeckoProcess:
    features = (profile.configuration or {}).get("features", ())
    meta: dict[str, Any] = {
        "version": _FORMAT_VERSION,
        "startTime": profile.epoch_ms,
        **({MONOTONIC_START: profile.monotonic_ns} if profile.monotonic_ns else {}),
        "shutdownTime": None,
        "interval": profile.interval_ms,
        "stackwalk": int("stackwalk" in features and "nostacksampling" not in features),
        **dict.fromkeys(("debug", "gcpoison", "asyncstack", "processType"), 0),
        "product": profile.product,
        "oscpu": profile.platform,
        "abi": f"{profile.platform.rpartition(' ')[2]}-gcc3",
        "categories": [],
        "markerSchema": [],
        "configuration": profile.configuration,
    }
    if profile.processor:
        meta["CPUName"] = profile.processor
    return GeckoProcess(meta, other={"pages": [], "pausedRanges": []})


def _new_child(root: GeckoProcess, process: ProfiledProcess) -> GeckoProcess:
    """For a process that Firefox did not record. It shares its parent's clock."""
    meta = {key: value for key, value in root.meta.items() if key not in ("extensions", "profctl")}
    meta["processType"] = _PROCESS_TYPES.get(process.kind, 0)
    child = GeckoProcess(meta, other={"pages": [], "pausedRanges": []})
    if "sources" in root.other:
        columns = ["id", "filename", "startLine", "startColumn", "sourceMapURL"]
        columns = ["uuid", "filename"] if meta.get("version", 0) < 34 else columns
        child.other["sources"] = {"schema": {c: i for i, c in enumerate(columns)}, "data": []}
    return child


def _declare(
    document: GeckoProcess,
    marker_types: tuple[str, ...],
    categories: Iterable[str] = CATEGORY_COLORS,
) -> None:
    """Add the categories, units and types of marker that profctl's own rows refer to."""
    meta = document.meta
    meta["categories"] = (meta.get("categories") or []) + [
        {"name": name, "color": CATEGORY_COLORS[name], "subcategories": ["Other"]}
        for name in categories
        if name not in document.categories
    ]
    schemas = meta.get("markerSchema") or []
    known = [schema.get("name") for schema in schemas]
    meta["markerSchema"] = schemas + [MARKER_SCHEMAS[n] for n in marker_types if n not in known]
    units = meta.get("sampleUnits") or {"time": "ms", "eventDelay": "ms"}
    meta["sampleUnits"] = {"threadCPUDelta": "ns"} | units


def _set_time_range(root: GeckoProcess, profile: Profile) -> None:
    """The viewer shows this span only. Without one, it goes by the samples."""
    if profile.started is not None and profile.stopped is not None:
        root.meta["profilingStartTime"] = profile.started
        root.meta["contentEarliestTime"] = profile.kept_since
        root.meta["profilingEndTime"] = profile.stopped


def _fill(
    document: GeckoProcess, process: ProfiledProcess, root: GeckoProcess, new_threads: int
) -> None:
    offset, starts = document.offset_ms(root), {}
    document.libs = with_names(document.libs, root.libs)
    if _has_new_threads(process):
        _declare(document, _SAMPLERS_MARKERS)
        new = (thread for thread in process.threads if not isinstance(thread.source, GeckoSource))
        used = dict.fromkeys(frame.library for thread in new for frame in thread.stacks.frames)
        starts = {lib: _place(lib, process.libraries[lib], document.libs) for lib in used if lib}
    if any(thread.added_markers for thread in process.threads):
        _declare(document, ("Text",), ("Other",))
    known = losses.pauses(document, offset)
    if added := [pause for pause in process.pauses if pause not in known]:
        document.other["pausedRanges"] = (document.optional("pausedRanges", list[Any]) or []) + [
            {"startTime": start - offset, "endTime": end - offset, "reason": losses.PAUSE_REASON}
            for start, end in added
        ]
    encoder = ThreadEncoder(document, offset, starts, new_threads)
    document.threads = [encoder.encode(thread) for thread in process.threads]


def _place(library: Library, addresses: range, libs: list[dict[str, Any]]) -> int:
    """Where the library starts, once it is in `libs`."""
    for known in libs:
        is_same = known.get("breakpadId") == library.breakpad_id and known.get("name")
        if is_same and not known.get("offset"):
            return int(known["start"])
    start, size = addresses.start, len(addresses)
    # Another library may have had these addresses, before an exec or after a dlclose.
    if any(known["start"] < start + size and start < known["end"] for known in libs):
        free = max(_SPARE_ADDRESSES, *(known["end"] for known in libs))
        start = free + -free % _ALIGNMENT
    path = next(iter(library.paths), library.name)
    entry = {"start": start, "end": start + size, "offset": 0, "arch": "", "name": library.name}
    entry |= {"path": path, "debugName": library.debug_name, "debugPath": path}
    entry |= {"breakpadId": library.breakpad_id, "codeId": library.code_id}
    libs.insert(bisect_left(libs, start, key=lambda known: known["start"]), entry)
    return start
