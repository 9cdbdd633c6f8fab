"""Reads and parses /proc. Whatever has gone, or may not be read, gives an empty answer.

Tab completion uses this module, so it imports no `re`, `typing` or `collections` as it loads.
"""

import os
import time
from _operator import itemgetter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import NamedTuple
else:

    class NamedTuple(tuple):
        """Made from values in order. Importing the real one would slow Tab by a tenth."""

        def __init_subclass__(cls):
            for index, name in enumerate(cls.__annotations__):
                setattr(cls, name, property(itemgetter(index)))

        def __new__(cls, *values):
            return tuple.__new__(cls, values)

        def _replace(self, **changes):
            return type(self)(*map(changes.get, type(self).__annotations__, self))


TICK_NS = 10_000_000  # /proc counts in hundredths of a second, whatever the kernel's own rate
_MAPPING = rb"(?m)^(\w+)-(\w+) ..%s. (\w+) (\S+) (\d+) *(.*)$"
_LISTENING = "00010000"
_PF_EXITING = 4


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    flags: int
    cpu: int  # nanoseconds, in steps of a clock tick
    children_cpu: int  # the same, of the child processes that it has collected, and theirs
    children_faults: int  # their page faults, which grow with every child that it collects
    started: int  # clock ticks since boot

    @property
    def is_dead(self) -> bool:
        return self.state in "ZX"

    @property
    def is_exiting(self) -> bool:
        return self.is_dead or bool(self.flags & _PF_EXITING)


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    device: int
    inode: int
    path: bytes


def read(path: str, short: bool = False) -> bytes:
    """With `short`, the file is known to come in one read."""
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


class Counters:
    """A short file that is read very often, and so is kept open if there is a descriptor left."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._file = os.open(path, os.O_RDONLY)
        except OSError:
            self._file = -1

    def read(self) -> bytes:
        if self._file < 0:
            return read(self._path)
        try:
            return os.pread(self._file, 4096, 0)
        except OSError:
            return b""

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)


def link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def numbers_in(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    except OSError:
        return []


def process_ids() -> list[int]:
    return numbers_in("/proc")


def thread_ids(pid: int) -> list[int]:
    return numbers_in(f"/proc/{pid}/task")


def parse_stat(data: bytes) -> Stat | None:
    # A name may hold anything, brackets included, so the last bracket ends it.
    before, _, after = data.rpartition(b") ")
    fields = after.split(None, 20)
    if len(fields) < 20:
        return None
    name, state = before.partition(b"(")[2].decode(errors="replace"), fields[0].decode()
    parent, flags, started = (int(fields[index]) for index in (1, 6, 19))
    cpu = (int(fields[11]) + int(fields[12])) * TICK_NS
    children_cpu = (int(fields[13]) + int(fields[14])) * TICK_NS
    return Stat(name, state, parent, flags, cpu, children_cpu, int(fields[8]), started)


def stat(pid: int, tid: int) -> Stat | None:
    return parse_stat(read(f"/proc/{pid}/task/{tid}/stat", short=True))


def parse_schedstat(data: bytes) -> tuple[int, int, int] | None:
    """A kernel that keeps no scheduler statistics gives zeros, as does a thread yet to run."""
    fields = data.split()
    if len(fields) < 3 or fields == [b"0"] * 3:
        return None
    return int(fields[0]), int(fields[1]), int(fields[2])


def schedstat(pid: int, tid: int) -> tuple[int, int, int] | None:
    """A thread's nanoseconds on a CPU, its nanoseconds in a run queue, and its timeslices."""
    return parse_schedstat(read(f"/proc/{pid}/task/{tid}/schedstat", short=True))


def cpu_time(pid: int, tid: int) -> int | None:
    """A thread's CPU time in nanoseconds."""
    if (exact := schedstat(pid, tid)) and exact[0]:
        return exact[0]
    found = stat(pid, tid)
    return found.cpu if found else None


