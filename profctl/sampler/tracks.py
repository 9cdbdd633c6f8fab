"""The target's threads and processes, which of them are recorded, and their facts.

An engine reports births, names and endings here, and this applies the thread filter. A thread has
its creator's name until it sets its own, so whether it is recorded can change. Whatever else an
engine knows about a thread, it keeps for itself.
"""

import itertools
import os
from functools import lru_cache

from profctl.formats.spool.records import Job, LibraryInfo, ProcessInfo, Stack, ThreadInfo
from profctl.profile.causes import Waker
from profctl.sampler.kernel import Kernel
from profctl.sampler.unwind.binaries import Binaries, Binary
from profctl.sampler.unwind.machines import ARCHITECTURES
from profctl.sampler.unwind.space import AddressSpace
from profctl.sampler.unwind.walker import Walker
from profctl.settings.threads import MAIN_THREAD, ThreadFilter, known_threads
from profctl.timeline.kernel.facts import Facts

_MOST_NAMES = 2000


class TrackedProcess:
    def __init__(self, info: ProcessInfo, tracks: "Tracks") -> None:
        self.info = info
        self.pid = info.ids[0]
        self.threads: dict[int, TrackedThread] = {}  # the live ones
        self.main: TrackedThread | None = None  # also once it has ended
        self.has_match = False
        self.libraries: dict[tuple[int, int], LibraryInfo] = {}
        self._tracks = tracks
        self.space = self.new_space()

    def new_space(self) -> AddressSpace:
        return AddressSpace(self.pid, self._tracks.architecture, self._tracks.binaries, self._use)

    def _use(self, binary: Binary, start: int) -> None:
        if (binary.number, start) not in self.libraries:
            place = (self.info.key, binary.number, start, binary.elf.size)
            library = LibraryInfo(*place, binary.path, binary.elf.build_id, binary.text_hash)
            self.libraries[binary.number, start] = library
            self._tracks.unwritten.libraries.append(library)


class TrackedThread:
    def __init__(self, info: ThreadInfo, process: TrackedProcess) -> None:
        self.info = info
        self.process = process
        self.pid = process.pid
        self.tid = info.ids[0]
        self.os_name = ""
        self.recorded = False  # else a few of its facts are kept, in case it is renamed
        self.earned_match = False  # by a name of its own, not its creator's
        self.walker: Walker | None = None
        self.facts = Facts(info.key)  # since the last chunk

    @property
    def as_waker(self) -> Waker:
        return Waker(self.info.name, self.pid, self.tid)


class Unwritten:
    """What the next chunk must hold."""

    def __init__(self) -> None:
        self.with_facts: set[TrackedThread] = set()
        self.changed: set[TrackedThread] = set()  # their descriptions
        self.names: list[str] = []
        self.libraries: list[LibraryInfo] = []
        self.stacks: dict[Stack, int] = {}  # each with its index

    def stack_index(self, stack: Stack) -> int:
        return self.stacks.setdefault(stack, len(self.stacks))


class Observer:
    """Hears of changes to the tracks. It overrides what it needs."""

    def process_found(self, process: TrackedProcess) -> None:
        pass

    def recording_changed(self, thread: TrackedThread) -> None:
        """It is now recorded or sampled, or no longer is."""

    def thread_ended(self, thread: TrackedThread) -> None:
        pass


