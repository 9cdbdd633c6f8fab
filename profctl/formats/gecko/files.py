"""Between a profile's text and its document. Neither way holds a second copy of the text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from profctl.formats.damage import UNEDITED, DamagedProfile, UnsupportedProfile
from profctl.formats.gecko.document import GeckoProcess, GeckoThread, decoded
from profctl.formats.reading import WHAT_IS_READ, Source
from profctl.remarks import Remarks

OLDEST_VERSION = 20  # the first with marker phases
NEWEST_VERSION = 36
MAX_PROCESS_DEPTH = 16
MAX_HEADER_BYTES = 16 << 20  # each of `meta` and `libs`, which are decoded whole
_SLICE = 1 << 20
_OFTEN_ALIKE = ("categories", "markerSchema", "configuration", "sampleUnits")

_Fields = dict[str, msgspec.Raw]
_FOREIGN = {
    "traceEvents": "a Trace Event file",
    "nodes": "a V8 CPU profile",
    "profiles": "a speedscope file",
    "log": "an HTTP archive (HAR)",
}


class Meta(msgspec.Struct, rename="camel"):
    """The fields that readers use without further checks."""

    start_time: float = 0
    interval: float = 1
    categories: list[dict[str, Any]] | None = None
    marker_schema: list[dict[str, Any]] | None = None
    sample_units: dict[str, str] | None = None
    configuration: dict[str, Any] | None = None


_ABSENT = msgspec.Raw()


class _UsualProcess(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """With only these keys, one pass over the text is enough; otherwise it takes three."""

    threads: list[_Fields]
    meta: msgspec.Raw = _ABSENT
    libs: msgspec.Raw = _ABSENT
    pages: msgspec.Raw = _ABSENT
    sources: msgspec.Raw = _ABSENT
    counters: msgspec.Raw = _ABSENT
    profiler_overhead: msgspec.Raw = _ABSENT
    paused_ranges: msgspec.Raw = _ABSENT
    profiling_log: msgspec.Raw = _ABSENT
    profile_gathering_log: msgspec.Raw = _ABSENT
    processes: "list[_UsualProcess]" = []

    def fields(self) -> dict[str, Any]:
        pairs = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        found = {key: value for key, value in pairs if value is not _ABSENT}
        return found | {"processes": [child.fields() for child in self.processes]}


class _Refused(Exception):
    """Holds the rest of a sentence that begins with the file's name."""


def load(path: Path, remarks: Remarks) -> GeckoProcess:
    """The profile in `path`, plain or gzipped whatever its name."""
    return parse(Source(path, remarks))


def parse(source: Source) -> GeckoProcess:
    path = source.path
    try:
        try:
            fields = source.json(_UsualProcess).fields()
        except msgspec.ValidationError:
            fields = source.json(_Fields)
        _check_format(fields, path, source.remarks)
        root = _process(fields, 0, {}, _MetaReader())
    except RecursionError:
        raise DamagedProfile(f"{path} is nested too deeply to be a profile.", UNEDITED) from None
    except _Refused as refusal:
        raise DamagedProfile(f"{path} {refusal}.", UNEDITED) from None
    except msgspec.DecodeError as error:
        raise DamagedProfile(f"{path} is damaged: {error}.", UNEDITED) from None
    source.check_thread_count(sum(1 + len(process.threads) for process in root.walk()))
    return root


def _check_format(fields: _Fields, path: Path, remarks: Remarks) -> None:
    meta = _header(fields, "meta", Any) if "meta" in fields else None
    version = meta.get("version") if isinstance(meta, dict) else None
    if not isinstance(version, int) or "threads" not in fields:
        kinds = (kind for key, kind in _FOREIGN.items() if key in fields)
        kind = next(kinds, "JSON without `threads` and an integer `meta.version`")
        raise DamagedProfile(f"{path} is not a Gecko profile: it is {kind}.", WHAT_IS_READ)
    if version < OLDEST_VERSION:
        raise UnsupportedProfile(
            f"{path} has format version {version}; profctl reads {OLDEST_VERSION} and later.",
            "`profctl open` shows it in the Firefox Profiler, whose Download upgrades it.",
        )
    if version > NEWEST_VERSION:
        remarks.warn(
            f"{path} has format version {version}, newer than the {NEWEST_VERSION} that profctl "
            "knows; parts of it may be misread."
        )


