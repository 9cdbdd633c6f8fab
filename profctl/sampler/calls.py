"""What a sleeping thread's system call waits for: a file, a pipe, a socket, a lock or a timer.

A call is a list as /proc gives it: its number, six arguments, the stack pointer and the program
counter. Only the number and the arguments are used, so no answer depends on symbols.
"""

import os
import struct
import sys
import time
from typing import NamedTuple

from profctl.profile.causes import WaitKind
from profctl.sampler.kernel import Kernel
from profctl.sampler.tracks import TrackedThread

# The numbers of the calls that can sleep, by what they do with their arguments.
_X86_64 = {
    "read": (0, 19, 45, 47, 299),
    "write": (1, 20, 40, 44, 46, 307),
    "descriptor": (5, 16, 17, 18, 74, 75, 77, 217, 275, 276, 277, 278, 285, 295, 296, 326),
    "connect": (42,),
    "accept": (43, 288),
    "file lock": (72, 73),
    "epoll": (232, 281, 441),
    "poll": (7, 271),
    "select or signal": (23, 270, 34, 128, 130),
    "path": (2, 4, 6, 76, 83, 84, 87),
    "path at": (257, 258, 262, 263, 332),
    "new path": (82,),
    "new path at": (264, 316),
    "futex": (202,),
    "sleep": (35, 230),
    "child": (61, 247),
}
_GENERIC = {
    "read": (63, 65, 207, 212, 243),
    "write": (64, 66, 71, 206, 211, 269),
    "descriptor": (29, 46, 47, 61, 67, 68, 69, 70, 75, 76, 77, 80, 82, 83, 84, 285),
    "connect": (203,),
    "accept": (202, 242),
    "file lock": (25, 32),
    "epoll": (22, 441),
    "poll": (73,),
    "select or signal": (72, 133, 137),
    "path": (45,),
    "path at": (34, 35, 56, 79, 291),
    "new path at": (38, 276),
    "futex": (98,),
    "sleep": (101, 115),
    "child": (95, 260),
}
_TABLES = {"x86_64": _X86_64} | dict.fromkeys(("aarch64", "riscv64", "loongarch64"), _GENERIC)
_FAMILIES = {n: name for name, calls in _TABLES.get(os.uname().machine, {}).items() for n in calls}
# Where a call has its folder's descriptor, or 0 if it has none, and where it has its path.
_PATH_ARGUMENTS = {"path": (0, 1), "path at": (1, 2), "new path": (0, 2), "new path at": (3, 4)}
_MOST_POLLED, _LONGEST_PATH, _MOST_SOCKETS = 3, 1024, 10_000

_FUTEX_PRIVATE, _FUTEX_REALTIME, _FUTEX_OPERATION = 128, 256, 0x7F
_FUTEX_WAIT, _FUTEX_WAIT_BITSET, _FUTEX_LOCK_PI = 0, 9, (6, 13)
_CONTENDED = 2  # the value of a mutex that a thread waits for, in glibc, GLib and Rust
_LOCKED = (_CONTENDED, 0x10100)  # the second is that of a C++ static while it is initialized


class WaitedFor(NamedTuple):
    kind: WaitKind
    name: str = ""
    holder: TrackedThread | None = None  # of a mutex; or the thread whose end it waits for


_BY_FAMILY_ALONE = {
    "sleep": WaitedFor(WaitKind.SLEEP, "timer"),
    "child": WaitedFor(WaitKind.CHILD, "child process"),
    "select or signal": WaitedFor(WaitKind.EVENTS),
    "": WaitedFor(WaitKind.OTHER),
}


def family_of(call: list[int]) -> str:
    """Empty if it is not known. A 32-bit program, told by its stack, numbers calls otherwise."""
    return _FAMILIES.get(call[0], "") if call[-2] >> 32 else ""


def futex_of(call: list[int]) -> int:
    """As `Wait.futex`. 0 for any other call."""
    return call[1] & ~7 if family_of(call) == "futex" else 0


