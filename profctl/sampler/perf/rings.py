"""The buffers that the kernel writes records to: for each purpose, one for each CPU."""

import errno
import fcntl
import mmap
import os
import resource
import threading

from profctl.errors import ProfctlError
from profctl.sampler.perf import events
from profctl.sampler.perf.parsing import Parser
from profctl.sampler.perf.records import Record
from profctl.system import procfs

_PAGE = mmap.PAGESIZE
_HEAD, _TAIL = 128, 129  # words of the control page
_LARGEST = 4 << 20
_SMALLEST = 64 << 10
_SPARE_FILES = 48  # for the spool, /proc and libraries
_fence = threading.Lock()  # Python's only way to order memory accesses on a weakly ordered CPU


class Ring:
    def __init__(self, cpu: int, size: int, wake_at: int) -> None:
        # The sampler's own event owns it, so that it outlives any thread of the target.
        flags = events.EXCLUDE_KERNEL | events.WATERMARK
        self.descriptor = events.open_event(
            events.attributes(events.DUMMY, flags, wake_at=wake_at), 0, cpu
        )
        try:
            self._map = mmap.mmap(self.descriptor, _PAGE + size)
        except OSError:
            os.close(self.descriptor)
            raise
        self.cpu = cpu
        self.size = size
        self.last_time = 0
        self._control = memoryview(self._map)[:_PAGE].cast("Q")
        self._data = memoryview(self._map)[_PAGE:]

    def read(self, parser: Parser, found: list[Record]) -> int:
        """Add what has arrived to `found`, and give its size."""
        head, tail = self._control[_HEAD], self._control[_TAIL]
        if head == tail:
            return 0
        with _fence:
            start, total = tail % self.size, head - tail
            part = self._data[start : start + total]
            used, self.last_time = parser.parse(part, self.last_time, found)
            if used < total:  # it wraps, maybe in the middle of a record
                rest = b"".join((part[used:], self._data[: total - len(part)]))
                self.last_time = parser.parse(memoryview(rest), self.last_time, found)[1]
        with _fence:
            self._control[_TAIL] = head
        return total

    def skip(self) -> int:
        """Drop what has arrived, and give its size."""
        head, tail = self._control[_HEAD], self._control[_TAIL]
        self._control[_TAIL] = head
        return head - tail

    def close(self) -> None:
        self._control.release()
        self._data.release()
        self._map.close()
        os.close(self.descriptor)


class Rings:
    """Births and names wake the sampler at once, and no flood of samples can displace them."""

    def __init__(self, with_samples: bool, has_privilege: bool) -> None:
        cpus = events.online_cpus()
        size = sample_ring_size(len(cpus))
        while True:
            self.lives: list[Ring] = []
            self.switches: list[Ring] = []
            self.samples: list[Ring] = []
            self.alerts: list[Ring] = []
            try:
                for cpu in cpus:
                    self.lives.append(Ring(cpu, max(size // 32, _PAGE), wake_at=1))
                    medium = max(size // 16 if with_samples else size // 4, _PAGE)
                    self.switches.append(Ring(cpu, medium, wake_at=medium // 4))
                    if with_samples:
                        self.samples.append(Ring(cpu, size, wake_at=size // 4))
                        self.alerts.append(Ring(cpu, size if has_privilege else _PAGE, wake_at=1))
                return
            except OSError as error:
                for ring in self.all():
                    ring.close()
                if error.errno not in (errno.EPERM, errno.ENOMEM):
                    raise
            size //= 2
            if size < _SMALLEST:
                raise ProfctlError(
                    "There is not enough lockable memory for the sampler's perf buffers.",
                    "Raise `ulimit -l`, or use --sampler ptrace.",
                )

    def all(self) -> list[Ring]:
        return [*self.lives, *self.switches, *self.samples, *self.alerts]


def sample_ring_size(cpus: int) -> int:
    """The largest power of two that lets all the rings be locked in memory."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    limit = 8 << 20 if limit == resource.RLIM_INFINITY else min(limit, 16 << 20)
    granted = (procfs.sysctl("kernel.perf_event_mlock_kb") or 516) << 10
    room = (limit // cpus + granted - 5 * _PAGE) * 32 // 35
    return max(_SMALLEST, min(_LARGEST, 1 << max(room, 1).bit_length() - 1))


def attach(attributes: bytes, tid: int, rings: list[Ring], is_optional: bool = False) -> list[int]:
    """An event on `tid` for each CPU, writing to that CPU's ring. All or none."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if is_optional:  # a quarter is left for the events that are not
        limit -= limit // 4
    limit -= _SPARE_FILES
    opened: list[int] = []
    try:
        for ring in rings:
            opened.append(events.open_event(attributes, tid, ring.cpu))
            if opened[-1] > limit:
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            fcntl.ioctl(opened[-1], events.SET_OUTPUT, ring.descriptor)
    except OSError:
        for descriptor in opened:
            os.close(descriptor)
        raise
    return opened
