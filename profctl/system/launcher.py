"""A child that has its PID before it runs its program, so that a sampler can be there first."""

import marshal
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

from profctl.errors import ProfctlError

_SCRIPT = Path(__file__).with_name("launcher_process.py")


class Launcher:
    """A `detached` child leaves the terminal, so Ctrl-C there does not reach it.

    With `has_ancestor`, another process waits above it to become the sampler, because Yama lets
    a process read only its descendants.
    """

    def __init__(self, detached: bool = True, has_ancestor: bool = False, **streams: Any) -> None:
        self._detached, self._streams = detached, streams
        self.child: subprocess.Popen[bytes] | Descendant | None = None
        self.has_ancestor = has_ancestor
        if sys.platform == "win32":  # which has no exec, and no sampler to wait for
            return
        self._theirs: list[int] = []
        self._orders, self._failures = self._pipe("wb"), self._pipe("rb")
        if has_ancestor:
            self._ancestors_orders, self._answers = self._pipe("wb"), self._pipe("rb")
            keeper = self._pipe("rb"), self._pipe("wb")
        self.child = self._first = subprocess.Popen(
            [sys.executable, "-I", "-S", _SCRIPT, str(int(detached)), *map(str, self._theirs)],
            pass_fds=self._theirs,
            start_new_session=detached and not has_ancestor,
            **streams,
        )
        for descriptor in self._theirs:
            os.close(descriptor)
        if has_ancestor:
            self.child = Descendant(*keeper)

    def _pipe(self, mode: str) -> IO[bytes]:
        ours, theirs = os.pipe()[:: 1 if mode == "rb" else -1]
        self._theirs.append(theirs)
        return open(ours, mode, buffering=0 if mode == "rb" else -1)

    @property
    def pid(self) -> int:
        return self.child.pid if self.child else os.getpid()

    def exec_ancestor(
        self, command: list[str], variables: dict[str, str], log: Path
    ) -> "subprocess.Popen[bytes]":
        """Have the ancestor run `command`, detached. Its output is the result's `stdout`."""
        self.has_ancestor = False
        with self._ancestors_orders as orders:
            orders.write(marshal.dumps((command, variables, str(log))))
        self._first.stdout = self._answers
        return self._first

    def exec_program(
        self, path: str, arguments: list[str], environment: dict[str, str]
    ) -> "subprocess.Popen[bytes] | Descendant":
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
        """Ends the child if it was never let through, and an ancestor that was not needed."""
        if sys.platform != "win32" and self.child and not self._orders.closed:
            self._orders.close()
            self._failures.close()
            self.child.wait()
        if self.has_ancestor:
            self.has_ancestor = False
            self._ancestors_orders.close()
            self._answers.close()
            self._first.wait()


class Descendant:
    """As much of a `Popen` as is needed, for a process whose parent reports on it."""

    def __init__(self, reports: IO[bytes], lifeline: IO[bytes]) -> None:
        self._reports, self._lifeline = reports, lifeline
        self.pid = int(reports.readline() or 0)
        self.returncode: int | None = None

    def poll(self, blocking: bool = False) -> int | None:
        if self.returncode is None:
            os.set_blocking(self._reports.fileno(), blocking)
            if report := self._reports.read(16):
                self.returncode = int(report)
            elif report is not None and not os.path.exists(f"/proc/{self.pid}/exe"):
                self.returncode = 0  # its parent was killed, so the status is lost
        return self.returncode

    def wait(self) -> int | None:
        return self.poll(blocking=True)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
