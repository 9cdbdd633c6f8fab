"""Under sudo, profctl touches a user's files and binaries with that user's rights only.

The kernel then refuses whatever a link that they planted would otherwise reach.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class Owner(NamedTuple):
    uid: int
    gid: int


def owner_of(path: Path) -> Owner:
    status = path.stat()
    return Owner(status.st_uid, status.st_gid)


def _is_lesser(owner: Owner) -> bool:
    return sys.platform != "win32" and os.geteuid() == 0 and owner.uid != 0


@contextmanager
def acting_as(owner: Owner | None) -> Iterator[None]:
    """Keep the block short: inside it, profctl may be unable to import its own modules."""
    if owner is None or not _is_lesser(owner):
        yield
        return
    groups, gid = os.getgroups(), os.getegid()
    try:
        os.setgroups([])
        os.setegid(owner.gid)
        os.seteuid(owner.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)


def running_as(owner: Owner | None) -> dict[str, Any]:
    """Arguments for `subprocess` that give up root for good."""
    if owner is None or not _is_lesser(owner):
        return {}
    return {"user": owner.uid, "group": owner.gid, "extra_groups": []}


def read_small_file(path: Path, owner: Owner | None = None) -> str:
    """A text file of the target's, or "" if there is none. A planted pipe cannot hang it."""
    try:
        with acting_as(owner):
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        with open(descriptor, "rb") as file:
            return (file.read(32 << 20) or b"").decode(errors="surrogateescape")
    except OSError:
        return ""