def process_cpu_time(pid: int) -> int | None:
    """Far cheaper than asking about each thread, and no thread can change while this does not."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid would give
    except OSError:
        return None


def stack_start(pid: int) -> int:
    fields = read(f"/proc/{pid}/stat", short=True).rpartition(b") ")[2].split()
    return sum(map(int, fields[25:26]))


def resident_bytes(pid: int) -> int:
    pages = read(f"/proc/{pid}/statm", short=True).split()[1:2]
    return sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE")


def shared_bytes(pid: int) -> int:
    """Its resident shared memory."""
    return sum(status(pid, "RssShmem")) * 1024


def system_call(pid: int, tid: int) -> list[int]:
    """A blocked thread's call and its arguments, then its stack pointer and program counter."""
    words = read(f"/proc/{pid}/task/{tid}/syscall", short=True).split()
    return [int(word, 0) for word in words] if len(words) > 2 else []


def is_exiting(tid: int) -> bool:
    return not os.path.exists(f"/proc/{tid}/exe")


def status_text(task: int | str) -> bytes:
    return read(f"/proc/{task}/status")


def numbers(status: bytes, field: str) -> list[int]:
    line = status.partition(f"\n{field}:".encode())[2].partition(b"\n")[0].removesuffix(b"kB")
    return [
        int(word, 16 if field.startswith(("Cap", "SigCgt", "SigIgn")) else 10)
        for word in line.split()
    ]


def status(task: int | str, field: str) -> list[int]:
    """The numbers in one line of a thread's or process's status."""
    return numbers(status_text(task), field)


def namespace_ids(pid: int, tid: int) -> list[int] | None:
    """Its id here, then in each PID namespace nested in this one."""
    ids = status(f"{pid}/task/{tid}", "NSpid")
    return ids if ids and all(ids) else None  # they read as 0 while it is being reaped


def family(roots: "Iterable[int]") -> list[int]:
    """`roots` and every process below them, parents first."""
    children: dict[int, list[int]] = {}
    members = list(roots)
    for pid in process_ids() if members else ():
        if pid != os.getpid() and (found := stat(pid, pid)):
            children.setdefault(found.parent, []).append(pid)
    for pid in members:
        members += children.pop(pid, ())
    return list(dict.fromkeys(members))


def live_threads(pid: int) -> "Iterator[tuple[int, Stat]]":
    for tid in thread_ids(pid):
        if (found := stat(pid, tid)) and not found.is_dead:
            yield tid, found


def thread_names(pid: int) -> dict[int, str]:
    lines = ((tid, read(f"/proc/{pid}/task/{tid}/comm", short=True)) for tid in thread_ids(pid))
    return {tid: line[:-1].decode(errors="replace") for tid, line in lines if line}


def code_mappings(task: int) -> list[Mapping]:
    return _parse_mappings(read(f"/proc/{task}/maps"))


def _parse_mappings(data: bytes, execute: bytes = b"x") -> list[Mapping]:
    import re

    found = []
    for start, end, offset, device, inode, path in re.findall(_MAPPING % execute, data):
        number = os.makedev(*(int(part, 16) for part in device.split(b":")))
        place = int(start, 16), int(end, 16), int(offset, 16)
        found.append(Mapping(*place, number, int(inode), path.replace(b"\\012", b"\n")))
    return found


def image_start(task: int, code: Mapping) -> int | None:
    """Where the first page of the file that `code` is a part of is mapped."""
    every = _parse_mappings(read(f"/proc/{task}/maps"), b".")
    starts = (each.start for each in every if each.inode == code.inode and not each.offset)
    return max((start for start in starts if start <= code.start), default=None)


def is_unmapped(task: int, mapping: Mapping) -> bool:
    """False where that may not be asked."""
    try:
        path = os.readlink(b"/proc/%d/map_files/%x-%x" % (task, mapping.start, mapping.end))
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return path.removesuffix(b" (deleted)") != mapping.path.removesuffix(b" (deleted)")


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


