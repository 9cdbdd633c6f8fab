"""The states of a thread of which Firefox took no stacks, as with the `power` preset.

Firefox still marks each time that the thread was awake, with the CPU time that it has used since it
last fell asleep. That gives how much it ran, and about when. It gives no stacks, and does not say
what else the thread did while it was awake.
"""

from typing import NamedTuple

import numpy as np

from profctl.profile.model import Marker, Thread
from profctl.profile.samples import Samples, State, Window
from profctl.profile.stacks import NO_SAMPLES, NO_STACK, ROOT, UNSEEN_RUNNING, UNSEEN_WAIT
from profctl.settings.threads import MAIN_THREAD
from profctl.timeline.inferred.steps import RawSamples
from profctl.timeline.labels import AWAKE


class _Row(NamedTuple):
    end: float
    state: State
    stack: int


def cpu_ms(awake: Marker) -> float | None:
    """None if the thread had not fallen asleep again when the recording ended."""
    found = awake.payload.get("CPU Time")
    return float(found) if isinstance(found, int | float) and found >= 0 else None


def has_no_stacks(raw: RawSamples, thread: Thread) -> bool:
    """With `nostacksampling`, a thread has no samples, or ones with nothing but a time."""
    if not len(raw.stack):
        return True
    stack = int(raw.stack[0])
    is_bare = stack == NO_STACK or thread.stacks.top(stack).function == ROOT
    return is_bare and bool((raw.stack == stack).all())


def from_markers(
    thread: Thread, raw: RawSamples, began: float | None, ended: float | None
) -> Samples | None:
    """`began` and `ended` are the recording's. None if no marker has a CPU time."""
    markers = sorted(thread.markers(lambda name, _: name in AWAKE), key=lambda each: each.end)
    measured = [(each, cpu) for each in markers if (cpu := cpu_ms(each)) is not None]
    if not measured:
        return None
    span = _recorded_life(thread, began, ended, Window(markers[0].start, markers[-1].end))
    run, wait, gap = map(thread.stacks.stackless, (UNSEEN_RUNNING, UNSEEN_WAIT, NO_SAMPLES))
    # A main thread sleeps in its event loop. Another thread may as well wait for a reply.
    asleep = State.IDLE if thread.name == MAIN_THREAD else State.WAITING
    rows, now = [], span.start
    for marker, cpu in measured:
        end = max(now, marker.end)
        ran_from = max(now, end - cpu)  # waking takes CPU time too, so this may be before its start
        rows.append(_Row(min(max(now, marker.start), ran_from), asleep, wait))
        rows.append(_Row(ran_from, State.UNKNOWN, gap))
        rows.append(_Row(end, State.RUNNING, run))
        now = end
    end = max(now, span.end)
    woke = min((each.start for each in markers if now <= each.start < end), default=end)
    # It was still awake at the end, so only its samples can have that CPU time.
    sampled_cpu = float(np.nansum(raw.cpu[(woke < raw.time) & (raw.time <= end)]))
    rows.append(_Row(woke, asleep, wait))
    rows.append(_Row(max(woke, end - sampled_cpu), State.UNKNOWN, gap))
    rows.append(_Row(end, State.RUNNING, run))
    ends, states, stacks = map(np.array, zip(*rows, strict=True))
    cpus = np.where(states == State.RUNNING, np.diff(ends, prepend=span.start), 0)
    sampled_rows = np.searchsorted(ends, raw.time).clip(max=len(ends) - 1)
    counts = np.bincount(sampled_rows, raw.taken, len(ends)).astype(int)
    return Samples(span.start, ends, cpus, states, stacks, counts, is_exact=True)


def _recorded_life(
    thread: Thread, began: float | None, ended: float | None, marked: Window
) -> Window:
    starts = [time for time in (began, thread.born) if time is not None]
    ends = [time for time in (ended, thread.died) if time is not None]
    return Window(marked.start if began is None else max(starts), min(ends, default=marked.end))
