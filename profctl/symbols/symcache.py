"""Breakpad, PDB and dSYM files, through Sentry's `symbolic` and its quick index, the SymCache.

A damaged file raises `symbolic`'s errors.
"""

import mmap
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from symbolic.debuginfo import Archive, id_from_breakpad
from symbolic.symcache import SymCache

from profctl.profile.libraries import Library
from profctl.symbols.demangle import demangle
from profctl.symbols.symbol import Place, Symbol

_PLACEHOLDER = re.compile(r"<(unknown|name omitted|\S+ ELF section)( in .*)?>|\?|")
_PUBLIC = re.compile(rb"\nPUBLIC (?:m )?([0-9a-f]+) ")
_UNWIND_RANGE = re.compile(rb"\nSTACK CFI INIT ([0-9a-f]+) ([0-9a-f]+) ")
_COPY = 1 << 24


def open_index(path: Path) -> Any:
    return SymCache.open(bytes(path))


def build_index(path: Path, library: Library, scratch: Path | None) -> Any:
    """None if `path` has no debug information for this build of `library`."""
    wanted = id_from_breakpad(library.breakpad_id)
    archive = Archive.open(bytes(path))
    for found in archive.iter_objects():
        if found.debug_id != wanted:
            continue
        if found.file_format == "breakpad":
            with tempfile.TemporaryDirectory(prefix=".work-", dir=scratch) as folder:
                bounded = Path(folder, "bounded.sym")
                _bound_exports(path, bounded)
                copy = Archive.open(bytes(bounded))
                return copy.get_object(debug_id=wanted).make_symcache()
        if "debug" in found.features:  # without it there are only exports, which have no size
            return found.make_symcache()
    return None


def lookup_in(index: Any, addresses: Sequence[int]) -> dict[int, Symbol]:
    found = {}
    for address in addresses:
        levels = index.lookup(address) if 0 <= address < 1 << 32 else []
        if levels and not _PLACEHOLDER.fullmatch(levels[-1].symbol):
            *inlined, outer = (
                Place(demangle(level.symbol), level.full_path, level.line or None)
                for level in levels
            )
            found[address] = Symbol(outer, levels[-1].sym_addr, None, tuple(inlined))
    return found


def _bound_exports(source: Path, target: Path) -> None:
    """Copy a Breakpad file without its unwind rules, and with an end to each Linux export.

    A PUBLIC record has no size, so it would lend its name to every stripped function after it.
    The unwind range that starts with it tells where it really ends.
    """
    with (
        open(source, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        open(target, "wb") as copy,
    ):
        end = text.find(b"\nSTACK ") + 1 or len(text)
        for start in range(0, end, _COPY):
            copy.write(text[start : min(start + _COPY, end)])
        if text[:13].lower() == b"module linux ":
            copy.writelines(b"\nPUBLIC %x 0 <unknown>" % address for address in _export_ends(text))
        copy.write(b"\n")


def _export_ends(text: mmap.mmap) -> Iterator[int]:
    sizes = {int(match[1], 16): 1 for match in _PUBLIC.finditer(text)}
    for match in _UNWIND_RANGE.finditer(text) if sizes else ():
        if (start := int(match[1], 16)) in sizes:
            sizes[start] = int(match[2], 16)
    return (start + size for start, size in sizes.items() if start + size not in sizes)
