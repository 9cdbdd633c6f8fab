"""What a thread's samples add up to in a window: where it ran, where it waited, and its CPU."""

import re
from collections import Counter, defaultdict
from math import inf

from profctl.analysis.track import Track
from profctl.analysis.window import Window
from profctl.formats.gecko import tables
from profctl.formats.gecko.document import number
from profctl.formats.gecko.locations import Function

SLOTS = 20  # of the timeline

_MS_PER_CPU_UNIT = {"ns": 1e-6, "µs": 1e-3}  # Windows counts cycles, which are not a time
_SYSTEM_LIBRARY = re.compile(
    r"(libc|libpthread)[.-].*|ld-musl.*|libsystem_(kernel|pthread)\.dylib"
    r"|(ntdll|win32u|kernelbase)\.(dll|pdb)",
    re.IGNORECASE,
)
_BLOCKING_CALL = re.compile(
    r"futex|poll|wait|sleep|select|^syscall$|kevent|mach_msg", re.IGNORECASE
)
_LONGEST_PREEMPTION_MS = 250
_NO_STACK_TAKEN = Function("(running)", "label")


def in_system_library(function: Function) -> bool:
    return bool(_SYSTEM_LIBRARY.fullmatch(function.origin))


class Tally:
    """Running samples all weigh the same, so that a ranking by time is the viewer's by count."""

    def __init__(self, track: Track) -> None:
        self.samples = 0
        self.sample_ms = track.interval  # what one running sample stands for
        self.cpu_ms: float | None = None
        self.cpu_by_slot = [0.0] * SLOTS
        self.running: dict[int, int] = {}  # samples, by stack
        self.waiting: dict[int, float] = defaultdict(float)  # milliseconds, by stack
        counts, cpu = self._read(track)
        if counts and max(counts) >= len(track.stacks):
            raise track.out_of_range()
        if track.thread.from_sampler:
            self._split_sampler_samples(track, counts, cpu)
        elif counts:
            self._split_firefox_samples(track, counts, cpu)
        if self.cpu_ms is None and self.running:  # the next best thing to draw
            for stack, start, end in track.stretches():
                if stack in self.running:
                    self.cpu_by_slot[_slot(track.window, start)] += end - start

    def weights(self, with_waits: bool) -> dict[int, int]:
        """Samples by stack. A wait counts by its length, since the sampler notes it sparsely."""
        waits = self.waiting.items() if with_waits else ()
        return self.running | {stack: max(1, round(ms / self.sample_ms)) for stack, ms in waits}

    def _read(self, track: Track) -> tuple[dict[int, int], dict[int | None, float]]:
        window, offset = track.window, track.offset
        unit = (track.process.meta.get("sampleUnits") or {}).get("threadCPUDelta", "")
        scale = _MS_PER_CPU_UNIT.get(unit)
        counts: Counter[int | None] = Counter()
        cpu: dict[int | None, float] = defaultdict(float)
        start, end, first, last = window.start - offset, window.end - offset, inf, -inf
        per_ms, by_slot = SLOTS / (window.duration or 1), self.cpu_by_slot
        for rows in tables.batches(track.thread, tables.SampleRow):
            if not window.is_whole:
                rows = [row for row in rows if start <= row.time < end]
            elif rows and rows[-1].time + offset > window.end:
                rows = [row for row in rows if row.time + offset < window.end]
            if not rows:
                continue
            first, last = min(first, rows[0].time), max(last, rows[-1].time)
            self.samples += len(rows)
            stacks = [row.stack for row in rows]
            asleep = stacks.count(stacks[0]) == len(stacks)  # as most threads are, most of the time
            counts.update({stacks[0]: len(stacks)} if asleep else stacks)
            if scale and (self.cpu_ms is not None or any(row.cpu is not None for row in rows)):
                self.cpu_ms = 0.0
                for row in [row for row in rows if row.cpu]:
                    used = (row.cpu or 0) * scale
                    cpu[row.stack] += used
                    slot = int((row.time - start) * per_ms)
                    by_slot[slot if 0 <= slot < SLOTS else -(slot > 0)] += used
        if self.cpu_ms is not None:
            self.cpu_ms = sum(by_slot)
        if self.samples > 1 and not track.thread.from_sampler:
            # Under load Firefox samples less often than asked, and each sample stands for more.
            first, last = first + offset, last + offset
            paused = sum(max(0, min(last, to) - max(first, since)) for since, to in track.pauses)
            if last - first > paused:
                self.sample_ms = (last - first - paused) / (self.samples - 1)
        return {stack: count for stack, count in counts.items() if stack is not None}, cpu

    def _split_sampler_samples(
        self, track: Track, counts: dict[int, int], cpu: dict[int | None, float]
    ) -> None:
        stacks = track.stacks
        self.running = {stack: n for stack, n in counts.items() if not stacks.is_idle(stack)}
        for stack in self.running:
            if stacks.function(stack) == _NO_STACK_TAKEN:  # one sample stands for all that CPU
                self.running[stack] = max(1, round(cpu.get(stack, 0) / self.sample_ms))
        for stack, start, end in track.stretches():
            if stacks.is_idle(stack):
                self.waiting[stack] += end - start
        notes = track.thread.get("profctl")
        measured = number(notes.get("cpuMs")) if isinstance(notes, dict) else None
        if measured is not None and track.window.is_whole:
            self.cpu_ms = measured

    def _split_firefox_samples(
        self, track: Track, counts: dict[int, int], cpu: dict[int | None, float]
    ) -> None:
        """Firefox labels only some waits as idle. The rest show by using no CPU."""
        stacks = track.stacks
        by_top: dict[Function, list[int]] = defaultdict(list)
        for stack, count in counts.items():
            if stacks.is_idle(stack):
                self.waiting[stack] = count * self.sample_ms
            else:
                by_top[stacks.function(stack)].append(stack)
        for top, group in by_top.items():
            elapsed = sum(counts[stack] for stack in group) * self.sample_ms
            used = None if self.cpu_ms is None else sum(cpu.get(stack, 0) for stack in group)
            waits = _is_wait(top, elapsed, used)
            for stack in group:
                if waits:
                    self.waiting[stack] = counts[stack] * self.sample_ms
                else:
                    self.running[stack] = counts[stack]


def _is_wait(top: Function, elapsed_ms: float, cpu_ms: float | None) -> bool:
    """For all of a thread's samples that have `top` on top."""
    if cpu_ms is None:
        return in_system_library(top) and bool(_BLOCKING_CALL.search(top.name))
    if in_system_library(top):
        return cpu_ms < elapsed_ms / 4
    # Firefox copies a sleeping thread's last stack, even one from just before it slept.
    return elapsed_ms > _LONGEST_PREEMPTION_MS and cpu_ms < elapsed_ms / 50


def _slot(window: Window, time: float) -> int:
    return min(int((time - window.start) * SLOTS / window.duration), SLOTS - 1)