class Tracks:
    def __init__(self, job: Job, kernel: Kernel) -> None:
        self.job, self.kernel = job, kernel
        self.architecture = ARCHITECTURES.get(os.uname().machine)
        self.walks = "stackwalk" in job.features and self.architecture is not None
        self.binaries = Binaries()
        self.processes: dict[int, TrackedProcess] = {}  # the live ones, by PID
        self.threads: dict[int, TrackedThread] = {}
        self.paused = False
        self.awaits_exec = job.launching  # until then the target is profctl's own launcher
        self.names: set[str] = set()
        self.unwritten = Unwritten()
        self.observers: list[Observer] = []
        self._keys = itertools.count(1)
        self._matches = lru_cache(4096)(job.thread_filter.matches_os_name)
        self._full_name = lru_cache(4096)(job.thread_filter.full_name)
        self._is_left_to_firefox = lru_cache(4096)(self._is_firefoxs_name)
        self._target: TrackedProcess | None = None

    @property
    def target_is_gone(self) -> bool:
        if self.job.launching or self._target is None:
            return not self.threads
        return not self._target.threads

    def facts_of(self, thread: TrackedThread) -> Facts:
        """For adding to them."""
        self.unwritten.with_facts.add(thread)
        return thread.facts

    def needs_every_wait(self, thread: TrackedThread) -> bool:
        """Where Firefox's samples show the short waits, they are not worth the sampler's time."""
        if not thread.info.sampled:
            return False
        return self._is_firefoxs_main(thread) or not self._is_left_to_firefox(thread.info.name)

    def add_thread(
        self, pid: int, tid: int, os_name: str, start: int, inherited: bool
    ) -> TrackedThread:
        """`inherited`: the name is still its creator's."""
        if tid in self.threads:  # its id has been reused, and its end was missed
            self.end_thread(self.threads[tid], start)
        process = self.processes.get(pid) or self._add_process(pid, tid, os_name)
        info = ThreadInfo(next(self._keys), process.info.key, [tid], "", start)
        thread = self.threads[tid] = process.threads[tid] = TrackedThread(info, process)
        if tid == pid:
            process.main = thread
        elif not process.info.has_threads:
            process.info.has_threads = True
            self.unwritten.changed.update(t for t in process.threads.values() if t.recorded)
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
            self.unwritten.names.append(name)
        matches = self._matches(shown, process.pid)
        if matches or not thread.earned_match:
            info.name = name
        thread.earned_match |= matches and not inherited
        info.matched = matches or thread.earned_match
        if is_main:
            process.info.name = self._full_name(os_name)
            self._describe(process)
        self._apply_filter(thread)
        if info.matched and not process.has_match:
            process.has_match = True
            self._describe(process)
            if main := process.threads.get(process.pid):
                self._apply_filter(main)

    def begin_program(self, time: int) -> None:
        """The launcher has become the program. Its thread's life begins anew."""
        self.awaits_exec = False
        if thread := self.threads.get(self.job.pid):
            thread.info.start = time
            if thread.recorded:
                self.unwritten.changed.add(thread)

    def end_thread(self, thread: TrackedThread, time: int) -> None:
        process = thread.process
        self._remove(thread, time)
        if not process.threads:
            del self.processes[process.pid]
        elif process.space.task == thread.tid:  # /proc shows no memory through a dead thread
            process.space.task = next(iter(process.threads))
        for observer in self.observers:
            observer.thread_ended(thread)

    def replace_main(self, main: TrackedThread, os_name: str, time: int) -> TrackedThread:
        """For a new thread with the main thread's id, in a process that lives on."""
        self._remove(main, time)
        heir = self.add_thread(main.pid, main.tid, os_name, time, False)
        for observer in self.observers:
            observer.thread_ended(main)
        return heir

    def sample_main(self, process: TrackedProcess, wanted: bool) -> None:
        """Take stacks of a main thread that is otherwise left to Firefox, or cease to."""
        thread = process.threads.get(process.pid)
        if not (thread and thread.recorded and self._is_firefoxs_main(thread)):
            return
        if self.job.takes_stacks and thread.info.sampled != wanted:
            self._set_recording(thread, True, wanted)

    def _remove(self, thread: TrackedThread, time: int) -> None:
        thread.info.end = max(time, thread.info.start)
        del self.threads[thread.tid], thread.process.threads[thread.tid]
        if thread.recorded:
            self.unwritten.changed.add(thread)
        self.kernel.forget(thread.tid)

    def _add_process(self, pid: int, tid: int, name: str) -> TrackedProcess:
        process = TrackedProcess(ProcessInfo(next(self._keys), [pid], name, "default"), self)
        self.processes[pid] = process
        process.space.task = tid  # its first thread may have ended
        if pid == self.job.pid and self._target is None:
            self._target = process
        for observer in self.observers:
            observer.process_found(process)
        return process

    def _describe(self, process: TrackedProcess) -> None:
        if process.has_match or process is self._target:
            ids = self.kernel.namespace_ids(process.pid, process.pid)
            process.info.ids = ids or process.info.ids
            if (kind := self.kernel.gecko_process_type(process.pid)) != "default":
                process.info.kind = kind

    def _is_firefoxs_main(self, thread: TrackedThread) -> bool:
        return self.job.beside_firefox and self.job.gecko and thread.tid == thread.pid

    def _is_firefoxs_name(self, name: str) -> bool:
        """Firefox does not say which threads it records. It has its default ones, and nearly all
        of those that only `*` asks for."""
        known = known_threads()
        if not self.job.beside_firefox or name in known.unregistered:
            return False
        by_name = ThreadFilter(pattern for pattern in self.job.threads if pattern != "*")
        return ThreadFilter(known.default).matches(name, 0) or not by_name.matches(name, 0)

    def _apply_filter(self, thread: TrackedThread) -> None:
        """A process with a match also has its main thread recorded."""
        has_track = thread.info.matched or (thread.tid == thread.pid and thread.process.has_match)
        recorded = has_track or self.job.follows_all_threads
        if recorded or thread.recorded:
            self.unwritten.changed.add(thread)
        if self._is_firefoxs_main(thread):
            sampled = thread.info.sampled  # see `sample_main`
        else:
            sampled = has_track and self.job.takes_stacks
        if (recorded, sampled) != (thread.recorded, thread.info.sampled):
            self._set_recording(thread, recorded, sampled)

    def _set_recording(self, thread: TrackedThread, recorded: bool, sampled: bool) -> None:
        is_new = recorded and not thread.recorded
        thread.recorded, thread.info.sampled = recorded, sampled
        self.unwritten.changed.add(thread)
        self.unwritten.with_facts.add(thread)
        if sampled and self.walks and self.architecture:
            thread.walker = Walker(self.architecture)
        for observer in self.observers:
            observer.recording_changed(thread)
        if sampled:  # its timer has begun by now
            thread.info.sampled_since = self.kernel.now()
        if is_new:
            thread.info.ids = self.kernel.namespace_ids(thread.pid, thread.tid) or thread.info.ids
