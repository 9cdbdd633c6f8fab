"""Where the stubs of a procedure linkage table lead. Few linkers give them symbols.

A stub jumps through a slot of the global offset table. Decoding that jump gives the slot's address,
and the relocation that fills the slot says which function it is for.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from profctl.symbols.elf import Elf, Section, align_down

_EM_X86_64, _EM_AARCH64 = 62, 183
_SHT_RELA = 4
_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_JUMP_BY_SLOT = re.compile(rb"\xff\x25(....)", re.DOTALL)  # jmp *distance(%rip)
# aarch64's instructions, each with the mask that takes out its immediate operand.
_ADRP_X16, _ADRP_MASK = 0x9000_0010, 0x9F00_001F
_LDR_X17, _LDR_MASK = 0xF940_0211, 0xFFC0_03FF
_BTI = 0xD503_245F
_PAGE = 4096


class Stub(NamedTuple):
    start: int
    size: int
    symbol: int  # an index into .dynsym, or 0 if the stub leads to an IFUNC
    resolver: int  # the address of that IFUNC


def stubs(elf: Elf, addresses: Sequence[int]) -> dict[int, Stub]:
    """For those of `addresses` that are in one. All count from the library's base."""
    decode = {_EM_X86_64: _x86_64_stubs, _EM_AARCH64: _aarch64_stubs}.get(elf.machine)
    found: dict[int, tuple[int, int, int]] = {}  # the stub's start, size and slot
    for name in _SECTIONS:
        section = elf.sections.get(name)
        if decode is None or section is None:
            continue
        first = section.address - elf.base
        inside = [address for address in addresses if first <= address < first + section.size]
        if not inside:
            continue
        decoded = list(decode(elf.contents(name), section))
        ends = [*(start for start, _ in decoded[1:]), section.size]
        for (start, slot), end in zip(decoded, ends, strict=False):
            for address in inside:
                if start <= address - first < end:
                    found[address] = (first + start, end - start, slot)
    targets = _relocation_targets(elf, {slot for _, _, slot in found.values()}) if found else {}
    return {
        address: Stub(start, size, *targets[slot])
        for address, (start, size, slot) in found.items()
        if slot in targets
    }


def _relocation_targets(elf: Elf, slots: set[int]) -> dict[int, tuple[int, int]]:
    """For each slot, the last two fields of a `Stub`."""
    return {
        slot: (info >> 32, addend - elf.base)
        for section in elf.headers
        if section.kind == _SHT_RELA
        for slot, info, addend in elf.rows(section, "QQq")
        if slot in slots
    }


def _x86_64_stubs(code: bytes, section: Section) -> Iterator[tuple[int, int]]:
    """Each stub's offset, and the slot that it jumps through. A stub has 8 or 16 bytes."""
    previous = None
    for jump in _JUMP_BY_SLOT.finditer(code):
        start = align_down(jump.start(), 16)
        if start == previous:  # a second jump within 16 bytes, so these stubs have 8
            start = align_down(jump.start(), 8)
        distance = int.from_bytes(jump[1], "little", signed=True)
        yield start, section.address + jump.end() + distance
        previous = start


def _aarch64_stubs(code: bytes, section: Section) -> Iterator[tuple[int, int]]:
    """The same. `adrp` gives the slot's page, and the `ldr` after it the place in that page."""
    count = len(code) // 4
    instructions = struct.unpack_from(f"<{count}I", code)
    for index, (adrp, ldr) in enumerate(pairwise(instructions)):
        if adrp & _ADRP_MASK != _ADRP_X16 or ldr & _LDR_MASK != _LDR_X17:
            continue
        high, low = (adrp >> 5) & 0x7FFFF, (adrp >> 29) & 3
        pages = (high << 2) | low
        if pages >= 1 << 20:  # a signed number of 21 bits
            pages -= 1 << 21
        page = align_down(section.address + 4 * index, _PAGE) + pages * _PAGE
        slot = page + ((ldr >> 10) & 0xFFF) * 8
        first = index - 1 if instructions[index - 1] == _BTI else index
        yield 4 * first, slot
