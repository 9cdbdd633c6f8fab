"""Finds the DevTools server of a running Firefox, or has it open one.

Firefox has no server unless it was asked for one, and does not publish its address. So a server is
found among the sockets on which the process listens. To open one, profctl launches the same binary
on the same profile: that second process only hands its arguments to the running one.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from profctl.errors import ProfctlError
from profctl.firefox.devtools_console import Console, ConsoleError
from profctl.firefox.gecko import Gecko, option_value
from profctl.firefox.packages import Package, host_path
from profctl.firefox.prefs import PROMPT_PREF, unset_devtools_prefs
from profctl.system import caller
from profctl.system.owner import acting_as, running_as
from profctl.system.waiting import wait_for

SERVER_FLAG = "--start-debugger-server"
_FOLDER_PREFIX = "profctl-devtools-"
LONGEST_BASE = 103 - len(f"/{_FOLDER_PREFIX}12345678/socket")  # Firefox's limit on the path
_PATIENCE = 15.0  # for a server to greet or to open, so that a hung browser soon gets signals


def new_server_folder(base: str | None = None) -> Path:
    """Mode 0700, because the socket in it is 0666 and gives full control of the browser."""
    base = base or tempfile.gettempdir()
    if sys.platform != "win32":
        base = base if len(os.fsencode(base)) <= LONGEST_BASE and os.path.isdir(base) else "/tmp"
        _remove_dead_sockets(Path(base))
    return Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=base))


def new_address(folder: Path) -> str:
    if sys.platform != "win32":
        return str(folder / "socket")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return str(spare.getsockname()[1])


def _remove_dead_sockets(base: Path) -> None:
    """Firefox leaves its socket behind."""
    for folder in base.glob(f"{_FOLDER_PREFIX}*"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            if folder.lstat().st_uid != os.geteuid() or os.listdir(folder) != ["socket"]:
                continue
            probe.settimeout(1)
            try:
                probe.connect(str(folder / "socket"))
            except ConnectionRefusedError:
                (folder / "socket").unlink()
                folder.rmdir()


def _unset_prefs(gecko: Gecko) -> list[str] | None:
    folder = gecko.profile_folder()
    return unset_devtools_prefs(folder, gecko.process.owner(), running=True) if folder else None


def existing_servers(gecko: Gecko) -> list[str]:
    """The addresses on which this process itself listens and that may be DevTools servers."""
    process = gecko.process
    named = option_value(process.arguments(), SERVER_FLAG.lstrip("-"))
    if named is not None:
        named = named or "6000"  # Firefox's default
        # The server opens some seconds after launch.
        wait_for(lambda: _listens(gecko, named), 0 if _unset_prefs(gecko) else 10 - process.age())
    found = [named] if named and named.isdigit() and _listens(gecko, named) else []
    allowed = set(_unset_prefs(gecko) or ()) <= {PROMPT_PREF}
    for address in process.listening_sockets():
        is_known = address.lstrip("@") == named or _FOLDER_PREFIX in address
        if is_known or (allowed and "wayland" not in address):  # Firefox proxies its display
            reached = str(host_path(process, Path(address))) if address[:1] == "/" else address
            found.insert(0 if is_known else len(found), reached)
    return list(dict.fromkeys(found))


def _is_taken(port: str) -> bool:
    try:
        socket.create_server(("127.0.0.1", int(port))).close()
    except OSError:
        return True
    return False


def _listens(gecko: Gecko, address: str) -> bool:
    if address.isdigit():
        ports = gecko.process.listening_ports()
        # Where none are listed, the system may not tell. A connection checks whose it is.
        return int(address) in ports or (
            not ports and sys.platform == "win32" and _is_taken(address)
        )
    return address in [each.lstrip("@") for each in gecko.process.listening_sockets()]


def obstacle(gecko: Gecko, forced: bool = False) -> ProfctlError | None:
    """Why this Firefox has no server to use and cannot be given one. Touches nothing."""
    unset, setup = _unset_prefs(gecko), f"Run `profctl setup {gecko.process.pid}`."
    if existing_servers(gecko):
        # Only the prompt is certain: a server that is open proves the other two.
        if unset and PROMPT_PREF in unset and not forced:
            cause = "Firefox would ask before each DevTools connection."
            return ProfctlError(cause, f"{setup} Or use --backend devtools, and accept.")
        return None
    reason = _why_no_remoting(gecko)
    place = "PORT" if sys.platform == "win32" else "/PRIVATE/FOLDER/socket"
    relaunch = f"with `profctl run`, or with {SERVER_FLAG} {place}."
    if unset is None or (unset and not (forced and unset == [PROMPT_PREF])):
        fix = f"{setup} Then launch it {relaunch}" if reason else setup
        return ProfctlError("Firefox's prefs do not allow a DevTools server.", fix)
    if reason:
        cause = f"Firefox cannot be asked to open a DevTools server, since {reason}."
        return ProfctlError(cause, f"Launch it {relaunch}")
    return None


def _why_no_remoting(gecko: Gecko) -> str | None:
    """A second launch hands its arguments over through the desktop's remoting."""
    arguments, environment = gecko.process.arguments(), gecko.process.environment()
    if option_value(arguments, "headless") is not None or environment.get("MOZ_HEADLESS"):
        return "it is headless"
    if package := gecko.package():
        environment = _launcher_environment(gecko, package)
        if not shutil.which(package.launcher[0], path=environment.get("PATH")):
            return f"`{package.launcher[0]}` was not found"
    elif gecko.sandbox():
        return "it is in a container"
    elif not gecko.binary_is_current:
        return "it was updated after it started"
    has_bus = environment.get("DBUS_SESSION_BUS_ADDRESS", "disabled:") != "disabled:" or (
        os.path.exists(Path(environment.get("XDG_RUNTIME_DIR", "/nonexistent"), "bus"))
    )
    return "it has no D-Bus session" if sys.platform == "linux" and not has_bus else None


