"""The CPU timers that sample each recorded thread. No other thread has one."""

import contextlib
import errno
import fcntl
import os
import struct
from dataclasses import dataclass, field

from profctl.sampler.perf import events
from profctl.sampler.perf.parsing import Parser
from profctl.sampler.perf.records import Purpose
from profctl.sampler.perf.rings import Ring, attach
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.system import procfs

_LARGEST_COPY = 63 << 10  # a record's size has 16 bits
_SMALLEST_COPY = 16 << 10
_SAMPLES_BEFORE_SHRINKING = 500
_EARLY_SAMPLE = 100_000


@dataclass
class _Timer:
    copy_size: int
    descriptors: list[int] = field(default_factory=list)
    early: list[int] = field(default_factory=list)
    samples: int = 0
    deepest: int = 0


class Timers:
    """Each sample takes as much of a ring as the copy that was asked for, so that follows the
    depth of the thread's stack."""

    def __init__(self, recorder: Recorder, rings: list[Ring]) -> None:
        self._recorder, self._rings = recorder, rings
        tracks = recorder.tracks
        self._interval = tracks.job.interval
        arch, self._walks = tracks.architecture, tracks.walks
        # A sample's own address may be the kernel's, so the user's then comes from the registers.
        self._mask = arch.perf_mask if arch and (tracks.walks or recorder.samples_kernel) else 0
        self.parser = Parser(Purpose.TIMERS)
        if self._mask and arch:
            self.parser = Parser(Purpose.TIMERS, self._mask.bit_count(), arch.perf_layout[arch.sp])
        self._timers: dict[TrackedThread, _Timer] = {}
        self._paused = False
        self.is_attaching = True
        self._lost_by_closed = 0
        ring_size = rings[0].size if rings else 0
        self._largest = min(_LARGEST_COPY, ring_size // 4)
        self._first = min(self._largest, max(_SMALLEST_COPY, ring_size // 16))
        # Where it is allowed, time in a system call is sampled too, at the call's user stack.
        self._flags = 0 if recorder.samples_kernel else events.EXCLUDE_KERNEL
        reads = events.attributes(events.DUMMY, events.EXCLUDE_KERNEL, read=events.READ_LOST)
        self._read = events.READ_LOST if events.can_open(reads) else 0

    def add(self, thread: TrackedThread) -> None:
        timer = self._timers[thread] = _Timer(self._first)
        if not self.is_attaching and self._interval > 2 * _EARLY_SAMPLE and not self._paused:
            # One sample at once, as it may not live for an interval.
            timer.early = self._open(thread, timer, _EARLY_SAMPLE, events.DISABLED)
            for descriptor in timer.early:
                fcntl.ioctl(descriptor, events.REFRESH, 1)
        self._restart(thread, timer)

    def remove(self, thread: TrackedThread) -> None:
        self.parser.tops.pop(thread.tid, None)
        if timer := self._timers.pop(thread, None):
            self._close(timer.descriptors)
            self._close(timer.early)

    def set_paused(self, paused: bool) -> None:
        self._paused = paused
        for timer in self._timers.values():
            self._close(timer.early)
            for descriptor in timer.descriptors:
                fcntl.ioctl(descriptor, events.DISABLE if paused else events.ENABLE, 0)

    def sampled(self, thread: TrackedThread, depth: int) -> None:
        """Hear how many bytes of stack a sample needed."""
        if (timer := self._timers.get(thread)) is None:
            return
        timer.samples += 1
        if timer.early:
            self._close(timer.early)
        if depth > timer.deepest or timer.samples == _SAMPLES_BEFORE_SHRINKING:
            timer.deepest = max(depth, timer.deepest)
            wanted = min(self._largest, max(_SMALLEST_COPY, 2 << timer.deepest.bit_length()))
            settled = timer.samples == _SAMPLES_BEFORE_SHRINKING
            if wanted > timer.copy_size or (settled and wanted < timer.copy_size):
                timer.copy_size = wanted
                self._restart(thread, timer)

    def lost(self) -> int:
        """The kernel's own count, which includes what it has had no room to report."""
        timers = self._timers.values()
        return self._lost_by_closed + sum(self._lost(d) for t in timers for d in t.descriptors)

    def _restart(self, thread: TrackedThread, timer: _Timer) -> None:
        self._close(timer.descriptors)
        flags = events.DISABLED if self._paused else 0
        timer.descriptors = self._open(thread, timer, self._interval, flags)

    def _open(self, thread: TrackedThread, timer: _Timer, period: int, flags: int) -> list[int]:
        attributes = events.attributes(
            events.TASK_CLOCK,
            self._flags | flags,
            period=period,
            sample=events.SAMPLE_REGISTERS_AND_STACK if self._mask else events.SAMPLE_IP,
            read=self._read,
            registers=self._mask,
            stack_size=timer.copy_size if self._walks else 0,
        )
        try:
            return attach(attributes, thread.tid, self._rings)
        except ProcessLookupError:
            pass
        except OSError as error:
            if error.errno == errno.EMFILE and self.is_attaching:
                raise events.out_of_files() from None
            # One that is refused has privileges, and `Family` tells of that.
            if error.errno not in (errno.EACCES, errno.EPERM) and not procfs.is_exiting(thread.tid):
                self._recorder.warn(f"Some threads could not be sampled: {error.strerror}.")
        return []

    def _close(self, descriptors: list[int]) -> None:
        while descriptors:
            self._lost_by_closed += self._lost(descriptors[-1])
            os.close(descriptors.pop())

    def _lost(self, descriptor: int) -> int:
        with contextlib.suppress(OSError, struct.error):
            return int(struct.unpack("=QQ", os.read(descriptor, 16))[1])
        return 0
