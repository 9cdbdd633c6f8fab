"""The stretches in which a main thread did not get back to its events.

`signs.py` finds them. This file counts them, and explains the longest: which event and page each
was for, which function took the time (`blame.py`), and what it waited for (`blockers.py`).
"""

import heapq
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from profctl.analysis import own_work
from profctl.analysis.findings import Stall, thread_fields
from profctl.analysis.markers.index import MarkerIndex
from profctl.analysis.stalls import blame, signs
from profctl.analysis.stalls.blockers import Blockers
from profctl.profile import ticks
from profctl.profile.marker_text import title, without_addresses
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, STALL_MS, Samples, State, Window
from profctl.profile.view import ProfileView
from profctl.settings.threads import MAIN_THREAD
from profctl.timeline.labels import LONG_TASKS, NESTED_LOOP

# What a thread was doing it for. The first kinds tell the most.
_EVENTS = (
    *("DOMEvent", "setTimeout callback", "setInterval callback", "requestAnimationFrame callbacks"),
    *("requestIdleCallback", "ScriptEvaluation", "ScriptExecution", "ReceiveMessage"),
    *("NotifyObservers", "RefreshDriverTick", "GCSlice", "CCSlice", "Runnable", "Task"),
    "Perform microtasks",
)
_WITH_DETAIL = ("ReceiveMessage", "NotifyObservers", "Runnable", "Task")
MARKERS = frozenset((*LONG_TASKS, NESTED_LOOP, *_EVENTS))


def is_sign(marker: Marker) -> bool:
    """Whether it may show a stall, or say what one was for."""
    return marker.name in MARKERS and marker.duration >= STALL_MS / 2


@dataclass
class _Unexplained:
    thread: Thread
    span: Window
    one_event: bool
    samples: Samples
    events: MarkerIndex


class Stalls:
    """Explains only the longest, as that takes far more work than finding them."""

    def __init__(self, profile: ProfileView, limit: int | None) -> None:
        self._profile, self._limit = profile, limit
        self._longest: list[_Unexplained] = []
        self.count = 0
        self.total_ms = 0.0
        self.threads_watched = 0  # those in which a stall would have shown
        self._only_page = cache(partial(_only_page, profile))

    def add(self, thread: Thread, samples: Samples, markers: list[Marker]) -> None:
        """With all its samples, also those outside the part that is looked at."""
        tasks = [Window(each.start, each.end) for each in markers if each.name in LONG_TASKS]
        one_event = samples.long_events is not None or bool(tasks)
        if not one_event and not self._profile.is_whole:
            one_event = any(thread.markers(lambda name, _: name in LONG_TASKS))
        if one_event:
            spans = [
                *signs.long_tasks([*tasks, *(samples.long_events or ())], samples),
                *signs.synchronous_requests(thread, samples, markers),
                *signs.blocked(samples),
            ]
        elif thread.name == MAIN_THREAD or State.IDLE.value in np.asarray(samples.state):
            spans = signs.never_idle(samples)
        else:
            return  # it has no events to get back to
        if tasks or len(samples):
            self.threads_watched += 1
        # Starting the profiler stalls each process, until its first sample.
        recorded = self._profile.extent[1]
        if len(samples):
            recorded = Window(max(recorded.start, samples.start), recorded.end)
        spans = [
            span
            for span in signs.merged(spans)
            if span.overlap(recorded) >= STALL_MS
            if self._profile.touches(thread, span)
        ]
        if not spans:
            return
        is_own = own_work.stacks(self._profile, thread)
        spans = [s for s in spans if not own_work.fills(is_own, thread, samples.within(s))]
        self.count += len(spans)
        self.total_ms += sum(span.duration for span in spans)
        events = MarkerIndex(marker for marker in markers if marker.name in _EVENTS)
        found = [
            *self._longest,
            *(_Unexplained(thread, s, one_event, samples, events) for s in spans),
        ]
        self._longest = heapq.nlargest(self._limit or len(found), found, lambda f: f.span.duration)

    @property
    def longest_ms(self) -> float:
        return self._longest[0].span.duration if self._longest else 0.0

    def longest(self) -> list[Stall]:
        blockers = Blockers(self._profile)
        return [self._explained(found, blockers) for found in self._longest]

    def explain(self, thread: Thread, span: Window) -> Stall:
        """For a stretch that is known by other means."""
        found = _Unexplained(thread, span, False, thread.samples(ALL_TIME), MarkerIndex(()))
        return self._explained(found, Blockers(self._profile))

    def _explained(self, found: _Unexplained, blockers: Blockers) -> Stall:
        profile, thread, span = self._profile, found.thread, found.span
        samples, every = found.samples.within(span), found.samples
        states = blame.by_state(samples)
        unsampled_ms = max(0, span.duration - sum(states.values()))
        states["unknown"] = round(states["unknown"] + unsampled_ms, 3)
        blamed = blame.blame(thread.stacks, samples)
        events = found.events.covering(span)
        events.sort(key=lambda marker: (_EVENTS.index(marker.name), marker.duration))
        pages = (profile.pages.get(ticks.window_id(marker)) for marker in events)
        end = min(profile.extent[1].end, every.end[-1] if len(every) else span.end)
        return Stall(
            *thread_fields(thread),
            start_ms=round(span.start - profile.zero, 3),
            duration_ms=round(span.duration, 3),
            whole=not len(every) or bool(every.start < span.start and span.end < end),
            one_event=found.one_event,
            page=next(filter(None, pages), None) or self._only_page(thread),
            event=_event(events[0]) if events else None,
            function=blamed and blamed.function.name,
            origin=blamed and blamed.function.origin,
            function_ms=round(blamed.ms, 3) if blamed else 0.0,
            stack=blamed.stack if blamed else [],
            state=blame.usual_state(states),
            states_ms=states,
            waiting_for=blockers.of(thread, samples),
        )


def _only_page(profile: ProfileView, thread: Thread) -> str | None:
    """The URL of the page, if the site of the thread's process has just one."""
    scheme, _, domain = (thread.process.site or "").partition("://")
    urls = {
        url
        for url in profile.pages.values()
        if domain and url.startswith(f"{scheme}://")
        if f".{url.split('/')[2].partition(':')[0]}".endswith(f".{domain}")
    }
    return urls.pop() if len(urls) == 1 else None


def _event(marker: Marker) -> str:
    if marker.name == "DOMEvent":
        parts = (marker.payload.get(key) for key in ("eventType", "target"))
        return without_addresses(" on ".join(str(part) for part in parts if part)) or marker.name
    return title(marker) if marker.name in _WITH_DETAIL else marker.name
