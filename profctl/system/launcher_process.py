"""The script behind `launcher.py`, which describes its processes.

It imports nothing of profctl's, so that it starts quickly. Its arguments are whether the program is
detached, and then NAME=DESCRIPTOR for each pipe between it and profctl.
"""

import marshal
import os
import signal
import sys
from typing import Any, NoReturn

_SET_CHILD_SUBREAPER = 36


def _await_command(descriptor: int) -> Any:
    """Exits if profctl closes the pipe without sending one."""
    with open(descriptor, "rb") as pipe:
        command = pipe.read()
    if not command:
        os._exit(0)
    return marshal.loads(command)


def _close_all_but(*kept: int) -> None:
    """So that no pipe of the caller's stays open for longer than the program holds it."""
    for name in os.listdir("/proc/self/fd"):
        if int(name) not in kept:
            os.closerange(int(name), int(name) + 1)  # one of them was only the listing's


def _adopt_orphans() -> None:
    """A descendant whose parent exits becomes this process's child, instead of init's."""
    import ctypes

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _be_program(command_pipe: int, failure_pipe: int) -> NoReturn:
    os.set_inheritable(failure_pipe, False)
    command = _await_command(command_pipe)
    for stream in command["closed"]:
        os.close(stream)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in command["ignored"] else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, command["blocked"])
    try:
        os.execve(command["path"], command["arguments"], command["environment"])
    except OSError as error:
        os.write(failure_pipe, str(error.strerror).encode())
    os._exit(0)


def _be_reaper(program: int, reports: int, lifeline: int) -> NoReturn:
    """Reports the program's PID, its own, and later the program's exit status.

    It collects orphans as they exit, as init would, and ends when it has no child left.
    """

    def collect() -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG)) != (0, 0):
                pid, status = ended
                if pid == program:
                    os.write(reports, b"%d" % os.waitstatus_to_exitcode(status))
        except OSError:  # no child is left, or profctl has gone
            os._exit(0)

    os.setsid()
    _close_all_but(reports, lifeline)
    os.write(reports, b"%d\n%d\n" % (program, os.getpid()))
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGCHLD})
    while True:
        collect()
        if _has_closed(lifeline):
            os._exit(0)
        signal.sigtimedwait({signal.SIGCHLD}, 1)


def _has_closed(pipe: int) -> bool:
    os.set_blocking(pipe, False)
    try:
        return os.read(pipe, 1) == b""
    except BlockingIOError:
        return False


def _be_ancestor(command_pipe: int, output_pipe: int) -> NoReturn:
    _close_all_but(0, 1, 2, command_pipe, output_pipe)
    command, variables, log = _await_command(command_pipe)
    os.setsid()
    os.chdir("/")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output_pipe, 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_NOFOLLOW), 2)
    os.close(output_pipe)
    os.execve(command[0], command, os.environb | variables)


def main() -> None:
    detached = sys.argv[1] == "1"
    pairs = (argument.split("=") for argument in sys.argv[2:])
    pipes = {name: int(descriptor) for name, descriptor in pairs}
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # profctl decides what Ctrl-C means until the exec
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if "ancestor_command" in pipes:
        _adopt_orphans()  # so that they stay below the sampler even if the reaper ends
        if os.fork():
            _be_ancestor(pipes["ancestor_command"], pipes["ancestor_output"])
        os.close(pipes["ancestor_command"])
        os.close(pipes["ancestor_output"])
    if "reports" in pipes:
        _adopt_orphans()
        if program := os.fork():
            _be_reaper(program, pipes["reports"], pipes["lifeline"])
        os.close(pipes["reports"])
        os.close(pipes["lifeline"])
        if detached:
            os.setsid()
    _be_program(pipes["command"], pipes["failure"])


if __name__ == "__main__":
    main()
