"""The spool: numbered, append-only files, each of which can be read without the others.

A file is MAGIC and a version byte, then blocks: a 32-bit length, and zlib-compressed
MessagePack. The first block is a Header and the rest are Chunks. Version 1 differs only in the
threads' activity, which `version_1.py` converts.
"""

import contextlib
import math
import os
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from profctl.errors import ProfctlError
from profctl.formats.spool.records import Chunk, Header

MAGIC = b"profctl spool\n"
VERSION = 2
PINNED = "libraries"  # copies of those that their paths may no longer lead to
_FILES = 8  # the ring drops an eighth at a time
_LARGEST_BLOCK = 64 << 20

T = TypeVar("T")


def open_private(path: Path, flags: int) -> int:
    """A descriptor for a file of the sampler's, never reached through a link."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0), 0o600)


class Writer:
    """Keeps at most the job's buffer, counted before compression, as that is what a profile
    grows with."""

    def __init__(self, folder: Path, header: Header) -> None:
        self._folder = folder
        self._header = header
        self._sizes: deque[int] = deque()  # of the files that are kept
        self._starts: deque[int] = deque()
        self._now = header.started
        self.keep = math.inf  # nanoseconds; what is older may go although there is room
        self._number = 0
        self._file: int | None = None
        self._opening_size = 0

    @property
    def needs_new_file(self) -> bool:
        if self._file is None or self._now - self._starts[-1] > self.keep / 4:
            return True
        added = self._sizes[-1] - self._opening_size
        return added >= max(self._header.job.buffer_bytes // _FILES, self._opening_size)

    def begin_file(self, state: Chunk) -> None:
        """Go on in a new file. `state` describes all that its later chunks may refer to."""
        path = self._path(self._number + 1)
        blocks = [msgspec.msgpack.encode(part) for part in (self._header, state)]
        file = open_private(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND)
        try:
            _write_all(file, MAGIC + bytes([VERSION]) + b"".join(map(_packed, blocks)))
        except OSError:
            os.close(file)
            path.unlink()
            raise
        self._close()
        self._file = file
        self._number += 1
        self._opening_size = sum(map(len, blocks))
        self._sizes.append(self._opening_size)
        self._starts.append(state.start)
        self._drop_oldest()

    def append(self, chunk: Chunk) -> None:
        """After an OSError the file ends there, and a new one is needed."""
        if self._file is None:
            raise OSError("the spool has no open file")
        block, self._now = msgspec.msgpack.encode(chunk), chunk.end
        try:
            _write_all(self._file, _packed(block))
        except OSError:
            self._close()
            raise
        self._sizes[-1] += len(block)
        self._drop_oldest()

    def _drop_oldest(self) -> None:
        # The newest file may have only just begun, so the one before it always stays.
        while len(self._sizes) > 2 and (
            sum(self._sizes) > self._header.job.buffer_bytes
            or self._now - self._starts[1] > self.keep
        ):
            self._path(self._number - len(self._sizes) + 1).unlink(missing_ok=True)
            self._sizes.popleft()
            self._starts.popleft()

    def _close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _path(self, number: int) -> Path:
        return self._folder / f"spool-{number:09}"


def _packed(block: bytes) -> bytes:
    data = zlib.compress(block, 1)
    return len(data).to_bytes(4, "little") + data


def _write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def _read_at(file: int, size: int, position: int) -> bytes:
    os.lseek(file, position, os.SEEK_SET)  # Windows has no pread
    return os.read(file, size)


class Reader:
    """The spool as it was when opened, even if the sampler goes on to add and drop files."""

    def __init__(self, folder: Path) -> None:
        self._files: list[tuple[int, int]] = []  # descriptor, size
        self.version = VERSION
        self.wrapped = False
        self.damaged = False  # a block that is all there could not be read
        for path in sorted(folder.glob("spool-*"), reverse=True):
            try:
                file = open_private(path, os.O_RDONLY)
            except FileNotFoundError:
                break
            self._files.insert(0, (file, os.fstat(file).st_size))
            self.wrapped = path.name != f"spool-{1:09}"
        try:
            self.header = self._read_header(folder)
        except ProfctlError:
            self.close()
            raise

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop()[0])

    def chunks(self) -> Iterator[Chunk]:
        for file, size in self._files:
            blocks = self._blocks(file, size)
            next(blocks, None)
            for block in blocks:
                if (chunk := self.decode(block, Chunk)) is None:
                    break
                yield chunk

    def decode(self, block: bytes | msgspec.Raw, kind: type[T]) -> T | None:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.msgpack.decode(block, type=kind)
        self.damaged = True
        return None

    def _read_header(self, folder: Path) -> Header:
        for file, size in self._files:
            for block in self._blocks(file, size):
                if header := self.decode(block, Header):
                    return header
                break
        for file, _ in self._files:
            opening = _read_at(file, len(MAGIC) + 1, 0)
            if opening[:-1] == MAGIC and opening[-1] not in (1, VERSION):
                raise ProfctlError(
                    f"The spool in {folder} has version {opening[-1]}; this profctl reads "
                    f"up to version {VERSION}.",
                    "Stop the recording with the profctl that started it.",
                )
        raise ProfctlError(f"The sampler left no readable spool in {folder}.", "Record again.")

    def _blocks(self, file: int, size: int) -> Iterator[bytes]:
        position = len(MAGIC) + 1
        opening = _read_at(file, position, 0)
        if opening[:-1] != MAGIC or opening[-1] not in (1, VERSION):
            self.damaged |= size >= position
            return
        self.version = opening[-1]
        while position + 4 <= size:
            length = int.from_bytes(_read_at(file, 4, position), "little")
            position += 4 + length
            if position > size:  # the write that a kill or a full disk interrupted
                return
            inflater = zlib.decompressobj()
            with contextlib.suppress(zlib.error):
                block = inflater.decompress(
                    _read_at(file, length, position - length), _LARGEST_BLOCK
                )
            if not inflater.eof:
                self.damaged = True
                return
            yield block
