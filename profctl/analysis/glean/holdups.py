"""Finds each time that another thread waited for one of Glean's.

The kernel may have named Glean's thread as the waker. Often it names none, as for any sampler that
polls. Then a wait counts if Glean's code is in the waiting stack, or if its timing leaves little
doubt: Glean worked all through it, and it ended just as that work did.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Literal

from profctl.analysis.findings import thread_fields
from profctl.analysis.glean.batches import Meter
from profctl.analysis.glean.results import GleanHoldup
from profctl.analysis.stalls import blame
from profctl.analysis.time.sleeps import Sleep, find_sleeps
from profctl.profile.causes import FUTEXES, WaitKind
from profctl.profile.model import Thread
from profctl.profile.samples import ALL_TIME, State, Window
from profctl.profile.stacks import Function
from profctl.profile.view import ProfileView
from profctl.profile.waits import system_call

_SHORTEST_MS = 1
_LONGEST_BREAK_MS = 10
_SHORTEST_BY_TIMING_MS = 20
_LEAST_BUSY_SHARE = 0.9
_LEAST_CPU_MS = 5  # a thread that only waits for a CPU can seem busy through any wait
_LATEST_WAKE_MS = 20
_MOST_CPU_AFTER_MS = 2
_FRAMES_READ = 50
_GLEANS_CODE = re.compile(r"Glean\w*\.|<?glean(_core)?::|fog_|(mozilla::)?(glean|FOG)::")
_FOR_A_THREAD = (*FUTEXES, WaitKind.JOIN, WaitKind.UNSEEN, WaitKind.BRIEF)

Evidence = Literal["waker", "stack", "timing"]


class Holdups:
    def __init__(self, profile: ProfileView, busy: dict[Meter, list[Window]]) -> None:
        """`busy` has when each of Glean's threads may have been at work."""
        self._profile, self._busy = profile, busy
        self._names = {tid: m.thread.name for m in busy for tid in m.thread.os_ids[:1]}

    def of(self, thread: Thread) -> list[GleanHoldup]:
        """Firefox's profiler can break one wait into several, which are joined again."""
        found: list[GleanHoldup] = []
        for each in self._waits(thread):
            last = found[-1] if found else None
            gap = each.start_ms - last.start_ms - last.duration_ms if last else inf
            if last and gap < _LONGEST_BREAK_MS and last.by == each.by and last.evidence != "waker":
                longer = max(found.pop(), each, key=lambda holdup: holdup.duration_ms)
                length = round(each.start_ms + each.duration_ms - last.start_ms, 3)
                each = replace(longer, start_ms=last.start_ms, duration_ms=length)
            found.append(each)
        return found

    def _waits(self, thread: Thread) -> Iterator[GleanHoldup]:
        profile = self._profile
        if thread in profile.unchosen:
            profile.name_frames(thread)
        for sleep in find_sleeps(thread.samples(ALL_TIME), thread.stacks):
            ms = sleep.span.overlap(profile.window)
            # An idle thread that Glean wakes was only given work.
            if sleep.state == State.IDLE or ms < _SHORTEST_MS:
                continue
            if found := self._holder(thread, sleep):
                function = _gleans_call(thread, sleep) or blame.nearest(thread.stacks, sleep.stack)
                yield GleanHoldup(
                    *thread_fields(thread),
                    start_ms=round(max(sleep.start, profile.window.start) - profile.zero, 3),
                    duration_ms=round(ms, 3),
                    by=found[0],
                    function=function.name if function else None,
                    evidence=found[1],
                )

    def _holder(self, thread: Thread, sleep: Sleep) -> tuple[str, Evidence] | None:
        if sleep.cause.kind not in _FOR_A_THREAD:
            return None
        if waker := sleep.cause.waker:
            is_gleans = waker.tid in self._names or waker.name.startswith("glean.")
            if is_gleans and (sleep.state == State.BLOCKED or thread.is_main):
                return self._names.get(waker.tid, waker.name), "waker"
            return None
        at_work = {m: span for m, spans in self._busy.items() if (span := _during(spans, sleep))}
        if not at_work:
            return None
        if _gleans_call(thread, sleep) and _is_for_a_thread(thread, sleep):
            busiest = max(at_work, key=lambda meter: meter.usage(sleep.span).cpu_ms)
            return busiest.thread.name, "stack"
        for meter, span in at_work.items():
            if meter.has_exact_times and _ends_with(sleep, meter, span):
                return meter.thread.name, "timing"
        return None


def _gleans_call(thread: Thread, sleep: Sleep) -> Function | None:
    """The outermost, which is the one that the thread's own code called."""
    functions = islice(thread.stacks.upward(sleep.stack), _FRAMES_READ)
    found = [function for function in functions if _GLEANS_CODE.match(function.name)]
    return found[-1] if found else None


def _is_for_a_thread(thread: Thread, sleep: Sleep) -> bool:
    """Any call can be stopped for a moment, by a page fault or by Firefox's profiler."""
    was_read = sleep.cause.kind not in (WaitKind.UNSEEN, WaitKind.BRIEF)
    return was_read or system_call(thread.stacks, sleep.stack) in ("lock", "condition")


def _during(spans: Sequence[Window], sleep: Sleep) -> Window | None:
    """The one that was under way in the middle of the sleep."""
    middle = (sleep.start + sleep.end) / 2
    index = bisect_right(spans, middle, key=lambda span: span.start)
    return spans[index - 1] if index and spans[index - 1].end >= middle else None


def _ends_with(sleep: Sleep, meter: Meter, work: Window) -> bool:
    return (
        sleep.duration >= _SHORTEST_BY_TIMING_MS
        and work.overlap(sleep.span) >= _LEAST_BUSY_SHARE * sleep.duration
        and meter.usage(sleep.span).cpu_ms >= _LEAST_CPU_MS
        and sleep.end <= work.end + _LATEST_WAKE_MS
        and meter.usage(Window(sleep.end, max(sleep.end, work.end))).cpu_ms <= _MOST_CPU_AFTER_MS
    )
