"""From a file to its contents, held once, with limits on its size.

A profile may be gigabytes, and a small file can be made to cost far more than its size suggests:
by unpacking, or by holding a great many objects, rows or threads. So a file is read in chunks, and
refused as soon as it passes a limit that no real profile comes near.
"""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import webencodings
from isal import igzip, igzip_threaded

from profctl.formats import archives
from profctl.formats.damage import UNEDITED, DamagedProfile, UnreadableFile, truncated
from profctl.remarks import Remarks
from profctl.settings.units import format_bytes

T = TypeVar("T")

JSLB_MAGIC, SIMPLEPERF_MAGIC = b"\xdc\xdfJSLB\x01\x00", b"SIMPLEPERF"
GZIP_MAGIC = b"\x1f\x8b"
MAX_BYTES = 8 << 30
MAX_EXPANSION = 200  # real profiles shrink by 5 to 30 times
MAX_ROWS_PER_BYTE = 20  # of the file as stored
MIN_BYTES_PER_OBJECT = 16  # real profiles have hundreds
MIN_BYTES_PER_THREAD = 32  # of the file as stored; a real one has over 100, even gzipped
_NEVER_REFUSED, _THREADS_NEVER_REFUSED = 2 << 20, 2000
_CHUNK, _PACKED_CHUNK = 1 << 18, 1 << 16  # small enough for the processor's cache

WHAT_IS_READ = (
    "Give a profile saved by profctl, Firefox, the Firefox Profiler, samply or simpleperf."
)
_IF_TRUSTED = "If you trust it, unpack it and give the result."
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, which is read only from a file of its own",
    b"PERFILE2": "a recording by Linux perf",
    b"\x7fELF": "a program or library",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh": "compressed with bzip2",
    GZIP_MAGIC: "gzipped twice",
    b"<": "HTML or XML",
    b"[": "a JSON list, such as a Trace Event file",
}
_UNDECODED = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(
    rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)


codecs.register_error("profctl.mark", lambda error: ("\ud800", getattr(error, "end", 0)))


@dataclass
class Source:
    """A file that is read once, when it is first asked for, so that it may be a pipe."""

    path: Path
    remarks: Remarks
    stored_bytes: int = 0  # before unpacking; known once it is read

    @cached_property
    def data(self) -> bytearray:
        """Unpacked: a binary format as it is, or a JSON object as UTF-8."""
        data, self.stored_bytes = _read(self.path, self.remarks)
        return data

    def json(self, shape: type[T]) -> T:
        """Raises msgspec.ValidationError if it is JSON of another shape."""
        path, data = self.path, self.data
        try:
            return msgspec.json.decode(data, type=shape)
        except RecursionError:
            raise DamagedProfile(
                f"{path} is nested too deeply to be a profile.", UNEDITED
            ) from None
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError as error:
            if repair_escapes(data, path, self.remarks):
                return self.json(shape)
            # It may be cut in a number, or padded with zeros.
            if "truncated" in str(error) or not data[-64:].rstrip().endswith(b"}"):
                raise truncated(path, f"its JSON breaks off after {len(data):,} bytes") from None
            raise DamagedProfile(f"{path} is damaged: {error}.", UNEDITED) from None

    @property
    def most_rows(self) -> int:
        """In one column, or among all the records of a trace."""
        return max(1_000_000, MAX_ROWS_PER_BYTE * self.stored_bytes) if self.data else 0

    def too_many_rows(self) -> DamagedProfile:
        limit = f"{MAX_ROWS_PER_BYTE} rows for each byte of the file"
        return DamagedProfile(f"{self.path} is above the limit of {limit}.", _IF_TRUSTED)

    def check_thread_count(self, count: int) -> None:
        if count > max(_THREADS_NEVER_REFUSED, self.stored_bytes / MIN_BYTES_PER_THREAD):
            raise DamagedProfile(
                f"{self.path} has {count:,} threads and processes, above the limit of one for each "
                f"{MIN_BYTES_PER_THREAD} bytes of the file.",
                UNEDITED,
            )


def read_file(path: Path) -> bytes:
    """For a file that comes with a profile, within the same limits."""
    return bytes(_read(path, Remarks())[0])


def _read(path: Path, remarks: Remarks) -> tuple[bytearray, int]:
    try:
        with (
            _opened(path) as stored,
            igzip_threaded.open(stored) if stored.is_packed else stored as source,
        ):
            chunks = _checked_chunks(path, source, stored)
            return _joined_chunks(path, chunks, remarks), stored.count
    except (EOFError, igzip.isal_zlib.error, igzip.BadGzipFile) as error:
        if isinstance(error, EOFError):
            raise truncated(path, "its gzip data ends early") from None
        raise DamagedProfile(
            f"{path} is damaged: its gzip data is corrupt ({error}).",
            "Copy or download it again, in binary mode.",
        ) from None
    except OSError as error:
        raise UnreadableFile(f"Cannot read {path}: {error.strerror}.", WHAT_IS_READ) from None
    except MemoryError:
        raise UnreadableFile(
            f"{path} does not fit in memory.", "Read it on a larger machine, or record less."
        ) from None


