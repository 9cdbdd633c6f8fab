"""The first pass over the spool: all that it describes, without any samples."""

from functools import cached_property

from profctl.formats.spool.files import Reader
from profctl.formats.spool.records import Library, Loss, ProcessInfo, ThreadInfo


class Summary:
    def __init__(self, spool: Reader) -> None:
        self.job, self.machine = spool.header.job, spool.header.machine
        self.origin = self.start = self.end = spool.header.started
        self.epoch_offset = 0
        self.finished = False
        self.processes: dict[int, ProcessInfo] = {}
        self.libraries: dict[tuple[int, int], Library] = {}  # by process and number
        self.names: set[str] = set()
        self.losses: list[Loss] = []
        self.warnings: dict[str, None] = {}
        self.pauses: list[tuple[int, int]] = []
        threads: dict[int, ThreadInfo] = {}
        for index, chunk in enumerate(spool.chunks()):
            if not index:
                self.start = chunk.start
            self.end, self.epoch_offset, self.finished = chunk.end, chunk.epoch_offset, chunk.last
            self.processes.update((info.key, info) for info in chunk.processes)
            threads.update((info.key, info) for info in chunk.threads)
            self.libraries.update(((lib.process, lib.number), lib) for lib in chunk.libraries)
            self.names.update(chunk.names)
            self.losses += chunk.losses
            self.warnings.update(dict.fromkeys(chunk.warnings))
            if chunk.paused:
                goes_on = self.pauses and self.pauses[-1][1] == chunk.start
                self.pauses.append((self.pauses.pop()[0] if goes_on else chunk.start, chunk.end))
        known = [info for info in threads.values() if info.process in self.processes]
        for info in filter(self._is_helper, known):
            process = self.processes[info.process]
            info.name = process.name
            info.matched = self.job.thread_filter.matches_os_name(info.name, process.ids[0])
        with_match = {info.process for info in known if info.matched}
        self.threads = sorted(
            (t for t in known if t.matched or (t.process in with_match and self.is_main(t))),
            key=lambda info: (info.process, not self.is_main(info), info.key),
        )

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
