"""The names that `samply record --unstable-presymbolicate` saves beside its profile.

The file also has lines and inlined calls, but only those of the first address that samply met in
each function. They would be wrong for the function's other addresses, so only names are taken.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.symbols.lookup import Lookup
from profctl.symbols.symbol import PLACEHOLDER, SourceLocation, Symbol

ENDING = ".syms.json"
_Index = Annotated[int, msgspec.Meta(ge=0)]


class Sidecar(NamedTuple):
    path: Path
    read_bytes: Callable[[], bytes]  # it may be in an archive


class _Function(msgspec.Struct):
    rva: int
    symbol: _Index  # into the string table
    size: int | None = None


class _Library(msgspec.Struct):
    debug_id: str
    symbol_table: list[_Function]
    known_addresses: list[tuple[int, _Index]]  # an address, and its row of the symbol table


class _File(msgspec.Struct):
    string_table: list[str]
    data: list[_Library]


def add_names(sidecar: Sidecar, lookups: list[Lookup], remarks: Remarks) -> None:
    """For the addresses that have none yet, in libraries of the same build."""
    lookups = [lookup for lookup in lookups if lookup.unnamed]
    if not lookups:
        return
    path = sidecar.path
    try:
        by_build = _parse(sidecar.read_bytes())
    except (
        OSError,
        BadInput,
        msgspec.DecodeError,
        UnicodeError,
        RecursionError,
        IndexError,
    ) as error:
        remarks.warn(f"No names from {path}: it cannot be read ({error}).")
        return
    for lookup in lookups:
        known = by_build.get(lookup.library.breakpad_id, {})
        lookup.add({each: known[each] for each in lookup.unnamed if each in known}, str(path))


def _parse(data: bytes) -> dict[str, dict[int, Symbol]]:
    """By a library's Breakpad id, and then by address."""
    file = msgspec.json.decode(data.decode("utf-8-sig"), type=_File)
    found: dict[str, dict[int, Symbol]] = {}
    for library in file.data:
        # A UUID, and then an age unless that is 0.
        breakpad_id = library.debug_id.replace("-", "").upper().ljust(33, "0")
        symbols = found.setdefault(breakpad_id, {})
        for address, row in library.known_addresses:
            function = library.symbol_table[row]
            name = file.string_table[function.symbol]
            if not PLACEHOLDER.fullmatch(name):
                symbols[address] = Symbol(SourceLocation(name), function.rva, function.size)
    return found
