"""JSLB: a container of slabs, each JSON or an array of numbers. `{"$s": N}` stands for one."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from profctl.formats.damage import DamagedProfile, UnsupportedProfile, damaged, truncated
from profctl.formats.reading import JSLB_MAGIC, Source, check_objects, repair_escapes

Slab = memoryview | np.ndarray

_VERSION = 1
_TYPES = ("i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f4", "<f8", "<i8", "<u8")
_JSON = len(_TYPES)
_ALIGNMENT = 8  # of each slab's start
_HEADER, _ENTRY = struct.Struct("<8s3I"), struct.Struct("<3I")


def read(source: Source) -> tuple[list[Slab], int]:
    """The slabs, and which is the root."""
    data = memoryview(source.data)
    if len(data) < _HEADER.size:
        raise truncated(source.path, "its header ends early")
    _, version, count, root = _HEADER.unpack_from(data)
    if version != _VERSION:
        raise UnsupportedProfile(
            f"{source.path} is JSLB of version {version}; profctl reads version {_VERSION}.",
            "Upgrade profctl. Until then, `profctl open` shows it.",
        )
    entries = data[_HEADER.size : _HEADER.size + count * _ENTRY.size]
    if len(entries) < count * _ENTRY.size:
        raise truncated(source.path, "its list of slabs ends early")
    if count > max(100_000, source.stored_bytes // 4):
        raise damaged(f"its {count:,} slabs are above the limit of one for each 4 bytes")
    slabs: list[Slab] = []
    objects = text = 0
    for kind, start, size in _ENTRY.iter_unpack(entries):
        if start + size > len(data):
            raise truncated(source.path, "a slab ends early")
        if kind > _JSON or (kind < _JSON and size % np.dtype(_TYPES[kind]).itemsize):
            raise damaged(f"a slab of type {kind} has {size} bytes")
        part = data[start : start + size]
        if kind == _JSON:
            objects, text = objects + source.data.count(b"{", start, start + size), text + size
            if text > len(data):
                raise damaged("its slabs overlap")
            check_objects(source.path, objects, len(data))
            if any(source.data.find(half, start, start + size) >= 0 for half in (b"\\ud", b"\\uD")):
                repair_escapes(part, source.path, source.remarks)
        slabs.append(part if kind == _JSON else np.frombuffer(part, _TYPES[kind]))
    if root >= count:
        raise damaged("its root slab is missing")
    return slabs, root


def write(slabs: Sequence[Slab], root: int) -> Iterator[bytes | memoryview]:
    entries, paddings = [], []
    position = _HEADER.size + len(slabs) * _ENTRY.size
    for slab in slabs:
        paddings.append(-position % _ALIGNMENT)
        start = position + paddings[-1]
        position = start + slab.nbytes
        if position >= 1 << 32:
            raise DamagedProfile(
                "The profile is too large for JSLB.", "Use `profctl open` instead."
            )
        kind = _JSON if isinstance(slab, memoryview) else [*map(np.dtype, _TYPES)].index(slab.dtype)
        entries.append(_ENTRY.pack(kind, start, slab.nbytes))
    yield _HEADER.pack(JSLB_MAGIC, _VERSION, len(slabs), root) + b"".join(entries)
    for slab, padding in zip(slabs, paddings, strict=True):
        yield bytes(padding) + slab.tobytes()
