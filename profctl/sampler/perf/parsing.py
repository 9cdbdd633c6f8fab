"""The kernel's records, as tuples that begin with a time, a kind and a tid."""

import os
import struct
from typing import Any

from profctl.system.procfs import Mapping, monotonic_offset

Event = tuple[Any, ...]

# Each kind, and what follows its tid.
SWITCH = 14  # the record's flags
SAMPLE = 9  # the registers or None, the stack or the address, the size asked for, the parser
FORK = 7  # pid, the creator's tid
EXIT = 4  # pid, its parent's tid
NAME = 3  # pid, name, whether by exec
MAPPING = 10  # pid, Mapping
LOST = 2  # count, the time by which it was over, the parser
WAKING = -1  # a tracepoint's sample: the woken tid, the tracepoint's flags
_THROTTLE = 5

SWITCHED_OUT, WAS_PREEMPTED = 1 << 13, 1 << 14
_BY_EXEC = 1 << 13
_64_BIT = 2

_HEADER = struct.Struct("=IHH4xIQ")  # kind, flags, size; in a switch or a sample, tid and time
_LEAF = struct.Struct("=Q4xIQ")
_WAKING = struct.Struct("=4xIQ6xB")
_WORD = struct.Struct("=Q")
_TASK = struct.Struct("=IIII")
_MAPPING = struct.Struct("=IIQQQIIQ16x")
_TRAILER = 16
_AHEAD = monotonic_offset()  # perf knows nothing of time namespaces


class Parser:
    """`registers`: how many a sample has, or none but an address. `sp`: which is the stack's."""

    def __init__(self, registers: int = 0, sp: int = 0, tasks: bool = False) -> None:
        self.woken_at = 0  # if its samples are `sched_waking`'s: where they have the tid
        self.tops: dict[int, int] = {}  # where a thread's stack ends, if that is known
        self.ignored: set[int] = set()  # the threads whose switches are not wanted
        self._count, self._sp = registers, 1 + sp
        self._state = struct.Struct(f"={registers + 2}Q")  # ABI, registers, stack size
        self._tasks = tasks  # the kernel sends births and exits to whoever asks for mappings too

    def parse(self, data: memoryview, time: int, found: list[Event]) -> tuple[int, int]:
        """Add each whole record. Returns the bytes used and the last time; `time` was the last."""
        position, end, header = 0, len(data), _HEADER.unpack_from
        whole_sample = _HEADER.size + self._state.size
        while position + _HEADER.size <= end:
            kind, flags, size, tid, stamp = header(data, position)
            if size < _HEADER.size or position + size > end:
                break
            stamp += _AHEAD
            if kind == SWITCH:
                if tid not in self.ignored:
                    found.append((stamp, SWITCH, tid, flags))
                time = stamp
            elif kind == SAMPLE and self._count:
                if size >= whole_sample:  # else the thread has no user side left
                    found.append(self._sample(data, position + 24, position + size, tid, stamp))
                    time = stamp
            else:
                try:
                    event = self._record(data[position : position + size], kind, flags, time)
                except struct.error:
                    event = None
                if event:
                    found.append(event)
                    time = event[0]
            position += size
        return position, time

    def _record(self, record: memoryview, kind: int, flags: int, previous: int) -> Event | None:
        if kind == SAMPLE and self.woken_at:
            tid, time, context = _WAKING.unpack_from(record, 8)
            woken = struct.unpack_from("=I", record, 28 + self.woken_at)[0]
            return (time + _AHEAD, WAKING, tid, woken, context)
        if kind == SAMPLE:
            address, tid, time = _LEAF.unpack_from(record, 8)
            return (time + _AHEAD, SAMPLE, tid, None, address, 0, self)
        time = _WORD.unpack_from(record, len(record) - 8)[0] + _AHEAD
        if kind in (FORK, EXIT) and self._tasks:
            pid, _, tid, creator = _TASK.unpack_from(record, 8)
            return (time, kind, tid, pid, creator)
        if kind == NAME:
            pid, tid = struct.unpack_from("=II", record, 8)
            name = _text(record[16:-_TRAILER]).decode(errors="replace")
            return (time, NAME, tid, pid, name, bool(flags & _BY_EXEC))
        if kind == MAPPING:
            pid, tid, start, size, offset, major, minor, inode = _MAPPING.unpack_from(record, 8)
            device = os.makedev(major & 0xFFF, minor & 0xFFFFF)
            path = _text(record[8 + _MAPPING.size : -_TRAILER])
            mapping = Mapping(start, start + size, offset, device, inode, path)
            return (time, MAPPING, tid, pid, mapping)
        if kind == LOST:
            return (previous or time, LOST, 0, _WORD.unpack_from(record, 16)[0], time, self)
        if kind == _THROTTLE:  # the kernel skips the rest of its tick: at least one sample
            return (time, LOST, 0, 1, time, self)
        return None

    def _sample(self, data: memoryview, start: int, end: int, tid: int, time: int) -> Event:
        state = self._state.unpack_from(data, start)
        start += self._state.size
        asked = state[-1]
        size = _WORD.unpack_from(data, end - 8)[0] if asked and state[0] == _64_BIT else 0
        if 0 < (used := self.tops.get(tid, 0) - state[self._sp]) < size:
            size = used  # the kernel copies on past the root
        return (
            time,
            SAMPLE,
            tid,
            state[1:-1],
            data[start : min(start + size, end)].tobytes(),
            asked,
            self,
        )


def _text(data: memoryview) -> bytes:
    return bytes(data).partition(b"\0")[0]
