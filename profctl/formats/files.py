"""Every format by its name, and the files that profiles are read from and written to."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Protocol

from isal.igzip import GzipFile

from profctl.formats.reading import GZIP_MAGIC, JSLB_MAGIC, SIMPLEPERF_MAGIC, Source
from profctl.profile.model import Profile
from profctl.remarks import Remarks
from profctl.system.files import atomic_write
from profctl.system.privilege import give_to_caller

# Modules of this package, imported when used.
READERS = {name: f"{name}.reader" for name in ("gecko", "processed", "simpleperf", "spool")}
WRITERS = {name: name for name in ("collapsed", "pprof", "speedscope")}
WRITERS |= {"gecko": "gecko.writer", "trace-event": "trace_event"}
# These write only what their own reader read.
WRITERS |= {"processed": "processed.writer", "simpleperf": "simpleperf.reader"}


class FormatReader(Protocol):
    def read(self, source: Source) -> Profile: ...


class FormatWriter(Protocol):
    def write(self, profile: Profile) -> Iterator[bytes | memoryview]: ...


def load(path: Path, remarks: Remarks, format_name: str | None = None) -> Profile:
    return read(Source(path, remarks), format_name)


def read(source: Source, format_name: str | None = None) -> Profile:
    """A file's format is known by its contents."""
    module = READERS[format_name or _format_of(source.data)]
    reader: FormatReader = import_module(f"{__package__}.{module}")
    return reader.read(source)


def _format_of(data: bytearray) -> str:
    if data.startswith(SIMPLEPERF_MAGIC):
        return "simpleperf"
    key, at = b'"preprocessedProfileVersion"', 0
    while (at := data.find(key, at) + 1) > 0:
        if data[at - 1 + len(key) : at + 100].lstrip().startswith(b":"):
            return "processed"
    return "processed" if data.startswith(JSLB_MAGIC) else "gecko"


def encode(profile: Profile, format_name: str | None = None) -> Iterator[bytes | memoryview]:
    """By default, in the format that it was read from."""
    module = WRITERS[format_name or profile.format_name]
    writer: FormatWriter = import_module(f"{__package__}.{module}")
    return writer.write(profile)


def save(profile: Profile, path: Path, force: bool = False) -> None:
    write_file(path, encode(profile), force)


def write_file(path: Path, contents: Iterable[bytes | memoryview], force: bool) -> int:
    """With mode 0600, and gzipped if the name ends in .gz, unless it is already.

    Returns the size before that. Under sudo, the file belongs to the user who called it.
    """
    rest = iter(contents)
    first = next(rest, b"")
    packs = path.suffix.lower() == ".gz" and first[:2] != GZIP_MAGIC
    with atomic_write(path, force) as file:
        with GzipFile("", "wb", 2, file, 0) if packs else nullcontext(file) as sink:
            size = sink.write(first) + sum(map(sink.write, rest))
    give_to_caller(path)
    return size
