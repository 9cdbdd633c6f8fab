"""What the walk needs to know of one thread."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from profctl.analysis.markers.index import MarkerIndex
from profctl.analysis.time.sleeps import Sleep, find_sleeps
from profctl.profile.causes import NO_CAUSE
from profctl.profile.marker_text import is_request
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ALL_TIME, State, Window, joined
from profctl.profile.stacks import NO_STACK
from profctl.timeline.labels import Labels

MESSAGE, TIMEOUT, FRAME, EVENT = "IPC", "setTimeout callback", "RefreshDriverTick", "DOMEvent"
_POST_TO_WORKER = "Worker.postMessage"
# Such as "setTimeout handler with interval 400ms: retry (https://a.test/app.js:1)".
_TIMER = re.compile(r"(\w+) handler with interval (\d+)ms")
_RUNS_OF_A_POLL = 3  # a timeout that runs this often is taken to set itself again
_WAKING_MS = 2  # a thread may be asleep again this long before the one that it woke is awake


class Timer(NamedTuple):
    name: str
    delay_ms: float
    repeats: bool


class Task(NamedTuple):
    """A thread's work from one rest to the next. It may be held up along the way."""

    start: float
    rest: Sleep | None  # the one before it; None if the thread's track begins with the task


class Track:
    def __init__(self, thread: Thread, shortest_sleep: float) -> None:
        """A sleep that is shorter counts as part of the work around it."""
        self.thread = thread
        self.samples = samples = thread.samples(ALL_TIME)
        end, lengths = np.asarray(samples.end), samples.lengths
        self.life = Window(samples.start, float(end[-1]) if len(end) else samples.start)
        state = np.asarray(samples.state)
        self._run_starts = (end - lengths)[(state == State.RUNNING) & (lengths > 0)]

        is_unknown = state == State.UNKNOWN
        unknown = zip((end - lengths)[is_unknown].tolist(), end[is_unknown].tolist(), strict=True)
        holes = [Sleep(*span, State.UNKNOWN, NO_STACK, NO_CAUSE) for span in joined(unknown)]
        sleeps = [*find_sleeps(samples, thread.stacks), *holes]
        long = (each for each in sleeps if each.duration >= shortest_sleep)
        self._sleeps = sorted(long, key=lambda each: each.start)

    def sleeps_before(self, time: float) -> Iterator[Sleep]:
        """The latest first. Time that was not recorded is among them, in the state UNKNOWN."""
        count = bisect_left(self._sleeps, time, key=lambda each: each.start)
        return (self._sleeps[index] for index in reversed(range(count)))

    def resumed(self, sleep: Sleep) -> float:
        """When it had a CPU again."""
        index = np.searchsorted(self._run_starts, sleep.end - 1e-6)
        return float(self._run_starts[index]) if index < len(self._run_starts) else sleep.end

    def is_held_up(self, sleep: Sleep) -> bool:
        """Whether it could do nothing else until the sleep ended.

        A synchronous XMLHttpRequest blocks its page, but any event wakes the thread meanwhile.
        """
        return sleep.state == State.BLOCKED and not self._in_sync_request[sleep.stack]

    def task_at(self, time: float) -> Task | None:
        """The one that it was at then, or had only just finished."""
        near = Window(time - _WAKING_MS, time)
        if not self.life.overlap(near):
            return None
        for sleep in self.sleeps_before(time):
            if sleep.state != State.BLOCKED and sleep.end < time:
                return Task(sleep.end, sleep)
            if sleep.state != State.BLOCKED and sleep.start < near.start:
                return None
        return Task(self.life.start, None)

    def timer(self, callback: Marker) -> Timer:
        name = _timer_name(callback)
        if not (found := _TIMER.match(name)):
            return Timer(name, 0, repeats=False)
        repeats = found[1] == "setInterval" or self._timer_runs[name] >= _RUNS_OF_A_POLL
        return Timer(name, float(found[2]), repeats)

    @cached_property
    def first_post(self) -> float:
        """When it first sent a message to a worker."""
        return next((m.start for m in self.markers.all if m.name == _POST_TO_WORKER), inf)

    @cached_property
    def _in_sync_request(self) -> np.ndarray:
        return Labels(self.thread.stacks).in_sync_request

    @cached_property
    def _timer_runs(self) -> Counter[str]:
        return Counter(_timer_name(each) for each in self.markers.all if each.name == TIMEOUT)

    @cached_property
    def markers(self) -> MarkerIndex:
        """Those that can tell why it woke, and what it asked for."""
        names = (MESSAGE, TIMEOUT, FRAME, EVENT, _POST_TO_WORKER)
        return MarkerIndex(self.thread.markers(lambda name, _: name in names or is_request(name)))


def is_message_event(marker: Marker) -> bool:
    return marker.name == EVENT and marker.payload.get("eventType") == "message"


def _timer_name(callback: Marker) -> str:
    return str(callback.payload.get("name") or "")
