"""Names from an ELF file's symbol tables.

`symbolic` reads these too, but only along with all the DWARF, which for libxul takes minutes,
and it stretches a symbol without a size over any stripped code after it.

An address is tried in three ways, the surest first: inside a function whose symbol has a size,
inside a stub of the procedure linkage table, and after a symbol that has no size.
"""

import io
import lzma
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from profctl.symbols import plt
from profctl.symbols.cfi.table import FrameTable
from profctl.symbols.demangle import demangle
from profctl.symbols.elf import Elf, Section
from profctl.symbols.symbol import SourceLocation, Symbol

_STT_NOTYPE, _STT_FUNC, _STT_GNU_IFUNC = 0, 2, 10
_FUNCTION_TYPES = (_STT_FUNC, _STT_GNU_IFUNC)
_SHF_EXECINSTR = 4
_EM_ARM = 40
_MAX_MINI_DEBUG_BYTES = 256 << 20


def lookup(elf: Elf, addresses: Sequence[int]) -> dict[int, Symbol]:
    """The functions that contain `addresses`, which are sorted."""
    found: dict[int, Symbol] = {}
    tables = list(_tables(elf))
    for table in tables:
        found |= table.covering([address for address in addresses if address not in found])
    found |= _stubs(elf, [address for address in addresses if address not in found], tables)
    for table in (each for each in tables if each.has_locals):
        found |= table.preceding([address for address in addresses if address not in found])
    return found


def _tables(elf: Elf) -> Iterator["_SymbolTable"]:
    yield from (_SymbolTable(elf, name) for name in (".dynsym", ".symtab") if name in elf.sections)
    if packed := elf.contents(".gnu_debugdata"):  # Fedora's and Android's MiniDebugInfo
        text = lzma.LZMADecompressor().decompress(packed, _MAX_MINI_DEBUG_BYTES)
        yield _SymbolTable(Elf.from_file(io.BytesIO(text)), ".symtab")


def _stubs(elf: Elf, addresses: list[int], tables: list["_SymbolTable"]) -> dict[int, Symbol]:
    found = {}
    for address, stub in plt.stubs(elf, addresses).items():
        if stub.symbol:
            name = tables[0].name_at(stub.symbol)
        else:  # it leads to whatever an IFUNC of this file chose
            chosen = (table.covering([stub.resolver]).get(stub.resolver) for table in tables)
            name = next((symbol.location.function for symbol in chosen if symbol), "")
        if name:
            found[address] = Symbol(SourceLocation(f"{name}@plt"), stub.start, stub.size)
    return found


class _SymbolTable:
    def __init__(self, elf: Elf, name: str) -> None:
        self._elf, self._section, self.has_locals = elf, elf.sections[name], name == ".symtab"
        self._names: Section = elf.headers[self._section.link]

    def covering(self, addresses: list[int]) -> dict[int, Symbol]:
        """For the addresses that are inside a function with a size."""
        if not addresses:
            return {}
        aliases: dict[int, list[tuple[int, int, int]]] = {}
        for name, kind, _, start, size in self._entries():
            if size and kind in _FUNCTION_TYPES:
                index = bisect_left(addresses, start)
                while index < len(addresses) and addresses[index] < start + size:
                    aliases.setdefault(addresses[index], []).append((name, start, size))
                    index += 1
        # Many addresses share their aliases, and a name is costly to read and demangle.
        best = {each: self._best(each) for each in set(map(tuple, aliases.values()))}
        return {address: best[tuple(each)] for address, each in aliases.items()}

    def preceding(self, addresses: list[int]) -> dict[int, Symbol]:
        """Assembly may give a function no size. It then lasts until anything else begins."""
        if not addresses:
            return {}
        headers, found = self._elf.headers, {}
        code = {number for number, header in enumerate(headers) if header.flags & _SHF_EXECINSTR}
        symbols = sorted(
            (start, size, kind, name, number)
            for name, kind, number, start, size in self._entries()
            if number in code
            and (kind in _FUNCTION_TYPES or (kind == _STT_NOTYPE and self._name(name)))
        )
        # The unwind table shows where a stripped function begins, which ends the symbol before it.
        by_function = FrameTable(self._elf).by_function(addresses)
        begins = {address: start for start, inside in by_function.items() for address in inside}
        for address in addresses:
            if index := bisect_right(symbols, address, key=lambda symbol: symbol[0]):
                start, size, _, name, number = symbols[index - 1]
                end = headers[number].address + headers[number].size - self._elf.base
                is_inside = address < (start + size if size else end)
                if is_inside and begins.get(address, start) <= start:
                    found[address] = Symbol(SourceLocation(self._name(name)), start)
        return found

    def name_at(self, index: int) -> str:
        size = 24 if self._elf.is_64_bit else 16
        entry = self._section._replace(offset=self._section.offset + index * size, size=4)
        return self._name(next(self._elf.rows(entry, "I"))[0])

    def _name(self, offset: int) -> str:
        """Empty for the assembler's own marks."""
        name = self._elf.string(self._names, offset)
        return "" if name.startswith(("$", ".L")) else demangle(name)

    def _entries(self) -> Iterator[tuple[int, int, int, int, int]]:
        """Of what the file defines: name offset, type, section, address and size."""
        elf, base = self._elf, self._elf.base
        mask = ~1 if elf.machine == _EM_ARM else ~0  # there, the low bit marks Thumb code
        if elf.is_64_bit:
            rows = elf.rows(self._section, "IBxHQQ")
        else:
            rows = (
                (name, info, section, value, size)
                for name, value, size, info, section in elf.rows(self._section, "IIIBxH")
            )
        return (
            (name, info & 0xF, section, (value & mask) - base, size)
            for name, info, section, value, size in rows
            if section  # 0 for a symbol that another file defines
        )

    def _best(self, aliases: Sequence[tuple[int, int, int]]) -> Symbol:
        """The tightest fit, under its plainest name: `poll` rather than `__GI___poll`."""
        symbols = [
            Symbol(SourceLocation(self._name(name)), start, size) for name, start, size in aliases
        ]
        return min(
            symbols,
            key=lambda s: (s.size, s.location.function.startswith("_"), len(s.location.function)),
        )
