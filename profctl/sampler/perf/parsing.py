"""Parses the bytes of a ring into records. `man perf_event_open` describes their layout."""

import os
import struct

from profctl.sampler.perf import records
from profctl.sampler.perf.records import Purpose, Record
from profctl.system.procfs import Mapping, monotonic_offset

# The kinds of record, and the flags in their headers.
LOST, NAME, EXIT, THROTTLE, FORK, SAMPLE, MAPPING, SWITCH = 2, 3, 4, 5, 7, 9, 10, 14
SWITCHED_OUT, WAS_PREEMPTED = 1 << 13, 1 << 14
_BY_EXEC = 1 << 13
_64_BIT = 2
_IN_INTERRUPT = 0x08 | 0x10 | 0x40  # among a tracepoint's flags

_HEADER = struct.Struct("=IHH4xIQ")  # kind, flags, size; in a switch or a sample, tid and time
_LEAF = struct.Struct("=Q4xIQ")
_WAKING = struct.Struct("=4xIQ6xB")
_WORD = struct.Struct("=Q")
_TASK = struct.Struct("=IIII")
_MAPPING = struct.Struct("=IIQQQIIQ16x")
_BODY, _TRAILER = 8, 16  # where a record's own fields begin, and the size of the ids that end it
_TRACEPOINT_DATA = 28
_AHEAD = monotonic_offset()  # perf knows nothing of time namespaces


class Parser:
    """`registers`: how many a sample has, or none but an address. `sp`: which is the stack's."""

    def __init__(self, purpose: Purpose, registers: int = 0, sp: int = 0) -> None:
        self.purpose = purpose
        self.woken_at = 0  # if its samples are `sched_waking`'s: where they have the tid
        self.tops: dict[int, int] = {}  # where a thread's stack ends, if that is known
        self.ignored: set[int] = set()  # the threads whose switches are not wanted
        self._has_registers, self._sp = registers > 0, 1 + sp
        self._state = struct.Struct(f"={registers + 2}Q")  # ABI, registers, stack size

    def parse(self, data: memoryview, time: int, found: list[Record]) -> tuple[int, int]:
        """Add each whole record. Returns the bytes used and the last time; `time` was the last."""
        position, end, header = 0, len(data), _HEADER.unpack_from
        whole_sample = _HEADER.size + self._state.size
        while position + _HEADER.size <= end:
            kind, flags, size, tid, stamp = header(data, position)
            if size < _HEADER.size or position + size > end:
                break
            if kind == SWITCH:
                time = stamp + _AHEAD
                if tid not in self.ignored:
                    is_out, was_preempted = flags & SWITCHED_OUT > 0, flags & WAS_PREEMPTED > 0
                    found.append(records.Switch(time, tid, is_out, was_preempted))
            elif kind == SAMPLE and self._has_registers:
                if size >= whole_sample:  # else the thread has no user side left
                    time = stamp + _AHEAD
                    body = data[position + _HEADER.size : position + size]
                    found.append(self._sample(body, tid, time))
            else:
                try:
                    record = self._other(data[position : position + size], kind, flags, time)
                except struct.error:
                    record = None
                if record:
                    found.append(record)
                    time = record.time
            position += size
        return position, time

    def _sample(self, body: memoryview, tid: int, time: int) -> records.Sample:
        state = self._state.unpack_from(body)
        abi, asked = state[0], state[-1]
        size = _WORD.unpack_from(body, len(body) - 8)[0] if asked and abi == _64_BIT else 0
        used = self.tops.get(tid, 0) - state[self._sp]
        if 0 < used < size:  # the kernel copies on past the root
            size = used
        stack = body[self._state.size : self._state.size + size].tobytes()
        return records.Sample(time, tid, self.purpose, state[1:-1], stack, asked)

    def _other(self, data: memoryview, kind: int, flags: int, previous: int) -> Record | None:
        if kind == SAMPLE and self.woken_at:
            tid, time, context = _WAKING.unpack_from(data, _BODY)
            (woken,) = struct.unpack_from("=I", data, _TRACEPOINT_DATA + self.woken_at)
            return records.Waking(time + _AHEAD, tid, woken, bool(context & _IN_INTERRUPT))
        if kind == SAMPLE:
            address, tid, time = _LEAF.unpack_from(data, _BODY)
            return records.Sample(time + _AHEAD, tid, self.purpose, (), address=address)
        time = _WORD.unpack_from(data, len(data) - 8)[0] + _AHEAD
        # The kernel also sends births and exits to the ring that asks for mappings.
        if kind in (FORK, EXIT) and self.purpose == Purpose.LIVES:
            pid, _, tid, creator = _TASK.unpack_from(data, _BODY)
            if kind == FORK:
                return records.Birth(time, tid, pid, creator)
            return records.Exit(time, tid, pid)
        if kind == NAME:
            pid, tid = struct.unpack_from("=II", data, _BODY)
            name = _text(data[_BODY + 8 : -_TRAILER]).decode(errors="replace")
            return records.Name(time, tid, pid, name, bool(flags & _BY_EXEC))
        if kind == MAPPING:
            pid, tid, start, size, offset, major, minor, inode = _MAPPING.unpack_from(data, _BODY)
            device = os.makedev(major & 0xFFF, minor & 0xFFFFF)
            path = _text(data[_BODY + _MAPPING.size : -_TRAILER])
            mapping = Mapping(start, start + size, offset, device, inode, path)
            return records.NewMapping(time, tid, pid, mapping)
        if kind == LOST:
            (count,) = _WORD.unpack_from(data, _BODY + 8)
            return records.Lost(previous or time, 0, self.purpose, count, time)
        if kind == THROTTLE:  # the kernel skips the rest of its tick: at least one sample
            return records.Lost(time, 0, self.purpose, 1, time)
        return None


def _text(data: memoryview) -> bytes:
    return bytes(data).partition(b"\0")[0]
