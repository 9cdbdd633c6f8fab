"""A thread's samples, with their weights and the recorder's way of sampling settled."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from profctl.formats.damage import UnsupportedUnit, damaged
from profctl.formats.event_delay import long_events
from profctl.formats.gecko.document import GeckoProcess
from profctl.formats.processed.document import Table, checked
from profctl.formats.recent_samples import RecentSamples
from profctl.formats.sample_units import cpu_in_ms
from profctl.profile.model import Thread
from profctl.profile.samples import Samples, State, Window
from profctl.profile.stacks import NO_SAMPLES, NO_STACK, Stacks
from profctl.settings.threads import MAIN_THREAD
from profctl.timeline.inferred import awake, on_cpu, recorders
from profctl.timeline.inferred.recorders import RecorderKind
from profctl.timeline.inferred.steps import RawSamples

_LONGEST_MS = 1e15
_HEAVIEST = 1e9
_SHORTEST_INTERVAL_MS = 0.001


class SampleTable:
    """With the stacks as the file numbers them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.is_traced = table.get("weightType", str, "samples") == "tracing-ms"
        if table.get("weightType", str, "samples") == "bytes":
            raise not_time("counts bytes")

    @cached_property
    def stack(self) -> np.ndarray:
        return checked(self._table.numbers("stack"), 1 << 31, "a sample's stack")

    @cached_property
    def time(self) -> np.ndarray:
        key = "time" if "time" in self._table else "timeDeltas"
        found = self._table.numbers(key, len(self.stack))
        time = found if key == "time" else np.cumsum(found)
        if not -_LONGEST_MS < time.min(initial=0) <= time.max(initial=0) < _LONGEST_MS:
            raise damaged("a sample has no time, or an impossible one")
        return np.maximum.accumulate(time) if (time[1:] < time[:-1]).any() else time

    @cached_property
    def weight(self) -> np.ndarray | None:
        if "weight" not in self._table:
            return None
        weight: np.ndarray = np.nan_to_num(self._table.numbers("weight", len(self.stack)), nan=1)
        if (weight < 0).any():
            raise not_time("is the difference of two profiles")
        weight[weight > _HEAVIEST] = _HEAVIEST
        return weight

    def raw(self) -> RawSamples:
        count = len(self.stack)
        taken = np.ones(count, int) if self.weight is None else self.weight.round().astype(int)
        cpu = self._table.numbers("threadCPUDelta", count)
        return RawSamples(self.time, self.stack, cpu, taken)

    def long_events(self) -> list[Window] | None:
        return long_events(self.time, self._table.numbers("eventDelay", len(self.stack)))


def is_firefoxs(header: GeckoProcess) -> bool:
    return recorders.kind_of_processed_file(header.meta) == RecorderKind.FIREFOX


def not_time(what: str) -> UnsupportedUnit:
    return UnsupportedUnit(
        f"The profile {what}, and profctl reads only time.", "`profctl open` shows it."
    )


class ProcessedSampleReader:
    def __init__(
        self, header: GeckoProcess, everything: Callable[[], Iterable[SampleTable]]
    ) -> None:
        self._header = header
        self._everything = everything
        self._kind = recorders.kind_of_processed_file(header.meta)
        self.recent = RecentSamples(header.number("profilingEndTime"))

    def read(
        self, table: SampleTable, rows: np.ndarray, thread: Thread, cuts: list[float]
    ) -> Samples:
        """`rows` are the indexes in the file of the thread's stacks. See `RecentSamples.get`."""
        if table.is_traced:
            return _traced(table, _renumbered(table.stack, rows), thread.stacks)
        if self._kind == RecorderKind.FIREFOX:
            raw = _without_repeats(table.raw(), np.append(thread.process.pauses, cuts))
        else:
            raw = _timed_at_their_ends(table.raw(), self._interval)
        cpu = cpu_in_ms(raw.cpu, self._header.cpu_unit, lambda: self.cycles_per_ms)
        raw = raw._replace(stack=_renumbered(raw.stack, rows), cpu=cpu)
        began = self._header.number("profilingStartTime")
        samples = recorders.infer_states(raw, thread, self._kind, self._interval, began)
        if awake.has_no_stacks(raw, thread):
            ended = self._header.number("profilingEndTime")
            samples = awake.from_markers(thread, raw, began, ended) or samples
        if thread.name == MAIN_THREAD and self._kind == RecorderKind.FIREFOX:
            samples.long_events = table.long_events()
        return samples

    def bounds(self, table: SampleTable) -> Window | None:
        if not len(table.time):
            return None
        ends = table.time
        if table.is_traced:
            ends = _traced(table, table.stack, Stacks()).end
        elif self._kind != RecorderKind.FIREFOX:
            ends = _timed_at_their_ends(table.raw(), self._interval).time
        return Window(float(table.time[0]), float(ends[-1]))

    @cached_property
    def _interval(self) -> float:
        """Another tool may state an interval that it did not use."""
        measured = None
        if self._kind != RecorderKind.FIREFOX:
            measured = on_cpu.find_period([each.raw() for each in self._everything()])
        return max(measured or self._header.number("interval") or 1, _SHORTEST_INTERVAL_MS)

    @cached_property
    def cycles_per_ms(self) -> float:
        return recorders.cycles_per_ms([each.raw() for each in self._everything()])


