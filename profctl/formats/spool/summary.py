"""One pass over the spool: all that it describes, and each thread's activity, still packed."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

import msgspec

from profctl.formats.spool import version_1
from profctl.formats.spool.files import Reader
from profctl.formats.spool.records import Chunk, LibraryInfo, Loss, ProcessInfo, ThreadInfo
from profctl.profile.causes import Waker
from profctl.timeline.kernel.facts import Wake


class _FirstFacts(msgspec.Struct, array_like=True):
    """The fields of `Facts` that concern other threads too."""

    thread: int
    wakes: list[Wake]
    samples: msgspec.Raw


class _PackedActivity(msgspec.Struct):
    stacks: list[msgspec.Raw] = []
    threads: list[msgspec.Raw] = []


class Part(NamedTuple):
    """What one thread did during one chunk."""

    end: int
    facts: msgspec.Raw
    stacks: list[msgspec.Raw]


class Blank(NamedTuple):
    """A span in which nothing was recorded."""

    start: int
    end: int
    is_pause: bool


class UnseenCpu(NamedTuple):
    """How the count of CPU time that the engine found in no thread stood at a chunk's end."""

    start: int
    end: int
    so_far: int
    is_paused: bool


class Summary:
    def __init__(self, spool: Reader) -> None:
        self.job, self.machine = spool.header.job, spool.header.machine
        self.origin = self.start = self.end = spool.header.started
        self.epoch_offset = 0
        self.finished = False
        self.processes: dict[int, ProcessInfo] = {}
        self.libraries: dict[tuple[int, int], LibraryInfo] = {}  # by process and number
        self.names: set[str] = set()
        self.losses: list[Loss] = []
        self.warnings: dict[str, None] = {}
        self.blanks: list[Blank] = []
        self.parts: dict[int, list[Part]] = defaultdict(list)  # by thread
        self.wakes: dict[int, list[Wake]] = defaultdict(list)  # by the thread that was woken
        self.unseen_cpu: list[UnseenCpu] = []
        # The spans in which CPU time without a sample was not simply spent in the kernel.
        self.unreliable_timers: list[tuple[int, int]] = []
        self.losses_of: dict[int, list[Loss]] = defaultdict(list)
        self._sampled: list[int] = []  # the threads that had samples most recently
        self._converter = version_1.Converter(self.job)
        threads: dict[int, ThreadInfo] = {}
        for index, chunk in enumerate(spool.chunks()):
            if not index:
                self.start = chunk.start
            elif chunk.start > self.end:  # a full disk, or damage
                self.blanks.append(Blank(self.end, chunk.start, False))
            self.end, self.epoch_offset, self.finished = chunk.end, chunk.epoch_offset, chunk.last
            self.processes.update((info.key, info) for info in chunk.processes)
            threads.update((info.key, info) for info in chunk.threads)
            self.libraries.update(((lib.process, lib.number), lib) for lib in chunk.libraries)
            self.names.update(chunk.names)
            self.losses += chunk.losses
            self.warnings.update(dict.fromkeys(chunk.warnings))
            if chunk.paused:
                goes_on = self.blanks and self.blanks[-1][1:] == (chunk.start, True)
                start = self.blanks.pop().start if goes_on else chunk.start
                self.blanks.append(Blank(start, chunk.end, True))
            if chunk.losses or chunk.samples_kernel or self.job.engine != "perf":
                self.unreliable_timers.append((chunk.start, chunk.end))
            self.unseen_cpu.append(
                UnseenCpu(chunk.start, chunk.end, chunk.unseen_cpu, chunk.paused)
            )
            self._add_activity(spool, chunk, threads)
        known = [info for info in threads.values() if info.process in self.processes]
        for info in filter(self._is_helper, known):
            process = self.processes[info.process]
            info.name = process.name
            info.matched = self.job.thread_filter.matches_os_name(info.name, process.ids[0])
        with_match = {info.process for info in known if info.matched}
        known.sort(key=lambda info: (info.process, not self.is_main(info), info.key))
        self.threads: list[ThreadInfo] = []  # those that get a track
        self.unmatched: list[ThreadInfo] = []  # Firefox may have tracks for them all the same
        for info in known:
            if info.matched or (info.process in with_match and self.is_main(info)):
                self.threads.append(info)
            elif self.job.follows_all_threads:
                self.unmatched.append(info)
        self.thread_ids = {info.ids[0] for info in [*self.threads, *self.unmatched]}
        # An id has several threads after an exec, or when the kernel has used it again.
        uses = Counter(info.ids[0] for info in known)
        self._last_names = {info.ids[0]: info.name for info in known if uses[info.ids[0]] == 1}

    def with_last_name(self, waker: Waker) -> Waker:
        """A new thread has its creator's name until it names itself. Its track has the last."""
        name = self._last_names.get(waker.tid, waker.name)
        return waker if name == waker.name else waker._replace(name=name)

    def _add_activity(self, spool: Reader, chunk: Chunk, threads: dict[int, ThreadInfo]) -> None:
        data: bytes | msgspec.Raw = chunk.activity
        if spool.version == 1:
            old = spool.decode(data, version_1.OldActivity) or version_1.OldActivity()
            data = msgspec.msgpack.encode(self._converter.convert(old, chunk, threads))
        activity = spool.decode(data, _PackedActivity) or _PackedActivity()
        sampled = []
        for packed in activity.threads:
            if facts := spool.decode(packed, _FirstFacts):
                self.parts[facts.thread].append(Part(chunk.end, packed, activity.stacks))
                self.wakes[facts.thread] += facts.wakes
                if len(facts.samples) > 1:  # an empty list takes one byte
                    sampled.append(facts.thread)
        self._sampled = sampled or self._sampled
        if chunk.losses:  # the kernel does not say whose samples it lost
            for key in self._sampled or [key for key in threads if threads[key].matched][:1]:
                self.losses_of[key] += chunk.losses

    @property
    def target(self) -> ProcessInfo | None:
        found = (info for info in self.processes.values() if info.ids[0] == self.job.pid)
        return min(found, key=lambda info: info.key, default=None)

    def _is_helper(self, thread: ThreadInfo) -> bool:
        """A fork server, sandbox helper or script: taken for GeckoMain, but it stayed alone."""
        process = self.processes[thread.process]
        is_plain = process.kind in ("default", "forkserver") and not process.has_threads
        is_other = process.ids[0] != self.job.pid or self.job.launching
        return self.job.gecko and is_plain and is_other and self.is_main(thread) and self._has_gecko

    @cached_property
    def _has_gecko(self) -> bool:
        return not self.job.launching or any(p.has_threads for p in self.processes.values())

    def is_main(self, thread: ThreadInfo) -> bool:
        return thread.ids[0] == self.processes[thread.process].ids[0]

    def likely_parent(self) -> int | None:
        """The key of the main process. A launch may begin with wrappers and helpers."""
        if not self.job.launching:
            return self.target.key if self.target else None
        keys = (t.process for t in self.threads if self.processes[t.process].kind == "default")
        return next((key for key, _ in Counter(keys).most_common(1)), None)

    def life(self, thread: ThreadInfo) -> tuple[int, int]:
        """The part of it that the spool covers."""
        start = max(thread.start, self.start)
        return start, max(start, self.end if thread.end is None else thread.end)

    def ms(self, time: int) -> float:
        return (time - self.origin) / 1e6
