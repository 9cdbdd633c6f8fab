"""Zip archives, in which Mozilla's CI delivers profiles.

A path may lead into one as into a folder: `profiles.zip/cold/1.json`. Nothing is ever unpacked to
the disk, so a member's name cannot place a file anywhere.
"""

import os
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from profctl.formats.damage import DamagedProfile, UnreadableFile
from profctl.symbols import sidecar

_MOST_NAMED = 5
_ENCRYPTED = 1  # a flag of a member


def holding(path: Path) -> Path | None:
    """The archive that `path` is, or leads into."""
    nearest = next(filter(os.path.exists, (path, *path.parents)), None)
    if nearest and nearest.is_file() and os.access(nearest, os.R_OK):
        with open(nearest, "rb", buffering=0) as file:
            magic = file.read(4)
            file.seek(0)  # on macOS, all who open /dev/stdin share a position
        if magic in (b"PK\x03\x04", b"PK\x05\x06"):  # the second is an empty archive
            return nearest
    return None


def is_stored_in(path: Path, file: Path) -> bool:
    """Whether writing `file` would replace what `path` names."""
    stored = holding(path) or path
    return stored.exists() and file.exists() and stored.samefile(file)


def files_at(path: Path, archive: Path) -> list[Path]:
    """The file that `path` names in the archive, or all the files below it."""
    with _opened(archive) as opened:
        return list(_members(opened, path, archive))


def profile_at(path: Path, archive: Path) -> Path:
    """The only file at `path`. If that is a folder, samply's files of names do not count."""
    files = files_at(path, archive)
    profiles = [each for each in files if not each.name.endswith(sidecar.ENDING)] or files
    if len(profiles) > 1:
        cause = f"{path} holds {len(profiles):,} files."
        raise UnreadableFile(cause, f"Give one: {_named(profiles)}.")
    return profiles[0]


@contextmanager
def open_file(path: Path, archive: Path) -> Iterator[tuple[IO[bytes], int]]:
    """The only file at `path`, and how many bytes it takes in the archive."""
    path = profile_at(path, archive)
    with _opened(archive) as opened:
        member = _members(opened, path, archive)[path]
        if member.flag_bits & _ENCRYPTED:
            raise UnreadableFile(f"{archive} needs a password.", "Unpack it, and give the result.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Python unpacks the others without a limit on their size.
            raise UnreadableFile(f"{archive} is packed in an unusual way.", "Unpack it first.")
        with opened.open(member) as file:
            yield file, min(member.compress_size, archive.stat().st_size)


@contextmanager
def _opened(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as opened:
            yield opened
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, UnicodeDecodeError) as error:
        raise DamagedProfile(
            f"{archive} is a zip archive that is damaged or cut short ({error}).",
            "Copy or download it again.",
        ) from None


def _members(opened: zipfile.ZipFile, path: Path, archive: Path) -> dict[Path, zipfile.ZipInfo]:
    """Without hidden files, such as those that macOS adds."""
    every = {}
    for member in sorted(opened.infolist(), key=lambda each: each.filename):
        written = member.filename.replace("\\", "/")  # older PowerShell writes Windows' separator
        name = PurePosixPath(written.lstrip("/"))
        if not written.endswith("/") and not name.name.startswith("."):
            every[archive / name] = member
    if not every:
        raise DamagedProfile(f"{archive} is a zip archive with no files.", "Give another.")
    found = {name: member for name, member in every.items() if name.is_relative_to(path)}
    if not found:
        raise UnreadableFile(f"There is no {path}.", f"The archive holds {_named(every)}.")
    return found


def _named(members: Collection[Path]) -> str:
    names = ", ".join(map(str, list(members)[:_MOST_NAMED]))
    return names + (" and more" if len(members) > _MOST_NAMED else "")
