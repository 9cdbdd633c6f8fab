"""Both ends of the line between profctl and its background sampler.

The sampler holds a lock on `lock` for as long as it lives, and answers requests on `control`.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

import profctl
from profctl.errors import ProfctlError, TimedOut
from profctl.formats.spool.files import last_words, open_private
from profctl.formats.spool.records import Job
from profctl.system import pidfd

READY = b"ready"
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def spawn(folder: Path, job: Job, timeout: float) -> None:
    import subprocess

    if owner(folder) is not None:
        raise ProfctlError(f"A sampler already records to {folder}.", "Run `profctl stop` first.")
    folder = folder.absolute()
    home = Path(profctl.__file__).parent.parent
    paths = [] if home.name.endswith("-packages") else [str(home)]  # a checkout
    paths += filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    with (
        open(open_private(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-Wignore", "-m", "profctl.sampler.daemon", folder],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as starter,
    ):
        try:
            answer = starter.communicate(msgspec.json.encode(job), timeout)[0]
        except BaseException as error:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(starter.pid, signal.SIGKILL)  # the group is the sampler's alone
            if isinstance(error, subprocess.TimeoutExpired):
                raise TimedOut(
                    f"The sampler did not start in {timeout:g} s.", "Raise --timeout."
                ) from None
            raise
    if answer == READY:
        return
    if answer:
        raise ProfctlError(*msgspec.json.decode(answer))
    raise ProfctlError(
        f"The sampler ended as it started: {last_words(folder) or 'it was killed'}.",
        "Choose another engine with --sampler.",
    )


def claim(folder: Path) -> socket.socket:
    """The sampler's end: take the lock, for good, and listen."""
    lock = open_private(folder / "lock", os.O_RDWR | os.O_CREAT)
    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    (folder / "control").unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with _address(folder) as address:
        listener.bind(address)
    listener.listen()
    return listener


def owner(folder: Path) -> int | None:
    """The running sampler's PID, from the kernel; 0 if it is in another PID namespace."""
    try:
        lock = open_private(folder / "lock", os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        answer = fcntl.fcntl(lock, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    finally:
        os.close(lock)
    kind, *_, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def ask(folder: Path, request: str, timeout: float) -> None:
    """Return once the sampler has done `request`, or has ended."""
    try:
        with socket.socket(socket.AF_UNIX) as line, _address(folder) as address:
            line.settimeout(timeout)
            line.connect(address)
            line.sendall(request.encode())
            line.recv(1)
    except (TimeoutError, BlockingIOError):
        raise TimedOut(
            f"The sampler did not answer '{request}' in {timeout:g} s.",
            "Try again, or run `profctl stop` to save what it has.",
        ) from None
    except ConnectionError:
        return


class Handle:
    """Signals the process that holds the lock, and never one that took over its PID."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pid = owner(folder)
        self.pidfd = pidfd.open_for(self._pid) if self._pid else None

    def send(self, number: int) -> None:
        if self._pid is None or owner(self._folder) != self._pid:
            return
        with contextlib.suppress(ProcessLookupError):
            if self.pidfd is not None:
                pidfd.send(self.pidfd, number)
            elif self._pid:
                os.kill(self._pid, number)
            elif number == signal.SIGTERM:
                ask(self._folder, "stop", 30)

    def is_gone(self) -> bool:
        if self.pidfd is None:
            return owner(self._folder) is None
        exits = select.poll()
        exits.register(self.pidfd, select.POLLIN)
        return bool(exits.poll(0))


@contextlib.contextmanager
def process_handle(folder: Path) -> Iterator[Handle]:
    handle = Handle(folder)
    try:
        yield handle
    finally:
        if handle.pidfd is not None:
            os.close(handle.pidfd)


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A name for the socket that fits in 108 bytes, however long the folder's is."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/control"
    finally:
        os.close(descriptor)
