"""Makes `sudo profctl` act for the user who called sudo.

A command drops back to that user before it does anything, so its recordings, presets and files are
theirs, and so is any program or browser that it launches. Only the sampler keeps privilege. A
command stays root only if it was given a process or a file that needs root. What it saves is then
handed to the caller as it is written.
"""

import os
from pathlib import Path
from typing import Any

from profctl.errors import ProfctlError
from profctl.system import privilege
from profctl.system.owner import Owner, acting_as

_ATTACHING = ("start", "record", "watch", "doctor")
_STEERING = ("stop", "status", "pause", "resume", "capture", "mark")
_LAUNCHING = ("run", "startup", "compare")
_READING = ("report", "markers", "compare", "open", "symbolicate", "export", "scrub")
_CONFIGURING = ("presets", "probes", "env")
# The parameters of the reading commands that name a file or a folder.
_INPUTS = ("file", "before", "after")
_OUTPUTS = ("destination", "markdown", "html")


def run_as_caller(name: str, command: Any) -> None:
    """Changes typer's `command`, and those below it."""
    caller, work = privilege.sudo_caller(), command.callback
    if caller is None or name not in _ATTACHING + _STEERING + _LAUNCHING + _READING + _CONFIGURING:
        return
    for subcommand in getattr(command, "commands", {}).values():
        run_as_caller(name, subcommand)
    if work is None:
        return

    def run(**values: Any) -> Any:
        if privilege.sudo_caller():  # still root; a group's own callback may have run already
            _leave_root_if_possible(name, values, caller)
        return work(**values)

    command.callback = run


def _leave_root_if_possible(name: str, values: dict[str, Any], caller: int) -> None:
    if name in _LAUNCHING and (name != "compare" or values["runs"]):
        if not privilege.become_caller(caller):
            raise ProfctlError(
                "Only root can read this profctl, and it launches nothing as root under sudo.",
                "Install it as yourself, and add --sudo.",
            )
        return
    if name in _READING and _files_need_root(name, values, caller):
        return
    if name in _ATTACHING + _STEERING and _target_needs_root(name, values.get("pid"), caller):
        return
    privilege.become_caller(caller)


def _files_need_root(name: str, values: dict[str, Any], caller: int) -> bool:
    """For a file that the caller cannot read, or a folder that they cannot write to."""
    inputs = [Path(values[key]) for key in _INPUTS if values.get(key)]
    outputs = [Path(values[key]) for key in _OUTPUTS if values.get(key)]
    inputs = [path for path in inputs if path.exists()]
    if name == "symbolicate" and inputs:
        outputs = outputs or [inputs[0].resolve()]
        if outputs[0].resolve() == inputs[0].resolve() and inputs[0].stat().st_uid != caller:
            return True  # only root can keep another user as the owner
    folders = [path if path.is_dir() else path.absolute().parent for path in outputs]
    with acting_as(Owner(caller, int(os.environ.get("SUDO_GID") or caller))):
        can_read = all(os.access(path, os.R_OK, effective_ids=True) for path in inputs)
        can_write = all(os.access(path, os.W_OK, effective_ids=True) for path in folders)
    return not (can_read and can_write)


def _target_needs_root(name: str, pid: int | None, caller: int) -> bool:
    """For another user's process, and for a recording that root already has."""
    from profctl.firefox.gecko import running_geckos
    from profctl.recording.lookup import recordings_of
    from profctl.recording.state import all_recordings
    from profctl.system.process import OsProcess

    if pid:
        process = OsProcess.find(pid)
        owner = process.owner() if process else None
        return bool(recordings_of(pid)) or (owner is not None and owner.uid != caller)
    if name in _STEERING:
        return bool(all_recordings())
    owners = {owner.uid for gecko in running_geckos() if (owner := gecko.process.owner())}
    return bool(owners) and caller not in owners
