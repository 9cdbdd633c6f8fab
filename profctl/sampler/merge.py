"""Adding what the sampler recorded to Firefox's profile, or making a profile of it alone."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from profctl.profile.document import Profile, Thread, number
from profctl.sampler import control
from profctl.sampler.merging.hosts import (
    Host,
    child_profile,
    clock_origin,
    empty_profile,
    other_field,
)
from profctl.sampler.merging.summary import Summary
from profctl.sampler.merging.timeline import Timeline
from profctl.sampler.records import Activity, ProcessInfo, ThreadInfo
from profctl.sampler.spool import Reader

_PAST_ALL_TIDS = 1 << 22
_SLACK_MS = 2
_MOST_REMEMBERED = 300_000  # stacks and frames, at about 100 bytes each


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
        timelines = {
            info.key: Timeline(info, placement.host(info), summary)
            for info in summary.threads
            if not placement.firefox_has(info)
        }
        _replay(spool, timelines)
        for timeline in timelines.values():
            timeline.finish(summary.end)
            placement.add(timeline)
    warnings = list(summary.warnings)
    if spool.damaged:
        warnings.append("Part of the sampler's spool is damaged, and was left out.")
    return Merged(
        profile,
        lost_samples=sum(loss.samples for loss in summary.losses),
        wrapped=spool.wrapped,
        ended_early=not summary.finished and not was_running,
        seen_names=summary.names,
        warnings=warnings,
    )


def _replay(spool: Reader, timelines: dict[int, Timeline]) -> None:
    remembering: dict[Timeline, int] = {}
    remembered = 0
    # The kernel does not say whose samples it lost, so the mark goes on all that had some lately.
    sampled = [t for t in timelines.values() if t.info.matched][:1]
    for chunk in spool.chunks():
        activity = spool.decode(chunk.activity, Activity) or Activity()
        active = []
        for part in activity.threads:
            if timeline := timelines.get(part.thread):
                timeline.add(part, activity.stacks)
                remembered += timeline.tables.remembered - remembering.get(timeline, 0)
                remembering[timeline] = timeline.tables.remembered
                if part.samples:
                    active.append(timeline)
        sampled = active or sampled
        for loss in chunk.losses:
            for timeline in sampled:
                timeline.lose(loss)
        if remembered > _MOST_REMEMBERED:
            for timeline in remembering:
                timeline.tables.forget()
            remembering, remembered = {}, 0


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

    def add(self, timeline: Timeline) -> None:
        info, summary = timeline.info, self._summary
        host, process = self._hosts[info.process], summary.processes[info.process]
        profile = host.profile
        known = next((t for t in profile.threads[:1] if not t.from_sampler), None)
        is_parent = summary.job.gecko and profile is self._root
        name = "Parent Process" if is_parent else process.name
        thread = Thread({})
        for key, value in {
            "name": info.name,
            "processType": known.get("processType", process.kind) if known else process.kind,
            "processName": (known and known.get("processName"))
            or (profile.label if known else name),
            "registerTime": host.ms(info.start),
            "unregisterTime": None if info.end is None else host.ms(info.end),
            "pid": self._pids[info.process],
            "tid": _unique(self._id(info), self._uses),
            "profctl": {
                "engine": summary.job.engine,
                "cpuMs": timeline.cpu / 1e6,
                "pid": process.ids[0],
                "tid": info.ids[0],
            },
        }.items():
            thread.set(key, value)
        thread.fields.update(timeline.tables.finish())
        profile.threads.append(thread)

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
    logged = other_field(profile, "profilingLog")
    return next((int(key) for key in logged or () if str(key).isdigit()), None)


def _unique(number: int, uses: dict[int, int]) -> int:
    """The viewer cannot show two threads with one id, so a reused one gets an impossible one."""
    earlier = uses.get(number, 0)
    uses[number] = earlier + 1
    return number + earlier * _PAST_ALL_TIDS
