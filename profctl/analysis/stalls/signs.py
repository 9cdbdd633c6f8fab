"""The signs that a main thread did not get back to its events. Each gives stretches of time.

No one sign is enough. Firefox marks a long task only once it has ended, and marks none during
start-up or shutdown. In a nested event loop its markers measure the time between the inner events,
whether the page was frozen or not. So the thread's states confirm the markers, and add to them.
"""

import numpy as np

from profctl.profile.model import Marker, Thread
from profctl.profile.samples import ACTIVE, STALL_MS, Samples, State, Window
from profctl.profile.stacks import STACKLESS
from profctl.timeline.labels import NESTED_LOOP, SYNC_REQUEST, Labels

# A thread that was only kept from a CPU as its task began can seem idle for one sample.
_LEAST_IDLE_SAMPLES = 2
# Being sampled wakes a blocked thread for less than this.
_BRIEF_WAKE_MS = 0.25


def long_tasks(tasks: list[Window], samples: Samples) -> list[Window]:
    """A task in which the thread idled ran a nested loop, as `alert()` does. Its work is left."""
    if not tasks or not len(samples):
        return tasks
    is_idle = np.asarray(samples.state) == State.IDLE
    idle_so_far = np.append(0, np.cumsum(np.where(is_idle, samples.count, 0)))
    at_start, at_end = np.interp(tasks, np.append(samples.start, samples.end), idle_so_far).T
    found = []
    for task, idle_samples in zip(tasks, at_end - at_start, strict=True):
        if idle_samples < _LEAST_IDLE_SAMPLES:
            found.append(task)
        else:
            found += never_idle(samples.within(task))
    return found


def synchronous_requests(thread: Thread, samples: Samples, markers: list[Marker]) -> list[Window]:
    """A synchronous XMLHttpRequest freezes its page, although its nested loop handles events."""
    found = [
        Window(marker.start, marker.end)
        for marker in markers
        if marker.name == NESTED_LOOP and marker.payload.get("name") == SYNC_REQUEST
    ]
    # One that has not ended has no marker, but shows in the stacks.
    labels, stack = Labels(thread.stacks), np.asarray(samples.stack)
    in_request = labels.in_sync_request[stack]
    if in_request.any():
        # Time without a stack belongs with the last stack that was seen.
        is_seen = ~labels.has_frame(lambda frame: frame.function in STACKLESS)[stack]
        last_seen = np.maximum.accumulate(np.where(is_seen, np.arange(len(stack)), 0))
        is_recorded = np.asarray(samples.state) != State.UNKNOWN
        found += stretches(samples, in_request[last_seen] & is_recorded)
    return found


def blocked(samples: Samples, waits: tuple[State, ...] = (State.BLOCKED,)) -> list[Window]:
    """Inside a task or not. A wake that is too brief to handle an event does not end it."""
    state, lengths = np.asarray(samples.state), samples.lengths
    rows = np.flatnonzero(np.isin(state, waits) & (lengths > 0))
    if not len(rows):
        return []
    awake_so_far = np.cumsum(np.where(np.isin(state, (*waits, State.RUNNABLE)), 0, lengths))
    idle_so_far = np.cumsum(np.where(state == State.IDLE, lengths, 0))
    is_broken = (np.diff(awake_so_far[rows]) > _BRIEF_WAKE_MS) | (np.diff(idle_so_far[rows]) > 0)
    firsts, lasts = rows[np.append(True, is_broken)], rows[np.append(is_broken, True)]
    edges = np.append(samples.start, samples.end)
    return _long_enough(edges[firsts], edges[lasts + 1])


def never_idle(samples: Samples) -> list[Window]:
    """For a thread whose events were not timed. Such a stretch may hold many short ones."""
    if not len(samples) or samples.end[-1] - samples.start < STALL_MS:
        return []
    return stretches(samples, np.isin(samples.state, (*ACTIVE, State.BLOCKED)))


def stretches(samples: Samples, is_in: np.ndarray) -> list[Window]:
    """The unbroken stretches of the chosen samples that are long enough for a stall."""
    edges = np.append(samples.start, samples.end)
    has_length = np.diff(edges) > 0
    starts = np.append(edges[:-1][has_length], edges[-1])
    # A stretch begins at every other change, and ends at the next one.
    changes = starts[np.diff(is_in[has_length], prepend=False, append=False)]
    return _long_enough(changes[0::2], changes[1::2])


def _long_enough(starts: np.ndarray, ends: np.ndarray) -> list[Window]:
    is_long = ends - starts >= STALL_MS
    return list(map(Window, starts[is_long].tolist(), ends[is_long].tolist()))


def merged(spans: list[Window]) -> list[Window]:
    """Several signs of one stall become one.

    Unlike `samples.joined`, it keeps apart two stalls in a row, which may overlap by a sample.
    """
    found: list[Window] = []
    for span in sorted(spans):
        if not found:
            found.append(span)
        elif found[-1].overlap(span) > min(found[-1].duration, span.duration) / 2:
            found[-1] = Window(found[-1].start, max(found[-1].end, span.end))
        else:
            found.append(Window(max(span.start, found[-1].end), span.end))
    return found
