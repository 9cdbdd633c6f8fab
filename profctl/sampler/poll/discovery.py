"""Finding births, renames and exits by looking at /proc, for the engines that get no events.

Listing every thread is too slow for each poll. But the kernel says which id it gave out last, so a
poll only has to look at the ids since the one before. A survey of everything, once a second,
catches what that misses.
"""

from collections.abc import Callable

from profctl.sampler.poll.escapes import Escapes
from profctl.sampler.tracks import TrackedProcess, TrackedThread, Tracks
from profctl.system.procfs import Stat

_SURVEY_EVERY = 1_000_000_000
_YOUNG = 50_000_000  # a thread names itself early
_MOST_NEW_IDS = 256


class Discovery:
    def __init__(
        self, tracks: Tracks, escapes: Escapes, on_found: Callable[[TrackedThread, bool], None]
    ) -> None:
        """`on_found` is also told whether the thread was born during the recording."""
        self._tracks, self._kernel, self._on_found = tracks, tracks.kernel, on_found
        self._escapes = escapes
        self._last_id = self._kernel.newest_id()
        self._unseen: list[int] = []  # ids that were given out, but were not in /proc yet
        self._checked = self._kernel.now()
        self._surveyed, self._survey_every = 0, _SURVEY_EVERY * (10 if tracks.job.mains_only else 1)
        self._needs_survey = self._has_surveyed = False
        self._process_cpu: dict[TrackedProcess, int | None] = {}
        self._strangers: set[int] = set()
        self._births: dict[TrackedThread, int] = {}  # in clock ticks; tells a reused id
        self._young: dict[TrackedThread, int] = {}  # and since when it is known

    @property
    def has_young_threads(self) -> bool:
        return bool(self._young)

    def find_existing(self) -> None:
        kernel = self._kernel
        for pid in kernel.family([self._tracks.job.pid]):
            for tid in kernel.thread_ids(pid):
                if (stat := kernel.stat(pid, tid)) and not stat.is_dead:
                    self._on_found(self._add(pid, tid, stat, self._tracks.job.launching), False)
        self.survey(self._checked)
        self._has_surveyed = True

    def check(self, now: int) -> None:
        newest = self._kernel.newest_id()
        is_due = now - self._surveyed > self._survey_every
        if is_due or not 0 <= newest - self._last_id <= _MOST_NEW_IDS:
            self.survey(now)
        else:
            for task in self._unseen:
                self._consider(task, now)
            new = range(self._last_id + 1, newest + 1)
            self._unseen = [task for task in new if not self._consider(task, now)]
        for thread, found in list(self._young.items()):
            self.refresh(thread, now)
            if now - found > _YOUNG:
                self._young.pop(thread, None)
        self._last_id, self._checked = newest, now
        self._needs_survey = True

    def skip(self, now: int) -> None:
        """No process has run since the last check, so none has begun or renamed a thread."""
        if self._needs_survey and now - self._surveyed > self._survey_every:
            self.survey(now)  # for the renames and exits just before they all went quiet
        self._checked = now

    def survey(self, now: int) -> None:
        """Look at everything."""
        tracks, kernel = self._tracks, self._kernel
        self._surveyed, self._needs_survey = now, False
        listed = set(kernel.process_ids())
        self._strangers &= listed
        for pid in sorted(listed - self._strangers - tracks.processes.keys()):
            self._consider(pid, now)
        before, self._process_cpu = self._process_cpu, {}
        for process in list(tracks.processes.values()):
            cpu = self._process_cpu[process] = kernel.process_cpu_time(process.pid)
            if cpu and cpu == before.get(process):
                continue
            for tid in set(kernel.thread_ids(process.pid)) - process.threads.keys():
                self._consider(tid, now)
            for thread in list(process.threads.values()):
                self.refresh(thread, now)

    def refresh(self, thread: TrackedThread, now: int) -> None:
        """Note its end, or its new name."""
        if thread.info.end is not None:
            return
        stat = self._kernel.stat(thread.pid, thread.tid)
        if stat is None or stat.is_dead or stat.started != self._births[thread]:
            self._tracks.end_thread(thread, now)
        elif stat.name != thread.os_name:
            self._tracks.rename(thread, stat.name)

    def replace(self, thread: TrackedThread) -> None:
        """Another thread called exec, and took over this main thread's id."""
        if stat := self._kernel.stat(thread.pid, thread.tid):
            heir = self._tracks.replace_main(thread, stat.name, self._checked)
            self._births[heir] = stat.started
            self._on_found(heir, False)

    def forget(self, thread: TrackedThread) -> None:
        self._births.pop(thread, None)
        self._young.pop(thread, None)

    def _consider(self, task: int, now: int) -> bool:
        """Take `task` in if it belongs to the target. False if there is none."""
        tracks = self._tracks
        if task in tracks.threads:
            self.refresh(tracks.threads[task], self._checked)
        pid = self._kernel.process_of(task)
        if not (stat := self._kernel.stat(pid, task)):
            return False
        if task in tracks.threads:
            return True
        is_ours = pid in tracks.processes or (pid == task and self._is_descendant(stat))
        if is_ours and not stat.is_dead:
            creator = tracks.processes.get(pid) or tracks.processes.get(stat.parent)
            names = [each.os_name for each in creator.threads.values()] if creator else []
            took_over = task == pid and pid in tracks.processes  # see `replace`
            thread = self._add(pid, task, stat, stat.name in names)
            self._young[thread] = now
            self._on_found(thread, not took_over)
            if task == pid and stat.parent in tracks.processes:
                self._escapes.child_found(stat)
        elif pid == task and not is_ours:
            self._strangers.add(pid)
            if self._has_surveyed:  # else it may have been there before the recording
                self._escapes.stranger_found(pid, stat, now)
        return True

    def _is_descendant(self, stat: Stat) -> bool:
        """A wrapper may have started it and exited since the last poll, leaving an orphan."""
        return stat.parent in self._tracks.processes or stat.parent == self._tracks.job.reaper

    def _add(self, pid: int, tid: int, stat: Stat, inherited: bool) -> TrackedThread:
        thread = self._tracks.add_thread(pid, tid, stat.name, self._checked, inherited)
        self._births[thread] = stat.started
        return thread
