"""From a PID, or from none, to the process that is meant."""

import os
import sys
from pathlib import Path

from profctl.errors import BadInput, ProfctlError
from profctl.firefox.gecko import as_gecko, is_gecko_child, running_geckos
from profctl.firefox.install import install_behind
from profctl.remarks import Remarks
from profctl.system import procfs
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for

_LOADS_WITHIN = 5.0  # seconds from launch until Firefox's library is mapped, on a loaded machine


def find_target(pid: int | None, remarks: Remarks, exact: bool = False) -> OsProcess:
    """With `exact`, a wrapper stands for itself."""
    if pid is None:
        return _only_firefox()
    process = OsProcess.find(pid)
    if process is None:
        raise BadInput(f"There is no process {pid}.", "`profctl ps` lists the running Firefoxes.")
    if not process.is_readable():
        user = process.user_name()
        fix = f"Run profctl as {user}, or with sudo."
        if (
            sys.platform == "linux"
            and os.geteuid()
            and procfs.status(pid, "Uid")[:1] == [os.geteuid()]
        ):
            fix = "It has privileges, or has made itself undumpable. Run profctl with sudo."
        elif sys.platform == "linux" and os.geteuid() == 0:
            fix = f"Root lacks CAP_SYS_PTRACE here: use --cap-add SYS_PTRACE, or run as {user}."
        raise ProfctlError(f"Process {pid} is closed to you; it belongs to {user}.", fix)
    if process.pid != pid:
        remarks.note(f"{pid} is a thread of process {process.pid}, which is used instead.")
    if parent := gecko_parent(process):
        remarks.note(
            f"{process.pid} is a child process; its parent, {parent.pid}, is used instead."
        )
        return parent
    _await_launch(process)
    if not exact and (firefox := gecko_below(process)):
        remarks.note(f"{process.pid} only wraps Firefox, so {firefox.pid} is used instead.")
        return firefox
    return process


def gecko_below(process: OsProcess) -> OsProcess | None:
    """The one Firefox behind a script, a sandbox, or the launcher process of Windows.

    A program with threads, such as a desktop that has launched Firefox, is meant for itself.
    """
    if as_gecko(process) or len(process.thread_names()) > 1:
        return None
    found = [each for each in process.descendants() if as_gecko(each)]
    return found[0] if len(found) == 1 else None


def gecko_parent(process: OsProcess) -> OsProcess | None:
    """Of a Firefox child process."""
    ancestor = process.parent() if is_gecko_child(process) else None
    while ancestor and not as_gecko(ancestor):
        ancestor = ancestor.parent()
    return ancestor


def _await_launch(process: OsProcess) -> None:
    """For `firefox & profctl start $!`."""
    left = _LOADS_WITHIN - process.age()
    if left > 0 and process.program() and install_behind(Path(process.program())):
        wait_for(lambda: as_gecko(process) or gecko_below(process) or not process.is_alive(), left)


def _only_firefox() -> OsProcess:
    geckos = running_geckos()
    if not geckos:
        raise ProfctlError(
            "No Firefox of yours is running.",
            "Start one, launch it with `profctl run -- firefox`, or give another program's PID.",
        )
    if len(geckos) > 1:
        listed = ", ".join(f"{gecko.process.pid} ({gecko})" for gecko in geckos)
        raise BadInput(f"Several Firefoxes are running: {listed}.", "Give the PID of one.")
    return geckos[0].process


def require_running(process: object) -> None:
    if isinstance(process, OsProcess) and process.is_alive() and process.is_frozen():
        raise ProfctlError(
            f"Process {process.pid} is frozen by SIGSTOP, so nothing was changed.",
            f"Let it go on with `kill -CONT {process.pid}`, then try again.",
        )
