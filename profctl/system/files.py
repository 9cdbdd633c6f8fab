"""Writing files so that a crash leaves the old contents or the new, and nothing is replaced."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from profctl.errors import BadInput, ProfctlError
from profctl.remarks import Remarks
from profctl.system.privilege import give_to_caller

_OPEN_FILES = "/proc/self/fd"
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


class DiskFull(ProfctlError):
    """Or the quota is used up."""


def check_output(path: Path, force: bool) -> None:
    """Refuse now what `atomic_write` would refuse after the work is done."""
    if path.is_dir():
        raise BadInput(f"{path} is a folder.", "Give the name of a file.")
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file.", "Give the name of a file.")
    if os.path.lexists(path) and not force:
        raise _exists(path)
    folder = path.absolute().parent
    if not folder.is_dir():
        raise BadInput(f"The folder {folder} does not exist.", "Create it, or choose another.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise BadInput(f"The folder {folder} is not writable.", "Choose another.")


@contextmanager
def atomic_write(path: Path, force: bool = True, durable: bool = True) -> Iterator[BinaryIO]:
    """A file, mode 0600, that appears at `path` only once it is whole.

    A `durable` one is on the disk by then, so that it also survives a power cut.

    On Linux it has no name until then, so that a kill leaves nothing behind. Other systems, and
    file systems such as FAT and NFS, need a hidden name in the meantime. So does replacing a file.
    """
    partial = path.with_name(f".profctl-{os.urandom(6).hex()}.part")
    try:
        try:
            nameless = _open_nameless(path.parent)
            with open(nameless or os.open(partial, _NEW, 0o600), "wb") as file:
                yield file
                file.flush()
                if durable:
                    os.fsync(file.fileno())
                if nameless:
                    with suppress(FileExistsError):
                        _link(nameless, path)
                        return
                    _link(nameless, partial)
            if not force and os.path.lexists(path):
                raise _exists(path)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = f"Cannot write {path}: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(cause, "Free some space, or choose another disk.") from error
        raise ProfctlError(cause, "Choose another place.") from error


def make_output_folder(folder: Path, mode: int = 0o777) -> None:
    """With its parents. Under sudo, those that are new belong to the user who called it."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(mode=mode, parents=True, exist_ok=True)
    for each in missing:
        give_to_caller(each)


@contextmanager
def keeping_owner_and_mode(path: Path, remarks: Remarks) -> Iterator[None]:
    """For a block that replaces the file at `path` with a newer version of itself."""
    before = path.stat()
    yield
    if sys.platform == "win32":
        return
    mode = stat.S_IMODE(before.st_mode)
    # By descriptor, so that root follows no link that was put there meanwhile.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        with suppress(OSError):
            os.fchown(descriptor, -1, before.st_gid)
        with suppress(OSError):
            os.fchown(descriptor, before.st_uid, -1)
        after = os.fstat(descriptor)
        if after.st_gid != before.st_gid:
            mode &= ~stat.S_IRWXG  # those rights were meant for another group
        with suppress(OSError):  # some file systems, such as FAT, have no modes
            os.fchmod(descriptor, mode)
    finally:
        os.close(descriptor)
    if (after.st_uid, after.st_gid) != (before.st_uid, before.st_gid):
        remarks.warn(f"{path} is now yours: only root can give it back to its owner and group.")


def _open_nameless(folder: Path) -> int | None:
    """A file that goes away if profctl is killed. Only Linux's usual file systems have them."""
    if sys.platform == "linux" and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def _link(nameless: int, path: Path) -> None:
    # Python follows the link in /proc only with a `src_dir_fd`.
    os.link(f"{_OPEN_FILES}/{nameless}", path, src_dir_fd=nameless)


def _exists(path: Path) -> BadInput:
    return BadInput(f"{path} already exists.", "Choose another name, or add --force to replace it.")