def _launcher_environment(gecko: Gecko, package: Package) -> dict[str, str]:
    """Firefox's own variables describe the inside of its sandbox, so the caller's are used."""
    inside, owner = gecko.process.environment(), gecko.process.owner()
    environment = {k: v for k, v in inside.items() if k in ("DISPLAY", "WAYLAND_DISPLAY")}
    if owner:
        environment["XDG_RUNTIME_DIR"] = f"/run/user/{owner.uid}"
    own = caller.inheritance().environment
    if running_as(owner):  # root's session is not the user's
        own = {name: own[name] for name in ("PATH", "XAUTHORITY") if name in own}
    return environment | own | {"HOME": str(package.home)}


def connect(gecko: Gecko, timeout: float, may_open: bool = False) -> Console:
    patience = min(timeout, _PATIENCE)
    if PROMPT_PREF in (_unset_prefs(gecko) or ()):
        patience = timeout
    addresses = existing_servers(gecko)
    if may_open and not addresses:  # a package's launcher may first have to build its sandbox
        addresses = [_open_server(gecko, timeout if gecko.package() else patience)]
    errors: list[ProfctlError] = []
    for address in addresses:
        try:
            return _connect_to(gecko, address, patience, timeout)
        except ProfctlError as error:
            errors.append(error)
    raise errors[0] if errors else ConsoleError("is not open")


def _connect_to(gecko: Gecko, address: str, patience: float, timeout: float) -> Console:
    with acting_as(gecko.process.owner()):
        console = Console(address, patience)
    try:
        # Another Firefox may have put its own socket at the same path.
        if console.call("() => Services.appinfo.processID") != gecko.process.inner_pid():
            raise ConsoleError(f"at {address} belongs to another process")
    except BaseException:
        console.close()
        raise
    console.timeout = timeout
    return console


def _open_server(gecko: Gecko, patience: float) -> str:
    process, owner = gecko.process, gecko.process.owner()
    if package := gecko.package():
        launcher, environment = package.launcher, _launcher_environment(gecko, package)
        base: str | None = str(package.data_folder)
    else:
        launcher, environment = [str(gecko.install.binary)], process.environment()
        base = environment.get("XDG_RUNTIME_DIR")
    environment = {k: v for k, v in environment.items() if "MOZ_PROFILER" not in k}
    with acting_as(owner):
        folder = new_server_folder(base)
    address, profile = new_address(folder), str(gecko.own_profile_folder())
    try:
        # It exits 0 whatever happened, and without --silent a failure opens a window.
        with contextlib.suppress(subprocess.TimeoutExpired, OSError):
            subprocess.run(
                [*launcher, "--profile", profile, "--silent", SERVER_FLAG, address],
                env=environment,
                cwd=folder.anchor,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=patience,
                start_new_session=True,
                **running_as(owner),
            )
        if not wait_for(lambda: _listens(gecko, address), patience / 3):
            raise ProfctlError(
                "Firefox was asked to open a DevTools server, and did not.",
                "It may be busy, or have been started with --no-remote.",
            )
        return address
    finally:
        with contextlib.suppress(OSError), acting_as(owner):
            folder.rmdir()  # unless the socket is in it
