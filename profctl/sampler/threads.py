"""The threads of a process and of all below it, named as a recording would name them."""

from collections.abc import Sequence
from dataclasses import dataclass

from profctl.settings.threads import MAIN_THREAD, ThreadFilter
from profctl.system import procfs
from profctl.system.process import OsProcess

_STATES = {"R": "running", "S": "sleeping", "D": "disk", "T": "stopped", "t": "traced"}


@dataclass(frozen=True)
class OsThread:
    pid: int  # its process's id
    tid: int  # the thread's id
    name: str  # its name, made whole where profctl knows how
    os_name: str  # its name as Linux has it, cut to 15 bytes
    process_type: str  # "parent", a Gecko child's type, or else the program's name
    state: str  # what it is doing, such as "running" or "sleeping"
    cpu_ms: float  # the CPU time that it has used since it began

    def matches(self, threads: ThreadFilter) -> bool:
        name = MAIN_THREAD if self.name == MAIN_THREAD else self.os_name
        return threads.matches_os_name(name, self.pid)


def list_threads(pid: int, patterns: Sequence[str] = ()) -> list[OsThread]:
    """Busiest first. `patterns` may hold full names that profctl does not know."""
    target = OsProcess.find(pid)
    is_gecko = target is not None and target.gecko_library() is not None
    full_name = ThreadFilter(patterns).full_name
    found = []
    for member in procfs.family([pid]):
        threads = dict(procfs.live_threads(member))
        kind = procfs.gecko_process_type(member)
        if kind == "default":
            program = next((stat.name for stat in threads.values()), "")
            kind = "parent" if is_gecko and member == pid else program
        has_main = is_gecko and (member == pid or len(threads) > 1)  # unlike a fork server
        for tid, stat in threads.items():
            name = MAIN_THREAD if has_main and tid == member else full_name(stat.name)
            state = _STATES.get(stat.state, "sleeping")
            cpu_ms = (procfs.cpu_time(member, tid) or 0) / 1e6
            found.append(OsThread(member, tid, name, stat.name, kind, state, cpu_ms))
    return sorted(found, key=lambda thread: -thread.cpu_ms)


def recorded_with(threads: Sequence[OsThread], chosen: ThreadFilter) -> list[OsThread]:
    """Those that match, and the main thread of each process with a match."""
    matching = {thread.tid: thread.pid for thread in threads if thread.matches(chosen)}
    kept = matching.keys() | matching.values()
    return [thread for thread in threads if thread.tid in kept]
