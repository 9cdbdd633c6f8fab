"""One process, told apart from any later one that gets its PID."""

import ctypes
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
import psutil

from profctl.system.owner import Owner

if sys.platform == "linux":
    from profctl.system import procfs as system
else:
    from profctl.system import other_os as system

T = TypeVar("T")
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # MIPS numbers them otherwise, and refuses these
_log = logging.getLogger(__name__)


class OsProcess(msgspec.Struct, frozen=True, tag="process"):
    """Questions about a process that is gone, or closed to us, get an empty answer."""

    pid: int
    started: str

    @classmethod
    def find(cls, pid: int) -> "OsProcess | None":
        """The live process with this id, or the one that has a thread with it."""
        try:
            pid = system.process_of_thread(pid)
            process = cls(pid, system.start_token(pid))
        except OSError:
            return None
        return process if process.is_alive() else None

    @property
    def key(self) -> str:
        return f"{self.pid}-{self.started}"

    def is_alive(self) -> bool:
        if self._ask(system.start_token, "") != self.started or not self.started:
            return False
        status = self._psutil(psutil.Process.status, "")
        if status not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return True
        return len(self.thread_names()) > 1  # only its first thread has ended

    def is_frozen(self) -> bool:
        """Stopped by SIGSTOP or Ctrl-Z."""
        return self._psutil(psutil.Process.status, "") == psutil.STATUS_STOPPED

    def is_held_by_debugger(self) -> bool:
        return self._psutil(psutil.Process.status, "") == psutil.STATUS_TRACING_STOP

    def is_in_uninterruptible_wait(self) -> bool:
        return self._psutil(psutil.Process.status, "") == psutil.STATUS_DISK_SLEEP

    def is_readable(self) -> bool:
        try:
            system.gecko_library(self.pid)
        except PermissionError:
            return False
        except OSError:
            pass
        return True

    def send(self, number: int) -> bool:
        """Signal exactly this process; False if it is gone. A pidfd makes the check race-free."""
        descriptor = open_pidfd(self.pid)
        try:
            if not self.is_alive():
                return False
            _log.debug("Sending %s to process %d", signal.Signals(number).name, self.pid)
            if descriptor is None:
                os.kill(self.pid, number)
            else:
                _system_call(_PIDFD_SEND_SIGNAL, descriptor, number, 0, 0)
        except ProcessLookupError:
            return False
        finally:
            if descriptor is not None:
                os.close(descriptor)
        return True

    def kill(self) -> bool:
        return self.send(signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)

    def catches(self, number: int) -> bool:
        return bool(system.caught_signals(self.pid) >> (number - 1) & 1)

    def name(self) -> str:
        return self._psutil(psutil.Process.name, "")

    def program(self) -> str:
        return self._psutil(psutil.Process.exe, "")

    def arguments(self) -> list[str]:
        return self._psutil(psutil.Process.cmdline, [])

    def environment(self) -> dict[str, str]:
        return self._psutil(psutil.Process.environ, {})

    def user_name(self) -> str:
        return self._psutil(psutil.Process.username, "another user")

    def age(self) -> float:
        return time.time() - self._psutil(psutil.Process.create_time, 0.0)

    def main_thread_seconds(self) -> float:
        """Of CPU time."""
        threads = self._psutil(psutil.Process.threads, None) or []
        main = [each for each in threads if each.id == self.pid] or threads
        return main[0].user_time + main[0].system_time if main else 0.0

    def shared_bytes(self) -> int:
        """Its resident shared memory. Only Linux tells."""
        if sys.platform == "linux":
            return system.shared_bytes(self.pid)
        return 0

    def owner(self) -> Owner | None:
        if sys.platform == "win32":
            return None
        return self._psutil(lambda each: Owner(each.uids().real, each.gids().real), None)

    def parent(self) -> "OsProcess | None":
        pid = self._psutil(psutil.Process.ppid, 0)
        return OsProcess.find(pid) if pid else None

    def descendants(self) -> list["OsProcess"]:
        children = self._psutil(lambda each: each.children(recursive=True), None)
        return [found for child in children or () if (found := OsProcess.find(child.pid))]

    def inner_pid(self) -> int:
        """Its PID as it knows it, inside its own PID namespace."""
        return system.inner_pid(self.pid)

    def outer_ids(self) -> dict[int, int]:
        """For its threads and its descendants': our id, by the one that its PID namespace has.

        Empty if that namespace is ours.
        """
        if sys.platform != "linux":
            return {}
        depth = len(system.namespace_ids(self.pid, self.pid) or [self.pid]) - 1
        if depth == 0:
            return {}
        family = (self, *self.descendants())
        seen = (system.namespace_ids(each.pid, t) for each in family for t in each.thread_names())
        return {ids[depth]: ids[0] for ids in seen if ids and len(ids) > depth}

    def thread_names(self) -> dict[int, str]:
        return system.thread_names(self.pid)

    def gecko_library(self) -> str | None:
        return self._ask(system.gecko_library, None)

    def open_files(self) -> list[str]:
        return self._ask(system.open_files, [])

    def listening_sockets(self) -> list[str]:
        return self._ask(system.listening_sockets, [])

    def listening_ports(self) -> list[int]:
        connections = self._psutil(lambda each: each.net_connections("tcp4"), None) or []
        return [c.laddr.port for c in connections if c.laddr and c.status == psutil.CONN_LISTEN]

    def reach(self, path: str | Path) -> Path:
        """Where profctl finds the file that this process calls `path`."""
        root, path = Path(system.root_folder(self.pid)), Path(path)
        return path if root == Path("/") else root / path.relative_to(path.anchor)

    def _ask(self, question: Callable[[int], T], otherwise: T) -> T:
        try:
            return question(self.pid)
        except OSError:
            return otherwise

    def _psutil(self, question: Callable[[psutil.Process], T], otherwise: T) -> T:
        try:
            return question(psutil.Process(self.pid))
        except (psutil.Error, OSError):
            return otherwise


def all_processes() -> list[OsProcess]:
    return [found for pid in psutil.pids() if pid and (found := OsProcess.find(pid))]


def _system_call(*arguments: int) -> int:
    """Pythons built for old systems, such as conda's, lack `os.pidfd_open`."""
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_pidfd(pid: int) -> int | None:
    """None if the process is gone, or the kernel is old, or a seccomp filter forbids it."""
    try:
        return _system_call(_PIDFD_OPEN, pid, 0) if sys.platform == "linux" else None
    except OSError:
        return None
