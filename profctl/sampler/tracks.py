"""The threads and processes that an engine has found, and what they did since the last chunk."""

import itertools
import os
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from time import monotonic_ns

from profctl.formats.spool.records import (
    BLOCKED,
    STILL_RUNNING,
    Job,
    LibraryInfo,
    ProcessInfo,
    Run,
    Stack,
    ThreadInfo,
)
from profctl.sampler.unwind.binaries import Binaries, Binary
from profctl.sampler.unwind.machines import ARCHITECTURES
from profctl.sampler.unwind.space import AddressSpace
from profctl.sampler.unwind.walker import Walker
from profctl.settings.threads import MAIN_THREAD
from profctl.system import procfs

_MOST_NAMES = 2000


class TrackedProcess:
    def __init__(self, info: ProcessInfo, tracks: "Tracks") -> None:
        self.info = info
        self.pid = info.ids[0]
        self.threads: dict[int, TrackedThread] = {}  # the live ones
        self.lately_ended: deque[TrackedThread] = deque(maxlen=2)
        self.main: TrackedThread | None = None  # also once it has ended
        self.has_match = False
        self.libraries: dict[tuple[int, int], LibraryInfo] = {}
        self._tracks = tracks
        self.space = self.new_space()
        self.before_exec: list[procfs.Mapping] = []  # until the new program is seen to run

    def new_space(self) -> AddressSpace:
        return AddressSpace(self.pid, self._tracks.architecture, self._tracks.binaries, self._use)

    def _use(self, binary: Binary, start: int) -> None:
        if (binary.number, start) not in self.libraries:
            place = (self.info.key, binary.number, start, binary.elf.size)
            library = LibraryInfo(*place, binary.path, binary.elf.build_id, binary.text_hash)
            self.libraries[binary.number, start] = library
            self._tracks.new_libraries.append(library)


class TrackedThread:
    def __init__(self, info: ThreadInfo, process: TrackedProcess) -> None:
        self.info = info
        self.process = process
        self.tid = info.ids[0]
        self.os_name = ""
        self.recorded = False  # else its runs are only kept in case it is renamed
        self.earned_match = False  # by a name of its own, not its creator's
        self.is_waiting = False
        self.running_since: int | None = None
        self.cpu = 0  # of all the runs so far
        self.cpu_before = 0  # by the kernel's count, when it was found
        self.baseline_error = 0  # how much later CPU time that may hold
        self.reading: tuple[int, int, int] | None = None  # of that count: start, end and value
        self.cpu_ahead = 0  # how much of `cpu` may belong to runs that are yet to be seen
        self.system = 0  # the kernel's count of its system time, at the last poll
        self.queued = 0  # the kernel's count of its run-queue time, at the last chunk
        self.queued_lately = 0  # the same, for when it ends before the next chunk
        self.held = 0  # from a CPU, by ptrace or a virtual machine's host, since the last chunk
        self.stops = 0  # by ptrace
        self.last_hold = self.released = 0  # the last stop's length and end
        self.wakes = 0
        self.counts: tuple[int, ...] = ()  # bytes read and written, as last seen
        self.counted = 0  # when that was
        self.reported: tuple[int, ...] = (0, 0, 0)  # wakes and those, at the last chunk
        self.last_ran = 0
        self.waker: TrackedThread | str | None = None  # of the wait that is ending
        # A futex wait that only its process can end: when seen, deadline, run-queue time, call.
        self.local_wait: tuple[int, int, int, list[int]] | None = None
        self.wait_stack: Stack | None = None
        self.wait_object = ""
        self.calls: dict[Stack, tuple[int, str] | None] = {}  # its one call, and last object
        self.walker: Walker | None = None
        self.runs: list[Run] = []
        self.samples: list[tuple[int, Stack]] = []
        self.waits: list[tuple[int, Stack]] = []
        self.objects: list[tuple[int, str]] = []
        self.wakers: list[tuple[int, str]] = []
        self.waited_for: list[tuple[int, int, int, str]] = []

    def read_counts(self) -> None:
        """They are gone once it ends, so they are read often. Its id may then be another's."""
        if self.info.end:
            return
        began, counts = monotonic_ns(), procfs.schedstat(self.process.pid, self.tid)
        self.counted = monotonic_ns()
        if counts:
            self.queued_lately = counts[1]
            self.reading = (began, self.counted, counts[0])
        if io := procfs.io(self.process.pid, self.tid):
            self.counts = io[:2]

    def sleeps(self, status: bytes) -> int:
        """How often it has slept, by its `status` file, which also counts ptrace's stops."""
        return sum(procfs.numbers(status, "voluntary_ctxt_switches")) - self.stops


