"""Reads a thread's samples into columns, and has `timeline` infer its states from them."""

from functools import cached_property

import numpy as np

from profctl.formats.damage import damaged
from profctl.formats.event_delay import long_events
from profctl.formats.gecko.document import GeckoProcess, GeckoThread
from profctl.formats.gecko.repeats import Batch, without_repeats
from profctl.formats.sample_units import cpu_in_ms
from profctl.profile.kernel_record import KernelRecord
from profctl.profile.model import Thread
from profctl.profile.samples import Samples
from profctl.profile.stacks import NO_STACK
from profctl.settings.threads import MAIN_THREAD
from profctl.timeline.inferred import awake, on_cpu, recorders
from profctl.timeline.inferred.recorders import RecorderKind
from profctl.timeline.inferred.steps import RawSamples
from profctl.timeline.kernel.firefox import with_kernel_record

_SHORTEST_INTERVAL_MS = 0.001


class SampleReader:
    def __init__(self, root: GeckoProcess, sampler_interval: float | None) -> None:
        self._root = root
        self._sampler_interval = sampler_interval
        self._kind = recorders.kind_of_raw_file(root.meta)

    def read(
        self,
        raw: GeckoThread,
        process: GeckoProcess,
        thread: Thread,
        cuts: list[float],
        record: KernelRecord | None,
    ) -> Samples:
        """Samples that are alike are joined, but not across `cuts`."""
        edges = np.append(thread.process.pauses, cuts) - thread.offset_ms
        batches = without_repeats(raw, edges)
        found = _columns(batches, thread.offset_ms)
        if found.stack.max(initial=NO_STACK) >= len(thread.stacks):
            raise damaged(f"a sample of {thread} has a stack that is out of range")
        cpu = cpu_in_ms(found.cpu, process.cpu_unit, lambda: self.cycles_per_ms)
        interval = max(self._interval(process, thread), _SHORTEST_INTERVAL_MS)
        began = self._root.number("profilingStartTime")
        samples = recorders.infer_states(
            found._replace(cpu=cpu), thread, self._kind, interval, began
        )
        step = max(interval, samples.spacing or 0)
        if awake.has_no_stacks(found, thread):
            ended = self._root.number("profilingEndTime")
            if marked := awake.from_markers(thread, found._replace(cpu=cpu), began, ended):
                samples, step = marked, 0  # a marker's edges are exact
        if thread.name == MAIN_THREAD and thread.engine is None:
            delay = np.array([row.delay for rows, _ in batches for row in rows], float)
            samples.long_events = long_events(found.time, delay)
        return with_kernel_record(samples, record, thread.stacks, step) if record else samples

    def _interval(self, process: GeckoProcess, thread: Thread) -> float:
        stated = process.number("interval") or 1.0
        if self._kind == RecorderKind.ON_CPU:
            return self._period or stated
        if thread.engine is not None:
            return self._sampler_interval or stated
        return stated

    def _all_threads(self) -> list[RawSamples]:
        threads = (raw for process in self._root.walk() for raw in process.threads)
        return [_columns(without_repeats(raw, np.zeros(0)), 0) for raw in threads]

    @cached_property
    def _period(self) -> float | None:
        return on_cpu.find_period(self._all_threads())

    @cached_property
    def cycles_per_ms(self) -> float:
        return recorders.cycles_per_ms(self._all_threads())


def _columns(batches: list[Batch], offset: float) -> RawSamples:
    parts = [np.zeros((4, 0))]
    for rows, taken in batches:
        stacks = [NO_STACK if row.stack is None else row.stack for row in rows]
        columns = [row.time for row in rows], stacks, [row.cpu for row in rows], taken
        parts.append(np.array(columns, float))  # None becomes NaN
    time, stack, cpu, count = np.hstack(parts)
    time = np.maximum.accumulate(time) + offset  # time never goes backwards
    return RawSamples(time, stack.astype(int), cpu, count.astype(int))
