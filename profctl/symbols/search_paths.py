"""Where a library's symbols may be on this machine."""

import ctypes
import glob
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import IO

from profctl.profile.libraries import Library, file_name
from profctl.system import procfs

SYSTEM_DEBUG = "usr/lib/debug"
VDSO = "linux-vdso.so.1"
# A profile has this where a path's bytes were not UTF-8. Any name fits that is not ASCII there,
# since a file is used only if it is of the right build.
_REPLACED = re.compile("\ufffd+")


class SearchPaths:
    def __init__(
        self, symbol_dirs: Sequence[Path], roots: Sequence[Path], pinned: Path | None = None
    ) -> None:
        """`pinned` has a folder for each library that the sampler kept a copy of."""
        self._dirs = symbol_dirs
        self._roots = [*roots, None]
        self._pinned = list(pinned.glob("*/*")) if pinned else []

    def candidates(self, library: Library) -> Iterator[Path]:
        """What the user pointed to, then the library itself, then the system's debug files."""
        by_id = f".build-id/{library.code_id[:2]}/{library.code_id[2:]}"
        for folder in self._dirs:
            for name in dict.fromkeys((library.name, library.debug_name)):
                yield from (folder / f"{name}{ending}" for ending in (".sym", "", ".debug", ".dbg"))
                yield folder / f"{name}.dSYM/Contents/Resources/DWARF/{name}"
            yield folder / library.breakpad_path
            yield folder / PurePath(library.breakpad_path).name
            yield folder / library.debug_name / library.breakpad_id / library.debug_name
            if library.code_id:
                yield from (folder / f"{by_id}.debug", folder / by_id)
                yield folder / library.code_id / "debuginfo"  # a debuginfod client's cache
        names = {library.name, *(Path(os.path.realpath(p)).name for p in _local_paths(library))}
        if pinned := [path for path in self._pinned if path.name in names]:
            yield from pinned
        elif library.name in (VDSO, "[vdso]") and (vdso := _own_vdso()):
            yield Path(f"/proc/self/fd/{vdso.fileno()}")
        for root in self._roots:
            for path in _local_paths(library):
                yield _under(root, path)
        for root in self._roots:
            if library.code_id:
                yield _under(root, Path("/", SYSTEM_DEBUG, f"{by_id}.debug"))
            for path in _local_paths(library):
                yield _under(root, Path(f"{path}.dSYM/Contents/Resources/DWARF/{library.name}"))

    def linked(self, library: Library, found_at: Path, link: str) -> Iterator[Path]:
        """Where gdb would look for the file that a debug link names."""
        name = file_name(link)
        for folder in dict.fromkeys((found_at.parent, Path(os.path.realpath(found_at)).parent)):
            yield from (folder / name, folder / ".debug" / name)
        yield from (folder / name for folder in self._dirs)
        for root in self._roots:
            for path in _local_paths(library):
                yield _under(root, _under(Path("/", SYSTEM_DEBUG), path.parent / name))


def debug_files(path: str, build_id: str, link: tuple[str, int] | None) -> Iterator[Path]:
    """Those that exist, for a library that is on this machine."""
    search_paths, library = (
        SearchPaths((), ()),
        Library(file_name(path), code_id=build_id, paths=(path,)),
    )
    linked = search_paths.linked(library, Path(path), link[0]) if link else ()
    found = (*search_paths.candidates(library), *linked)
    return (each for each in found if each != Path(path) and os.path.isfile(each))


@cache
def _own_vdso() -> IO[bytes] | None:
    """It is in no file, but the kernel gives every process the same one."""
    for mapping in procfs.code_mappings(os.getpid()):
        if mapping.path == b"[vdso]":
            file = tempfile.TemporaryFile()  # noqa: SIM115  # no name, so a kill leaves nothing
            # Not through /proc/self/mem, which a process that has left root may not open.
            file.write(ctypes.string_at(mapping.start, mapping.end - mapping.start))
            file.flush()
            return file
    return None


def _local_paths(library: Library) -> Iterator[Path]:
    for text in library.paths:
        path = Path(text)
        if path.is_absolute() and not path.anchor.startswith("\\\\"):  # not a network share
            yield path
            if _REPLACED.search(text):
                yield from map(Path, sorted(glob.glob(_REPLACED.sub("[! -~]*", glob.escape(text)))))


def _under(root: Path | None, path: Path) -> Path:
    return path if root is None else root / path.relative_to(path.anchor)
