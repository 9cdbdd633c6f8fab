"""DWARF, Breakpad, PDB and Mach-O, through Sentry's `symbolic` and its quick index, the SymCache.

A damaged file raises `symbolic`'s errors.
"""

import mmap
import re
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from symbolic.debuginfo import Archive, id_from_breakpad
from symbolic.symcache import SymCache

from profctl.profile.libraries import Library
from profctl.symbols.demangle import demangle
from profctl.symbols.symbol import PLACEHOLDER, SourceLocation, Symbol

_PUBLIC = re.compile(rb"\nPUBLIC (?:m )?([0-9a-f]+) ")
_UNWIND_RANGE = re.compile(rb"\nSTACK CFI INIT ([0-9a-f]+) ([0-9a-f]+) ")
_CHUNK_BYTES = 1 << 24
_LAST_EXPORT_BYTES = 1 << 16


def open_index(path: Path) -> Any:
    return SymCache.open(bytes(path))


def find_build(path: Path, library: Library | None) -> Any:
    """The part of a file that is this build of `library`, or any. None if it has only others."""
    wanted = library and id_from_breakpad(library.breakpad_id)
    objects = Archive.open(bytes(path)).iter_objects()
    first = next(objects, None)
    if first is None:
        raise ValueError("it holds no object")
    return next((each for each in (first, *objects) if wanted in (None, each.debug_id)), None)


def build_index(path: Path, build: Any, scratch: Path | None) -> Any:
    if build.file_format != "breakpad":
        return build.make_symcache()
    with tempfile.TemporaryDirectory(prefix=".work-", dir=scratch) as folder:
        bounded = Path(folder, "bounded.sym")
        _bound_exports(path, bounded)
        return find_build(bounded, None).make_symcache()


def lookup_in(index: Any, addresses: Sequence[int]) -> dict[int, Symbol]:
    found = {}
    for address in addresses:
        # Innermost first: the inlined calls, and then the function that holds them.
        levels = index.lookup(address) if 0 <= address < 1 << 32 else []
        locations = [
            SourceLocation(_name(each.symbol), each.full_path, each.line or None) for each in levels
        ]
        if locations and locations[-1].function:
            inlined = tuple(location for location in locations[:-1] if location.function)
            found[address] = Symbol(locations[-1], levels[-1].sym_addr, None, inlined)
    return found


@lru_cache(1 << 14)
def _name(symbol: str) -> str:
    return "" if PLACEHOLDER.fullmatch(symbol) else demangle(symbol)


def _bound_exports(source: Path, target: Path) -> None:
    """Copy a Breakpad file without its unwind rules, and with an end to each Linux export.

    A PUBLIC record has no size, so it would lend its name to every stripped function after it.
    """
    with (
        open(source, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        open(target, "wb") as copy,
    ):
        first_rule = text.find(b"\nSTACK ")
        end = len(text) if first_rule < 0 else first_rule + 1
        for start in range(0, end, _CHUNK_BYTES):
            copy.write(text[start : min(start + _CHUNK_BYTES, end)])
        if text[:13].lower() == b"module linux ":
            copy.writelines(b"\nPUBLIC %x 0 <unknown>" % address for address in _export_ends(text))
        copy.write(b"\n")


def _export_ends(text: mmap.mmap) -> Iterator[int]:
    """Each ends where an unwind range next begins or ends, or else at the next symbol."""
    starts = {int(match[1], 16) for match in _PUBLIC.finditer(text)}
    edges = {*starts, max(starts, default=0) + _LAST_EXPORT_BYTES}
    if starts:
        for match in _UNWIND_RANGE.finditer(text):
            start, size = int(match[1], 16), int(match[2], 16)
            edges.update((start, start + size))
    ordered = sorted(edges)
    ends = (ordered[bisect_right(ordered, start)] for start in starts)
    return (end for end in ends if end not in starts)