class Tracks:
    """An engine tells this what happens, and hears back which threads to sample."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.architecture = ARCHITECTURES.get(os.uname().machine)
        self.walks = "stackwalk" in job.features and self.architecture is not None
        self.binaries = Binaries()
        self.processes: dict[int, TrackedProcess] = {}  # the live ones, by PID
        self.threads: dict[int, TrackedThread] = {}
        self.paused = False
        self.awaits_exec = job.launching  # until then the target is profctl's own launcher
        self.samples_kernel = False  # and so has privilege
        self.on_recorded: Callable[[TrackedThread], None] = lambda thread: None
        self.on_dropped: Callable[[TrackedThread], None] = lambda thread: None
        self.on_sampled: Callable[[TrackedThread], None] = lambda thread: None  # or no longer
        self.on_born: Callable[[TrackedProcess], None] = lambda process: None
        self.names: set[str] = set()
        # For the next chunk.
        self.active: set[TrackedThread] = set()
        self.changed: set[TrackedThread] = set()
        self.new_names: list[str] = []
        self.new_libraries: list[LibraryInfo] = []
        self.new_waits: dict[TrackedThread, None] = {}  # their stacks are yet to be read
        self._keys = itertools.count(1)
        self._matches = lru_cache(4096)(job.thread_filter.matches_os_name)
        self._full_name = lru_cache(4096)(job.thread_filter.full_name)
        self._target: TrackedProcess | None = None

    @property
    def target_is_gone(self) -> bool:
        if self.job.launching or self._target is None:
            return not self.threads
        return not self._target.threads

    def add_thread(
        self, pid: int, tid: int, os_name: str, start: int, inherited: bool
    ) -> TrackedThread:
        """`inherited`: the name is still its creator's."""
        if tid in self.threads:  # its id has been reused, and its end was missed
            self.end_thread(self.threads[tid], start)
        process = self.processes.get(pid)
        if process is None:
            info = ProcessInfo(next(self._keys), [pid], os_name, "default")
            process = self.processes[pid] = TrackedProcess(info, self)
            process.space.task = tid  # its first thread may have ended
            if pid == self.job.pid and self._target is None:
                self._target = process
            self.on_born(process)
        thread = TrackedThread(
            ThreadInfo(next(self._keys), process.info.key, [tid], "", start), process
        )
        self.threads[tid] = process.threads[tid] = thread
        if tid == pid:
            process.main = thread
        elif not process.info.has_threads:
            process.info.has_threads = True
            self.changed.update(each for each in process.threads.values() if each.recorded)
        self.rename(thread, os_name, inherited)
        return thread

    def rename(self, thread: TrackedThread, os_name: str, inherited: bool = False) -> None:
        """A track keeps the last of its names that matched."""
        process, info = thread.process, thread.info
        thread.os_name = os_name
        is_main = thread.tid == process.pid
        shown = MAIN_THREAD if is_main and self.job.gecko else os_name
        name = self._full_name(shown)
        if name not in self.names and len(self.names) < _MOST_NAMES:
            self.names.add(name)
            self.new_names.append(name)
        matches = self._matches(shown, process.pid)
        if matches or not thread.earned_match:
            info.name = name
        thread.earned_match |= matches and not inherited
        info.matched = matches or thread.earned_match
        if is_main:
            process.info.name = self._full_name(os_name)
            self.describe(process)
        if info.matched or (is_main and process.has_match):
            self._record(thread)
        elif thread.recorded:
            self.changed.add(thread)
            self._drop(thread)
        if info.matched and not process.has_match:
            process.has_match = True
            self.describe(process)
            if process.pid in process.threads:
                self._record(process.threads[process.pid])

    def begin_program(self, time: int) -> None:
        """The launcher has become the program. Its thread's life begins anew."""
        self.awaits_exec = False
        if thread := self.threads.get(self.job.pid):
            thread.info.start = time
            self.changed.update([thread] * thread.recorded)

    def describe(self, process: TrackedProcess) -> None:
        if process.has_match or process is self._target:
            process.info.ids = procfs.namespace_ids(process.pid, process.pid) or process.info.ids
            if (kind := procfs.gecko_process_type(process.pid)) != "default":
                process.info.kind = kind

    def end_thread(self, thread: TrackedThread, time: int) -> None:
        if thread.running_since is not None:
            self.stop_running(thread, time, STILL_RUNNING)
        thread.info.end = max(time, thread.info.start)
        process = thread.process
        del self.threads[thread.tid], process.threads[thread.tid]
        process.lately_ended.append(thread)
        if thread.recorded:
            self.changed.add(thread)
            self.on_dropped(thread)
        self.new_waits.pop(thread, None)
        if not process.threads:
            del self.processes[process.pid]
        elif process.space.task == thread.tid:  # /proc shows no memory through a dead thread
            process.space.task = next(iter(process.threads))

    def stop_running(self, thread: TrackedThread, time: int, ending: int) -> None:
        start = time if thread.running_since is None else thread.running_since
        thread.running_since = None
        self.add_run(thread, (start, max(start, time), max(0, time - start), ending, 1))

    def add_run(self, thread: TrackedThread, run: Run) -> None:
        thread.cpu, thread.last_ran = thread.cpu + run[2], run[1]
        thread.is_waiting = run[3] == BLOCKED
        thread.wait_stack, thread.wait_object = None, ""
        is_of_note = thread.info.sampled if self.job.mains_only else thread.recorded
        if thread.is_waiting and is_of_note and self.job.takes_stacks:
            self.new_waits[thread] = None
        if not self.paused:
            thread.runs.append(run)
        self.active.add(thread)

    def add_sample(self, thread: TrackedThread, time: int, stack: Stack) -> None:
        if not self.paused:
            thread.samples.append((time, stack))
            self.active.add(thread)

    def found_alive(self, thread: TrackedThread, waiting: bool, time: int) -> None:
        """For a thread that began before it was followed."""
        ids = thread.process.pid, thread.tid
        thread.cpu_before = procfs.cpu_time(*ids) or 0
        thread.queued = thread.queued_lately = (procfs.schedstat(*ids) or (0, 0))[1]
        io = procfs.io(thread.process.pid, thread.tid)
        thread.reported = (0, *(io[:2] if io else (0, 0)))
        self.found_in_state(thread, waiting, time)

    def found_in_state(self, thread: TrackedThread, waiting: bool, time: int) -> None:
        """For a thread whose last run was not seen."""
        self.add_run(thread, (time, time, 0, BLOCKED if waiting else STILL_RUNNING, 0))

    def note_state(self, thread: TrackedThread, time: int) -> None:
        """Say again whether and where it waits, for a reader that begins at `time`."""
        waiting = thread.is_waiting and not self.paused
        thread.runs.append((time, time, 0, BLOCKED if waiting else STILL_RUNNING, 0))
        if waiting and thread.wait_stack:
            thread.waits.append((time, thread.wait_stack))
            thread.objects.append((time, thread.wait_object))
        self.active.add(thread)

    def sample_main(self, process: TrackedProcess, wanted: bool) -> None:
        """Take stacks of a main thread that is otherwise left to Firefox, or cease to."""
        thread = process.threads.get(process.pid)
        if not (thread and thread.recorded and self._is_firefoxs(thread) and self.job.takes_stacks):
            return
        if thread.info.sampled != wanted:
            self.changed.add(thread)
            self._set_sampled(thread, wanted)
            self.on_sampled(thread)
            thread.info.sampled_since = monotonic_ns() if wanted else thread.info.sampled_since

    def _is_firefoxs(self, thread: TrackedThread) -> bool:
        return self.job.beside_firefox and self.job.gecko and thread.tid == thread.process.pid

    def _set_sampled(self, thread: TrackedThread, sampled: bool) -> None:
        thread.info.sampled = sampled
        if sampled and self.walks and self.architecture:
            thread.walker = Walker(self.architecture)
        if sampled and thread.is_waiting:
            self.new_waits[thread] = None

    def _record(self, thread: TrackedThread) -> None:
        self.changed.add(thread)
        if thread.recorded:
            return
        info, thread.recorded = thread.info, True
        self._set_sampled(thread, self.job.takes_stacks and not self._is_firefoxs(thread))
        self.active.add(thread)
        self.on_recorded(thread)
        info.sampled_since = monotonic_ns()
        info.ids = procfs.namespace_ids(thread.process.pid, thread.tid) or info.ids

    def _drop(self, thread: TrackedThread) -> None:
        thread.recorded = thread.info.sampled = False
        thread.samples.clear()
        self.new_waits.pop(thread, None)
        self.on_dropped(thread)
