"""What a recorder's own labels and markers say about a wait.

A label is a frame that the recorded program pushed itself, such as `PollWrapper` in Firefox's
category Idle. Unlike the name of a native function, it does not depend on linking or on symbols.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np

from profctl.profile.ancestors import Ancestors
from profctl.profile.model import Thread
from profctl.profile.samples import State
from profctl.profile.stacks import Frame, Stacks

# Firefox marks each task of 50 ms or more on a main thread, once the task has ended.
LONG_TASKS = ("LongTask", "LongIdleTask")
# Firefox marks the time between two waits that it knows of. It knows of those on its own condition
# variables and in its event loops. It does not know of locks, files, or waits in Rust code.
AWAKE = ("Awake",)

FIREFOX_CATEGORIES = {"Idle": State.IDLE, "Blocked": State.BLOCKED}

# Some calls run a nested event loop until they are done, and Firefox labels that loop's waits as
# idle. That is true under `alert()`, which waits for the user. A synchronous XMLHttpRequest
# waits for the reply to its own request, and the page is frozen meanwhile.
NESTED_LOOP = "SpinEventLoop"  # the name of the marker, which says in its text who ran the loop
SYNC_REQUEST = "XMLHttpRequestMainThread::SendInternal"
_NESTED_LOOP_LABEL = "SpinEventLoopUntil"
_SYNC_REQUEST_LABELS = (f"{_NESTED_LOOP_LABEL} {SYNC_REQUEST}", "XMLHttpRequest.send")


class Labels:
    """Each result is an array with a value for each stack that the thread had at the start."""

    def __init__(self, stacks: Stacks) -> None:
        self._frames = list(stacks.frames)
        self._top_frame = np.array(stacks.frame, np.intp)
        self._parents = np.array(stacks.parent, np.intp)

    @cached_property
    def _ancestors(self) -> Ancestors:
        return Ancestors(self._parents)

    def _nearest(self, by_frame: np.ndarray) -> np.ndarray:
        """For each stack, the value of the frame nearest to its top that has one."""
        own: np.ndarray = by_frame[self._top_frame]
        return self._ancestors.inherited(own) if own.any() else own

    def has_frame(self, is_wanted: Callable[[Frame], bool]) -> np.ndarray:
        return self._nearest(np.array([is_wanted(frame) for frame in self._frames], bool))

    def states(self, categories: Mapping[str, State]) -> np.ndarray:
        """The state that the category nearest to the top stands for. Any other means RUNNING."""
        if not any(frame.category in categories for frame in self._frames):
            return np.full(len(self._top_frame), State.RUNNING)
        # States are counted from 1 here, since 0 is for a frame without a category.
        by_frame = [
            categories.get(frame.category, State.RUNNING) + 1 if frame.category else 0
            for frame in self._frames
        ]
        nearest = self._nearest(np.array(by_frame, np.int8))
        return np.where(nearest == 0, State.RUNNING, nearest - 1)

    def firefox_states(self) -> np.ndarray:
        """IDLE or BLOCKED where Firefox's labels say that the thread waits, and else RUNNING."""
        states = self.states(FIREFOX_CATEGORIES)
        return np.where((states == State.IDLE) & self.in_sync_request, State.BLOCKED, states)

    @cached_property
    def in_sync_request(self) -> np.ndarray:
        return self.has_frame(lambda frame: frame.function.name in _SYNC_REQUEST_LABELS)

    @cached_property
    def in_nested_loop(self) -> np.ndarray:
        """There, `LongTask` markers also cover the idle time between the loop's events."""
        return self.has_frame(lambda frame: frame.function.name.startswith(_NESTED_LOOP_LABEL))


class MarkedTime:
    """The time that a thread's markers cover. It reads those with one of `names`, in one pass."""

    def __init__(self, thread: Thread, names: Collection[str]) -> None:
        self._starts: dict[str, list[float]] = {name: [] for name in names}
        self._ends: dict[str, list[float]] = {name: [] for name in names}
        for marker in thread.markers(lambda name, is_interval: is_interval and name in names):
            self._starts[marker.name].append(marker.start)
            self._ends[marker.name].append(marker.end)

    def covers(self, names: Collection[str], times: np.ndarray) -> np.ndarray:
        """Whether a marker with one of the names covers each time. It does not cover its end."""
        starts = np.sort(np.concatenate([self._starts[name] for name in names]))
        ends = np.sort(np.concatenate([self._ends[name] for name in names]))
        # More markers have begun by then than have ended.
        return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")
