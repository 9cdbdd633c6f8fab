"""Finding the unwind table's entry for one address, without parsing the rest.

libxul has hundreds of thousands of entries, and a recording needs few of them. The linker leaves a
sorted index in `.eh_frame_hdr`, which is searched as it lies. Only where that is missing is the
whole table scanned, once, to build one.
"""

import contextlib
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from profctl.symbols.cfi.cursor import Cursor, Unreadable
from profctl.symbols.cfi.rules import Cie, Rule, rule_at
from profctl.symbols.elf import Elf

_SORTED_PAIRS_OF_INT32 = 0x3B
_LARGEST_ENTRY = 1 << 20
_IS_DWARF_64 = 0xFFFF_FFFF
_UNSIGNED_32 = 3  # a pointer's encoding


class Fde(NamedTuple):
    """A frame description entry: how to unwind one function."""

    start: int
    end: int
    cie: Cie
    instructions: Cursor

    def rule(self, address: int) -> Rule | None:
        with contextlib.suppress(Unreadable):
            return rule_at(self.cie, self.instructions, self.start, address)
        return None


class FrameTable:
    """`.eh_frame`, which is loaded with the code."""

    def __init__(self, elf: Elf) -> None:
        self._elf, self._read = elf, elf.at
        self._cies: dict[int, Cie] = {}
        self._origin = 0  # what the next two count from
        self._starts: Sequence[int] = ()  # of the functions, sorted
        self._entries: Sequence[int] = ()  # where each one's FDE is
        self._find_index()

    def entry(self, address: int) -> Fde | None:
        index = bisect_right(self._starts, address - self._origin) - 1
        with contextlib.suppress(Unreadable):
            found = self._fde(self._origin + self._entries[index]) if index >= 0 else None
            if found and found.start <= address < found.end:
                return found
        return None

    def by_function(self, addresses: Sequence[int]) -> dict[int, list[int]]:
        """Sorted addresses by the start of their function. All count from the library's base."""
        groups: dict[int, list[int]] = defaultdict(list)
        base, entry = self._elf.base, None
        for address in addresses:
            if entry is None or base + address >= entry.end:
                entry = self.entry(base + address)
            if entry:
                groups[entry.start - base].append(address)
        return groups

    def _find_index(self) -> None:
        try:
            self._read_index()
        except Unreadable:  # static programs are linked without one
            if section := self._elf.sections.get(".eh_frame"):
                self._build_index(section.address, section.address + section.size)

    def _read_index(self) -> None:
        segment = self._elf.frame_index
        if segment is None:
            raise Unreadable("no .eh_frame_hdr")
        index = Cursor(self._elf.at(segment.address, segment.file_size), segment.address)
        version, frames_encoding, count_encoding, table_encoding = index.take(4)
        if version != 1 or table_encoding != _SORTED_PAIRS_OF_INT32:
            raise Unreadable("an unknown .eh_frame_hdr")
        index.pointer(frames_encoding)
        pairs = memoryview(index.take(8 * max(0, index.pointer(count_encoding)))).cast("i")
        self._origin, self._starts, self._entries = segment.address, pairs[::2], pairs[1::2]

    def _build_index(self, position: int, end: int) -> None:
        found = []
        with contextlib.suppress(Unreadable):
            while position < end:
                with contextlib.suppress(Unreadable):
                    start = self._fde(position).start  # 0 if the linker dropped the function
                    if 0 < start < 1 << 63 and position < 1 << 63:
                        found.append((start, position))
                record = self._record(position)[0]
                position = record.address + len(record.data)
        found.sort()
        self._starts = array("q", (start for start, _ in found))
        self._entries = array("q", (entry for _, entry in found))

    def _record(self, address: int) -> tuple[Cursor, int | None]:
        """An entry after its id, and where its CIE is. A CIE itself has None."""
        head, width = Cursor(self._read(address, 12)), 4
        if (size := head.fixed(4)) == _IS_DWARF_64:
            size, width = head.fixed(8), 8
        if not 4 <= size <= _LARGEST_ENTRY:
            raise Unreadable("not an entry")
        entry = Cursor(self._read(address + head.position, size), address + head.position)
        return entry, self._cie_position(entry, width)

    def _cie_position(self, entry: Cursor, width: int) -> int | None:
        distance = entry.fixed(4)
        return entry.address - distance if distance else None

    def _fde(self, address: int) -> Fde:
        entry, cie_position = self._record(address)
        if cie_position is None:
            raise Unreadable("not an FDE")
        if cie_position not in self._cies:
            self._cies[cie_position] = self._cie(cie_position)
        cie = self._cies[cie_position]
        start = entry.pointer(cie.pointer_encoding)
        size = entry.pointer(cie.pointer_encoding & 0x0F)
        if cie.has_augmentation:
            entry.block()
        return Fde(start, start + size, cie, entry)

    def _cie(self, address: int) -> Cie:
        entry, cie_position = self._record(address)
        if cie_position is not None or (version := entry.byte()) not in (1, 3, 4):
            raise Unreadable("not a CIE")
        letters = bytes(iter(entry.byte, 0))  # the augmentation: a letter for each extra field
        if version == 4:
            entry.take(2)  # the sizes of an address and a segment
        code_factor, data_factor = entry.leb(), entry.leb(signed=True)
        return_register = entry.byte() if version == 1 else entry.leb()
        encoding = 0 if self._elf.is_64_bit else _UNSIGNED_32
        augmented = letters.startswith(b"z")
        if augmented:
            extra = Cursor(entry.block())
            for letter in letters.decode("latin-1"):
                if letter == "R":
                    encoding = extra.byte()
                elif letter == "P":  # the personality routine, which only exceptions need
                    extra.pointer(extra.byte())
                elif letter == "L":  # the encoding of that routine's data
                    extra.byte()
        rest = entry.data[entry.position :]
        signal_frame = b"S" in letters
        return Cie(
            code_factor, data_factor, return_register, encoding, augmented, signal_frame, rest
        )


class DebugFrameTable(FrameTable):
    """`.debug_frame`, which is all that code built without unwind tables has."""

    def _find_index(self) -> None:
        data = self._elf.contents(".debug_frame")
        self._read = lambda address, size: data[address : address + size]
        self._build_index(0, len(data))

    def _cie_position(self, entry: Cursor, width: int) -> int | None:
        position = entry.fixed(width, signed=True)
        return None if position < 0 else position
