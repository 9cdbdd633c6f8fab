"""Reads ELF, from a file or from a process's memory.

pyelftools needs section headers, which are not in memory, and costs more to import than a
short recording costs to take. The bytes are another program's, so every size in them is bounded
before it is used. The constants have the names that `elf.h` gives them.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import BinaryIO, NamedTuple

from profctl.symbols.cfi.cursor import Unreadable

Read = Callable[[int, int], bytes]  # position, size; gives less, or nothing, past the end

MAGIC = b"\x7fELF"
_PT_LOAD, _PT_NOTE, _PT_GNU_EH_FRAME = 1, 4, 0x6474E550
_PF_X = 1
_NT_GNU_BUILD_ID = 3
_PAGE = 4096
_SHT_NOBITS, _SHF_COMPRESSED = 8, 0x800
_LARGEST_READ = 256 << 20
_MOST_SEGMENTS = 256


class _FileHeader(NamedTuple):
    machine: int
    entry: int
    segments_offset: int
    sections_offset: int
    segment_size: int  # of one program header
    segment_count: int
    section_size: int  # of one section header
    section_count: int
    section_names_index: int


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


class Section(NamedTuple):
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


def align_down(value: int, boundary: int) -> int:
    return value - value % boundary


def align_up(value: int, boundary: int) -> int:
    return align_down(value + boundary - 1, boundary)


def file_checksum(file: BinaryIO) -> int:
    """What a debug link says of the file that it names."""
    file.seek(0)
    found = 0
    while piece := file.read(1 << 20):
        found = zlib.crc32(piece, found)
    return found


class Elf:
    """`loaded`: `read` counts from the start of the image in memory, not of the file."""

    def __init__(self, read: Read, loaded: bool = False) -> None:
        self._read = read
        self._loaded = loaded
        identity = self._exactly(0, 16)
        if identity[:4] != MAGIC:
            raise Unreadable("not ELF")
        self.is_64_bit = identity[4] == 2
        self._order = ">" if identity[5] == 2 else "<"
        self._word = word = "Q" if self.is_64_bit else "I"
        self._header = header = _FileHeader(*self._unpack(f"2xH4x3{word}6x5H", 16))
        self.machine, self.entry = header.machine, header.entry
        segments = [
            self._segment(header.segments_offset + header.segment_size * index)
            for index in range(min(header.segment_count, _MOST_SEGMENTS))
        ]
        self._loads = [segment for segment in segments if segment.kind == _PT_LOAD]
        if not self._loads:
            raise Unreadable("nothing to load")
        self.base = align_down(self._loads[0].address, _PAGE)
        self.size = max(load.address + load.size for load in self._loads) - self.base
        if not 0 < self.size < 1 << 40:
            raise Unreadable("an impossible size")
        self.frame_index = next((s for s in segments if s.kind == _PT_GNU_EH_FRAME), None)
        notes = [
            self.at(s.address, min(s.file_size, _PAGE)) for s in segments if s.kind == _PT_NOTE
        ]
        self.build_id = next(filter(None, map(self._build_id, notes)), b"")
        # In a file of debug information alone, the segments may hold nothing.
        self.build_id = self.build_id or self._build_id(self.contents(".note.gnu.build-id"))

    @classmethod
    def from_file(cls, file: BinaryIO) -> "Elf":
        def read(position: int, size: int) -> bytes:
            file.seek(position)
            return file.read(size)

        return cls(read)

    def at(self, address: int, size: int) -> bytes:
        """Up to `size` bytes at an address as the linker gave it."""
        for load in self._loads:
            within = address - load.address
            if 0 <= within < load.file_size:
                position = address - self.base if self._loaded else load.offset + within
                return self.read(position, min(size, load.file_size - within))
        return b""

    def code_address(self, offset: int, size: int) -> int:
        """The linker's address for an executable mapping of this part of the file."""
        for load in self._loads:
            overlaps = load.offset < offset + size and offset < load.offset + load.file_size
            if overlaps and load.flags & _PF_X:
                return load.address + offset - load.offset
        raise Unreadable("no code at that offset")

    @cached_property
    def headers(self) -> list[Section]:
        """By their numbers. Only a file has them."""
        return [Section(*fields) for _, *fields in self._raw_headers]

    @cached_property
    def sections(self) -> dict[str, Section]:
        """By name, those that have contents."""
        if self._header.section_names_index >= len(self.headers):
            return {}
        names = self.headers[self._header.section_names_index]
        return {
            self.string(names, name_offset, 64): section
            for (name_offset, *_), section in zip(self._raw_headers, self.headers, strict=True)
            if section.kind != _SHT_NOBITS
        }

    @cached_property
    def _raw_headers(self) -> list[tuple[int, ...]]:
        """For each section, the offset of its name, and then the fields of `Section`."""
        if self._loaded:
            return []
        header, form = self._header, f"II4{self._word}I"
        try:
            return [
                self._unpack(form, header.sections_offset + header.section_size * index)
                for index in range(header.section_count)
            ]
        except Unreadable:
            return []

    def contents(self, name: str) -> bytes:
        """Of a section, unpacked. Empty if there is none, or it cannot be read."""
        section = self.sections.get(name)
        data = self.read(section.offset, section.size) if section else b""
        if not (section and section.flags & _SHF_COMPRESSED):
            return data
        header_size = 24 if self.is_64_bit else 12
        try:
            return zlib.decompressobj().decompress(data[header_size:], _LARGEST_READ)
        except zlib.error:  # such as zstd
            return b""

    def rows(self, section: Section, form: str) -> Iterator[tuple[int, ...]]:
        """The entries of a table, each in `struct`'s `form`."""
        data, entry = self.read(section.offset, section.size), struct.Struct(self._order + form)
        return entry.iter_unpack(memoryview(data)[: len(data) - len(data) % entry.size])

    def string(self, table: Section, offset: int, longest: int = 8192) -> str:
        return (
            self.read(table.offset + offset, longest).partition(b"\0")[0].decode(errors="replace")
        )

    def text_hash(self, padded: bool = False) -> bytes:
        """Breakpad's identifier for a file with no build id: its first page of code, folded.

        Breakpad itself has it `padded`: it reads a short .text to the end of a block.
        """
        code = b""
        if text := self.sections.get(".text"):
            size = align_up(text.size, 16) if padded else text.size
            code = self.read(text.offset, min(size, _PAGE))
        folded = 0
        for start in range(0, len(code), 16):
            folded ^= int.from_bytes(code[start : start + 16], "little")
        return folded.to_bytes(16, "little")

    @property
    def debug_link(self) -> tuple[str, int] | None:
        """The name of its file of debug information, and that file's checksum."""
        link = self.contents(".gnu_debuglink")
        if len(link) <= 4:
            return None
        checksum: int = struct.unpack(f"{self._order}I", link[-4:])[0]
        return link.partition(b"\0")[0].decode(errors="replace"), checksum

    def _segment(self, position: int) -> Segment:
        if self.is_64_bit:
            return Segment(*self._unpack("IIQQ8xQQ", position))
        kind, offset, address, file_size, size, flags = self._unpack("III4xIII", position)
        return Segment(kind, flags, offset, address, file_size, size)

    def _build_id(self, notes: bytes) -> bytes:
        position = 0
        while position + 12 <= len(notes):
            name_size, size, kind = struct.unpack_from(f"{self._order}III", notes, position)
            contents = position + 12 + align_up(name_size, 4)
            if kind == _NT_GNU_BUILD_ID and notes[position + 12 : contents] == b"GNU\0":
                return notes[contents : contents + size]
            position = contents + align_up(size, 4)
        return b""

    def _unpack(self, form: str, position: int) -> tuple[int, ...]:
        form = self._order + form
        return struct.unpack(form, self._exactly(position, struct.calcsize(form)))

    def _exactly(self, position: int, size: int) -> bytes:
        data = self.read(position, size)
        if len(data) < size:
            raise Unreadable("the file ends early")
        return data

    def read(self, position: int, size: int) -> bytes:
        if not (0 <= position < 1 << 62 and 0 < size <= _LARGEST_READ):
            return b""
        try:
            return self._read(position, size)
        except OSError:
            return b""
