"""What a background thread did: how often it worked, on which files, why, and who waited."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from profctl.analysis.glean.calls import Call
from profctl.analysis.results import ActivitySummary, FileTime, PrecedingCall, Waiter
from profctl.analysis.time.tally import Tally
from profctl.profile.causes import WaitKind
from profctl.profile.model import WAITED_FOR, Thread
from profctl.profile.samples import ACTIVE, ALL_TIME, ASLEEP, Samples, State, Window, joined
from profctl.profile.view import ProfileView

_JUST_BEFORE_MS = 5
# A wait that may be blocked or idle is taken as part of the work around it, if it is this short.
_SHORT_WAIT_MS = 10


class Activities:
    def __init__(
        self, profile: ProfileView, calls_on: Callable[[Thread], list[Call]], limit: int | None
    ) -> None:
        self._profile, self._limit = profile, limit
        self._calls = cache(lambda process: sorted(c for t in process.threads for c in calls_on(t)))
        self._blocked = cache(_blocked)
        self._by_tid = cache(lambda process: {each.tid: each for each in process.threads})

    def of(self, tally: Tally) -> ActivitySummary:
        profile, limit, thread = self._profile, self._limit, tally.thread
        stretches = busy_stretches(thread, tally.rows)
        longest = max(stretches, key=lambda each: each.duration, default=None)
        files: dict[str, float] = defaultdict(float)
        unseen_ms = 0.0
        for state in ASLEEP:
            for stack, ms in tally.by_stack(state).items():
                cause = thread.stacks.cause(stack)
                if cause.kind == WaitKind.FILE:
                    files[cause.name] += ms
                elif cause.kind == WaitKind.UNSEEN:
                    unseen_ms += ms
        counted = thread.source.counts().wakes
        return ActivitySummary(
            wakes=counted if counted is None or profile.is_whole else _wakes(tally.rows),
            busy_stretches=len(stretches),
            longest_busy_ms=round(longest.duration, 3) if longest else 0.0,
            longest_busy_start_ms=round(longest.start - profile.zero, 3) if longest else 0.0,
            disk_ms=round(sum(files.values()), 3),
            unexplained_wait_ms=round(unseen_ms, 3),
            files=[FileTime(path, round(ms, 3)) for path, ms in Counter(files).most_common(limit)],
            preceded_by=self._preceding_calls(thread, [each.start for each in stretches]),
            waited_for_by=self._waiters(thread),
        )

    def _preceding_calls(self, thread: Thread, starts: list[float]) -> list[PrecedingCall]:
        """For each stretch of work, the last of Firefox's Glean markers just before it."""
        calls = self._calls(thread.process) if thread.name.startswith("glean") else []
        found = Counter[tuple[str, str]]()
        for start in starts:
            index = bisect_right(calls, start, key=lambda call: call.time)
            if index and start - (call := calls[index - 1]).time <= _JUST_BEFORE_MS:
                found[call.method, call.subject.name] += 1
        return [PrecedingCall(*what, count) for what, count in found.most_common(self._limit)]

    def _waiters(self, thread: Thread) -> list[Waiter]:
        """Not a thread that it only gave work to, which was idle until then."""
        if len(thread.process.threads) == 1:
            return []
        waits: dict[tuple[str, int], list[float]] = defaultdict(list)
        for marker in self._profile.markers(thread, lambda name, _: name == WAITED_FOR):
            name, tid = str(marker.payload.get("by")), marker.payload.get("tid")
            span = Window(marker.start, marker.end)
            if not isinstance(tid, int) or not (other := self._by_tid(thread.process).get(tid)):
                continue
            if self._was_blocked(other, span):
                waits[name, tid].append(span.overlap(self._profile.window))
        found = [Waiter(*who, round(sum(ms), 3), len(ms)) for who, ms in waits.items()]
        return sorted(found, key=lambda waiter: -waiter.ms)[: self._limit]

    def _was_blocked(self, thread: Thread, span: Window) -> bool:
        blocked = self._blocked(thread)
        index = bisect_right(blocked, (span.start + span.end) / 2, key=lambda each: each.start)
        return bool(index) and blocked[index - 1].overlap(span) > span.duration / 2


def busy_stretches(thread: Thread, samples: Samples) -> list[Window]:
    """Each goes from a wake-up until the thread is done, through the waits that its work needs."""
    starts: list[float] = []
    ends: list[float] = []
    is_busy = False
    for start, end, _, state, stack, _ in samples:
        if end == start:
            continue
        if state in ACTIVE and is_busy:
            ends[-1] = end
        elif state in ACTIVE:
            starts.append(start)
            ends.append(end)
            is_busy = True
        elif is_busy and state == State.BLOCKED:  # a thread that polls for work sleeps in between
            is_busy = thread.stacks.cause(stack).kind != WaitKind.SLEEP
        elif is_busy:
            is_busy = state == State.WAITING and end - start < _SHORT_WAIT_MS
    return list(map(Window, starts, ends))


def _wakes(samples: Samples) -> int:
    states = (state for start, end, _, state, _, _ in samples if end > start)
    return sum(before in ASLEEP and after in ACTIVE for before, after in pairwise(states))


def _blocked(thread: Thread) -> list[Window]:
    samples = thread.samples(ALL_TIME)
    edges = np.append(samples.start, samples.end)
    rows = np.flatnonzero(np.asarray(samples.state) == State.BLOCKED)
    return joined(zip(edges[rows].tolist(), edges[rows + 1].tolist(), strict=True))
