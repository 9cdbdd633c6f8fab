"""Says how the target ended, and names the children that died and took Firefox's part with them."""

import signal
from math import inf

from profctl.profile.model import Marker, Profile, ProfiledProcess, Thread
from profctl.profile.provenance import Provenance
from profctl.system.gecko_children import is_orderly_exit

_UNPROFILED_KINDS = ("default", "forkserver")  # Firefox does not profile them
_TOGETHER_MS = 100  # such as a parent and the children that end when it does


def how(status: int | None) -> str:
    if status is None:
        return "ended"
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def note_endings(
    profile: Profile, sampled: Profile, notes: Provenance, tells_of_target: bool
) -> None:
    """`sampled` has been merged into `profile`."""
    target, kept = sampled.processes[0], set(profile.threads)
    has_firefox = any(thread.engine is None for thread in kept)
    until = _end([target])
    quitting = _end([each for each in sampled.processes if each.kind == "tab"])
    for process in sampled.processes:
        thread, status = _main(process), process.exit_status
        if thread is None or thread.died is None or is_orderly_exit(process.kind, status):
            continue
        # Without a status, the order tells: a Firefox that quits ends its tabs first.
        if status is None and process.kind != "tab" and thread.died >= quitting and until < inf:
            continue
        if status and thread in kept:
            data = {"type": "Text", "name": how(status)}
            at = thread.died
            thread.added_markers.append(
                Marker(thread, "Process ended", at, at, False, "Other", data)
            )
        if process is target:
            if status and (tells_of_target or status < 0):  # a launch tells its own exit code
                notes.endings.append(f"The target {how(status)}.")
        elif process.kind not in _UNPROFILED_KINDS and thread.died < until:
            is_lost = has_firefox and thread in kept
            if is_lost and thread.pid not in notes.missing_processes:
                notes.missing_processes.append(thread.pid)
            if status or is_lost:
                notes.endings.append(f"The {process.kind} process {thread.pid} {how(status)}.")


def _end(processes: list[ProfiledProcess]) -> float:
    """A little before the last of them ended, or infinity if one lives on."""
    threads = filter(None, map(_main, processes))
    return max((inf if t.died is None else t.died for t in threads), default=inf) - _TOGETHER_MS


def _main(process: ProfiledProcess) -> Thread | None:
    return next((each for each in process.threads if each.os_ids[0] == process.os_ids[0]), None)
