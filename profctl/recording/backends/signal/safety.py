"""Whether a Firefox may be signalled, and where it then writes its profile.

Either signal kills a process that does not expect it.
"""

import os
import re
import signal
import sys
import time
from pathlib import Path

from profctl.errors import ProfctlError
from profctl.firefox.gecko import Gecko
from profctl.settings.catalogue import major_of
from profctl.system.owner import Owner, acting_as, read_small_file
from profctl.system.waiting import wait_for

FIRST_VERSION = 128
_CONTROL_THREADS = {"AsyncSi~lThread", "AsyncSignalControlThread"}
_HANDLERS_APPEAR_WITHIN = 5.0  # seconds after launch, on a loaded machine
# 132 and older know only user-dirs.dirs; 140 and later fall back. Between them, assume the worst.
_FIRST_WITH_FALLBACK = 140
_SETTING = re.compile(
    r'^[ \t]*XDG_DOWNLOAD_DIR[ \t]*=[ \t]*"(\$HOME/|/)((?:[^"\\\n]|\\.)*)', re.MULTILINE
)


class SignalRefused(ProfctlError):
    """The system did not deliver the signal, so Firefox is as it was."""


def refusal(gecko: Gecko) -> SignalRefused:
    """A Snap takes signals only from other Snaps, and from what has no AppArmor label."""
    if gecko.sandbox() != "Snap":
        cause = f"The system does not let profctl signal {gecko}."
        return SignalRefused(cause, "Run it as Firefox's user, outside any sandbox.")
    return SignalRefused(
        "Firefox's Snap refuses signals from here: AppArmor labels this terminal, as in VS Code.",
        "Use another terminal, or put `systemd-run --user --pty --same-dir -p KillMode=process` "
        "before the command. After `profctl setup`, no signal is needed.",
    )


def handler_obstacle(gecko: Gecko) -> ProfctlError | None:
    if sys.platform == "win32":
        return ProfctlError("Windows has no signals.", "See `profctl setup`.")
    process = gecko.process

    def has_handlers() -> bool:
        return process.catches(signal.SIGUSR1) and process.catches(signal.SIGUSR2)

    # On an older Firefox, handlers would be something else's.
    listens = major_of(gecko.install.version) >= FIRST_VERSION or not _CONTROL_THREADS.isdisjoint(
        process.thread_names().values()
    )
    if listens and wait_for(has_handlers, _HANDLERS_APPEAR_WITHIN - process.age()):
        return None
    return ProfctlError(
        f"{gecko} has no handlers for the profiler's signals, which would kill it.",
        f"Use Firefox {FIRST_VERSION} or later, or see `profctl setup`.",
    )


def obstacle(gecko: Gecko) -> ProfctlError | None:
    """Why signals must not be used on this Firefox."""
    try:
        if problem := handler_obstacle(gecko):
            return problem
        download_folder_of(gecko)
    except ProfctlError as error:
        return error
    return None


def user_dirs_file(environment: dict[str, str]) -> Path:
    config = environment.get("XDG_CONFIG_HOME") or f"{environment.get('HOME', '')}/.config"
    return Path("/", config, "user-dirs.dirs")


def download_folder(environment: dict[str, str], user_dirs: str, version: str) -> Path:
    """As Firefox decides it, given the text of user-dirs.dirs. Raises if the dump would be lost."""
    modern = not version or major_of(version) >= _FIRST_WITH_FALLBACK
    if modern and os.path.isabs(environment.get("MOZ_UPLOAD_DIR", "")):
        return Path(environment["MOZ_UPLOAD_DIR"])
    home = environment.get("HOME")
    if not home:
        raise ProfctlError(
            "Firefox has no HOME, so after a signal it has nowhere to write the profile.",
            "Start it with HOME set.",
        )
    if settings := _SETTING.findall(user_dirs):
        base, rest = settings[-1]
        return Path(home if base != "/" else "/", re.sub(r"\\(.)", r"\1", rest).lstrip("/"))
    if modern or sys.platform.startswith("darwin"):
        return Path(home, "Downloads")
    raise ProfctlError(
        f"After a signal, Firefox {version} would stop and write nothing, because "
        f"{user_dirs_file(environment)} names no download folder.",
        "Run `xdg-user-dirs-update --set DOWNLOAD ~/Downloads`, then restart Firefox.",
    )


def download_folder_of(gecko: Gecko) -> Path:
    """Of a running Firefox, as that Firefox sees the path."""
    process = gecko.process
    environment, owner = process.environment(), process.owner()
    user_dirs = process.reach(user_dirs_file(environment))
    text = read_small_file(user_dirs, owner)
    folder = download_folder(environment, text, gecko.install.version)
    launched = time.time() - process.age()
    if _SETTING.search(text) and user_dirs.stat().st_mtime > launched + 2:
        raise ProfctlError(
            f"{user_dirs} changed after Firefox read it, so where it would write is not known.",
            "Restart Firefox.",
        )
    check_writable(process.reach(folder), owner)
    return folder


def check_writable(folder: Path, owner: Owner | None) -> None:
    """A missing folder will do if it can be made."""
    with acting_as(owner):
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        usable = os.path.isdir(nearest) and os.access(nearest, os.W_OK, effective_ids=True)
    if not usable:
        raise ProfctlError(
            f"Firefox cannot write to its download folder {folder}, so its profile would be lost.",
            f"Make {nearest} a writable folder.",
        )
