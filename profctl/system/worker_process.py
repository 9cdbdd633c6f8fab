"""The background process's side of a worker. It imports little, so that it starts quickly."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar

import msgspec

from profctl.errors import ProfctlError
from profctl.system.locking import locked
from profctl.system.presence import announced
from profctl.text import printable

JOB, LOCK, LOG, CRASH = "job", "worker.lock", "log", "crash"
FORK = "--fork"  # so that the worker is no child of its starter's
_LARGEST_LOG = 256 << 10

T = TypeVar("T")


class _BoundedLog(logging.Handler):
    """Writes to stderr, which is the log. A full log keeps its first half and goes on there."""

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{printable(self.format(record))}\n".encode()
        with contextlib.suppress(OSError):  # a full disk must not end the work
            if os.fstat(2).st_size + len(line) > _LARGEST_LOG:
                os.ftruncate(2, os.lseek(2, _LARGEST_LOG // 2, os.SEEK_SET))
                line = b" [lines dropped]\n" + line
            os.write(2, line)


def serve(job_type: type[T], work: Callable[[Path, T], None]) -> NoReturn:
    """Run `work` on the folder and its job. It should return once the job's file is gone."""
    folder = Path(sys.argv[-1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: (folder / JOB).unlink(missing_ok=True))
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if FORK in sys.argv:
            _fork()
    logging.basicConfig(level="DEBUG", format="%(asctime)s %(message)s", handlers=[_BoundedLog()])
    # The parent folder is a recording's, and is named after its target.
    with locked(folder / LOCK, 5), announced(folder.parent.name), _noting_a_crash(folder):
        job = msgspec.json.decode((folder / JOB).read_bytes(), type=job_type)
        logging.debug("Process %d works on %r", os.getpid(), job)
        try:
            work(folder, job)
        except ProfctlError as error:
            _answer((error.cause, error.fix))
            raise
        logging.debug("Finished")
    os._exit(0)  # there is nothing to tidy, and `stop` is waiting


@contextlib.contextmanager
def _noting_a_crash(folder: Path) -> Iterator[None]:
    (folder / CRASH).unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        with contextlib.suppress(OSError), open(folder / CRASH, "xb") as file:
            file.write(f"{type(error).__name__}: {error}".encode(errors="replace"))
        raise


def _fork() -> None:
    """The parent passes the answer on, since sudo may stop relaying output once it has gone."""
    answers, answer = os.pipe()
    if os.fork():
        os.close(answer)
        os.write(1, os.read(answers, 1 << 16))
        os._exit(0)
    os.dup2(answer, 1)
    os.close(answer)
    os.close(answers)


def report_ready() -> None:
    """Lets the starter go on."""
    if FORK in sys.argv and sys.platform != "win32":
        os.setsid()
    _answer(os.getpid())


def _answer(answer: int | tuple[str, str]) -> None:
    os.write(1, msgspec.json.encode(answer) + b"\n")
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), 1)
