"""The file that a signalled Firefox writes, in a folder that belongs to its user.

Firefox would create it with mode 0644, so other users could read the URLs in it. But it keeps the
mode of a file that is already there. So before each of Firefox's writes, profctl puts an empty
file with mode 0600 in that place. An empty file therefore means that nothing was written.
"""

import contextlib
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from profctl.system.files import atomic_write
from profctl.system.owner import Owner, acting_as


@dataclass(frozen=True)
class SignalDump:
    """Firefox writes the parent alone, then truncates the file and writes every process."""

    path: Path
    owner: Owner | None
    tag: str  # unique to the recording

    @property
    def older(self) -> Path:
        """Where a file that already had the name waits."""
        return self.path.with_suffix(f".before-{self.tag}.json")

    @property
    def first_write(self) -> Path:
        return self.path.with_suffix(f".first-{self.tag}.json")

    def make_way(self) -> None:
        with acting_as(self.owner):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        self._rename(self.path, self.older)

    def make_private(self) -> None:
        """Create the file for Firefox's next write, or restrict it if that write has begun."""
        with acting_as(self.owner):
            flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(self.path, flags, 0o600)
            with contextlib.suppress(OSError):  # some file systems, such as FAT, have no modes
                os.fchmod(descriptor, 0o600)
            os.close(descriptor)

    def keep_first_write(self) -> None:
        """Firefox goes on writing to the renamed file, and cannot truncate it afterwards."""
        if self._size(self.path) and not self.status(self.first_write):
            self._rename(self.path, self.first_write)
            self.make_private()

    def versions(self) -> list[Path]:
        """Those that Firefox has written to, the best first."""
        return [path for path in (self.path, self.first_write) if self._size(path)]

    def status(self, path: Path) -> os.stat_result | None:
        with contextlib.suppress(OSError), acting_as(self.owner):
            status = path.lstat()
            return status if stat.S_ISREG(status.st_mode) else None
        return None

    def sizes(self) -> list[int]:
        return [self._size(path) for path in self.versions()]

    def _size(self, path: Path) -> int:
        status = self.status(path)
        return status.st_size if status else 0

    def copy(self, source: Path, destination: Path) -> None:
        with acting_as(self.owner):
            descriptor = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as file, atomic_write(destination) as copy:
            shutil.copyfileobj(file, copy)

    def clear(self, keep: list[Path]) -> None:
        """Leave the folder as it was found, but for `keep`."""
        for path in (self.path, self.first_write):
            if path not in keep and self.status(path):
                with acting_as(self.owner):
                    path.unlink()

    def restore_older(self) -> None:
        self._rename(self.older, self.path)

    def _rename(self, source: Path, destination: Path) -> None:
        with acting_as(self.owner):
            if os.path.lexists(source) and not os.path.lexists(destination):
                source.rename(destination)
