"""Keeps the target's libraries open, as an update or a new build may replace them on the disk.

Frames get their names only when the recording is saved. A library that is no longer at its path
by then is copied from the open file into the spool's folder.
"""

import contextlib
import logging
import os
import resource
import shutil
import threading
from pathlib import Path

from profctl.formats.spool.files import PINNED, open_private
from profctl.sampler.tracks import Tracks
from profctl.sampler.unwind.binaries import open_mapped
from profctl.system.procfs import Mapping

_MOST_HELD = 300
_LARGEST = 2 << 30
_SYSTEM = (b"/usr/", b"/lib")
_log = logging.getLogger(__name__)


class OpenLibraries:
    def __init__(self, folder: Path, tracks: Tracks) -> None:
        self._folder, self._tracks = folder / PINNED, tracks
        self._held: dict[tuple[int, bytes], int | None] = {}  # by inode and path
        # Most descriptors must be left for perf's events.
        self._most = min(_MOST_HELD, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 16)
        self._generations: dict[int, int] = {}
        self._copying = threading.Lock()
        tracks.binaries.on_open = self.hold

    def hold(self, task: int, mapping: Mapping) -> None:
        key = mapping.inode, mapping.path.removesuffix(b" (deleted)")
        if mapping.inode and key not in self._held and len(self._held) < self._most:
            self._held[key] = open_mapped(task, mapping)

    def hold_firefoxs(self) -> None:
        """Firefox's own profiler has frames in libraries that the sampler never meets."""
        processes = self._tracks.processes if self._tracks.job.beside_firefox else {}
        before, self._generations = self._generations, {}
        for pid, process in processes.items():
            self._generations[pid] = process.space.generation
            if pid not in before:
                process.space.refresh()
            if before.get(pid) != process.space.generation:
                for mapping in process.space.mappings:
                    self.hold(process.space.task, mapping)

    def keep(self, is_final: bool) -> None:
        """Copy those that naming would not find. `is_final`: that may come much later."""
        roots = [b"", *(b"/proc/%d/root" % pid for pid in list(self._tracks.processes)[:1])]
        for (inode, path), file in self._held.copy().items():
            is_in_place = any(_inode(root + path) == inode for root in roots)
            if file is not None and (
                not is_in_place or (is_final and not path.startswith(_SYSTEM))
            ):
                with self._copying, contextlib.suppress(OSError):  # it costs only names
                    self._copy(
                        file, self._folder / str(inode) / os.path.basename(os.fsdecode(path))
                    )

    def _copy(self, file: int, target: Path) -> None:
        size = os.fstat(file).st_size
        if target.exists() or size > min(
            _LARGEST, shutil.disk_usage(self._folder.parent).free // 4
        ):
            return
        _log.debug("Keeping a copy of %s", target.name)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = target.with_name(".part")
        with open(open_private(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as copy:
            while copy.write(os.pread(file, 1 << 20, copy.tell())):
                pass
        partial.rename(target)


def _inode(path: bytes) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(path).st_ino
    return None
