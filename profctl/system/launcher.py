"""Starts a program in two steps, so that the sampler can attach before its first instruction.

The first step starts a small script, `launcher_process.py`, which only waits. Its PID is the one
that the program will have, so the sampler can attach to it. The second step sends the script a
command through a pipe, and the script replaces itself with that program.

Two more processes can stand between profctl and the program:

    profctl
      ancestor    becomes the sampler, where Yama lets a process read only its descendants
        reaper    reports the program's exit status, and adopts what the program leaves behind
          program

Every one of them ends when its pipe from profctl closes, unless it has already called exec.
"""

import marshal
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from profctl.errors import ProfctlError
from profctl.system import caller

_SCRIPT = Path(__file__).with_name("launcher_process.py")
_LOST_STATUS = 255  # must not pass for success


class Launcher:
    """A `detached` program leaves the terminal, so Ctrl-C there does not reach it.

    The program inherits what profctl's caller gave profctl. `streams` replaces any of `stdin`,
    `stdout` and `stderr`, as for `Popen`. An ancestor always comes with a reaper.
    """

    def __init__(
        self,
        detached: bool = True,
        has_ancestor: bool = False,
        has_reaper: bool = False,
        **streams: Any,
    ) -> None:
        self._detached, self._streams = detached, streams
        self._inherited = caller.inheritance()
        self.child: subprocess.Popen[bytes] | Descendant | None = None
        self.has_ancestor = has_ancestor
        if sys.platform == "win32":  # which has no exec, and no sampler to wait for
            return
        has_reaper = has_reaper or has_ancestor
        self._script_ends: dict[str, int] = {}
        self._command = self._pipe_to_script("command")
        self._failure = self._pipe_from_script("failure")
        if has_ancestor:
            self._ancestor_command = self._pipe_to_script("ancestor_command")
            self._ancestor_output = self._pipe_from_script("ancestor_output")
        if has_reaper:
            reports = self._pipe_from_script("reports")
            lifeline = self._pipe_to_script("lifeline")
        pipes = [f"{name}={descriptor}" for name, descriptor in self._script_ends.items()]
        self.child = self._script = subprocess.Popen(
            [sys.executable, "-I", "-S", _SCRIPT, str(int(detached)), *pipes],
            pass_fds=[*self._script_ends.values(), *self._inherited.descriptors],
            start_new_session=detached and not has_reaper,
            **streams,
        )
        for descriptor in self._script_ends.values():
            os.close(descriptor)
        if has_reaper:
            self.child = Descendant(reports, lifeline)

    def _pipe_to_script(self, name: str) -> IO[bytes]:
        self._script_ends[name], writing = os.pipe()
        return open(writing, "wb")

    def _pipe_from_script(self, name: str) -> IO[bytes]:
        reading, self._script_ends[name] = os.pipe()
        return open(reading, "rb", buffering=0)

    @property
    def pid(self) -> int:
        """The program's, even before it runs."""
        return self.child.pid if self.child else os.getpid()

    def exec_ancestor(
        self, command: list[str], variables: dict[str, str], log: Path
    ) -> "subprocess.Popen[bytes]":
        """Have the ancestor run `command`, detached. Its output is the result's `stdout`."""
        self.has_ancestor = False
        with self._ancestor_command as pipe:
            pipe.write(marshal.dumps((_encoded(command), _encoded_names(variables), bytes(log))))
        self._script.stdout = self._ancestor_output
        return self._script

    def exec_program(
        self, path: str, arguments: list[str], environment: dict[str, str]
    ) -> "subprocess.Popen[bytes] | Descendant":
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP if self._detached else 0
            self.child = subprocess.Popen(
                [path, *arguments[1:]], env=environment, creationflags=flags, **self._streams
            )
            return self.child
        assert self.child
        inherited, names = self._inherited, ("stdin", "stdout", "stderr")
        command = {
            "path": os.fsencode(path),
            "arguments": _encoded(arguments),
            "environment": _encoded_names(environment),
            "closed": [n for n in inherited.closed_streams if names[n] not in self._streams],
            "ignored": inherited.ignored_signals,
            "blocked": inherited.blocked_signals,
        }
        with self._command, self._failure:
            self._command.write(marshal.dumps(command))
            self._command.close()
            failure = self._failure.read().decode()  # a successful exec closes the pipe
        if failure:
            self.child.wait()
            raise ProfctlError(f"Cannot run {path}: {failure}.", "Check the program.")
        return self.child

    def close(self) -> None:
        """Ends the script if it never ran the program, and an ancestor that was not needed."""
        if sys.platform != "win32" and self.child and not self._command.closed:
            self._command.close()
            self._failure.close()
            self.child.wait()
        if self.has_ancestor:
            self.has_ancestor = False
            self._ancestor_command.close()
            self._ancestor_output.close()
            self._script.wait()


def _encoded(words: list[str]) -> list[bytes]:
    """Bytes, because the script ignores PYTHONUTF8 and so may have another encoding."""
    return [os.fsencode(word) for word in words]


def _encoded_names(variables: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}


class Descendant:
    """As much of a `Popen` as is needed, for a program that is the reaper's child."""

    def __init__(self, reports: IO[bytes], lifeline: IO[bytes]) -> None:
        self._reports = reports
        self._lifeline = lifeline  # the reaper lives until this is closed
        self.pid = int(reports.readline() or 0)
        self.reaper_pid = int(reports.readline() or 0)
        self.returncode: int | None = None

    def poll(self, blocking: bool = False) -> int | None:
        if self.returncode is None:
            os.set_blocking(self._reports.fileno(), blocking)
            report = self._reports.read(16)  # None while there is nothing to read
            is_reaper_gone = report == b""
            if report:
                self.returncode = int(report)
            elif is_reaper_gone and not os.path.exists(f"/proc/{self.pid}/exe"):
                self.returncode = _LOST_STATUS
        return self.returncode

    def wait(self) -> int | None:
        return self.poll(blocking=True)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