@contextmanager
def _opened(path: Path) -> Iterator["_CountingReader"]:
    if archive := archives.holding(path):
        with archives.open_file(path, archive) as (member, size):
            yield _CountingReader(member, size)
    else:
        with open(path, "rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise _too_large(path)
            yield _CountingReader(file, MAX_BYTES)


def repair_escapes(data: bytearray | memoryview, path: Path, remarks: Remarks) -> bool:
    """Replace each escaped half of a surrogate pair, which JavaScript strings may hold."""
    halves = [match.start(1) for match in _ESCAPE.finditer(data) if match[1]]
    for start in halves:
        data[start : start + 5] = b"ufffd"
    if halves:
        _note_repair(path, remarks)
    return bool(halves)


class _CountingReader(io.RawIOBase):
    """Counts what gzip consumes, which a pipe cannot `tell`."""

    def __init__(self, file: Any, most: int) -> None:
        """It counts no further than `most`, which is what a zip archive stores of its member."""
        self.file, self._most = file, most
        self.count = 0
        self.is_packed = file.peek(2).startswith(GZIP_MAGIC)

    def readinto(self, buffer: Any, /) -> int:
        size: int = self.file.readinto(
            memoryview(buffer)[: _PACKED_CHUNK if self.is_packed else None]
        )
        self.count = min(self.count + size, self._most)
        return size


def _checked_chunks(path: Path, source: Any, stored: _CountingReader) -> Iterator[bytes]:
    total, objects, is_binary = 0, 0, False
    while chunk := source.read(_CHUNK):
        if not total:
            is_binary = chunk.startswith((JSLB_MAGIC, SIMPLEPERF_MAGIC))
        total += len(chunk)
        objects += len(chunk) - len(chunk.replace(b"{", b""))  # much quicker than `count`
        if total > MAX_BYTES:
            raise _too_large(path)
        if total > max(_NEVER_REFUSED, stored.count * MAX_EXPANSION):
            raise DamagedProfile(
                f"{path} unpacks to over {MAX_EXPANSION} times its size, like a gzip bomb.",
                _IF_TRUSTED,
            )
        if not is_binary:
            check_objects(path, objects, total)
        yield chunk


def check_objects(path: Path, objects: int, size: int) -> None:
    if objects * MIN_BYTES_PER_OBJECT > max(_NEVER_REFUSED, size):
        raise DamagedProfile(
            f"{path} is above the limit of one JSON object for each {MIN_BYTES_PER_OBJECT} "
            "bytes, which no real profile comes near.",
            WHAT_IS_READ,
        )


def _joined_chunks(path: Path, chunks: Iterator[bytes], remarks: Remarks) -> bytearray:
    first = next(chunks, b"")
    if first.startswith((JSLB_MAGIC, SIMPLEPERF_MAGIC)):
        data = bytearray(first)
        for chunk in chunks:
            data += chunk
        return data
    decoder = webencodings.IncrementalDecoder("utf-8", errors="profctl.mark")
    text = decoder.decode(first, final=len(first) < _CHUNK)
    _check_start(path, first, text.lstrip(" \t\r\n"))
    data = bytearray()
    while True:
        try:
            data += text.encode()
        except UnicodeEncodeError:
            data += _UNDECODED.sub("\ufffd", text).encode()
            _note_repair(path, remarks)
        if not (chunk := next(chunks, b"")):
            return data
        text = decoder.decode(chunk)


def _check_start(path: Path, first: bytes, text: str) -> None:
    if text.startswith("{"):
        return
    if not text and len(first) < _CHUNK:
        raise DamagedProfile(
            f"{path} is empty.", "If it is still being written, wait; otherwise record it again."
        )
    kinds = (kind for mark, kind in _SIGNATURES.items() if first.lstrip().startswith(mark))
    kind = next(kinds, "not JSON")
    raise DamagedProfile(f"{path} is not a Gecko profile: it is {kind}.", WHAT_IS_READ)


def _note_repair(path: Path, remarks: Remarks) -> None:
    remarks.note(
        f"{path} has text that is not valid UTF-8; U+FFFD stands in for each bad part.",
        topic="bad text",
    )


def _too_large(path: Path) -> DamagedProfile:
    return DamagedProfile(
        f"{path} holds more than the limit of {format_bytes(MAX_BYTES)}.",
        "Record fewer threads, or for a shorter time.",
    )
