"""Starting and steering the background sampler. Imports on any OS."""

import json
import logging
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from profctl.errors import ProfctlError
from profctl.sampler import channel
from profctl.system.launcher import Descendant, Launcher
from profctl.system.privilege import holds_root, privileged
from profctl.system.waiting import wait_for
from profctl.system.worker import Worker, python_command

if TYPE_CHECKING:
    from profctl.settings.settings import Settings

ENGINES = ("perf", "ptrace", "procfs")
WALKED_MACHINES = ("x86_64", "amd64", "aarch64", "arm64")
SHORTEST_INTERVAL_MS = {"perf": 0.1, "ptrace": 1.0, "procfs": 10.0}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    """Whether an engine may record a process. If not, why, and what would allow it."""

    engine: str
    allowed: bool
    cause: str = ""
    fix: str = ""
    caveat: str = ""  # on an engine that is allowed, but will not honour the settings
    lacks: str = ""  # the other stacks that it will not get
    needs_sudo: bool = False  # and the fix says only that


def check_access(pid: int, sudo: bool = False, is_ancestor: bool = False) -> list[Access]:
    """Every engine, best first. Each is really tried, without stopping or signalling `pid`."""
    if sys.platform != "linux":
        cause, fix = "profctl's sampler needs Linux.", "Record on Linux to see these threads."
        return [Access(engine, False, cause, fix) for engine in ENGINES]
    if not sudo:
        from profctl.sampler.access import check

        return [Access(*each) for each in check(pid, is_ancestor)]
    command, prepare = privileged(*python_command("profctl.sampler.access", str(pid)))
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=prepare)
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2].rstrip(".") or "sudo refused"
        raise ProfctlError(
            f"The sampler got no privilege: {why}.",
            "Nothing was changed. Try again, or go without.",
        )
    return [Access(*each) for each in json.loads(done.stdout)]


def uses_sudo(asked: bool) -> bool:
    """Root needs none, and under plain sudo it needs no asking."""
    return sys.platform == "linux" and os.geteuid() != 0 and (asked or holds_root())


def needs_ancestor() -> bool:
    if sys.platform != "linux":
        return False
    from profctl.sampler import access

    return access.needs_ancestor()


def will_poll(choice: str) -> bool:
    """Whether that choice of sampler gives a polling engine, for a program that is launched."""
    if sys.platform != "linux" or choice in ("perf", "off"):
        return False
    from profctl.sampler import access

    return choice != "auto" or access.obstacle("perf", os.getpid()) is not None


def limits(settings: "Settings", engine: str, machine: str) -> list[str]:
    """A sentence for each setting that `engine` cannot honour on this architecture."""
    found = []
    stacks = "nostacksampling" not in settings.features
    if stacks and engine == "procfs":
        return ["The procfs sampler records lifetimes and CPU time, every 10 ms, but no stacks."]
    if stacks and "stackwalk" in settings.features and machine.lower() not in WALKED_MACHINES:
        found.append(f"The sampler cannot walk stacks on {machine}, so it keeps the top frame.")
    shortest = SHORTEST_INTERVAL_MS[engine]
    if settings.interval_ms < shortest and (stacks or engine != "perf"):
        found.append(
            f"The {engine} sampler samples every {shortest:g} ms, "
            f"not every {settings.interval_ms:g} ms."
        )
    return found


def start(
    folder: Path,
    pid: int,
    settings: "Settings",
    *,
    engine: str,
    gecko: bool,
    beside_firefox: bool,
    launching: bool = False,
    sudo: bool = False,
    mains_only: bool = False,
    launcher: Launcher | None = None,
    seconds: float | None = None,
    timeout: float,
) -> None:
    """Start a detached sampler that spools to `folder`, and return once it is recording.

    `launching`: `pid` is about to exec; record until it and all its descendants are gone.
    `gecko`: each process's main thread is named, and matched as, "GeckoMain".
    `beside_firefox`: Firefox records those main threads, so they need no stacks from here.
    """
    if sys.platform != "linux":
        raise ProfctlError("profctl's sampler needs Linux.", "Add --sampler off.")
    from profctl.formats.spool.records import Job

    if is_running(folder):
        raise ProfctlError(f"A sampler already records to {folder}.", "Run `profctl stop` first.")
    child = launcher.child if launcher else None
    job = Job(
        pid=pid,
        engine=engine,
        features=sorted(settings.features),
        threads=[os.fsencode(name).decode(errors="replace") for name in settings.threads],
        interval=round(max(settings.interval_ms, SHORTEST_INTERVAL_MS[engine]) * 1e6),
        buffer_bytes=settings.buffer_bytes,
        gecko=gecko,
        beside_firefox=beside_firefox,
        launching=launching,
        mains_only=mains_only,
        reaper=child.reaper_pid if isinstance(child, Descendant) else None,
        duration=None if seconds is None else round(seconds * 1e9),
    )
    worker(folder).start("profctl.sampler.daemon", job, timeout, sudo=sudo, launcher=launcher)


def worker(folder: Path) -> Worker:
    return Worker(folder, "sampler")


def is_running(folder: Path) -> bool:
    return worker(folder).is_running()


def pause(folder: Path, timeout: float) -> None:
    _ask(folder, "pause", timeout)


def resume(folder: Path, timeout: float) -> None:
    _ask(folder, "resume", timeout)


def flush(folder: Path, timeout: float) -> bool:
    """Bring the spool up to date. False if the sampler could not write to it."""
    return _ask(folder, "flush", timeout) != channel.NOT_WRITTEN


def sample_main_threads(folder: Path, seconds: float, timeout: float) -> None:
    """For that long, also take the stacks that are otherwise left to Firefox."""
    _ask(folder, "sample-mains", timeout)
    try:
        time.sleep(seconds)
    finally:
        _ask(folder, "spare-mains", timeout)


def stop(folder: Path, timeout: float) -> None:
    """End the sampler, by force if it does not answer. Its spool stays."""
    if worker(folder).process() is None:  # no signal reaches one in another PID namespace
        # It answers for as long as it is still writing.
        wait_for(lambda: not folder.exists() or not channel.ask(folder, "stop", timeout), timeout)
    worker(folder).stop(timeout)


def _ask(folder: Path, request: str, timeout: float) -> bytes:
    if not is_running(folder):
        return b""
    _log.debug("Asking the sampler to %s", request)
    return channel.ask(folder, request, timeout)
