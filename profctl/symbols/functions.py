"""Where a stripped library's functions begin and end, from its unwind table."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from profctl.symbols.cfi.cursor import Unreadable
from profctl.symbols.cfi.eh_frame import FrameTable
from profctl.symbols.cfi.elf import Elf


def group_by_function(binary: Path, addresses: Sequence[int]) -> dict[int, list[int]]:
    """`addresses`, which are sorted, by the start of the function that each is in."""
    groups: dict[int, list[int]] = defaultdict(list)
    with suppress(OSError, Unreadable), open(binary, "rb") as file:

        def read(position: int, size: int) -> bytes:
            file.seek(position)
            return file.read(size)

        elf = Elf(read)
        table, entry = FrameTable(elf), None
        for address in addresses:
            if entry is None or elf.base + address >= entry.end:
                entry = table.entry(elf.base + address)
            if entry:
                groups[entry.start - elf.base].append(address)
    return groups
