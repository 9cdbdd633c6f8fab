"""A thread's rows of time while they are being built, in nanoseconds.

A sampler that counts CPU time takes a sample after each interval of it, so a sample stands for the
running time just before it. That time is therefore added first, under a label such as
"(running)", and the sample then claims it. What no sample claims keeps its label.
"""

from array import array
from collections.abc import Collection, Iterator
from itertools import chain
from operator import sub

from profctl.profile.samples import ASLEEP, Samples, State


class Rows:
    def __init__(self, start: int) -> None:
        self.start = self.now = start
        self.end = array("q")
        self.state = array("b")
        self.stack = array("i")
        self.count = array("i")  # of the samples that were taken in the row
        self._first_open = 0  # no sample can claim a row before this one
        self._last_sampled: int | None = None  # the stack of the sample just before those

    def lengths_and_states(self) -> Iterator[tuple[int, int]]:
        return zip(map(sub, self.end, chain([self.start], self.end)), self.state, strict=True)

    def as_samples(self, zero: int, offset_ms: float) -> Samples:
        """In milliseconds, with the time `zero` at `offset_ms`."""
        ends = array("d", [(end - zero) / 1e6 + offset_ms for end in self.end])
        cpu = array("d")
        for length, state in self.lengths_and_states():
            cpu.append(length / 1e6 if state == State.RUNNING else 0)
        start = (self.start - zero) / 1e6 + offset_ms
        return Samples(start, ends, cpu, self.state, self.stack, self.count)

    def extend(self, until: int, state: State, stack: int) -> None:
        if until <= self.now:
            return
        self.now = until
        is_open = len(self.end) > self._first_open
        if is_open and self.state[-1] == state and self.stack[-1] == stack:
            self.end[-1] = until
        else:
            self._append(until, state, stack)

    def claim(self, stack: int, cpu: int, labels: Collection[int]) -> int:
        """Give `stack` the newest `cpu` of running time that has only one of `labels`.

        A wait for a CPU between two samples goes to the nearer of them. Returns what is left of
        `cpu`, if less than that has run since the last sample.
        """
        open_rows = range(self._first_open, len(self.end))
        ran = sum(self._length(row) for row in open_rows if self.state[row] == State.RUNNING)
        # Around a sleep, a thread is mostly preempted in the call itself, not where it is sampled.
        has_slept = any(self.state[row] in ASLEEP for row in open_rows)
        claimed = 0
        for row in reversed(open_rows):
            if claimed == cpu and ran > 2 * cpu:  # what is left is far from any sample
                break
            if self.stack[row] not in labels:
                continue
            if self.state[row] == State.RUNNING and claimed < cpu:
                claimed += self._claim_end_of(row, stack, cpu - claimed)
            elif self.state[row] == State.RUNNABLE and not has_slept:
                earlier = self._last_sampled
                self.stack[row] = earlier if earlier is not None and claimed > ran // 2 else stack
        self.close()
        return cpu - claimed

    def close(self) -> None:
        """No later sample may claim what came before now."""
        self._first_open = len(self.end)
        self._last_sampled = None

    def count_sample(self, stack: int) -> None:
        """One that was taken just now."""
        if not self.end or (self.state[-1], self.stack[-1]) != (State.RUNNING, stack):
            self._append(self.now, State.RUNNING, stack)
        self.count[-1] += 1
        self.close()
        self._last_sampled = stack

    def _claim_end_of(self, row: int, stack: int, most: int) -> int:
        length = self._length(row)
        if length > most:  # the row's first part keeps its label
            self.end.insert(row, self.end[row] - most)
            self.state.insert(row, State.RUNNING)
            self.stack.insert(row, self.stack[row])
            self.count.insert(row, 0)
            row += 1
        self.stack[row] = stack
        return min(length, most)

    def _length(self, row: int) -> int:
        return self.end[row] - (self.end[row - 1] if row else self.start)

    def _append(self, end: int, state: State, stack: int) -> None:
        self.end.append(end)
        self.state.append(state)
        self.stack.append(stack)
        self.count.append(0)
