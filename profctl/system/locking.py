"""A lock between profctl's processes that a killed holder cannot leave taken."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from profctl.errors import TimedOut
from profctl.system.waiting import wait_for

if sys.platform != "win32":
    import fcntl

NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


class _HeldLock(NamedTuple):
    """Not a bare descriptor, since descriptor 0 would read as false."""

    descriptor: int


@contextmanager
def locked(path: Path, timeout: float) -> Iterator[None]:
    held = wait_for(lambda: _take(path), timeout)
    if held is None:
        raise TimedOut(
            "Another profctl is still working on this recording.",
            "Let it finish, or try again with a longer --timeout.",
        )
    try:
        yield
    finally:
        if sys.platform != "win32":
            path.unlink(missing_ok=True)
        os.close(held.descriptor)


def is_locked(path: Path) -> bool:
    """It changes nothing, and two callers do not take each other for the holder."""
    if sys.platform == "win32":
        return path.exists()
    with suppress(FileNotFoundError), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _take(path: Path) -> _HeldLock | None:
    if sys.platform == "win32":
        try:  # Windows deletes the file when its holder closes it or dies
            return _HeldLock(os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR | os.O_TEMPORARY))
        except (FileExistsError, PermissionError):
            return None
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR | NO_FOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), path.stat()):  # else its last holder removed it
            return _HeldLock(descriptor)
    except (BlockingIOError, FileNotFoundError):
        pass
    os.close(descriptor)
    return None
