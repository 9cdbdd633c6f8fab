"""A background process that outlives the command that started it, known by a private folder.

The folder holds its job, its identity, its log, and a lock that it holds for as long as it works.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import msgspec

from profctl.errors import ProfctlError, TimedOut
from profctl.system.files import atomic_write
from profctl.system.launcher import Launcher
from profctl.system.locking import NO_FOLLOW, is_locked
from profctl.system.privilege import privileged
from profctl.system.process import OsProcess
from profctl.system.sessions import start_detached
from profctl.system.waiting import wait_for
from profctl.system.worker_process import CRASH, FORK, JOB, LOCK, LOG

_IDENTITY = "worker.json"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Worker:
    folder: Path
    name: str  # for messages

    def start(
        self,
        module: str,
        job: object,
        timeout: float | None,
        cwd: str = "/",
        sudo: bool = False,
        launcher: Launcher | None = None,
    ) -> None:
        """Run a module that calls `serve`. With a timeout, wait for its `report_ready`.

        With a `launcher` that has an ancestor, that process becomes the worker.
        """
        with atomic_write(self.folder / JOB, durable=False) as file:
            file.write(msgspec.json.encode(job))
        if launcher and not launcher.has_ancestor:
            launcher = None
        forks = timeout is not None and launcher is None
        flags = [FORK] if forks else []
        command, variables = python_command(module, *flags, str(self.folder.absolute()))
        command, prepare = privileged(command, variables) if sudo else (command, None)
        log_flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | NO_FOLLOW
        with open(os.open(self.folder / LOG, log_flags, 0o600), "wb") as log:
            if launcher:
                child = launcher.exec_ancestor(command, variables, (self.folder / LOG).absolute())
            else:
                # sudo remembers a password for one terminal, so it stays in this session.
                spawn = subprocess.Popen if sudo else start_detached
                child = spawn(
                    command,
                    env=os.environ | variables,
                    cwd=cwd,
                    bufsize=0,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL if timeout is None else subprocess.PIPE,
                    stderr=log,
                    preexec_fn=prepare,
                )
        pid = child.pid if timeout is None else self._await_ready(child, timeout, forks)
        with atomic_write(self.folder / _IDENTITY, durable=False) as file:
            file.write(msgspec.json.encode(OsProcess.find(pid)))
        _log.debug("The %s is process %d; its log is %s", self.name, pid, self.folder / LOG)

    def _await_ready(self, child: "subprocess.Popen[bytes]", timeout: float, forks: bool) -> int:
        assert child.stdout
        stdout = child.stdout
        lines: list[bytes] = []
        # A thread, because Windows cannot wait for a pipe with a limit.
        reader = threading.Thread(target=lambda: lines.append(stdout.readline()), daemon=True)
        reader.start()
        try:
            reader.join(min(timeout, threading.TIMEOUT_MAX))
            if not lines:
                cause = f"The {self.name} did not start in {timeout:g} s."
                raise TimedOut(cause, "Raise --timeout.")
        except BaseException:
            (self.folder / JOB).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                child.terminate()  # sudo has no group of its own
                if sys.platform != "win32":
                    os.killpg(child.pid, signal.SIGKILL)
            raise
        if forks and sys.platform != "win32":
            child.wait()
        stdout.close()
        if not lines[0]:
            # A failed import, or sudo's refusal, comes before the worker can note a crash.
            said = "" if (self.folder / LOCK).exists() else _last_line_of_log(self.folder)
            why = crash_line(self.folder) or said or "it was killed"
            fix = "Try again, or choose otherwise with --sampler."
            raise ProfctlError(f"The {self.name} ended as it started: {why}.", fix)
        answer = msgspec.json.decode(lines[0])
        if isinstance(answer, int):
            return answer
        raise ProfctlError(*answer)

    def process(self) -> OsProcess | None:
        """None if it has ended, or is in another PID namespace."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            found = msgspec.json.decode((self.folder / _IDENTITY).read_bytes(), type=OsProcess)
            return found if found.is_alive() else None
        return None

    def is_running(self) -> bool:
        return is_locked(self.folder / LOCK) or self.process() is not None

    def stop(self, timeout: float) -> None:
        """End it, by force if it does not answer. What it wrote stays."""
        process = self.process()

        def has_ended() -> bool:
            return not (process and process.is_alive()) and not self.is_running()

        (self.folder / JOB).unlink(missing_ok=True)
        if process and sys.platform != "win32":
            process.send(signal.SIGTERM)
            process.send(signal.SIGCONT)
        if wait_for(has_ended, timeout):
            return
        if not (process and process.kill() and wait_for(has_ended, max(timeout, 5))):
            raise TimedOut(f"The {self.name} does not end.", "Run `profctl stop` again.")


def python_command(module: str, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command, and the variables with which it finds this very profctl."""
    home = Path(__file__).parents[2]
    paths = [] if home.name.endswith("-packages") else [str(home)]  # a checkout
    paths += filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    command = [sys.executable, "-P", "-Wignore", "-m", module, *arguments]
    return command, {"PYTHONPATH": os.pathsep.join(paths)}


def crash_line(folder: Path) -> str:
    """The exception with which a worker crashed, or "" if it did not."""
    with contextlib.suppress(OSError):
        with open(os.open(folder / CRASH, os.O_RDONLY | NO_FOLLOW), "rb") as file:
            return file.read().decode(errors="replace")
    return ""


def _last_line_of_log(folder: Path) -> str:
    with contextlib.suppress(OSError):
        with open(os.open(folder / LOG, os.O_RDONLY | NO_FOLLOW), "rb") as log:
            return log.read().decode(errors="replace").strip().rpartition("\n")[2]
    return ""
