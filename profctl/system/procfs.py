"""Reading threads from /proc. Whatever has gone, or may not be read, gives nothing."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_MAPPING = re.compile(rb"^(\w+)-(\w+) ..x. (\w+) (\S+) (\d+) *(.*)$", re.MULTILINE)


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    group: int
    cpu: int  # nanoseconds, in steps of a clock tick
    started: int  # clock ticks since boot

    @property
    def is_dead(self) -> bool:
        return self.state in "ZX"


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    device: int
    inode: int
    path: bytes


def read(path: str, short: bool = False) -> bytes:
    """`short`: it comes in one piece."""
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        if short:
            return os.read(file, 2048)
        return b"".join(iter(lambda: os.read(file, 1 << 16), b""))
    except OSError:
        return b""
    finally:
        os.close(file)


def numbers_in(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    except OSError:
        return []


def thread_ids(pid: int) -> list[int]:
    return numbers_in(f"/proc/{pid}/task")


def stat(pid: int, tid: int) -> Stat | None:
    # A name may hold anything, brackets included, so the last bracket ends it.
    before, _, after = read(f"/proc/{pid}/task/{tid}/stat", short=True).rpartition(b") ")
    fields = after.split(None, 20)
    if len(fields) < 20:
        return None
    return Stat(
        name=before.partition(b"(")[2].decode(errors="replace"),
        state=fields[0].decode(),
        parent=int(fields[1]),
        group=int(fields[2]),
        cpu=(int(fields[11]) + int(fields[12])) * 10**9 // os.sysconf("SC_CLK_TCK"),
        started=int(fields[19]),
    )


def cpu_time(pid: int, tid: int) -> int | None:
    """A thread's CPU time in nanoseconds."""
    fields = read(f"/proc/{pid}/task/{tid}/schedstat", short=True).split()
    if fields and fields[0] != b"0":
        return int(fields[0])
    found = stat(pid, tid)  # a kernel that keeps no scheduler statistics
    return found.cpu if found else None


def process_cpu_time(pid: int) -> int | None:
    """Far cheaper than asking about each thread, and no thread can change while this does not."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid would give
    except OSError:
        return None


def status(task: int | str, field: str) -> list[int]:
    """The numbers in one line of a thread's or process's status."""
    line = read(f"/proc/{task}/status").partition(f"\n{field}:".encode())[2].partition(b"\n")[0]
    return [int(word, 16 if field.startswith("Cap") else 10) for word in line.split()]


def namespace_ids(pid: int, tid: int) -> list[int] | None:
    """Its id here, then in each PID namespace nested in this one."""
    ids = status(f"{pid}/task/{tid}", "NSpid")
    return ids if ids and all(ids) else None  # they read as 0 while it is being reaped


def family(roots: Iterable[int]) -> list[int]:
    """`roots` and every process below them, parents first."""
    children: dict[int, list[int]] = {}
    for pid in numbers_in("/proc"):
        if pid != os.getpid() and (found := stat(pid, pid)):
            children.setdefault(found.parent, []).append(pid)
    members = list(roots)
    for pid in members:
        members += children.pop(pid, ())
    return list(dict.fromkeys(members))


def live_threads(pid: int) -> Iterator[tuple[int, Stat]]:
    for tid in thread_ids(pid):
        if (found := stat(pid, tid)) and not found.is_dead:
            yield tid, found


def code_mappings(task: int) -> list[Mapping]:
    found = []
    for start, end, offset, device, inode, path in _MAPPING.findall(read(f"/proc/{task}/maps")):
        number = os.makedev(*(int(part, 16) for part in device.split(b":")))
        place = int(start, 16), int(end, 16), int(offset, 16)
        found.append(Mapping(*place, number, int(inode), path.replace(b"\\012", b"\n")))
    return found


def memory(task: int | str, address: int, size: int) -> bytes:
    """Up to `size` bytes of a process's memory. Needs ptrace rights, but stops nothing."""
    try:
        file = os.open(f"/proc/{task}/mem", os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.pread(file, size, address)
    except (OSError, OverflowError):
        return b""
    finally:
        os.close(file)


def gecko_process_type(pid: int) -> str:
    """As a profile names it: "tab", "rdd" and so on. "default" for any other process."""
    # A child of Gecko's fork server rewrites its arguments as one string.
    words = read(f"/proc/{pid}/cmdline").replace(b"\0", b" ").split()
    return words[-1].decode(errors="replace") if b"-contentproc" in words else "default"
