"""Checks what can record here, and finds the one command that fixes each problem."""

import contextlib
import os
import shutil
import sys
from dataclasses import dataclass

from profctl.errors import ProfctlError
from profctl.firefox import devtools_server
from profctl.firefox.gecko import Gecko, as_gecko
from profctl.recording.backends.signal import safety as signal_safety
from profctl.sampler.control import Access, check_access, uses_sudo
from profctl.settings import config
from profctl.system.folders import private_folder
from profctl.system.launcher import Launcher
from profctl.system.process import OsProcess

_INSTALLERS = ("dnf install", "zypper install", "pacman -S")


@dataclass(frozen=True)
class Check:
    name: str  # what was checked
    ok: bool  # whether it passed
    detail: str  # what was found
    fix: str = ""  # what to do about it, or empty


def _failed(name: str, error: ProfctlError) -> Check:
    return Check(name, False, error.cause, error.fix)


def examine(process: OsProcess | None, timeout: float) -> list[Check]:
    """Without a process, only what does not depend on one."""
    gecko = as_gecko(process) if process else None
    checks = [] if gecko is None else [_devtools(gecko, timeout), *_signals(gecko), _sandbox(gecko)]
    if sys.platform == "linux":
        with contextlib.closing(Launcher()) as stand_in:
            engines = check_access(process.pid if process else stand_in.pid, uses_sudo(False))
        for access in engines:
            if access.caveat:
                # Whatever the engine, reading a waiting thread's stack takes the right to trace.
                tracing = next(each for each in engines if each.engine == "ptrace")
                detail = f"The stacks where threads wait are missing. {tracing.cause}"
                checks.append(Check(access.engine, False, detail, tracing.fix))
            else:
                detail = "Allowed." if access.allowed else access.cause
                checks.append(Check(access.engine, access.allowed, detail, access.fix))
        checks.append(_stacks(engines, process, is_other=bool(process) and gecko is None))
        checks.append(_strace())
    else:
        checks.append(Check("sampler", True, "Not used: it needs Linux."))
    return [*checks, _own_files()]


def _stacks(engines: list[Access], process: OsProcess | None, is_other: bool) -> Check:
    """`is_other` says that the process is not Firefox."""
    best = next((each for each in engines if each.allowed), engines[-1])
    lost = "All stacks are missing." if best.engine == "procfs" else best.lacks
    if best.caveat:
        lost += " So are those of waits."
    if not lost:
        return Check("stacks", True, "The sampler gets all of them.")
    if uses_sudo(False) or not uses_sudo(True):
        return Check("stacks", False, lost, engines[0].fix or "Give profctl CAP_PERFMON.")
    pid = f" {process.pid}" if process else ""
    threads = "" if is_other else " --threads glean"
    return Check("stacks", False, lost, f"profctl start{pid}{threads} --sudo")


def _devtools(gecko: Gecko, timeout: float) -> Check:
    if obstacle := devtools_server.obstacle(gecko):
        return _failed("devtools", obstacle)
    if not devtools_server.existing_servers(gecko):
        return Check("devtools", True, "The prefs allow a server; `start` will open one.")
    try:
        devtools_server.connect(gecko, timeout).close()
    except ProfctlError as error:
        return Check("devtools", False, error.cause, "Restart Firefox.")
    return Check("devtools", True, "Its server answers.")


def _signals(gecko: Gecko) -> list[Check]:
    if obstacle := signal_safety.handler_obstacle(gecko):
        return [_failed("signal", obstacle)]
    handlers = Check("signal", True, "Both handlers are installed.")
    try:
        folder = signal_safety.download_folder_of(gecko)
        return [handlers, Check("download folder", True, str(folder))]
    except ProfctlError as error:
        return [handlers, _failed("download folder", error)]


def _sandbox(gecko: Gecko) -> Check:
    kind = gecko.sandbox()
    if kind is None:
        return Check("sandbox", True, "None.")
    if gecko.package() or devtools_server.existing_servers(gecko):
        return Check("sandbox", True, f"In a {kind}; its files are reached through /proc.")
    return Check(
        "sandbox",
        False,
        f"In a {kind}: signals and the sampler reach it, but a DevTools server cannot be opened.",
        "Launch Firefox there with `--start-debugger-server /PRIVATE/FOLDER/socket`.",
    )


def _strace() -> Check:
    if path := shutil.which("strace"):
        return Check("strace", True, path)
    installer = next((each for each in _INSTALLERS if shutil.which(each.split()[0])), "apt install")
    fix = f"Run `{'' if os.geteuid() == 0 else 'sudo '}{installer} strace`."
    return Check("strace", False, "Missing; only `startup --io` needs it.", fix)


def _own_files() -> Check:
    try:
        config.config_files()
        return Check("state and config", True, str(private_folder("state")))
    except ProfctlError as error:
        return _failed("state and config", error)
