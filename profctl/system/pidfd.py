"""A descriptor for one process, which no later owner of its PID can be reached through.

By system call, because Pythons built for old systems, such as conda's, lack `os.pidfd_open`.
"""

import ctypes
import os
import sys

_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # MIPS numbers them otherwise, and refuses these


def _system_call(*arguments: int) -> int:
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_for(pid: int) -> int | None:
    """None if the process is gone, or the kernel is old, or a seccomp filter forbids it."""
    try:
        return _system_call(_PIDFD_OPEN, pid, 0) if sys.platform == "linux" else None
    except OSError:
        return None


def send(descriptor: int, number: int) -> None:
    _system_call(_PIDFD_SEND_SIGNAL, descriptor, number, 0, 0)
