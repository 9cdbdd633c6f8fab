"""Writing files so that a crash leaves the old contents or the new, and nothing is replaced."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from profctl.errors import BadInput, ProfctlError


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
    """
    try:
        descriptor, partial = tempfile.mkstemp(prefix=".profctl-", suffix=".part", dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                if durable:
                    os.fsync(descriptor)
            if force:
                os.replace(partial, path)
            else:
                _place_new(Path(partial), path)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        fix = "Free some space, or choose another disk." if full else "Choose another place."
        raise ProfctlError(f"Cannot write {path}: {error.strerror}.", fix) from error


def _place_new(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)  # unlike a rename, this fails if the name is taken
    except OSError:  # taken, or a file system without hard links
        if os.path.lexists(path):
            raise _exists(path) from None
        os.rename(partial, path)


def _exists(path: Path) -> BadInput:
    return BadInput(f"{path} already exists.", "Choose another name, or add --force to replace it.")
