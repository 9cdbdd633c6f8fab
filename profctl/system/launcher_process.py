"""The script that a launcher's processes run. It imports nothing of profctl's, and ends with it."""

import marshal
import os
import signal
import sys
from typing import Any, NoReturn

_SET_CHILD_SUBREAPER = 36


def _await_order(descriptor: int) -> Any:
    with open(descriptor, "rb") as pipe:
        order = pipe.read()
    return marshal.loads(order) if order else os._exit(0)


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _be_program(orders: int, failures: int, on_interrupt: Any) -> NoReturn:
    os.set_inheritable(failures, False)
    path, arguments, environment = _await_order(orders)
    signal.signal(signal.SIGINT, on_interrupt)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(path, arguments, environment)
    except OSError as error:
        os.write(failures, str(error.strerror).encode())
    os._exit(0)


def _be_parent(program: int, reports: int, lifeline: int) -> NoReturn:
    """Tells profctl the program's PID, and its exit status, which may come after the sampler's."""

    def report(*_: object) -> None:
        if os.waitid(os.P_PID, program, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            try:
                status = os.waitpid(program, 0)[1]
                os.write(reports, b"%d" % os.waitstatus_to_exitcode(status))
            finally:
                os._exit(0)

    os.setsid()
    os.closerange(0, 3)
    os.write(reports, b"%d\n" % program)
    signal.signal(signal.SIGCHLD, report)
    report()
    os.read(lifeline, 1)
    os._exit(0)


def _be_ancestor(orders: int, answers: int) -> NoReturn:
    command, variables, log = _await_order(orders)
    os.setsid()
    os.chdir("/")
    for stream, descriptor in enumerate(
        (os.open(os.devnull, os.O_RDONLY), answers, os.open(log, os.O_WRONLY | os.O_NOFOLLOW))
    ):
        os.dup2(descriptor, stream)
    os.close(answers)
    os.execve(command[0], command, os.environ | variables)


def main() -> None:
    detached, orders, failures, *others = map(int, sys.argv[1:])
    is_ignored = signal.signal(signal.SIGINT, signal.SIG_IGN) == signal.SIG_IGN
    if others:
        import ctypes

        # What a wrapper leaves in the background then stays below the sampler.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        if os.fork():
            _close(orders, failures, *others[2:])
            _be_ancestor(*others[:2])
        _close(*others[:2])
        if program := os.fork():
            _close(orders, failures)
            _be_parent(program, *others[2:])
        _close(*others[2:])
        if detached:
            os.setsid()
    _be_program(orders, failures, signal.SIG_IGN if is_ignored else signal.SIG_DFL)


if __name__ == "__main__":
    main()
