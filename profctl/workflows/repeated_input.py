"""Standard input for a program that is run several times. Every run must get the same input."""

import os
import select
import stat
import struct
import sys
from typing import NamedTuple

from profctl.errors import BadInput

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
        self._offset = os.lseek(_STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
        self._is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        self._before: _PipeState | None = None

    def rewind(self) -> None:
        """Call it before each run."""
        if self._offset is not None:
            os.lseek(_STDIN, self._offset, os.SEEK_SET)
        elif self._is_pipe:
            now = _pipe_state()
            if self._before and _was_read(self._before, now):
                raise BadInput(
                    "A run read its input from a pipe, so the next would not get the same input.",
                    "Save the input to a file and give it with <, or add </dev/null.",
                )
            self._before = now


def _was_read(before: _PipeState, after: _PipeState) -> bool:
    """The second case is a writer that came and went while the run read everything."""
    is_drained = after.is_closed and not after.unread_bytes
    return after.unread_bytes < before.unread_bytes or (is_drained and not before.is_closed)


def _pipe_state() -> _PipeState:
    if sys.platform == "win32":  # where only Firefox can be launched, which reads no input
        return _PipeState(0, False)
    import fcntl
    import termios

    (unread,) = struct.unpack("i", fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4)))
    poller = select.poll()
    poller.register(_STDIN, select.POLLHUP)
    return _PipeState(unread, bool(poller.poll(0)))
