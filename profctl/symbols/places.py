"""Where a library's symbols may be on this machine."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from profctl.profile.libraries import Library, file_name

_SYSTEM_DEBUG = "usr/lib/debug"


class Places:
    def __init__(self, symbol_dirs: Sequence[Path], roots: Sequence[Path]) -> None:
        self._dirs = symbol_dirs
        self._roots = [*roots, None]

    def candidates(self, library: Library) -> Iterator[Path]:
        """The library itself, then the files that its name or id points to."""
        for root in self._roots:
            for path in _local_paths(library):
                yield _under(root, path)
        by_id = f".build-id/{library.code_id[:2]}/{library.code_id[2:]}"
        for folder in self._dirs:
            for name in dict.fromkeys((library.name, library.debug_name)):
                yield from (folder / f"{name}{ending}" for ending in ("", ".debug", ".dbg", ".sym"))
                yield folder / f"{name}.dSYM/Contents/Resources/DWARF/{name}"
            yield folder / library.breakpad_path
            yield folder / PurePath(library.breakpad_path).name
            yield folder / library.debug_name / library.breakpad_id / library.debug_name
            if library.code_id:
                yield from (folder / f"{by_id}.debug", folder / by_id)
                yield folder / library.code_id / "debuginfo"  # a debuginfod client's cache
        for root in self._roots:
            if library.code_id:
                yield _under(root, Path("/", _SYSTEM_DEBUG, f"{by_id}.debug"))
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
                yield _under(root, _under(Path("/", _SYSTEM_DEBUG), path.parent / name))


def _local_paths(library: Library) -> Iterator[Path]:
    for text in library.paths:
        path = Path(text)
        if path.is_absolute() and not path.anchor.startswith("\\\\"):  # not a network share
            yield path


def _under(root: Path | None, path: Path) -> Path:
    return path if root is None else root / path.relative_to(path.anchor)