class CallReader:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._sockets: dict[str, WaitKind] = {}  # by name, since finding one out is slow

    def waited_for(self, thread: TrackedThread, call: list[int], stack: bytes = b"") -> WaitedFor:
        """`stack` is a copy from the time of the call. Rust keeps a path there."""
        found = self._decode(thread, call, stack)
        return found._replace(name=os.fsencode(found.name).decode(errors="replace"))

    def local_deadline(self, thread: TrackedThread, call: list[int], since: int) -> int:
        """Until when only a thread of its own process can end this wait. 0 if another could."""
        if family_of(call) != "futex" or not (call[2] & _FUTEX_PRIVATE or _joined(thread, call)):
            return 0
        if not call[4]:
            return 1 << 63
        timeout = self._kernel.memory(thread.tid, call[4], 16).ljust(16)
        seconds, nanoseconds = struct.unpack("qq", timeout)
        if call[2] & _FUTEX_OPERATION == _FUTEX_WAIT_BITSET:  # its timeout is a time, not a length
            since = time.monotonic_ns() - time.time_ns() if call[2] & _FUTEX_REALTIME else 0
        return int(since + seconds * 10**9 + nanoseconds)

    def _decode(self, thread: TrackedThread, call: list[int], stack: bytes) -> WaitedFor:
        if call[0] < 0:  # it is in no system call
            status = self._kernel.status(thread.pid, thread.tid)
            if status and status.state in "Tt":
                return WaitedFor(WaitKind.STOPPED, "stopped")
            return WaitedFor(WaitKind.PAGE_FAULT, "page fault")
        family, tid = family_of(call), thread.tid
        if family in _BY_FAMILY_ALONE:
            return _BY_FAMILY_ALONE[family]
        if family == "futex":
            return self._futex(thread, call)
        if family == "poll":
            return self._poll(tid, call)
        if family in _PATH_ARGUMENTS:
            return self._file(tid, self._path(tid, call, stack), WaitKind.OTHER, WaitKind.PIPE)
        name = self._kernel.descriptor_name(tid, call[1])
        reads_input = family == "read" and call[1] == 0 and not name.startswith("/")
        if family == "accept" or reads_input or (family == "read" and _is_terminal(name)):
            return WaitedFor(WaitKind.REQUEST, name)
        if family == "epoll":
            return WaitedFor(WaitKind.EVENTS, name)
        if family == "file lock":
            return WaitedFor(WaitKind.FILE_LOCK, f"lock {name}")
        if family == "connect":
            return WaitedFor(WaitKind.REPLY, name)
        if family == "read" and name.startswith("socket:"):
            return WaitedFor(self._socket_kind(tid, call[1], name), name)
        kind = {"read": WaitKind.PIPE, "write": WaitKind.WRITE}.get(family, WaitKind.OTHER)
        return self._file(tid, name, kind, kind)

    def _file(self, tid: int, name: str, for_device: WaitKind, for_fifo: WaitKind) -> WaitedFor:
        """A path is a file on a disk, unless it is a device's or a named pipe's."""
        if not name.startswith("/") or name.startswith(("/dev/", "/proc/")):
            return WaitedFor(for_device, name)
        if self._kernel.sleeps_in_pipe(tid):
            return WaitedFor(for_fifo, f"pipe:{name}")
        return WaitedFor(WaitKind.FILE, name)

    def _path(self, tid: int, call: list[int], stack: bytes) -> str:
        folder, address = _PATH_ARGUMENTS[family_of(call)]
        copied = stack[call[address] - call[-2] :] if call[address] >= call[-2] else b""
        text = copied or self._kernel.memory(tid, call[address], _LONGEST_PATH)
        path = text.partition(b"\0")[0].decode(errors="replace")
        if path.startswith("/") or not path:
            return path
        start = self._kernel.descriptor_name(tid, call[folder] & 0xFFFF_FFFF) if folder else ""
        return os.path.normpath(os.path.join(start or self._kernel.working_folder(tid), path))

    def _poll(self, tid: int, call: list[int]) -> WaitedFor:
        count = call[2]
        if not count:
            return WaitedFor(WaitKind.EVENTS, "timer")
        entries = self._kernel.memory(tid, call[1], 8 * min(count, _MOST_POLLED))
        numbers = [number for (number,) in struct.iter_unpack("i4x", entries[: len(entries) & -8])]
        names = [self._kernel.descriptor_name(tid, number) for number in numbers]
        # Reading with a timeout begins with a poll of that one socket.
        if count == len(names) == 1 and names[0].startswith("socket:"):
            kind = self._socket_kind(tid, numbers[0], names[0])
            if kind != WaitKind.SOCKET:
                return WaitedFor(kind, names[0])
        shown = [f"pipe:{name}" if _is_fifo(name) else name for name in names if name]
        if count > _MOST_POLLED:
            shown.append("...")
        return WaitedFor(WaitKind.EVENTS, ", ".join(shown))

    def _socket_kind(self, tid: int, descriptor: int, name: str) -> WaitKind:
        if name not in self._sockets:
            if len(self._sockets) >= _MOST_SOCKETS:
                self._sockets.clear()
            inode = name.removeprefix("socket:[").removesuffix("]")
            is_accepted = self._kernel.is_accepted_connection(tid, descriptor, inode)
            kinds = {True: WaitKind.REQUEST, False: WaitKind.REPLY, None: WaitKind.SOCKET}
            self._sockets[name] = kinds[is_accepted]
        return self._sockets[name]

    def _futex(self, thread: TrackedThread, call: list[int]) -> WaitedFor:
        address, operation, value = call[1], call[2] & _FUTEX_OPERATION, call[3] & 0xFFFF_FFFF
        if other := _joined(thread, call):
            return WaitedFor(WaitKind.JOIN, f"thread {other.info.name}", other)
        name = f"lock {address:#x}"
        if operation in _FUTEX_LOCK_PI or (operation == _FUTEX_WAIT and value in _LOCKED):
            # A mutex of glibc's has its owner's id in its third word.
            owner = self._kernel.memory(thread.tid, address + 8, 4)
            holder = _with_own_id(thread, int.from_bytes(owner, sys.byteorder))
            return WaitedFor(WaitKind.MUTEX, name, holder)
        # glibc's read-write lock waits for 2 or 3, and always names the real-time clock.
        if value == _CONTENDED or (value == 3 and call[2] & _FUTEX_REALTIME):
            return WaitedFor(WaitKind.MUTEX_OR_CONDITION, name)
        # The second word of glibc's semaphore counts its waiters. A condition has 0 there.
        may_be_semaphore = operation == _FUTEX_WAIT_BITSET and value == 0 and address % 8 == 0
        if may_be_semaphore and any(self._kernel.memory(thread.tid, address + 4, 4)):
            return WaitedFor(WaitKind.SEMAPHORE, name)
        return WaitedFor(WaitKind.CONDITION, name)


def is_self_contained(call: list[int], stack: bytes) -> bool:
    """Whether `waited_for` needs nothing that may have changed since the call."""
    family = family_of(call)
    if family in _PATH_ARGUMENTS:
        return 0 <= call[_PATH_ARGUMENTS[family][1]] - call[-2] < len(stack)
    return family in ("futex", "sleep")


def _is_terminal(name: str) -> bool:
    return name.startswith(("/dev/pts/", "/dev/tty"))


def _is_fifo(polled: str) -> bool:
    """Nobody polls a file on a disk, which is always ready."""
    return polled.startswith("/") and not polled.startswith(("/dev/", "/proc/", "/sys/"))


def _joined(thread: TrackedThread, call: list[int]) -> TrackedThread | None:
    """A join waits, on a shared futex, for a thread's id to be cleared."""
    if call[2] & _FUTEX_PRIVATE or call[3] <= _CONTENDED:
        return None
    return _with_own_id(thread, call[3])


def _with_own_id(thread: TrackedThread, tid: int) -> TrackedThread | None:
    """Another thread of the same process, by the id that the process itself knows it by."""
    others = (each for each in thread.process.threads.values() if each is not thread)
    return next((each for each in others if each.info.ids[-1] == tid), None)
