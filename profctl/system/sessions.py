"""Starting a process that the terminal's Ctrl-C does not reach."""

import signal
import subprocess
import sys
from typing import Any


def start_detached(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """It begins with SIGINT blocked, since it is in our process group until it leaves that."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, creationflags=flags, **options)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return subprocess.Popen(command, start_new_session=True, **options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
