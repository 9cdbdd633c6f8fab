"""Symbol files kept between runs. The least recently used go first."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from profctl.profile.libraries import Library
from profctl.settings.units import parse_bytes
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

    def create(self) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder

    def store(self, library: Library, kind: str, contents: BinaryIO) -> None:
        self.create()
        with atomic_write(self.path(library, kind)) as file:
            shutil.copyfileobj(contents, file)
        self.trim()

    def mark_used(self, path: Path) -> None:
        with suppress(OSError):
            os.utime(path)

    def forget(self, path: Path) -> None:
        with suppress(OSError):
            path.unlink()

    def trim(self) -> None:
        files = []
        for path in self.folder.glob("*"):
            with suppress(OSError):  # another run may be trimming too
                status = path.stat()
                if not path.name.startswith((".work-", ".profctl-")):
                    files.append((status.st_mtime, status.st_size, path))
                elif status.st_mtime < time.time() - _ABANDONED_AFTER:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        room = self.limit
        for _, size, path in sorted(files, reverse=True):
            if size <= room:
                room -= size
            else:
                self.forget(path)
