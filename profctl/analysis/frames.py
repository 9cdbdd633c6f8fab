"""Runs of dropped frames, and the stage that was late.

A page that animates should begin a frame at each refresh of the display. Firefox does not mark the
frames that it misses, so they are counted from the gaps between those that it made. A long gap
alone proves nothing, since a page may animate slowly on purpose. It is late only if the page's
thread was at work all through it, or said that it waited for the renderer. A page
animates if its ticks say so, or if a quick timer of its own runs from each tick to the next.

Some animations run without the page's thread. Their frames are the renderer's own, and one is late
if the renderer needed more than a refresh for it and went straight on to the next.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import isclose
from typing import NamedTuple

import numpy as np

from profctl.analysis.findings import DroppedFrames, thread_fields
from profctl.analysis.stalls import blame
from profctl.profile import ticks
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import Samples, State, Window, edges, joined
from profctl.profile.view import ProfileView

# The markers of each stage on the page's thread. One inside another counts for the earlier here,
# so a reflow that a script forces is layout.
_STAGES = {
    "layout": ("Styles", "Reflow", "Reflow (sync)", "Reflow (interruptible)"),
    "paint": ("ViewManagerFlush", "DisplayList", "WrDisplayList"),
    "script": (
        *("requestAnimationFrame callbacks", ticks.TIMER, "DOMEvent"),
        *("Perform microtasks", "ScriptExecution", "requestIdleCallback"),
    ),
}
_RENDERED = "Composite #"  # on the Renderer thread, with the number of a window
_MARKERS = {ticks.TICK, ticks.SKIPPED_TICK, ticks.VSYNC}.union(*_STAGES.values())

_COMPOSITOR = "Compositor"
_USUAL_PERIOD_MS, _SHORTEST_PERIOD_MS = 1000 / 60, 1
_LEAST_INTERVALS = 20  # to tell a display's rate from
_LATE = 1.25  # periods from one frame to the next; less is jitter
_LONGEST_RECOVERY_MS = 250  # of frames on time, inside a run that is bad by itself
_LONGEST_CALM_MS = 1000  # of frames on time, between hitches that add up to one run
_LONGEST_ANIMATING_INTERVAL_MS = 20  # a slower timer does not ask for every frame
_LEAST_LATE_FRAMES = 3  # fewer are stalls
_MANY_FRAMES = 10  # a person sees that so many were dropped
_LARGE_SHARE = 0.2  # of a run's frames
_LARGE_SHARE_OF_OWN_WORK = 0.05  # a busy machine may drop so many too, but at other stages


def is_wanted(name: str) -> bool:
    return name in _MARKERS or name.startswith(_RENDERED)


def is_plain_to_see(dropped: int, shown: int, stage: str | None = None) -> bool:
    """Whether a run dropped enough frames to be a fault."""
    share = _LARGE_SHARE_OF_OWN_WORK if stage in _STAGES else _LARGE_SHARE
    return dropped >= max(_MANY_FRAMES, share * (dropped + shown))


class _Animation(NamedTuple):
    """The gaps from each frame to the next."""

    thread: Thread
    samples: Samples
    page: str | None
    start: np.ndarray
    end: np.ndarray
    idle_ms: np.ndarray  # in which no stage was at work, or infinity if no frame was wanted
    stages_ms: dict[str, np.ndarray]


class Frames:
    def __init__(self, profile: ProfileView) -> None:
        self._profile = profile
        self._pages: list[_Animation] = []
        self._renderers: list[_Animation] = []
        self._vsyncs: list[float] = []

    def add(self, thread: Thread, samples: Samples, markers: list[Marker]) -> None:
        """With those of its markers that `is_wanted`."""
        by_name: dict[str, list[Marker]] = defaultdict(list)
        for marker in sorted(markers, key=lambda each: each.start):
            by_name[marker.name].append(marker)
        self._vsyncs += [marker.start for marker in by_name.get(ticks.VSYNC, ())]
        by_page: dict[int, list[Marker]] = defaultdict(list)
        for tick in by_name.get(ticks.TICK, ()):
            by_page[ticks.window_id(tick)].append(tick)
        for window, frames in by_page.items():
            if len(frames) > _LEAST_LATE_FRAMES:
                page = self._profile.pages.get(window)
                self._pages.append(self._chosen(_of_page(thread, page, frames, samples, by_name)))
        for name, frames in by_name.items():
            if name.startswith(_RENDERED) and len(frames) > _LEAST_LATE_FRAMES:
                self._renderers.append(self._chosen(_of_renderer(thread, samples, frames)))

    def _chosen(self, animation: _Animation) -> _Animation:
        """A gap counts only if all of it is in the chosen time: other markers were not read."""
        if self._profile.is_whole:
            return animation
        gaps = map(Window, animation.start.tolist(), animation.end.tolist())
        is_chosen = [
            isclose(self._profile.chosen_ms(animation.thread, g), g.duration) for g in gaps
        ]
        return animation._replace(idle_ms=np.where(is_chosen, animation.idle_ms, np.inf))

    def worst_first(self, limit: int | None) -> tuple[list[DroppedFrames], int]:
        """And how many frames all of the runs dropped."""
        if not self._pages and not self._renderers:
            return [], 0
        period = self._period()
        runs = [run for animation in self._pages for run in _runs(animation, period)]
        felt = [run.span for run in runs]  # a page that waits for the renderer has them already
        for animation in self._renderers:
            runs += [r for r in _runs(animation, period) if not any(map(r.span.overlap, felt))]
        runs.sort(key=lambda run: -run.dropped)
        return [self._explained(run, period) for run in runs[:limit]], sum(r.dropped for r in runs)

    def _period(self) -> float:
        """The display's. Without the Compositor's markers, pages show only if it is quicker."""
        others = (thread for thread in self._profile.unchosen if thread.name == _COMPOSITOR)
        vsyncs = self._vsyncs + [
            marker.start
            for thread in others
            for marker in thread.markers(lambda name, _: name == ticks.VSYNC)
        ]
        # Each window marks the same refresh, and a busy or idle compositor leaves some out.
        steps = np.diff(sorted(vsyncs))
        steps = steps[steps > _SHORTEST_PERIOD_MS]
        if len(steps) > _LEAST_INTERVALS:
            return float(np.median(steps[steps < 1.5 * np.quantile(steps, 0.25)]))
        gaps = [(each.end - each.start)[np.isfinite(each.idle_ms)] for each in self._pages]
        usual = [float(np.median(each)) for each in gaps if len(each) > _LEAST_INTERVALS]
        quickest = min(filter(None, usual), default=_USUAL_PERIOD_MS)
        return quickest if quickest < 0.9 * _USUAL_PERIOD_MS else _USUAL_PERIOD_MS

    def _explained(self, run: "_Run", period: float) -> DroppedFrames:
        animation = run.animation
        stages = {stage: float(ms[run.late].sum()) for stage, ms in animation.stages_ms.items()}
        stage = max(stages, key=stages.__getitem__)
        at_fault = next(iter(self._renderers), None) if stage == "renderer" else animation
        blamed = None
        if at_fault:
            late = edges(zip(animation.start[run.late], animation.end[run.late], strict=True))
            samples = at_fault.samples.within(run.span).only(late, self._profile.interval_ms)
            blamed = blame.blame(at_fault.thread.stacks, samples, State.RUNNING)
        return DroppedFrames(
            *thread_fields(animation.thread),
            start_ms=round(run.span.start - self._profile.zero, 3),
            duration_ms=round(run.span.duration, 3),
            dropped=run.dropped,
            shown=run.shown,
            frame_ms=round(period, 3),
            stage=stage,
            stages_ms={name: round(ms / len(run.late), 3) for name, ms in stages.items()},
            function=blamed and blamed.function.name,
            origin=blamed and blamed.function.origin,
            page=animation.page,
        )


class _Run(NamedTuple):
    animation: _Animation
    span: Window
    late: list[int]  # which of the animation's gaps
    shown: int
    dropped: int


def _runs(animation: _Animation, period: float) -> Iterator[_Run]:
    start, end = animation.start, animation.end
    # A frame that is ready must still wait for the next refresh.
    is_wanted = animation.idle_ms <= _LATE * period
    for pause in animation.thread.process.pauses:
        is_wanted &= (end <= pause.start) | (pause.end <= start)
    late = np.flatnonzero(is_wanted & (end - start > _LATE * period)).tolist()

    def runs_of(gaps: list[int], longest_on_time_ms: float) -> Iterator[_Run]:
        for group in _near_each_other(animation, gaps, is_wanted, longest_on_time_ms):
            for part in _by_stage(animation, group, period):
                # Late frames do not begin at a refresh, so only a whole run can be rounded.
                span = Window(float(start[part[0]]), float(end[part[-1]]))
                shown = part[-1] - part[0] + 1
                dropped = round(span.duration / period) - shown
                if min(len(part), dropped) >= _LEAST_LATE_FRAMES:
                    yield _Run(animation, span, part, shown, dropped)

    # A bad stretch stands alone, so that stray late frames around it do not water it down.
    bad = [r for r in runs_of(late, _LONGEST_RECOVERY_MS) if is_plain_to_see(r.dropped, r.shown)]
    yield from bad
    for run in bad:
        is_wanted[run.late] = False
    yield from runs_of([gap for gap in late if is_wanted[gap]], _LONGEST_CALM_MS)


def _near_each_other(
    animation: _Animation, late: list[int], is_wanted: np.ndarray, longest_on_time_ms: float
) -> list[list[int]]:
    groups: list[list[int]] = []
    for gap in late:
        last = groups[-1][-1] if groups else gap
        is_near = animation.start[gap] - animation.end[last] <= longest_on_time_ms
        if groups and is_near and is_wanted[last:gap].all():
            groups[-1].append(gap)
        else:
            groups.append([gap])
    return groups


def _by_stage(animation: _Animation, late: list[int], period: float) -> list[list[int]]:
    """Splits a run where another stage takes over for long, so that no fault hides another."""
    stages_ms, lengths = animation.stages_ms, animation.end - animation.start
    parts: list[list[int]] = [[]]
    current = None
    for stage, alike in groupby(late, lambda gap: max(stages_ms, key=lambda s: stages_ms[s][gap])):
        gaps = list(alike)
        dropped = lengths[gaps].sum() / period - len(gaps)
        if len(gaps) >= _LEAST_LATE_FRAMES and dropped >= _MANY_FRAMES:
            if current not in (None, stage):
                parts.append([])
            current = stage
        parts[-1] += gaps
    return parts


def _of_page(
    thread: Thread,
    page: str | None,
    frames: list[Marker],
    samples: Samples,
    by_name: dict[str, list[Marker]],
) -> _Animation:
    times = np.array([frame.start for frame in frames])
    animates = np.array([bool(ticks.reason(str(each.payload.get("name")))) for each in frames])
    stages, spans, marked_ms = {}, [], np.zeros(len(frames) - 1)
    for stage, names in _STAGES.items():
        spans += [(each.start, each.end) for name in names for each in by_name.get(name, ())]
        stages[stage] = _covered(spans, times) - marked_ms
        marked_ms += stages[stage]
    spans += [(each.start, each.end) for each in frames]
    busy_ms = np.maximum(_covered(spans, times), _awake_ms(samples, times))
    stages["other"] = busy_ms - marked_ms

    # From a tick that was skipped until the next frame, whatever time is left is the renderer's.
    window, skips = ticks.window_id(frames[0]), by_name.get(ticks.SKIPPED_TICK, ())
    skipped = np.array([each.start for each in skips if ticks.window_id(each) == window])
    was_skipped = np.diff(skipped.searchsorted(times)) > 0
    left_ms = np.diff(times) - busy_ms
    stages["renderer"] = np.where(was_skipped, left_ms, 0)
    timers = [each for each in by_name.get(ticks.TIMER, ()) if ticks.window_id(each) == window]
    wants_frame = (animates[:-1] & animates[1:]) | _is_moved_by_timer(timers, times)
    idle_ms = np.where(wants_frame, left_ms - stages["renderer"], np.inf)
    return _Animation(thread, samples, page, times[:-1], times[1:], idle_ms, stages)


def _is_moved_by_timer(calls: list[Marker], times: np.ndarray) -> np.ndarray:
    """From each of `times` to the next: whether a quick timer ran, and did so next to it too.

    The ticks of such an animation say only that something changed, as those of any page do.
    """
    starts: dict[ticks.Timer, list[float]] = defaultdict(list)
    for call in calls:
        timer = ticks.timer(str(call.payload.get("name")))
        if timer and timer.interval_ms <= _LONGEST_ANIMATING_INTERVAL_MS:
            only_puts_work_off = timer.call == "setTimeout" and timer.interval_ms == 0
            if not only_puts_work_off:
                starts[timer].append(call.start)
    is_moved = np.zeros(len(times) - 1, dtype=bool)
    for each in starts.values():
        ran = np.diff(np.searchsorted(each, times)) > 0
        ran_twice = ran[:-1] & ran[1:]
        is_moved[:-1] |= ran_twice
        is_moved[1:] |= ran_twice
    return is_moved


def _of_renderer(thread: Thread, samples: Samples, frames: list[Marker]) -> _Animation:
    times = np.array([frame.start for frame in frames])
    busy_ms = np.array([frame.duration for frame in frames[:-1]])
    gaps = np.diff(times)
    # A quick frame that follows late is no fault of the renderer's.
    idle_ms = np.where(busy_ms >= gaps / 2, gaps - busy_ms, np.inf)
    return _Animation(thread, samples, None, times[:-1], times[1:], idle_ms, {"renderer": busy_ms})


def _covered(spans: Iterable[tuple[float, float]], times: np.ndarray) -> np.ndarray:
    """The milliseconds that `spans` cover, from each of `times` to the next."""
    apart = np.array(joined(spans)).reshape(-1, 2)
    if not len(apart):
        return np.zeros(len(times) - 1)
    lengths = apart[:, 1] - apart[:, 0]
    so_far = np.column_stack((np.cumsum(lengths) - lengths, np.cumsum(lengths)))
    return _growth(apart.ravel(), so_far.ravel(), times)


def _awake_ms(samples: Samples, times: np.ndarray) -> np.ndarray:
    """The milliseconds in which the thread had work, from each of `times` to the next."""
    if not len(samples):
        return np.zeros(len(times) - 1)
    has_work = np.isin(samples.state, (State.RUNNING, State.RUNNABLE, State.BLOCKED))
    so_far = np.append(0, np.cumsum(np.where(has_work, samples.lengths, 0)))
    return _growth(np.append(samples.start, samples.end), so_far, times)


def _growth(known_at: np.ndarray, so_far: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Of a sum that is `known_at` some times, from each of `times` to the next."""
    growth: np.ndarray = np.diff(np.interp(times, known_at, so_far))
    return growth
