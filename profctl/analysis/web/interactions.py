"""Clicks, taps and keys, each from the input to the frame that shows its result.

Firefox marks every event that it dispatches, and says how long after the input that was. One press
makes several events, over several frames. As in the Event Timing API, an interaction lasts as long
as the slowest of its events takes to reach the end of the next frame.

What an async handler does after an `await` usually runs within its event's marker. But WebDriver
sends events from a microtask, and then it runs later in that round of microtasks.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from profctl.analysis.findings import thread_fields
from profctl.analysis.web.page_thread import EVENT, FRAME, PageThread
from profctl.analysis.web.results import Interaction
from profctl.formats.gecko.document import number
from profctl.profile.marker_text import without_addresses
from profctl.profile.model import Marker
from profctl.profile.samples import STALL_MS, Window, joined

SLOW_MS = 100  # a slower answer no longer feels immediate

# The device of each type of event.
_PRESSES = {"pointerdown": "pointer", "keydown": "key"}
_RELEASES = {"pointerup": "pointer", "keyup": "key"}
_CONSEQUENCES = frozenset(
    (
        *("mousedown", "mouseup", "touchstart", "touchend", "click", "auxclick", "dblclick"),
        *("contextmenu", "keypress", "beforeinput", "input"),
    )
)
_MICROTASKS = "Perform microtasks"
_RENDERER_IS_LATE = "RefreshDriverTick waiting for paint"
# Firefox draws within a frame or two of a change. If it has not by then, nothing changed.
_LONGEST_WAIT_FOR_FRAME_MS = 100


class _Event(NamedTuple):
    marker: Marker
    type: str
    input: float  # when the device sent it
    handled: float  # when its handlers ended, with their microtasks
    shown: float  # the end of the next frame
    is_whole: bool

    @property
    def span(self) -> Window:
        return Window(self.input, self.shown)


class Timed(NamedTuple):
    """An interaction that is not explained yet, as that takes far more work."""

    page: PageThread
    slowest: _Event
    own: list[_Event]  # those that were shown in the same frame as the slowest
    handled: float  # when the last handler before that frame ended

    @property
    def duration(self) -> float:
        return self.slowest.span.duration


def timed(page: PageThread) -> list[Timed]:
    """All of them, however quick."""
    events = _input_events(page)
    handled: dict[float, float] = {}
    for event in events:
        handled[event.shown] = max(event.handled, handled.get(event.shown, event.handled))
    found = []
    for gesture in _gestures(events):
        slowest = max(gesture, key=lambda each: each.span.duration)
        if page.is_looked_at(slowest.span):
            own = [each for each in gesture if each.shown == slowest.shown]
            found.append(Timed(page, slowest, own, handled[slowest.shown]))
    return found


def is_press(marker: Marker) -> bool:
    return marker.payload.get("eventType") in _PRESSES


def _input_events(page: PageThread) -> list[_Event]:
    found = []
    frames = page.markers[FRAME]
    frame_starts = [frame.start for frame in frames]

    @cache
    def busy() -> list[Window]:
        """The times in which no frame could be drawn."""
        waits = page.thread.markers(lambda name, _: name == _RENDERER_IS_LATE)
        markers = (*page.markers[EVENT], *waits)
        return joined([*page.long_tasks, *((each.start, each.end) for each in markers)])

    @cache
    def microtasks() -> list[Window]:
        markers = page.thread.markers(lambda name, _: name == _MICROTASKS)
        return joined((each.start, each.end) for each in markers)

    for marker in page.markers[EVENT]:
        payload = marker.payload
        kind, latency = str(payload.get("eventType")), number(payload.get("latency"))
        if kind not in _PRESSES and kind not in _RELEASES and kind not in _CONSEQUENCES:
            continue
        following = bisect_left(frame_starts, marker.end)
        frame = frames[following] if following < len(frames) else None
        handled = _end_of_microtasks(marker, microtasks())
        if frame and frame.start < handled:  # a nested event loop sent it, so they are not its own
            handled = marker.end
        if frame and _is_in_time(Window(handled, frame.start), busy):
            shown, is_whole = frame.end, frame.is_whole
        else:
            frame_may_follow = _is_in_time(Window(handled, page.profile.extent[1].end), busy)
            shown, is_whole = handled, not frame_may_follow
        began = marker.start - max(0, latency or 0)
        found.append(_Event(marker, kind, began, handled, shown, is_whole and marker.is_whole))
    return found


def _end_of_microtasks(event: Marker, microtasks: list[Window]) -> float:
    """Of the round in which the event was sent. If there is none, the event's own end."""
    begun = bisect_right(microtasks, event.start, key=lambda each: each.start)
    return max(event.end, microtasks[begun - 1].end) if begun else event.end


def _is_in_time(wait: Window, busy: Callable[[], list[Window]]) -> bool:
    """Whether a frame after that wait is the event's."""
    if wait.duration <= _LONGEST_WAIT_FOR_FRAME_MS:
        return True
    free_since, tasks = wait.start, busy()
    for task in tasks[max(0, bisect_right(tasks, (wait.start,)) - 1) :]:
        if task.start >= wait.end or task.start - free_since > _LONGEST_WAIT_FOR_FRAME_MS:
            break
        free_since = max(free_since, task.end)
    return wait.end - free_since <= _LONGEST_WAIT_FOR_FRAME_MS


def _gestures(events: list[_Event]) -> list[list[_Event]]:
    """A script's `click()` has no press before it, and so is in none."""
    found: list[list[_Event]] = []
    pressed: dict[str, list[_Event]] = {}
    latest: list[_Event] = []
    for event in events:
        if event.type in _PRESSES:
            latest = pressed[_PRESSES[event.type]] = [event]
            found.append(latest)
        elif event.type in _RELEASES:
            if _RELEASES[event.type] not in pressed:  # it was pressed before the recording
                found.append(pressed.setdefault(_RELEASES[event.type], []))
            latest = pressed.pop(_RELEASES[event.type])
            latest.append(event)
        elif latest and event.input <= latest[-1].shown:
            latest.append(event)
    return found


def explained(interaction: Timed) -> Interaction:
    page, slowest, own, handled = interaction
    began = max(slowest.input, min(each.marker.start for each in own))
    delay, handlers = Window(slowest.input, began), Window(began, handled)
    rendering = Window(handled, slowest.shown)
    busiest = max(own, key=lambda each: each.marker.duration)
    target = busiest.marker.payload.get("target")
    # A short part has too few samples to blame anything.
    in_handlers, in_delay, in_rendering = (
        page.blamed(part) if part.duration >= STALL_MS / 2 else (None, None)
        for part in (handlers, delay, rendering)
    )
    return Interaction(
        *thread_fields(page.thread),
        event=busiest.type,
        target=without_addresses(str(target)) if target else None,
        page=page.page_of(busiest.marker),
        start_ms=page.since_zero(slowest.input),
        duration_ms=round(interaction.duration, 3),
        whole=slowest.is_whole,
        input_delay_ms=round(delay.duration, 3),
        handler_ms=round(handlers.duration, 3),
        rendering_ms=round(rendering.duration, 3),
        function=in_handlers[0],
        origin=in_handlers[1],
        delay_function=in_delay[0],
        delay_origin=in_delay[1],
        rendering_function=in_rendering[0],
        rendering_origin=in_rendering[1],
    )
