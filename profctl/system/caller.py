"""What profctl inherited from its caller, so that a launched program inherits just the same.

A process passes its environment, its descriptors and its ignored and blocked signals on to its
children. profctl changes all of these for its own purposes, and so does Python before profctl
begins. So the command line takes a snapshot as it starts, and a launch is given that snapshot.

One thing cannot be recovered: Python ignores SIGPIPE and SIGXFSZ as it starts, without noting how
they were set. A launched program gets the default action for those two.
"""

import contextlib
import os
import signal
import stat
import sys
from dataclasses import dataclass, field

_IGNORED_BY_PYTHON = ("SIGPIPE", "SIGXFSZ")


@dataclass
class Inheritance:
    environment: dict[str, str]
    descriptors: list[int] = field(default_factory=list)  # the open ones above 2
    closed_streams: list[int] = field(default_factory=list)  # of 0, 1 and 2
    ignored_signals: list[int] = field(default_factory=list)
    blocked_signals: list[int] = field(default_factory=list)


_snapshot: Inheritance | None = None


def take_snapshot() -> None:
    """Call it first in the process. It also undoes what would get in profctl's own way."""
    global _snapshot
    _snapshot = _read()
    _undo_locale_coercion(_snapshot.environment)
    # Or the next file that profctl opens would become a standard stream.
    for _ in _snapshot.closed_streams:
        os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    if sys.platform != "win32":
        # While SIGCHLD is ignored, the kernel throws children's exit statuses away.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def inheritance() -> Inheritance:
    """The snapshot. Where profctl is a library, it is the calling program's present state."""
    return _snapshot or _read()


def set_variables(variables: dict[str, str]) -> None:
    """For profctl, and for what it launches too."""
    os.environ.update(variables)
    if _snapshot:
        _snapshot.environment.update(variables)


def release_pipes(keep_stdout: bool) -> None:
    """Once the program has them, so that their other ends see it when the program closes them."""
    if _snapshot is None or sys.platform == "win32":
        return
    with open(os.devnull, "r+b") as nothing:
        for descriptor in [0, *([] if keep_stdout else [1]), *_snapshot.descriptors]:
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                os.dup2(nothing.fileno(), descriptor)


def _read() -> Inheritance:
    found = Inheritance(dict(os.environ))
    if sys.platform == "win32":
        return found
    listed = map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"))
    inheritable = sorted(filter(_is_inheritable, listed))
    found.descriptors = [descriptor for descriptor in inheritable if descriptor > 2]
    found.closed_streams = [stream for stream in (0, 1, 2) if stream not in inheritable]
    unknown = {getattr(signal, name) for name in _IGNORED_BY_PYTHON}
    for number in signal.valid_signals() - unknown:
        if signal.getsignal(number) == signal.SIG_IGN:
            found.ignored_signals.append(int(number))
    found.blocked_signals = [int(each) for each in signal.pthread_sigmask(signal.SIG_BLOCK, ())]
    return found


def _is_inheritable(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:  # the descriptor through which the list was read
        return False


def _undo_locale_coercion(environment: dict[str, str]) -> None:
    """In the C locale, Python sets LC_CTYPE as it starts (PEP 538). Linux keeps the original."""
    if "LC_CTYPE" not in environment:
        return
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
        original = {name: value for name, _, value in entries}
        if "LC_CTYPE" in original:
            environment["LC_CTYPE"] = original["LC_CTYPE"]
        else:
            del environment["LC_CTYPE"]
