"""Who keeps an idle Firefox awake.

Firefox marks each time that a thread is awake, with its CPU time, but not why. Other markers do: a
page's timer has one for each call, an animation one for each frame, and Firefox's own timers one on
the Timer thread, which names the thread that it wakes. Each of those counts as one wake-up of its
cause, and gets its share of the CPU time of the stretch that it is in. A stretch without any of
them is counted for its thread, as "other". A thread that never sleeps has no such stretches, so
there a cause gets the CPU time that the samples have during its marker.

If only a part of the time is chosen, a cause has only the CPU time inside that part.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from profctl.analysis.findings import WakeUp, thread_fields
from profctl.profile import ticks
from profctl.profile.model import Marker, ProfiledProcess, Thread
from profctl.profile.samples import Samples, Window
from profctl.profile.view import ProfileView
from profctl.settings.threads import known_threads
from profctl.timeline.inferred import awake
from profctl.timeline.labels import AWAKE

_FIREFOX_TIMER = "PostTimerEvent"
_EXTENSION_CALL = "ExtensionParent"
_ANIMATIONS = ("CSS animation", "CSS animation iteration", "CSS transition")
_FRAMES = (ticks.TICK, ticks.SKIPPED_TICK, ticks.VSYNC)
MARKERS = frozenset((*AWAKE, ticks.TIMER, _FIREFOX_TIMER, _EXTENSION_CALL, *_FRAMES, *_ANIMATIONS))

_WORKER = "DOM Worker"
_RUNS_PAGE_TIMERS = "TimeoutExecutor Runnable"  # one of Firefox's timers
# Such as "tabs@example.org, api_call: tabs.query".
_API = re.compile(r"(.*), api_\w+: (.*)")
_WAKING_MS = 1  # so much of a stretch, beside its causes, is the work of waking and falling asleep
_MOMENT_MS = 1e-6  # the length that a marker without one is given, so that it gets a share
_SLOTS, _LEAST_SLOTS, _LEAST_STEADY_MS = 8, 7, 1000  # a steady cause is in nearly all of the time


class _Cause(NamedTuple):
    kind: str
    name: str
    site: str | None = None  # where it is not that of the thread's process
    page: str | None = None
    origin: str | None = None


class _Event(NamedTuple):
    span: Window
    cause: _Cause


@dataclass
class _Total:
    times: list[float] = field(default_factory=list)
    cpu_ms: float | None = None

    def add_cpu(self, ms: float) -> None:
        self.cpu_ms = (self.cpu_ms or 0.0) + ms


class _Stretch(NamedTuple):
    """A thread was awake."""

    span: Window
    cpu_ms: float | None


def measures_power(profile: ProfileView) -> bool:
    """Whether it was recorded as by the `power` preset, which some platforms have no meter for."""
    wants_power = profile.has_feature("power") or profile.has_feature("markersallthreads")
    return wants_power and profile.has_feature("nostacksampling")


class WakeUps:
    def __init__(self, profile: ProfileView) -> None:
        self._profile = profile
        self._stretches: dict[Thread, list[_Stretch]] = {}
        self._cpu_ms: dict[Thread, float | None] = {}
        self._events: dict[Thread, list[_Event]] = defaultdict(list)
        self._timers: dict[tuple[int, str], list[tuple[float, str]]] = defaultdict(list)

    def add(self, thread: Thread, cpu_ms: float | None, markers: list[Marker]) -> None:
        """With its CPU time in the chosen time, and those of its markers that are in MARKERS."""
        self._cpu_ms[thread] = cpu_ms
        if thread.name in known_threads().profiler:
            return
        animations = _animations([each for each in markers if each.name in _ANIMATIONS])
        stretches = self._stretches[thread] = []
        for marker in markers:
            span = Window(marker.start, marker.end)
            if marker.name in AWAKE:
                stretches.append(_Stretch(span, awake.cpu_ms(marker)))
            elif marker.name == _FIREFOX_TIMER:
                payload = marker.payload
                woken = thread.pid, str(payload.get("threadId"))
                self._timers[woken].append((marker.start, str(payload.get("name"))))
            elif marker.name == ticks.VSYNC:
                self._events[thread].append(_Event(span, _Cause("display", "display refresh")))
            elif cause := self._cause(marker, animations):
                self._events[thread].append(_Event(span, cause))
        stretches.sort(key=lambda each: each.span.end)

    def most_first(self) -> list[WakeUp]:
        """What pages and extensions keep doing leads, by CPU time: the rest mostly follows it."""
        found = [row for thread in self._stretches for row in self._of_thread(thread)]
        leading = [each for each in found if each.is_habit_of_content]
        leading.sort(key=lambda each: (-(each.cpu_ms or 0), -each.per_second))
        rest = [each for each in found if not each.is_habit_of_content]
        return leading + sorted(rest, key=lambda each: -each.per_second)

    def _cause(self, marker: Marker, animations: dict[int, str]) -> _Cause | None:
        text, window = str(marker.payload.get("name")), ticks.window_id(marker)
        page = self._profile.pages.get(window)
        if marker.name == ticks.TIMER:
            call, _, function, origin = ticks.timer(text) or ("timer", 0, "", None)
            site = self._extension_at(origin or "") or self._extension_at(page or "")
            return _Cause("timer", f"{call} {function}".rstrip(), site, page, origin or None)
        if marker.name == ticks.TICK:
            name = ticks.reason(text)
            if name == ticks.CSS_ANIMATION:
                name = animations.get(window, name)
            site = self._extension_at(page or "")
            return _Cause("animation" if name else "rendering", name or "rendering", site, page)
        if marker.name == ticks.SKIPPED_TICK:
            return _Cause("rendering", "waiting for paint", self._extension_at(page or ""), page)
        if marker.name == _EXTENSION_CALL and (match := _API.match(text)):
            names = (each.name for each in self._profile.extensions if each.id == match[1])
            return _Cause("extension_call", match[2], next(names, match[1]))
        return None

    def _extension_at(self, url: str) -> str | None:
        extensions = self._profile.extensions
        return next((each.name for each in extensions if url.startswith(each.base_url)), None)

    def _of_thread(self, thread: Thread) -> Iterator[WakeUp]:
        if not self._stretches[thread] and not self._events.get(thread):
            return
        recorded, recorded_ms = self._recorded(thread)
        if recorded_ms <= 0:
            return
        for cause, total in self._totals(thread).items():
            times = [time for time in total.times if recorded.start <= time <= recorded.end]
            if not times:
                continue
            slots = {int(_SLOTS * (time - recorded.start) / recorded.duration) for time in times}
            name, pid, tid, process, site = thread_fields(thread)
            yield WakeUp(
                *(name, pid, tid, process, cause.site or site),
                cause=cause.name,
                kind=cause.kind,
                page=cause.page,
                origin=cause.origin,
                count=len(times),
                per_second=round(1000 * len(times) / recorded_ms, 2),
                cpu_ms=None if total.cpu_ms is None else round(total.cpu_ms, 3),
                steady=len(slots) >= _LEAST_SLOTS and recorded_ms >= _LEAST_STEADY_MS,
            )

    def _totals(self, thread: Thread) -> dict[_Cause, _Total]:
        stretches = self._stretches[thread]
        ends = [each.span.end for each in stretches]
        totals: dict[_Cause, _Total] = defaultdict(_Total)
        inside: dict[int, list[_Event]] = defaultdict(list)  # by the index of a stretch
        unmeasured: list[_Event] = []
        for event in self._events[thread]:
            totals[event.cause].times.append(event.span.start)
            index = bisect_left(ends, event.span.start)
            stretch = stretches[index] if index < len(stretches) else None
            is_inside = stretch and stretch.span.touches(*event.span)
            if is_inside or not event.span.duration:  # a refresh's time is before it woke anyone
                inside[index].append(event)
            if event.span.duration and not (is_inside and stretches[index].cpu_ms is not None):
                unmeasured.append(event)
        if unmeasured:
            for cause, sampled_ms in _sampled_cpu(self._profile.samples(thread), unmeasured):
                totals[cause].add_cpu(sampled_ms)
        fired = self._timers[thread.pid, str(thread.tid)]
        timers = {bisect_left(ends, time): name for time, name in fired}
        for index, (span, cpu_ms) in enumerate(stretches):
            events = inside.get(index, [])
            rest = _without_marker(thread, timers.get(index))
            if not events:
                totals[rest].times.append(span.start)
            if cpu_ms is not None:
                for cause, share in self._shares(thread, span, events, rest):
                    totals[cause].add_cpu(cpu_ms * share)
        if (used_ms := self._cpu_ms[thread]) is not None:
            _limit_cpu(list(totals.values()), used_ms)
        return totals

    def _shares(
        self, thread: Thread, span: Window, events: list[_Event], rest: _Cause
    ) -> Iterator[tuple[_Cause, float]]:
        """Of a stretch's CPU time. They add up to the share of the stretch that is chosen."""
        chosen_ms = self._profile.chosen_ms(thread, span)
        chosen_share = chosen_ms / span.duration if span.duration else 1
        parts = [Window(max(span.start, e.span.start), min(span.end, e.span.end)) for e in events]
        lengths = [max(self._profile.chosen_ms(thread, part), _MOMENT_MS) for part in parts]
        unmarked_ms = span.duration - sum(span.overlap(part) for part in parts)
        causes = [event.cause for event in events]
        if not events or unmarked_ms > _WAKING_MS:
            causes.append(rest)
            lengths.append(max(chosen_ms - sum(lengths), _MOMENT_MS))
        whole = sum(lengths)
        for cause, length in zip(causes, lengths, strict=True):
            yield cause, chosen_share * length / whole

    def _recorded(self, thread: Thread) -> tuple[Window, float]:
        """The chosen time in which its process was recorded, and its length without pauses.

        `--during` does not shorten it: inside its own markers, any cause runs all the time.
        """
        window, sampled = self._profile.window, _sampled(thread.process)
        if sampled:
            window = Window(max(window.start, sampled.start), min(window.end, sampled.end))
        paused_ms = sum(pause.overlap(window) for pause in thread.process.pauses)
        return window, window.duration - paused_ms


