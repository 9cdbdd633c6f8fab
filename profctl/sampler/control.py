"""Starting and steering the background sampler. Imports on any OS."""

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from profctl.errors import ProfctlError
from profctl.sampler import channel
from profctl.system.worker import Worker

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
    caveat: str = ""  # which stacks an engine that is allowed will still lack


def check_access(pid: int) -> list[Access]:
    """Every engine, best first. Each is really tried, without stopping or signalling `pid`."""
    if sys.platform != "linux":
        cause, fix = "profctl's sampler needs Linux.", "Record on Linux to see these threads."
        return [Access(engine, False, cause, fix) for engine in ENGINES]
    from profctl.sampler.access import missing_waits, obstacle, tracing_obstacle

    found = {engine: obstacle(engine, pid) for engine in ENGINES}
    accesses = [Access(engine, why is None, *(why or ())) for engine, why in found.items()]
    if found["perf"] is None and found["ptrace"] == tracing_obstacle(pid):
        accesses[0] = Access("perf", True, caveat=missing_waits(pid))
    return accesses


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
    )
    worker(folder).start("profctl.sampler.daemon", job, timeout)


def worker(folder: Path) -> Worker:
    return Worker(folder, "sampler")


def is_running(folder: Path) -> bool:
    return worker(folder).is_running()


def pause(folder: Path, timeout: float) -> None:
    _ask(folder, "pause", timeout)


def resume(folder: Path, timeout: float) -> None:
    _ask(folder, "resume", timeout)


def flush(folder: Path, timeout: float) -> None:
    """Bring the spool up to date. That of a sampler which has ended already is."""
    _ask(folder, "flush", timeout)


def stop(folder: Path, timeout: float) -> None:
    """End the sampler, by force if it does not answer. Its spool stays."""
    if worker(folder).process() is None:  # no signal reaches one in another PID namespace
        _ask(folder, "stop", timeout)
    worker(folder).stop(timeout)


def _ask(folder: Path, request: str, timeout: float) -> None:
    if is_running(folder):
        _log.debug("Asking the sampler to %s", request)
        channel.ask(folder, request, timeout)