def _header(fields: _Fields, key: str, shape: Any) -> Any:
    if key not in fields:
        raise _Refused(f"is damaged: a process has no `{key}`")
    if len(fields[key]) > MAX_HEADER_BYTES:
        raise _Refused(f"has a `{key}` above the limit of {MAX_HEADER_BYTES >> 20} MiB")
    return _part(fields[key], key, shape)


def _part(text: Any, key: str, shape: Any) -> Any:
    if isinstance(text, list):  # decoded in the first pass
        return text
    try:
        return decoded(text, shape)
    except msgspec.ValidationError as error:
        raise _Refused(f"is damaged: in `{key}`: {error}") from None


class _MetaReader:
    """Shares what is alike. With thousands of processes, the copies would take most memory."""

    def __init__(self) -> None:
        self._last_text: msgspec.Raw | None = None
        self._last: dict[str, Any] = {}

    def read(self, fields: _Fields, parent_meta: dict[str, Any]) -> dict[str, Any]:
        # profctl's sampler gives all the children of a program the same `meta`.
        if "meta" not in fields or fields["meta"] != self._last_text:
            _header(fields, "meta", Meta)
            meta = _header(fields, "meta", dict[str, Any])
            for key in _OFTEN_ALIKE:
                if key in meta and meta[key] == parent_meta.get(key):
                    meta[key] = parent_meta[key]
            self._last_text, self._last = fields["meta"], meta
        return dict(self._last)


def _process(
    fields: _Fields, depth: int, parent_meta: dict[str, Any], metas: _MetaReader
) -> GeckoProcess:
    if depth > MAX_PROCESS_DEPTH:
        raise _Refused(f"nests processes deeper than the limit of {MAX_PROCESS_DEPTH}")
    meta = metas.read(fields, parent_meta)
    libs = _header(fields, "libs", list[dict[str, Any]]) if "libs" in fields else []
    threads = _part(fields.get("threads", []), "threads", list[_Fields])
    children = _part(fields.get("processes", []), "processes", list[_Fields | None])
    known = ("meta", "libs", "threads", "processes")
    return GeckoProcess(
        meta=meta,
        libs=libs,
        threads=[GeckoThread(thread) for thread in threads],
        processes=[_process(child, depth + 1, meta, metas) for child in children if child],
        other={key: value for key, value in fields.items() if key not in known},
    )


def pieces(profile: GeckoProcess) -> Iterator[bytes | memoryview]:
    """The JSON text of `profile`, a little at a time."""
    yield b"{"
    yield from _members({"meta": profile.meta, "libs": profile.libs, **profile.other})
    yield b',"threads":['
    for index, thread in enumerate(profile.threads):
        yield b",{" if index else b"{"
        yield from _members(thread.fields)
        yield b"}"
    yield b'],"processes":['
    for index, child in enumerate(profile.processes):
        if index:
            yield b","
        yield from pieces(child)
    yield b"]}"


def _members(fields: dict[str, Any]) -> Iterator[bytes | memoryview]:
    for index, (key, value) in enumerate(fields.items()):
        yield b"%s%s:" % (b"," if index else b"", msgspec.json.encode(key))
        if not isinstance(value, Iterator):  # which would be of text
            value = [value if isinstance(value, msgspec.Raw) else msgspec.json.encode(value)]
        for part in value:
            text = memoryview(part)
            for start in range(0, len(text), _SLICE):
                yield text[start : start + _SLICE]
