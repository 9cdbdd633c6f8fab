"""What a blocked thread's system call is about: a file, a pipe, a socket, a lock or a timer."""

import os
import struct
import time

from profctl.sampler.tracks import TrackedThread
from profctl.system import procfs

# The calls that can block, by what their arguments name. A "transfer" has a descriptor too, but
# can return early, with part of its work done, if its thread is interrupted.
_X86_64 = {
    "transfer": (0, 1, 19, 20, 40, 44, 45, 46, 47, 275, 276, 278, 299, 307, 326),
    "descriptor": (5, 16, 17, 18, 42, 43, 74, 75, 77, 217, 277, 285, 288, 295, 296),
    "file lock": (72, 73),
    "random bytes": (318,),
    "epoll": (232, 281, 441),
    "path": (2, 4, 6, 76, 83, 84, 87),
    "path at": (257, 258, 262, 263, 332),
    "new path": (82,),
    "new path at": (264, 316),
    "poll": (7, 271),
    "futex": (202,),
    "timer": (35, 230),
    "child process": (61, 247),
}
_GENERIC = {
    "transfer": (63, 64, 65, 66, 71, 75, 76, 77, 206, 207, 211, 212, 243, 269, 285),
    "descriptor": (29, 46, 47, 61, 67, 68, 69, 70, 80, 82, 83, 84, 202, 203, 242),
    "file lock": (25, 32),
    "random bytes": (278,),
    "epoll": (22, 441),
    "path": (45,),
    "path at": (34, 35, 56, 79, 291),
    "new path at": (38, 276),
    "poll": (73,),
    "futex": (98,),
    "timer": (101, 115),
    "child process": (95, 260),
}
_TABLES = {"x86_64": _X86_64} | dict.fromkeys(("aarch64", "riscv64", "loongarch64"), _GENERIC)
KINDS = {n: kind for kind, calls in _TABLES.get(os.uname().machine, {}).items() for n in calls}
READS = (0, 19) if os.uname().machine == "x86_64" else (63, 65)  # they take what there is
_PATH_ARGUMENTS = {"path": (0, 1), "path at": (1, 2), "new path": (0, 2), "new path at": (3, 4)}
_MOST_POLLED, _LONGEST_PATH = 3, 1024
_FUTEX_PRIVATE, _FUTEX_REALTIME, _FUTEX_ABSOLUTE = 128, 256, 9


def kind_of(call: list[int]) -> str:
    """A 32-bit program, known by its stack's address, numbers its calls otherwise."""
    return KINDS.get(call[0], "") if call[-2] >> 32 else ""


def waited_on(thread: TrackedThread, call: list[int], stack: bytes = b"") -> str:
    """`call` is as from `procfs.system_call`. The answer is empty if it cannot be told.

    `stack` is a copy from the time of the call. Rust keeps a path there.
    """
    name = os.fsencode(_name(thread, call, stack)).decode(errors="replace")
    if name.startswith("/") and not name.startswith("/dev/"):
        # Asking the file itself could hang on the very mount that the thread waits for.
        place = procfs.read(f"/proc/{thread.tid}/wchan", short=True)
        if kind_of(call) == "poll" or b"pipe" in place or place == b"wait_for_partner":
            return f"pipe:{name}"
    return name


def _name(thread: TrackedThread, call: list[int], stack: bytes) -> str:
    tid, kind = thread.tid, kind_of(call)
    if call[0] < 0:
        return "page fault"
    if kind in ("transfer", "descriptor", "epoll"):
        return procfs.descriptor_name(tid, call[1])
    if kind == "file lock":
        return f"lock {procfs.descriptor_name(tid, call[1])}"
    if kind in _PATH_ARGUMENTS:
        folder, address = _PATH_ARGUMENTS[kind]
        copied = stack[call[address] - call[-2] :] if call[address] >= call[-2] else b""
        text = copied or procfs.memory(tid, call[address], _LONGEST_PATH)
        path = text.partition(b"\0")[0].decode(errors="replace")
        if path.startswith("/") or not path:
            return path
        start = folder and procfs.descriptor_name(tid, call[folder] & 0xFFFF_FFFF)
        return os.path.normpath(os.path.join(start or procfs.working_folder(tid), path))
    if kind == "poll" and call[2]:
        entries = procfs.memory(tid, call[1], 8 * min(call[2], _MOST_POLLED))
        numbers = struct.iter_unpack("i4x", entries[: len(entries) & -8])
        names = [procfs.descriptor_name(tid, number) for (number,) in numbers]
        return ", ".join([*filter(None, names), *["..."] * (call[2] > _MOST_POLLED)])
    if kind == "futex":
        other = joined(thread, call)
        return f"thread {other.info.name}" if other else f"lock {call[1]:#x}"
    return "timer" if kind == "poll" else kind


def is_self_contained(call: list[int], stack: bytes) -> bool:
    """Whether `waited_on` needs nothing that may have changed since the call."""
    if (kind := kind_of(call)) in _PATH_ARGUMENTS:
        return 0 <= call[_PATH_ARGUMENTS[kind][1]] - call[-2] < len(stack)
    return kind in ("futex", "timer")


def joined(thread: TrackedThread, call: list[int]) -> TrackedThread | None:
    """A join waits, on a shared futex, for a thread's id to be cleared."""
    others = () if call[2] & _FUTEX_PRIVATE or call[3] <= 2 else thread.process.threads.values()
    return next((each for each in others if each.info.ids[-1] == call[3]), None)


def local_deadline(thread: TrackedThread, call: list[int], since: int) -> int:
    """Until when only a thread of its own process can end this futex wait. 0 if another could."""
    if kind_of(call) != "futex" or not (call[2] & _FUTEX_PRIVATE or joined(thread, call)):
        return 0
    if not call[4]:
        return 1 << 63
    seconds, nanoseconds = struct.unpack("qq", procfs.memory(thread.tid, call[4], 16).ljust(16))
    if call[2] & 0x7F == _FUTEX_ABSOLUTE:
        since = time.monotonic_ns() - time.time_ns() if call[2] & _FUTEX_REALTIME else 0
    return int(since + seconds * 10**9 + nanoseconds)
