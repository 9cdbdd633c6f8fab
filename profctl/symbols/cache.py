"""Symbol files kept between runs. The least recently used go first."""

import glob
import io
import os
import shutil
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import platformdirs

from profctl.errors import ProfctlError
from profctl.profile.libraries import Library
from profctl.settings.units import parse_bytes
from profctl.symbols.symbol import Symbol
from profctl.system.files import atomic_write

DEFAULT_LIMIT = "4GiB"
LIMIT_VARIABLE = "PROFCTL_SYMBOL_CACHE_LIMIT"
_ABANDONED_AFTER = 86400  # seconds; a younger partial file may be another run's download


class SymbolCache:
    def __init__(self, limit: int | None = None) -> None:
        self.folder = platformdirs.user_cache_path("profctl", appauthor=False) / "symbols-v1"
        self._limit = limit

    @property
    def limit(self) -> int:
        return self._limit or parse_bytes(
            os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT, LIMIT_VARIABLE
        )

    def path(self, library: Library, kind: str) -> Path:
        return self.folder / f"{library.debug_name[:100]}-{library.breakpad_id}.{kind}"

    def index_path(self, library: Library, origin: str) -> Path:
        return self.path(library, f"{zlib.crc32(os.fsencode(origin)):08x}.symcache")

    def files(self, library: Library, *endings: str) -> list[Path]:
        """All that are kept for a library, or those with these endings."""
        found = sorted(self.folder.glob(glob.escape(self.path(library, "").name) + "*"))
        return [path for path in found if not endings or path.suffix in endings]

    def answers(self, library: Library, addresses: Iterable[int]) -> dict[int, Symbol]:
        """What a symbolication server once said of these."""
        known = self._answers(library)
        return {address: known[address] for address in addresses if address in known}

    def keep_answers(self, library: Library, symbols: dict[int, Symbol]) -> None:
        data = msgspec.msgpack.encode(self._answers(library) | symbols)
        with suppress(OSError, ProfctlError):  # it only saves time
            self.store(self.path(library, "answers"), io.BytesIO(data))

    def _answers(self, library: Library) -> dict[int, Symbol]:
        path = self.path(library, "answers")
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.msgpack.decode(path.read_bytes(), type=dict[int, Symbol])
        return {}

    def create(self) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder

    def store(self, path: Path, contents: BinaryIO) -> None:
        self.create()
        with atomic_write(path, durable=False) as file:
            shutil.copyfileobj(contents, file)
        self.trim()

    def mark_used(self, path: Path) -> None:
        with suppress(OSError):
            os.utime(path)

    def forget(self, path: Path) -> None:
        with suppress(OSError):
            path.unlink()

    def trim(self) -> None:
        """Keep the most recently used files that fit, and delete abandoned partial ones."""
        files = []
        for path in self.folder.glob("*"):
            with suppress(OSError):  # another run may be trimming too
                status = path.stat()
                is_partial = path.name.startswith((".work-", ".profctl-"))
                if not is_partial:
                    files.append((status.st_mtime, status.st_size, path))
                elif status.st_mtime < time.time() - _ABANDONED_AFTER:
                    if path.is_dir():
                        shutil.rmtree(path)
                    else:
                        path.unlink()
        room = self.limit
        for _, size, path in sorted(files, reverse=True):
            if size <= room:
                room -= size
            else:
                self.forget(path)
