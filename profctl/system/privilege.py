"""Privilege for the sampler alone. All else that profctl does, it does as the user."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from profctl.errors import ProfctlError
from profctl.system.caller import set_variables

# To read and trace any process; for perf events where a distribution forbids them; to lock their
# buffers; and to look up a tracepoint.
_CAPABILITIES = "+sys_ptrace,+sys_admin,+ipc_lock,+dac_read_search"


def sudo_caller() -> int | None:
    """The user who ran this with sudo, while it is still root."""
    caller = os.environ.get("SUDO_UID", "")
    is_root = sys.platform == "linux" and os.geteuid() == 0
    return int(caller) or None if is_root and caller.isdecimal() else None


def holds_root() -> bool:
    """Whether `become_caller` has left root in reserve."""
    return sys.platform == "linux" and os.getresuid()[2] == 0 != os.geteuid()


def become_caller(uid: int) -> bool:
    """As if sudo had not been used. Only this process can get root back: an exec gives it up.

    False if the user could not run this profctl, as it is installed in root's home.
    """
    import pwd

    groups, group, gid = os.getgroups(), os.getegid(), int(os.environ.get("SUDO_GID") or uid)
    name, home = os.environ.get("SUDO_USER", str(uid)), "/"
    with suppress(KeyError):
        name, _, _, _, _, home, _ = pwd.getpwuid(uid)
    os.initgroups(name, gid)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, 0)
    if not all(os.access(path, os.R_OK) for path in (__file__, os.__file__, sys.executable)):
        os.setresuid(0, 0, 0)
        os.setresgid(group, group, group)
        os.setgroups(groups)
        return False
    if not os.access(os.environ.get("HOME", ""), os.W_OK):
        set_variables({"HOME": home})
    set_variables({"USER": name, "LOGNAME": name})
    if (runtime := Path(f"/run/user/{uid}")).is_dir():  # sudo drops these, and a browser needs them
        session = {
            "XDG_RUNTIME_DIR": str(runtime),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={runtime}/bus",
        }
        set_variables({key: os.environ.get(key, value) for key, value in session.items()})
    return True


def give_to_caller(path: Path) -> None:
    if uid := sudo_caller():
        with suppress(OSError, ValueError):
            os.chown(path, uid, int(os.environ.get("SUDO_GID", -1)), follow_symlinks=False)


def privileged(
    command: list[str], variables: dict[str, str]
) -> tuple[list[str], Callable[[], None] | None]:
    """`command`, run as this user with those capabilities; and what its child must call first."""
    tools = ["setpriv"] if holds_root() else ["sudo", "setpriv"]
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        raise ProfctlError(
            f"The sampler's privilege needs `{missing[0]}`, which is not installed.",
            "Install it, or record without privilege.",
        )
    groups = ",".join(map(str, os.getgroups()))
    tools[-1] = shutil.which("setpriv", path=os.defpath) or "setpriv"
    identity = [f"--reuid={os.getuid()}", f"--regid={os.getgid()}"]
    identity.append(f"--groups={groups}" if groups else "--clear-groups")
    granted = [f"--inh-caps={_CAPABILITIES}", f"--ambient-caps={_CAPABILITIES}"]
    regain = (lambda: os.setresuid(0, 0, 0)) if holds_root() else None
    passed = [f"{name}={value}" for name, value in {"HOME": Path.home(), **variables}.items()]
    return [*tools, *identity, *granted, "env", *passed, *command], regain
