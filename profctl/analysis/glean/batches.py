"""Cuts the dispatcher's work into batches, and finds the calls that each batch served.

A call puts a task in the dispatcher's queue. Nothing in a recording shows where one task ends and
the next begins. But the dispatcher rests only when its queue is empty, so the work between two
rests is for the calls that came in that time, and for no others.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from profctl.analysis.glean.calls import Call
from profctl.analysis.time.sleeps import Sleep, find_sleeps
from profctl.profile.causes import WaitKind
from profctl.profile.model import FROM_MARKERS, Thread
from profctl.profile.samples import ALL_TIME, State, Window

# A polling sampler can notice this late that a thread has woken.
_LATEST_WAKE_MS = 50
# The counts of what was written are read during a rest, and a shorter one may be missed.
_SHORTEST_REST_MS = 1
# A wait whose call was not seen may be for the disk. It is a rest if it is very long, or if it is
# fairly long and a call ended it.
_LONG_WAIT_MS, _VERY_LONG_WAIT_MS = 10, 100
_MARKER_DELAY_MS = 1  # some calls wake the dispatcher first, and then add their marker


@dataclass
class Usage:
    cpu_ms: float = 0.0
    disk_ms: float = 0.0
    bytes: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.cpu_ms + other.cpu_ms, self.disk_ms + other.disk_ms, self.bytes + other.bytes
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + other.times(-1)

    def times(self, factor: float) -> "Usage":
        return Usage(self.cpu_ms * factor, self.disk_ms * factor, self.bytes * factor)

    def part(self, shares: "Usage") -> "Usage":
        """`shares` has a factor for each figure."""
        return Usage(
            self.cpu_ms * shares.cpu_ms, self.disk_ms * shares.disk_ms, self.bytes * shares.bytes
        )

    def at_most(self, limit: "Usage") -> "Usage":
        return Usage(
            min(self.cpu_ms, limit.cpu_ms),
            min(self.disk_ms, limit.disk_ms),
            min(self.bytes, limit.bytes),
        )


@dataclass
class Batch:
    span: Window
    calls: list[Call] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    write_calls: int = 0
    is_backlog: bool = False  # it has the tasks that were held back until Glean had started
    follows_unmarked: bool = False  # the dispatcher was already at work for some other reason


class Meter:
    """What one of Glean's threads used in any span of time."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        # Only the sampler knows when a thread rested. Firefox's markers have just sums of CPU time.
        self.has_exact_times = thread.engine not in (None, FROM_MARKERS)
        self.samples = samples = thread.samples(ALL_TIME)
        self.sleeps = find_sleeps(samples, thread.stacks)
        self._edges = np.append(samples.start, samples.end)
        self.life = Window(float(self._edges[0]), float(self._edges[-1]))
        cpu = np.zeros(len(samples)) if samples.cpu is None else samples.cpu
        self._cpu = np.append(0, np.cumsum(cpu))
        files = [s for s, cause in thread.stacks.causes.items() if cause.kind == WaitKind.FILE]
        on_disk = np.isin(samples.stack, files) & (np.asarray(samples.state) == State.BLOCKED)
        self._disk = np.append(0, np.cumsum(samples.lengths * on_disk))

        counts = thread.source.counts()
        self.counts_bytes = bool(counts.writes) or counts.bytes_written == 0
        self._write_times = [min(samples.start + each.ms, self.life.end) for each in counts.writes]
        self._bytes = np.cumsum([0, *(each.bytes for each in counts.writes)])
        self._write_calls = np.cumsum([0, *(each.calls for each in counts.writes)])
        self.counts_write_calls = self.counts_bytes and all(each.calls for each in counts.writes)

    def usage(self, span: Window) -> Usage:
        cpu, disk = (np.interp(span, self._edges, each) for each in (self._cpu, self._disk))
        written = self._between(self._bytes, span)
        return Usage(float(cpu[1] - cpu[0]), float(disk[1] - disk[0]), written)

    def write_calls(self, span: Window) -> int:
        return self._between(self._write_calls, span)

    def _between(self, totals: np.ndarray, span: Window) -> int:
        first, last = (bisect_right(self._write_times, time) for time in span)
        return int(totals[last] - totals[first])


def busy_spans(meter: Meter, call_times: Sequence[float] = ()) -> list[Window]:
    """The thread's life without its rests."""
    rests = [each for each in meter.sleeps if _is_rest(each, call_times)]
    starts = [meter.life.start, *(each.end for each in rests)]
    ends = [*(each.start for each in rests), meter.life.end]
    spans = (Window(start, end) for start, end in zip(starts, ends, strict=True))
    return [span for span in spans if (used := meter.usage(span)).cpu_ms or used.disk_ms]


def _is_rest(sleep: Sleep, call_times: Sequence[float]) -> bool:
    if sleep.state == State.BLOCKED or sleep.duration < _SHORTEST_REST_MS:
        return False
    if sleep.cause.kind != WaitKind.UNSEEN or sleep.duration >= _VERY_LONG_WAIT_MS:
        return True
    has_call = bisect_left(call_times, sleep.start) < bisect_right(call_times, sleep.end)
    return has_call and sleep.duration >= _LONG_WAIT_MS


def find_batches(meter: Meter, calls: Sequence[Call], init: Window | None) -> list[Batch]:
    """`calls` are in order of time. One that woke nothing is in no batch."""
    times = [call.time for call in calls]
    spans = busy_spans(meter, times)
    batches: list[Batch] = []
    taken = bisect_left(times, meter.life.start - _LATEST_WAKE_MS)
    if init and (early := [span for span in spans if span.start <= init.end]):
        backlog = Window(early[0].start, early[-1].end)
        spans, taken = spans[len(early) :], bisect_right(times, backlog.end)
        batches.append(Batch(backlog, list(calls[:taken]), is_backlog=True))
    for span in spans:
        first = max(taken, bisect_left(times, span.start - _LATEST_WAKE_MS))
        taken = bisect_right(times, span.end)
        batch = Batch(span, list(calls[first:taken]))
        if batch.calls and batch.calls[0].time > span.start + _MARKER_DELAY_MS:
            batches.append(Batch(Window(span.start, batch.calls[0].time)))
            batch.span, batch.follows_unmarked = Window(batch.calls[0].time, span.end), True
        batches.append(batch)

    # What a batch wrote is counted in the rest after it, so each is measured up to the next.
    edges = [ALL_TIME.start, *(each.span.start for each in batches[1:]), ALL_TIME.end]
    for batch, start, end in zip(batches, edges, edges[1:], strict=False):
        batch.usage = meter.usage(Window(start, end))
        batch.write_calls = meter.write_calls(Window(start, end))
    return batches