def may_read_memory(task: int) -> bool:
    """It takes the same rights as attaching with ptrace."""
    try:
        os.close(os.open(f"/proc/{task}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True


def memory_owner(pid: int) -> int:
    """The user ID, which is root's for an undumpable process. Raises OSError once it is gone."""
    return os.stat(f"/proc/{pid}/mem").st_uid


def command_line(pid: int) -> str:
    """As one string, since a child of Gecko's fork server rewrites its arguments as one."""
    return read(f"/proc/{pid}/cmdline").replace(b"\0", b" ").decode(errors="replace").strip()


def program(pid: int) -> str:
    """The path by which this process reaches the program that `pid` runs."""
    path = link(f"/proc/{pid}/exe")
    return path and f"/proc/{pid}/root{path}"


def gecko_process_type(pid: int) -> str:
    """As a profile names it: "tab", "rdd" and so on. "default" for any other process.

    Gecko tells a child its type by the last argument, and the kernel shows it nowhere else.
    """
    words = command_line(pid).split()
    return words[-1] if "-contentproc" in words else "default"


def gecko_library(pid: int) -> str | None:
    """The mapped libxul.so, with " (deleted)" if it was replaced. Raises OSError if unreadable."""
    with open(f"/proc/{pid}/maps", "rb") as maps:
        lines = [line for line in maps.read().split(b"\n") if b"/libxul.so" in line]
    paths = (os.fsdecode(each.path) for each in _parse_mappings(b"\n".join(lines)))
    return next((p for p in paths if p.removesuffix(" (deleted)").endswith("/libxul.so")), None)


def start_token(pid: int) -> str:
    """Ticks since boot, which no change of the clock moves, and which boot that was."""
    if found := stat(pid, pid):
        return f"{found.started}.{read('/proc/sys/kernel/random/boot_id')[:8].decode()}"
    return ""


def process_of_thread(tid: int) -> int:
    return (status(tid, "Tgid") or [tid])[0]


def inner_pid(pid: int) -> int:
    return (namespace_ids(pid, pid) or [pid])[-1]


def caught_signals(pid: int) -> int:
    return sum(status(pid, "SigCgt"))


def root_folder(pid: int) -> str:
    """The way into the process's view of the files."""
    mounts, root = link(f"/proc/{pid}/ns/mnt"), f"/proc/{pid}/root"
    return root if mounts not in ("", link("/proc/self/ns/mnt")) else link(root) or "/"


def open_files(pid: int) -> list[str]:
    links = (link(f"/proc/{pid}/fd/{number}") for number in numbers_in(f"/proc/{pid}/fd"))
    return list(filter(None, links))


def descriptor_name(task: int, number: int) -> str:
    """A path, or such as "pipe:[1234]"."""
    return link(f"/proc/{task}/fd/{number}")


def working_folder(task: int) -> str:
    return link(f"/proc/{task}/cwd")


def parse_listening_sockets(text: str) -> dict[str, str]:
    """The name for each inode in /proc/net/unix. An abstract name begins with "@"."""
    rows = (line.split(maxsplit=7) for line in text.split("\n"))
    return {row[6]: row[7] for row in rows if len(row) == 8 and row[3] == _LISTENING}


def listening_sockets(pid: int) -> list[str]:
    """Their names as the process sees them."""
    held = set(open_files(pid))
    names = parse_listening_sockets(os.fsdecode(read(f"/proc/{pid}/net/unix")))
    return [name for inode, name in names.items() if f"socket:[{inode}]" in held]


def monotonic_offset() -> int:
    """How many nanoseconds this time namespace's clock is ahead of the kernel's own."""
    words = read("/proc/self/timens_offsets").split()
    return int(words[1]) * 10**9 + int(words[2]) if words else 0


def sysctl(name: str) -> int | None:
    text = read(f"/proc/sys/{name.replace('.', '/')}")
    return int(text) if text else None


def in_initial_user_namespace() -> bool:
    return read("/proc/self/uid_map").split() in ([], [b"0", b"0", b"4294967295"])
