"""Every format by its name, and the files that profiles are read from and written to."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Protocol

from profctl.profile.model import Profile
from profctl.remarks import Remarks
from profctl.system.files import atomic_write

# Modules of this package, imported when used.
READERS = {"gecko": "gecko.reader", "spool": "spool.reader"}
WRITERS = {"gecko": "gecko.writer", "collapsed": "collapsed", "trace-event": "trace_event"}


class FormatReader(Protocol):
    def read(self, path: Path, remarks: Remarks) -> Profile: ...


class FormatWriter(Protocol):
    def write(self, profile: Profile) -> Iterator[bytes | memoryview]: ...


def load(path: Path, remarks: Remarks, format_name: str = "gecko") -> Profile:
    reader: FormatReader = import_module(f"{__package__}.{READERS[format_name]}")
    return reader.read(path, remarks)


def encode(profile: Profile, format_name: str = "gecko") -> Iterator[bytes | memoryview]:
    writer: FormatWriter = import_module(f"{__package__}.{WRITERS[format_name]}")
    return writer.write(profile)


def save(profile: Profile, path: Path, force: bool = False) -> None:
    write_file(path, encode(profile), force)


def write_file(path: Path, contents: Iterable[bytes | memoryview], force: bool) -> int:
    """With mode 0600, and gzipped if the name ends in .gz. Returns the size before that."""
    from isal.igzip import GzipFile

    with atomic_write(path, force) as file:
        packed = path.suffix.lower() == ".gz"
        with GzipFile("", "wb", 2, file, 0) if packed else nullcontext(file) as sink:
            return sum(map(sink.write, contents))
