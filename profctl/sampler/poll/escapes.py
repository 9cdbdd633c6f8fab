"""Notices the two ways in which a process's CPU time can escape polling without being counted.

`unseen.py` counts a child that polling missed through its parent's total. But a parent that ignores
SIGCHLD gets no total. And an orphan is collected by a process outside the target, unless profctl
launched the program. Nothing in /proc says where an orphan came from, so it is not recorded. If the
target collected a child at about that time, the orphan may be that child's, and the recording is
marked as incomplete.
"""

from profctl.sampler.recorder import Recorder
from profctl.system.procfs import Stat

_ABOUT_THEN = 400_000_000  # twice the time between two checks
_FIX = "--sudo records every process."


class Escapes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._kernel = recorder, recorder.tracks.kernel
        self._job = recorder.tracks.job
        self._children_faults: dict[int, int] = {}  # by PID
        self._last_orphan = self._last_collection = 0
        self._ancestors: set[int] = set()
        pid = self._job.pid
        while pid and (stat := self._kernel.stat(pid, pid)):
            pid = stat.parent
            self._ancestors.add(pid)

    def child_found(self, stat: Stat) -> None:
        if self._job.wants_all and self._kernel.discards_children(stat.parent):
            self._recorder.warn(
                f"Process {stat.parent} ignores SIGCHLD, so its short-lived children are not "
                f"counted. {_FIX}"
            )

    def stranger_found(self, pid: int, stat: Stat, now: int) -> None:
        """Only an ancestor adopts, and one that is not in the orphan's session did not start it."""
        if stat.parent in self._ancestors:
            is_adopted = self._kernel.session(pid) != self._kernel.session(stat.parent)
            if is_adopted or stat.parent == 1:
                self._last_orphan = now

    def check(self, now: int) -> None:
        """For the processes of the target, every so often."""
        if not self._job.wants_all or self._job.reaper is not None:
            return
        before, self._children_faults = self._children_faults, {}
        for pid in self._recorder.tracks.processes:
            if stat := self._kernel.stat(pid, pid):
                self._children_faults[pid] = stat.children_faults
                if stat.children_faults > before.get(pid, stat.children_faults):
                    self._last_collection = now
        if self._last_orphan and abs(self._last_collection - self._last_orphan) <= _ABOUT_THEN:
            self._recorder.warn(
                f"The target may have left a process in the background, which polling cannot "
                f"follow. {_FIX}"
            )
