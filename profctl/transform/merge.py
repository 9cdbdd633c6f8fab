"""Adds what the sampler recorded to Firefox's profile, on Firefox's timeline.

A thread that only the sampler has gets a track of its own. Where both have a thread, Firefox's
track is kept for its stacks and markers, and it gets the kernel's record from the sampler's.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from profctl.formats.spool.source import SpoolSource
from profctl.profile.model import PAST_ALL_IDS, Profile, ProfiledProcess, Thread
from profctl.profile.samples import Window

_SLACK_MS = 2


def merge(firefox: Profile | None, sampled: Profile) -> Profile:
    """Both profiles are changed. Firefox's must have the same ids: see `outer_ids.py`."""
    parent = sampled.processes[0]
    profile = firefox or replace(sampled, processes=[replace(parent, threads=[], pauses=[])])
    root, shift = profile.processes[0], _shift(profile, sampled)
    if root.pid is None and parent.os_ids:
        root.pid = parent.os_ids[0]
    hosts = {process.pid: process for process in reversed(profile.processes)}
    known: dict[int, list[Thread]] = defaultdict(list)
    for thread in profile.threads:
        known[thread.tid].append(thread)
    tids, pids = Counter(known.keys()), Counter[int]()
    pauses = [Window(start + shift, end + shift) for start, end in parent.pauses]
    _add_pauses(root, pauses)
    for process in sampled.processes:
        added = []
        for thread in (*process.threads, *process.unmatched):
            _move(thread, shift)
            twin = same_thread(thread, known[thread.os_ids[0]])
            if twin and isinstance(thread.source, SpoolSource):
                twin.added_kernel_record = thread.source.kernel_record(
                    thread, twin.source.bounds(twin)
                )
                twin.os_ids = thread.os_ids
            elif not twin and thread not in process.unmatched:
                added.append(thread)
        if not added:
            continue
        pid = process.os_ids[0]
        if (host := hosts.pop(pid, None)) is None:
            profile.processes.append(host := replace(process, pid=pid, threads=[], pauses=[]))
        if not host.threads:
            host.label, host.kind = process.label, process.kind
        host.libraries, host.os_ids = process.libraries | host.libraries, process.os_ids
        _add_pauses(host, pauses)
        pid = unique_id(pid, pids)
        for thread in added:
            thread.process, thread.pid = host, pid
            thread.tid = unique_id(thread.os_ids[0], tids)
            thread.stacks  # noqa: B018  (damage must show now, while the parts are still apart)
            host.threads.append(thread)
        _cover(profile, sampled, shift)
    return profile


def _shift(profile: Profile, sampled: Profile) -> float:
    """Older versions of Firefox, and Android devices, tell only the wall clock."""
    if profile.monotonic_ns and sampled.monotonic_ns:
        return (sampled.monotonic_ns - profile.monotonic_ns) / 1e6
    return sampled.epoch_ms - profile.epoch_ms


def _move(thread: Thread, shift: float) -> None:
    thread.offset_ms += shift
    thread.born = None if thread.born is None else thread.born + shift
    thread.died = None if thread.died is None else thread.died + shift


def same_thread(thread: Thread, namesakes: list[Thread]) -> Thread | None:
    """Not one that only had the same id, at another time."""

    def precedes(first: Thread, second: Thread) -> bool:
        return bool(first.died and second.born and first.died < second.born - _SLACK_MS)

    same = (t for t in namesakes if not precedes(thread, t) and not precedes(t, thread))
    return next(same, None)


def unique_id(number: int, uses: Counter[int]) -> int:
    """The viewer cannot show two threads with one id, so a reused one gets an impossible one."""
    uses[number] += 1
    return number + (uses[number] - 1) * PAST_ALL_IDS


def _add_pauses(process: ProfiledProcess, pauses: list[Window]) -> None:
    new = [pause for pause in pauses if not any(map(pause.overlap, process.pauses))]
    process.pauses = sorted({*process.pauses, *new})


def _cover(profile: Profile, sampled: Profile, shift: float) -> None:
    """Widen the recorded span to the sampler's, but keep the sign that a buffer wrapped."""
    first, last = (sampled.started or 0) + shift, (sampled.stopped or 0) + shift
    if profile.started is not None and profile.stopped is not None:
        profile.started, profile.stopped = min(first, profile.started), max(last, profile.stopped)
        if not profile.lost_ms:
            profile.kept_since = profile.started
