"""Adding what the sampler recorded to Firefox's profile, or making a profile of it alone."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from profctl.formats.gecko.document import Profile, Thread, number
from profctl.formats.spool.files import Reader, last_words
from profctl.formats.spool.hosts import (
    Host,
    child_profile,
    clock_origin,
    empty_profile,
)
from profctl.formats.spool.records import ProcessInfo, ThreadInfo
from profctl.formats.spool.replay import Finished, replay
from profctl.formats.spool.summary import Summary
from profctl.sampler import control

_PAST_ALL_TIDS = 1 << 22
_SLACK_MS = 2


@dataclass
class Merged:
    profile: Profile
    lost_samples: int
    wrapped: bool
    ended_early: bool  # the sampler died before it was stopped and before its target ended
    seen_names: set[str]  # of all threads, matching or not
    warnings: list[str] = field(default_factory=list)  # a sentence for all else that is missing


def merge(folder: Path, firefox: Profile | None) -> Merged:
    """Only reads the spool, so it works while the sampler runs. `firefox` is changed in place."""
    was_running = control.is_running(folder)
    with closing(Reader(folder)) as spool:
        summary = Summary(spool)
        profile = firefox or empty_profile(summary)
        placement = _Placement(profile, summary)
        missing = [info for info in summary.threads if not placement.firefox_has(info)]
        finished = replay(spool, summary, {t.key: (t, placement.host(t)) for t in missing})
        for info in missing:
            placement.add(info, finished.pop(info.key))
    warnings, ended_early = list(summary.warnings), not summary.finished and not was_running
    if spool.damaged:
        warnings.append("Part of the sampler's spool is damaged, and was left out.")
    if ended_early and (crash := last_words(folder)):
        warnings.append(f"The sampler crashed: {crash}")
    return Merged(
        profile,
        lost_samples=sum(loss.samples for loss in summary.losses),
        wrapped=spool.wrapped,
        ended_early=ended_early,
        seen_names=summary.names,
        warnings=warnings,
    )


class _Placement:
    """Which process each thread goes into, and under which ids."""

    def __init__(self, root: Profile, summary: Summary) -> None:
        self._root, self._summary = root, summary
        self._hosts: dict[int, Host] = {}
        self._by_pid = {_pid_of(each): each for each in reversed(list(root.walk()))}
        self._firefox_threads: dict[int, list[tuple[Profile, Thread]]] = {}
        for process in root.walk():
            for thread in process.threads:
                self._firefox_threads.setdefault(thread.tid, []).append((process, thread))
        self._uses = dict.fromkeys(self._firefox_threads, 1)
        self._pid_uses: dict[int, int] = {}
        self._pids: dict[int, int] = {}
        # In a PID namespace of its own, Firefox knows its threads by other numbers.
        parent = _pid_of(root)
        depths = (p.ids.index(parent) for p in summary.processes.values() if parent in p.ids)
        self._depth = next(depths, 0)
        if parent is None and (owner := self._likely_parent()):
            self._by_pid[self._id(owner)] = root
        Host(root, root, summary).add_pauses()

    def host(self, thread: ThreadInfo) -> Host:
        if thread.process not in self._hosts:
            process = self._summary.processes[thread.process]
            pid = self._id(process)
            profile = self._by_pid.pop(pid, None) or child_profile(self._root, process.kind)
            self._pids[thread.process] = _unique(pid, self._pid_uses)
            host = self._hosts[thread.process] = Host(self._root, profile, self._summary)
            host.add_pauses()
            Host(self._root, self._root, self._summary).cover()
            host.cover()
        return self._hosts[thread.process]

    def firefox_has(self, info: ThreadInfo) -> bool:
        """Not if Firefox's thread only had the same id, at another time."""
        for process, thread in self._firefox_threads.get(self._id(info), ()):
            origin = clock_origin(process, self._summary)
            born, died = number(thread.get("registerTime")), number(thread.get("unregisterTime"))
            is_earlier = born and info.end and (info.end - origin) / 1e6 < born - _SLACK_MS
            is_later = died and (info.start - origin) / 1e6 > died + _SLACK_MS
            if not (is_earlier or is_later):
                return True
        return False

    def add(self, info: ThreadInfo, finished: Finished) -> None:
        job, process = self._summary.job, self._summary.processes[info.process]
        host = self._hosts[info.process]
        profile = host.profile
        kind, name = process.kind, process.name
        if profile.threads:
            kind, name = profile.threads[0].get("processType", kind), profile.label
        elif job.gecko and profile is self._root:
            name = "Parent Process"
        notes = {"engine": job.engine, "cpuMs": finished.cpu / 1e6}
        fields = {
            "name": info.name,
            "processType": kind,
            "processName": name,
            "registerTime": host.ms(info.start),
            "unregisterTime": None if info.end is None else host.ms(info.end),
            "pid": self._pids[info.process],
            "tid": _unique(self._id(info), self._uses),
            "profctl": notes | {"pid": process.ids[0], "tid": info.ids[0]},
        }
        profile.threads.append(Thread(fields | finished.tables))

    def _id(self, info: ProcessInfo | ThreadInfo) -> int:
        return info.ids[min(self._depth, len(info.ids) - 1)]

    def _likely_parent(self) -> ProcessInfo | None:
        """For a profile that does not say. A launch may begin with wrappers and helpers."""
        summary = self._summary
        recorded = [summary.processes[thread.process] for thread in summary.threads]
        if not summary.job.launching:
            return summary.target
        parents = [process.key for process in recorded if process.kind == "default"]
        return summary.processes[max(parents, key=parents.count)] if parents else None


def _pid_of(profile: Profile) -> int | None:
    if profile.threads:
        return profile.threads[0].pid
    logged = profile.other_field("profilingLog")
    return next((int(key) for key in logged or () if str(key).isdigit()), None)


def _unique(number: int, uses: dict[int, int]) -> int:
    """The viewer cannot show two threads with one id, so a reused one gets an impossible one."""
    earlier = uses.get(number, 0)
    uses[number] = earlier + 1
    return number + earlier * _PAST_ALL_TIDS
