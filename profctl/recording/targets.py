"""From a PID, or from none, to the process that is meant."""

import os
import sys
from pathlib import Path

from profctl.errors import BadInput, ProfctlError
from profctl.firefox.gecko import as_gecko, is_gecko_child, running_geckos
from profctl.firefox.install import install_behind
from profctl.remarks import Remarks
from profctl.system.process import OsProcess
from profctl.system.waiting import wait_for

_LOADS_WITHIN = 5.0  # seconds from launch until Firefox's library is mapped, on a loaded machine


def find_target(pid: int | None, remarks: Remarks) -> OsProcess:
    if pid is None:
        return _only_firefox()
    process = OsProcess.find(pid)
    if process is None:
        raise BadInput(f"There is no process {pid}.", "`profctl ps` lists the running Firefoxes.")
    if not process.is_readable():
        user = process.user_name()
        fix = f"Run profctl as {user}, or with sudo."
        if sys.platform == "linux" and os.geteuid() == 0:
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
    return process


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
        wait_for(lambda: as_gecko(process) or not process.is_alive(), left)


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
