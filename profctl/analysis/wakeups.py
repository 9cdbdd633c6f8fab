"""Who keeps an idle Firefox awake.

Firefox marks each time that a thread is awake, with its CPU time, but not why. Other markers do: a
page's timer has one for each call, an animation one for each frame, and Firefox's own timers one on
the Timer thread, which names the thread that it wakes. Each of those counts as one wake-up of its
cause, and gets its share of the CPU time of the stretch that it is in. A stretch without any of
them is counted for its thread, as "other".
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from profctl.analysis.findings import WakeUp, thread_fields
from profctl.profile import ticks
from profctl.profile.model import Marker, ProfiledProcess, Thread
from profctl.profile.samples import Window
from profctl.profile.view import ProfileView
from profctl.settings.threads import known_threads
from profctl.timeline.inferred import awake
from profctl.timeline.labels import AWAKE

_PAGE_TIMER, _FIREFOX_TIMER = "setTimeout callback", "PostTimerEvent"
_EXTENSION_CALL = "ExtensionParent"
_ANIMATIONS = ("CSS animation", "CSS animation iteration", "CSS transition")
_FRAMES = (ticks.TICK, ticks.SKIPPED_TICK, ticks.VSYNC)
MARKERS = frozenset((*AWAKE, _PAGE_TIMER, _FIREFOX_TIMER, _EXTENSION_CALL, *_FRAMES, *_ANIMATIONS))

_WORKER = "DOM Worker"
_RUNS_PAGE_TIMERS = "TimeoutExecutor Runnable"  # one of Firefox's timers
# Such as "setInterval handler with interval 99ms: pollTabs (https://a.test/app.js:1)".
_HANDLER = re.compile(r"(\w+) handler with interval \d+ms: (.*?) ?\((\S*)\)")
# Such as "tabs@example.org, api_call: tabs.query".
_API = re.compile(r"(.*), api_\w+: (.*)")
_WAKING_MS = 1  # so much of a stretch, beside its causes, is the work of waking and falling asleep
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
        self._events: dict[Thread, list[_Event]] = defaultdict(list)
        self._timers: dict[tuple[int, str], list[tuple[float, str]]] = defaultdict(list)

    def add(self, thread: Thread, markers: list[Marker]) -> None:
        """With those of its markers that are in MARKERS."""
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
        """What pages and extensions keep doing comes first, since the rest mostly follows."""
        found = [row for thread in self._stretches for row in self._of_thread(thread)]
        found.sort(key=lambda each: (not (each.is_of_content and each.steady), -each.per_second))
        return found

    def _cause(self, marker: Marker, animations: dict[int, str]) -> _Cause | None:
        text, window = str(marker.payload.get("name")), ticks.window_id(marker)
        page = self._profile.pages.get(window)
        if marker.name == _PAGE_TIMER:
            match = _HANDLER.match(text)
            call, function, origin = match.groups() if match else ("timer", "", None)
            site = self._extension_at(origin or "") or self._extension_at(page or "")
            return _Cause("timer", f"{call} {function}".rstrip(), site, page, origin)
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
        for event in self._events[thread]:
            totals[event.cause].times.append(event.span.start)
            inside[bisect_left(ends, event.span.start)].append(event)
        fired = self._timers[thread.pid, str(thread.tid)]
        timers = {bisect_left(ends, time): name for time, name in fired}
        for index, (span, cpu_ms) in enumerate(stretches):
            events = inside.get(index, [])
            lengths = [max(span.overlap(event.span), 1e-6) for event in events]
            is_explained = bool(events) and span.duration - sum(lengths) <= _WAKING_MS
            rest = _without_marker(thread, timers.get(index))
            if not events:
                totals[rest].times.append(span.start)
            if cpu_ms is None:
                continue
            whole = sum(lengths) if is_explained else max(span.duration, 1e-6)
            for event, length in zip(events, lengths, strict=True):
                totals[event.cause].add_cpu(cpu_ms * length / whole)
            if not is_explained:
                totals[rest].add_cpu(cpu_ms * (1 - sum(lengths) / whole))
        return totals

    def _recorded(self, thread: Thread) -> tuple[Window, float]:
        """The chosen time in which its process was recorded, and its length without pauses."""
        window, sampled = self._profile.window, _sampled(thread.process)
        if sampled:
            window = Window(max(window.start, sampled.start), min(window.end, sampled.end))
        edges = window if self._profile.during is None else self._profile.during[thread]
        spans = map(Window, edges[0::2], edges[1::2])
        chosen_ms = sum(span.overlap(window) for span in spans)
        return window, chosen_ms - sum(pause.overlap(window) for pause in thread.process.pauses)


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
