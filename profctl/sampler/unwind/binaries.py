"""Finding the very binary that a process mapped, even if its path now leads elsewhere.

An update may have replaced the file, or the process may be in a container. So each way to the file
is tried, and counts only if it leads to the mapped inode. Failing that, the image is read from the
process's memory. Each binary gets a number, by which the spool's frames refer to it.
"""

import contextlib
import os
import stat
import weakref
from collections.abc import Callable
from functools import cached_property

from profctl.symbols.cfi.cursor import Unreadable
from profctl.symbols.cfi.table import DebugFrameTable, Fde, FrameTable
from profctl.symbols.elf import Elf, file_checksum
from profctl.system import procfs
from profctl.system.procfs import Mapping

VDSO = b"[vdso]"
_MOST_OPEN = 400
_MOST_BINARIES = (1 << 16) - 1  # what a frame has room for


class Binary:
    def __init__(self, elf: Elf, path: str, number: int) -> None:
        self.elf = elf
        self.path = path
        self.number = number
        self.text_hash = b"" if elf.build_id else elf.text_hash()

    def entry(self, address: int) -> Fde | None:
        found = self._frames.entry(address)
        return found if found or not self._debug_frames else self._debug_frames.entry(address)

    @cached_property
    def _frames(self) -> FrameTable:
        return FrameTable(self.elf)

    @cached_property
    def _debug_frames(self) -> FrameTable | None:
        """In the file itself, or in the one that its debug information was moved to."""
        if ".debug_frame" in self.elf.sections:
            return DebugFrameTable(self.elf)
        build_id, link = self.elf.build_id, self.elf.debug_link
        if not (build_id or link):
            return None
        from profctl.symbols.search_paths import debug_files

        for path in debug_files(self.path, build_id.hex(), link):
            with contextlib.suppress(OSError, Unreadable), open(path, "rb") as file:
                other = Elf.from_file(file)
                if other.build_id != build_id:
                    continue
                if build_id or (link and file_checksum(file) == link[1]):
                    return DebugFrameTable(other)
        return None


class Binaries:
    """Shares each file between the processes that map it."""

    def __init__(self) -> None:
        self.on_open: Callable[[int, Mapping], None] = lambda task, mapping: None
        self._open: dict[tuple[int, int, bytes], Binary] = {}
        self._numbers: dict[tuple[str, bytes], int] = {}

    def find(self, task: int, mapping: Mapping) -> Binary | None:
        key = (mapping.device, mapping.inode, mapping.path)
        if key in self._open:
            return self._open[key]
        if mapping.path == VDSO:  # the kernel gives every process the same one
            own = next((m for m in procfs.code_mappings(os.getpid()) if m.path == VDSO), None)
            elf = own and _in_memory(os.getpid(), own.start)
        elif not mapping.inode:
            return None
        elif not (elf := _on_disk(task, mapping)):
            # Not shared, since it can be read only while this process lives.
            return self._numbered(_loaded_copy(task, mapping), mapping)
        self.on_open(task, mapping)
        if binary := self._numbered(elf, mapping):
            if len(self._open) >= _MOST_OPEN:
                self._open.clear()
            self._open[key] = binary
        return binary

    def _numbered(self, elf: Elf | None, mapping: Mapping) -> Binary | None:
        if elf is None or len(self._numbers) >= _MOST_BINARIES:
            return None
        path = mapping.path.removesuffix(b" (deleted)").decode(errors="replace")
        identity = (path, elf.build_id or str(mapping.inode).encode())
        return Binary(elf, path, self._numbers.setdefault(identity, len(self._numbers) + 1))


def open_mapped(task: int, mapping: Mapping) -> int | None:
    """A descriptor for the very file that is mapped."""
    here = f"/proc/{task}".encode()
    candidates = (
        (here + b"/root" + mapping.path, os.O_NOFOLLOW),  # the kernel's paths hold no links
        (mapping.path, os.O_NOFOLLOW),
        (here + b"/exe", 0),
        (here + f"/map_files/{mapping.start:x}-{mapping.end:x}".encode(), 0),
    )
    for path, flags in candidates:
        # The target's user chose this path, so look before opening: it could be a device or a FIFO.
        with contextlib.suppress(OSError):
            handle = os.open(path, os.O_PATH | flags)
            try:
                found = os.fstat(handle)
                if found.st_ino == mapping.inode and stat.S_ISREG(found.st_mode):
                    return os.open(f"/proc/self/fd/{handle}", os.O_RDONLY)
            finally:
                os.close(handle)
    return None


def _on_disk(task: int, mapping: Mapping) -> Elf | None:
    if (file := open_mapped(task, mapping)) is None:
        return None

    def read(position: int, size: int) -> bytes:
        return os.pread(file, size, position)  # a map would raise SIGBUS if the file shrank

    weakref.finalize(read, os.close, file)
    with contextlib.suppress(Unreadable):
        return Elf(read)
    return None


def _loaded_copy(task: int, mapping: Mapping) -> Elf | None:
    """The image in memory, which holds `.eh_frame` too."""
    start = procfs.image_start(task, mapping)
    return None if start is None else _in_memory(task, start)


def _in_memory(task: int, start: int) -> Elf | None:
    try:
        return Elf(lambda position, size: procfs.memory(task, start + position, size), loaded=True)
    except Unreadable:
        return None
