"""Finds each time that another thread waited for one of Glean's.

The kernel may have named Glean's thread as the waker. Often it names none, as for any sampler that
polls. Then a wait counts if Glean's code is in the waiting stack, or if its timing leaves little
doubt: Glean worked all through it, and it ended just as that work did.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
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
_LONGEST_BREAK_MS, _MOST_CPU_IN_BREAK_MS = 10, 0.2
_SHORTEST_UNREAD_MS = 20  # if the sampler did not read its system call
_SHORTEST_BY_TIMING_MS = 20
_LEAST_BUSY_SHARE = 0.9
_LEAST_CPU_MS = 5  # a thread that only waits for a CPU can seem busy through any wait
# A sampler that polls can be off by this much, but the error must be small beside the wait.
_MOST_ERROR_MS, _MOST_ERROR_SHARE = 20, 0.15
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

    def of(self, thread: Thread) -> Iterator[GleanHoldup]:
        profile = self._profile
        if thread in profile.unchosen:
            profile.name_frames(thread)
        for sleep in _waits(thread):
            ms = sleep.span.overlap(profile.window)
            if ms >= _SHORTEST_MS and (found := self._holder(thread, sleep)):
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


def _waits(thread: Thread) -> list[Sleep]:
    """Not its idle time: an idle thread that Glean wakes was only given work.

    Firefox's profiler can break a wait in two. Where no waker tells that, the sign is that the
    thread did next to nothing in between, or stayed in one call to Glean.
    """
    samples = thread.samples(ALL_TIME)
    found: list[Sleep] = []
    for sleep in find_sleeps(samples, thread.stacks):
        if sleep.state == State.IDLE:
            continue
        if found and found[-1].cause.waker is None and found[-1].cause.kind in _FOR_A_THREAD:
            between = Window(found[-1].end, sleep.start)
            if between.duration < _LONGEST_BREAK_MS and (
                samples.within(between).cpu_ms < _MOST_CPU_IN_BREAK_MS
                or _are_in_one_call(thread, found[-1], sleep)
            ):
                first = found.pop()
                longer = max(first, sleep, key=lambda each: each.duration)
                cause = longer.cause._replace(waker=sleep.cause.waker)
                sleep = longer._replace(start=first.start, end=sleep.end, cause=cause)
        found.append(sleep)
    return found


def _are_in_one_call(thread: Thread, first: Sleep, second: Sleep) -> bool:
    call = _gleans_call(thread, first)
    return call is not None and call == _gleans_call(thread, second)


def _gleans_call(thread: Thread, sleep: Sleep) -> Function | None:
    """The outermost, which is the one that the thread's own code called."""
    functions = islice(thread.stacks.upward(sleep.stack), _FRAMES_READ)
    found = [function for function in functions if _GLEANS_CODE.match(function.name)]
    return found[-1] if found else None


def _is_for_a_thread(thread: Thread, sleep: Sleep) -> bool:
    """Any call can be stopped for a moment, by a page fault or by Firefox's profiler."""
    if sleep.cause.kind not in (WaitKind.UNSEEN, WaitKind.BRIEF):
        return True
    is_long = sleep.duration >= _SHORTEST_UNREAD_MS
    return is_long and system_call(thread.stacks, sleep.stack) in ("lock", "condition")


def _during(spans: Sequence[Window], sleep: Sleep) -> Window | None:
    """The one that was under way in the middle of the sleep."""
    middle = (sleep.start + sleep.end) / 2
    index = bisect_right(spans, middle, key=lambda span: span.start)
    return spans[index - 1] if index and spans[index - 1].end >= middle else None


def _ends_with(sleep: Sleep, meter: Meter, work: Window) -> bool:
    error = min(_MOST_ERROR_MS, sleep.duration * _MOST_ERROR_SHARE)
    after = Window(min(sleep.end + error, work.end), work.end)
    return (
        sleep.duration >= _SHORTEST_BY_TIMING_MS
        and work.overlap(sleep.span) >= _LEAST_BUSY_SHARE * sleep.duration
        and meter.usage(sleep.span).cpu_ms >= _LEAST_CPU_MS
        and sleep.end <= work.end + error
        and meter.usage(after).cpu_ms <= _MOST_CPU_AFTER_MS
    )
