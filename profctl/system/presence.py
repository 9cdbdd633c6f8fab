"""Lets any user's profctl learn that a worker exists, although its folder is private.

The worker listens on an abstract socket, which needs no file and vanishes when the worker ends.
Nothing is ever sent over it: connecting is enough for the kernel to name the listener. Linux only.
"""

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator

_CREDENTIALS = struct.Struct("3i")  # struct ucred: pid, uid and gid


def _address(key: str) -> bytes:
    return b"\0profctl-worker/" + os.fsencode(key)


@contextlib.contextmanager
def announced(key: str) -> Iterator[None]:
    """If another worker already has the key, that one goes on being found."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                listener = stack.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(_address(key))
                listener.listen()
        yield


def announcer(key: str) -> int | None:
    """The PID of the worker that has announced `key`."""
    if sys.platform != "linux":
        return None
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)  # the worker never accepts, so its queue may be full
        client.connect(_address(key))
        credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid: int = _CREDENTIALS.unpack(credentials)[0]
        return pid or None  # 0 is one in another PID namespace
    return None
