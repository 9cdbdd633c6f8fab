"""Standard input for a program that is run several times. Every run must get the same input."""

import os
import select
import stat
import struct
import sys
from typing import NamedTuple

from profctl.errors import BadInput
from profctl.system import caller

_STDIN = 0


class _PipeState(NamedTuple):
    unread_bytes: int
    is_closed: bool  # by its writers


class RepeatedInput:
    """A file is rewound for each run. A pipe cannot be, so it is fine only while no run reads it.

    A pipe is not refused outright, because CI systems give one to every command.
    """

    def __init__(self) -> None:
        try:
            mode = os.fstat(_STDIN).st_mode
        except OSError:  # it is closed
            mode = 0
        inputs = filter(_is_input_file, [_STDIN, *caller.inheritance().descriptors])
        self._offsets = {each: os.lseek(each, 0, os.SEEK_CUR) for each in inputs}
        self._is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._before: _PipeState | None = None

    def rewind(self) -> None:
        """Call it before each run."""
        for descriptor, offset in self._offsets.items():
            os.lseek(descriptor, offset, os.SEEK_SET)
        if self._is_pipe:
            now = _pipe_state()
            if self._before and _was_read(self._before, now):
                raise BadInput(
                    "The input comes from a pipe, so the next run may not get the same input.",
                    "Save the input to a file and give it with <, or add </dev/null.",
                )
            self._before = now


def _is_input_file(descriptor: int) -> bool:
    """Reading nothing fails on a file that is open only for writing."""
    try:
        return stat.S_ISREG(os.fstat(descriptor).st_mode) and os.read(descriptor, 0) == b""
    except OSError:
        return False


def _was_read(before: _PipeState, after: _PipeState) -> bool:
    """Also where that cannot be told."""
    if before.is_closed:
        return after.unread_bytes < before.unread_bytes
    # A writer may have replaced what was read, or have come and gone while the run read it all.
    return bool(before.unread_bytes or after.unread_bytes or after.is_closed)


def _pipe_state() -> _PipeState:
    if sys.platform == "win32":  # where only Firefox can be launched, which reads no input
        return _PipeState(0, False)
    import fcntl
    import termios

    (unread,) = struct.unpack("i", fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4)))
    poller = select.poll()
    poller.register(_STDIN, select.POLLHUP)
    return _PipeState(unread, bool(poller.poll(0)))
