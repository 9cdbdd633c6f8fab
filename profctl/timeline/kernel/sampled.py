"""Where a thread was, from the stacks that profctl's sampler took.

A sleep has the stack that was read during that very sleep, and so has the wait for a CPU that ends
it. A sample of a running thread stands for one interval of the CPU time before it. Time that
neither covers gets a label in place of a stack, and is never given to a function.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from profctl.profile import stacks as model
from profctl.profile.samples import State
from profctl.profile.stacks import NO_STACK, Function, Stacks
from profctl.timeline.kernel.periods import Period
from profctl.timeline.rows import Rows

_MOST_CREDIT = 4  # intervals: each CPU has its own timer, so samples come unevenly


class Timer(NamedTuple):
    """How the thread was sampled while it ran."""

    interval: int  # the CPU time that one sample stands for
    since: int
    skips_kernel: Callable[[int], bool]  # at a time: whether unsampled CPU time was in the kernel


def with_stacks(
    periods: Sequence[Period],
    samples: Iterable[tuple[int, int]],
    timer: Timer,
    stacks: Stacks,
    start: int,
) -> Rows:
    """`samples` have a time and one of `stacks`. `start` is that of the first period."""
    builder = _Builder(iter(samples), timer, stacks, start)
    woken_in = NO_STACK
    for period in periods:
        if period.state == State.UNKNOWN:
            builder.add_gap(period)
        elif period.is_one_sleep:
            builder.add_sleep(period)
        elif woken_in != NO_STACK and period.runnable == period.length:
            builder.rows.extend(period.end, State.RUNNABLE, woken_in)
        else:
            builder.add_work(period)
        woken_in = NO_STACK if period.state == State.UNKNOWN else period.stack
    builder.finish()
    return builder.rows


class _Builder:
    def __init__(
        self, samples: Iterator[tuple[int, int]], timer: Timer, stacks: Stacks, start: int
    ) -> None:
        self.rows = Rows(start)
        self._samples, self._timer, self._stacks = samples, timer, stacks
        self._next_sample = next(samples, None)
        self._credit = timer.interval // 2  # what earlier samples did not find to claim
        labels = (model.UNSEEN_RUNNING, model.UNSEEN_RUNNABLE, model.KERNEL)
        self._claimable = {self._label(each) for each in labels}

    def add_gap(self, period: Period) -> None:
        self.rows.extend(period.end, State.UNKNOWN, period.stack)
        self.rows.close()

    def add_sleep(self, period: Period) -> None:
        stack = self._label(model.UNSEEN_WAIT) if period.stack == NO_STACK else period.stack
        self.rows.extend(period.end, period.state, self._stacks.with_cause(stack, period.cause))

    def add_work(self, period: Period) -> None:
        """Each part between two samples gets its share of the period's totals."""
        rows = self.rows
        running, runnable = period.running, period.runnable
        while self._next_sample and self._next_sample[0] <= period.end:
            time, stack = self._next_sample
            self._next_sample = next(self._samples, None)
            part, left = max(0, time - rows.now), max(1, period.end - rows.now)
            ran = running * part // left
            queued = (running + runnable) * part // left - ran
            self._add_part(rows.now + part, ran, queued)
            self._add_sample(stack)
            running, runnable = running - ran, runnable - queued
        self._add_part(period.end, running, runnable)

    def finish(self) -> None:
        """What came after the last sample was too little for another, wherever it was spent."""
        in_kernel = {self._label(model.KERNEL)}
        self.rows.claim(self._label(model.UNSEEN_RUNNING), self._timer.interval, in_kernel)

    def _add_part(self, end: int, running: int, runnable: int) -> None:
        rows, timer, got_cpu = self.rows, self._timer, end - running
        rows.extend(got_cpu - runnable, State.WAITING, self._label(model.UNSEEN_WAIT))
        rows.extend(got_cpu, State.RUNNABLE, self._label(model.UNSEEN_RUNNABLE))
        if got_cpu < timer.since <= end:  # the first sample says nothing of the time before that
            rows.extend(timer.since, State.RUNNING, self._label(model.UNSEEN_RUNNING))
            rows.close()
        is_in_kernel = end > timer.since and timer.skips_kernel(end)
        label = model.KERNEL if is_in_kernel else model.UNSEEN_RUNNING
        rows.extend(end, State.RUNNING, self._label(label))

    def _add_sample(self, stack: int) -> None:
        interval = self._timer.interval
        unclaimed = self.rows.claim(stack, interval + self._credit, self._claimable)
        self._credit = min(unclaimed, _MOST_CREDIT * interval)
        self.rows.count_sample(stack)

    def _label(self, label: Function) -> int:
        return self._stacks.stackless(label)