def _renumbered(stacks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From the file's numbers for stacks to the thread's own."""
    return np.where(stacks == NO_STACK, NO_STACK, np.searchsorted(rows, stacks))


def _without_repeats(raw: RawSamples, edges: np.ndarray) -> RawSamples:
    """Most samples only repeat a sleeping thread's stack, and the last one can stand for them.

    The samples on both sides of each of `edges` stay, so that counts are exact there.
    """
    if not len(raw.time):
        return raw
    is_new = (raw.cpu != 0) | (raw.stack != np.roll(raw.stack, 1))
    is_last_repeat = np.append(is_new[1:], True)
    is_kept = is_new | is_last_repeat
    after_edge = np.searchsorted(raw.time, edges, "right")
    is_kept[np.clip(np.concatenate(([0], after_edge - 1, after_edge)), 0, len(is_kept) - 1)] = True
    kept = np.flatnonzero(is_kept)
    taken = np.add.reduceat(raw.taken, np.append(0, kept[:-1] + 1))
    return RawSamples(raw.time[kept], raw.stack[kept], raw.cpu[kept], taken)


def _timed_at_their_ends(raw: RawSamples, interval: float) -> RawSamples:
    """Other tools join like samples into one with a weight. This gives it the time of the last.

    samply writes that time, but Vernier writes the time of the first. Which one a file has shows
    in whether the long steps come before the heavy samples or after them.
    """
    steps, extra = np.diff(raw.time), raw.taken - 1
    weight_before_steps = np.dot(extra[:-1], steps)
    weight_after_steps = np.dot(extra[1:], steps)
    if weight_before_steps <= weight_after_steps:
        return raw
    # It lasts until just before the next sample, if that is within twice its weight.
    before_next = np.maximum(np.append(raw.time[1:] - interval, np.inf), raw.time)
    ends = np.clip(raw.time + 2 * extra * interval, raw.time, before_next)
    ends[-1] = raw.time[-1] + extra[-1] * interval
    return raw._replace(time=ends)


def _traced(table: SampleTable, stack: np.ndarray, stacks: Stacks) -> Samples:
    """Each sample lasts for its weight, and nothing is known of the time between."""
    if not len(stack):
        return Samples(0.0, table.time, None, stack, stack, stack)
    length = np.ones(len(stack)) if table.weight is None else table.weight
    # A sample that would overlap the one before is moved to that one's end.
    total = np.cumsum(length)
    ends = total + np.maximum.accumulate(table.time - (total - length))
    no_samples = stacks.stackless(NO_SAMPLES)
    stack = np.where(stack == NO_STACK, no_samples, stack)

    def after_gaps(of_gaps: ArrayLike, of_samples: ArrayLike) -> np.ndarray:
        """A column in which each sample comes after a gap, which may have no length."""
        column = np.empty(2 * len(ends), np.asarray(of_samples).dtype)
        column[0::2], column[1::2] = of_gaps, of_samples
        return column

    end = np.maximum.accumulate(after_gaps(ends - length, ends))
    state = after_gaps(State.UNKNOWN, np.where(stack == no_samples, State.UNKNOWN, State.RUNNING))
    return Samples(float(end[0]), end, None, state, after_gaps(no_samples, stack), after_gaps(0, 1))
