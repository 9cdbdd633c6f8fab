"""`watch --exec`: the user's program, which is run on each capture."""

import shlex
import shutil
import subprocess
from pathlib import Path

from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.system import caller

_STDERR = 2


class Hook:
    """Watching does not wait for it. With no command, it does nothing."""

    def __init__(self, command: str | None, remarks: Remarks) -> None:
        self._remarks = remarks
        self._words = [] if command is None else _split(command)
        self._running: list[subprocess.Popen[bytes]] = []

    def run(self, path: Path) -> None:
        if not self._words:
            return
        try:
            child = subprocess.Popen(
                [*self._words, str(path.absolute())],
                env=caller.inheritance().environment,
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # stdout has the list of captures
            )
        except OSError as error:
            self._remarks.warn(f"--exec: {self._words[0]} did not start: {error.strerror}.")
        else:
            self._running.append(child)

    def reap(self, wait: bool = False) -> None:
        """Warns of each that has failed."""
        for child in self._running:
            status = child.wait() if wait else child.poll()
            if status:
                self._remarks.warn(f"--exec: {self._words[0]} failed with status {status}.")
        self._running = [each for each in self._running if each.returncode is None]


def _split(command: str) -> list[str]:
    try:
        # A program's path may hold spaces, and need no quotes if nothing follows it.
        words = [command] if shutil.which(command) else shlex.split(command)
    except ValueError as error:
        raise BadInput(f"--exec: {error}.", "Quote it as for a shell.") from None
    if not (words and shutil.which(words[0])):
        raise BadInput(f"--exec: '{command}' names no program.", "Check its name and path.")
    return words
