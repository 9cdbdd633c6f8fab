"""Notes how each of the target's processes ends."""

import os
import resource
import select
from collections.abc import Callable

from profctl.sampler.tracks import Observer, TrackedProcess, Tracks
from profctl.system.exits import exit_status
from profctl.system.process import open_pidfd

_TEARDOWN = 0.5  # seconds from a process's last thread until it has freed its memory


class Endings(Observer):
    def __init__(self, tracks: Tracks) -> None:
        self._tracks, self._ended = tracks, select.epoll()
        self._followed: dict[int, TrackedProcess] = {}  # by pidfd
        self.descriptor = self._ended.fileno()
        self.on_ended: Callable[[TrackedProcess], None] = lambda process: None
        # Most descriptors must be left for the engine. Without one, a status is just not known.
        self._most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8
        tracks.observers.append(self)

    def process_found(self, process: TrackedProcess) -> None:
        if len(self._followed) < self._most and (pidfd := open_pidfd(process.pid)) is not None:
            self._followed[pidfd] = process
            self._ended.register(pidfd, select.EPOLLIN)

    def collect(self, timeout: float = 0) -> None:
        """At once, to be ahead of the parent."""
        for pidfd, _ in self._ended.poll(timeout):
            process = self._followed.pop(pidfd)
            process.info.exit_status = exit_status(process.pid, pidfd)
            os.close(pidfd)
            if process.main and process.main.recorded:
                self._tracks.unwritten.changed.add(process.main)
            self.on_ended(process)

    def await_target(self) -> None:
        for _ in range(len(self._followed)):
            if any(each.pid == self._tracks.job.pid for each in self._followed.values()):
                self.collect(_TEARDOWN / len(self._followed))