def _limit_cpu(totals: list[_Total], used_ms: float) -> None:
    """A thread's causes together get no more than the report says that it used.

    Their CPU time is taken to be even over a stretch, and markers can overlap, so it may be more.
    """
    charged_ms = sum(total.cpu_ms or 0 for total in totals)
    if charged_ms <= used_ms:
        return
    for total in totals:
        if total.cpu_ms is not None:
            total.cpu_ms *= used_ms / charged_ms


def _sampled_cpu(samples: Samples, events: list[_Event]) -> Iterator[tuple[_Cause, float]]:
    """The CPU time during each of `events`, if the samples have any."""
    if samples.cpu is None or not len(samples):
        return
    times, so_far = np.append(samples.start, samples.end), np.append(0, np.cumsum(samples.cpu))
    at_edges = np.interp([event.span for event in events], times, so_far)
    for event, (before, after) in zip(events, at_edges.tolist(), strict=True):
        yield event.cause, after - before


def _sampled(process: ProfiledProcess) -> Window | None:
    """A child begins to record later than its parent, and may end sooner."""
    return next((t.source.bounds(t) for t in process.threads if t.is_main), None)


def _without_marker(thread: Thread, timer: str | None) -> _Cause:
    """The cause of a stretch that has none on its own thread. Workers mark none of their work."""
    if thread.name == _WORKER:
        return _Cause("worker", "worker")
    if timer and timer != _RUNS_PAGE_TIMERS:
        return _Cause("firefox_timer", timer)
    return _Cause("other", "other")


def _animations(markers: list[Marker]) -> dict[int, str]:
    """For each page's `innerWindowID`, the one that ran for longest.

    Firefox marks an animation only as it ends or repeats, so a slow one may have no name.
    """
    lengths: dict[int, Counter[str]] = defaultdict(Counter)
    for marker in markers:
        payload = marker.payload
        name = payload.get("Name") or payload.get("property") or ""
        title = f"{marker.name.removesuffix(' iteration')} {name}".rstrip()
        lengths[ticks.window_id(marker)][title] += round(marker.duration)
    return {window: names.most_common(1)[0][0] for window, names in lengths.items()}
