"""The search for one library's addresses, and the best that it has found for each."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from profctl.profile.libraries import Library
from profctl.symbols.cfi.cursor import Unreadable
from profctl.symbols.cfi.table import FrameTable
from profctl.symbols.elf import Elf
from profctl.symbols.symbol import Symbol

_COMPLETE_SHARE = 0.9  # a file that gives lines to this share has all the debug information


@dataclass
class Lookup:
    library: Library
    wanted: list[int]  # sorted: the addresses that have no line yet
    symbols: dict[int, Symbol] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    is_complete: bool = False  # no server could know more
    binary: Path | None = None  # the library itself, if it is here

    @property
    def is_done(self) -> bool:
        return self.is_complete or not self.wanted

    @property
    def unnamed(self) -> list[int]:
        return [address for address in self.wanted if address not in self.symbols]

    def add(self, symbols: dict[int, Symbol], source: str) -> None:
        """A name with a line is better than one with a size, and that is better than a bare one."""
        for address, new in symbols.items():
            old = self.symbols.get(address)
            if old and _rank(old) >= _rank(new):
                continue
            if old and old.size and old.start == new.start:  # DWARF has `__GI___poll` for `poll`
                location = replace(new.location, function=old.location.function)
                new = replace(new, location=location, size=old.size)
            self.symbols[address] = new
            if source not in self.sources:
                self.sources.append(source)
        known = self.symbols
        left = [each for each in self.wanted if each not in known or not known[each].has_lines]
        self.is_complete |= len(left) <= (1 - _COMPLETE_SHARE) * len(self.wanted)
        self.wanted = left

    def unnamed_functions(self) -> dict[int, list[int]]:
        """The addresses without a name, by the start of the function that they are in.

        It reads the unwind table, which a stripped library still has.
        """
        if self.binary and (unnamed := self.unnamed):
            with suppress(OSError, Unreadable), open(self.binary, "rb") as file:
                return FrameTable(Elf.from_file(file)).by_function(unnamed)
        return {}


def _rank(symbol: Symbol) -> int:
    if symbol.has_lines:
        return 2
    return 0 if symbol.size is None else 1
