"""A child that has its PID before it runs its program, so that a sampler can be there first."""

import marshal
import os
import subprocess
import sys
from typing import Any

from profctl.errors import ProfctlError

# It ends if profctl does. Python ignores two signals, which the program must not inherit.
_WAIT_THEN_EXEC = """
import marshal, os, signal, sys
os.set_inheritable(int(sys.argv[2]), False)
ignored = signal.signal(signal.SIGINT, signal.SIG_IGN) == signal.SIG_IGN
with open(int(sys.argv[1]), "rb") as pipe:
    order = pipe.read()
if order:
    path, arguments, environment = marshal.loads(order)
    signal.signal(signal.SIGINT, signal.SIG_IGN if ignored else signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execve(path, arguments, environment)
    except OSError as error:
        os.write(int(sys.argv[2]), error.strerror.encode())
"""


class Gate:
    """A `detached` child leaves the terminal, so Ctrl-C there does not reach it."""

    def __init__(self, detached: bool = True, **streams: Any) -> None:
        self._detached, self._streams = detached, streams
        self.child: subprocess.Popen[bytes] | None = None
        if sys.platform == "win32":  # which has no exec, and no sampler to wait for
            return
        (orders, to_child), (from_child, failures) = os.pipe(), os.pipe()
        self._orders, self._failures = open(to_child, "wb"), open(from_child, "rb")  # noqa: SIM115
        self.child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WAIT_THEN_EXEC, str(orders), str(failures)],
            pass_fds=(orders, failures),
            start_new_session=detached,
            **streams,
        )
        os.close(orders)
        os.close(failures)

    @property
    def pid(self) -> int:
        return self.child.pid if self.child else os.getpid()

    def open(
        self, path: str, arguments: list[str], environment: dict[str, str]
    ) -> "subprocess.Popen[bytes]":
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP * self._detached
            self.child = subprocess.Popen(
                [path, *arguments[1:]], env=environment, creationflags=flags, **self._streams
            )
            return self.child
        assert self.child
        with self._orders, self._failures:
            self._orders.write(marshal.dumps((path, arguments, environment)))
            self._orders.close()
            failure = self._failures.read().decode()
        if failure:
            self.child.wait()
            raise ProfctlError(f"Cannot run {path}: {failure}.", "Check the program.")
        return self.child

    def close(self) -> None:
        """Ends the child if it was never let through."""
        if sys.platform != "win32" and self.child and not self._orders.closed:
            self._orders.close()
            self._failures.close()
            self.child.wait()
