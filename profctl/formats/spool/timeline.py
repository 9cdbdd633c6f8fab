"""From a thread's runs, samples and waits to its state at every moment."""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from operator import attrgetter
from typing import TypeVar

import msgspec

from profctl.formats.spool import records
from profctl.formats.spool.records import (
    BLOCKED,
    LONGEST_CLAIM,
    STILL_RUNNING,
    Run,
    ThreadActivity,
    ThreadInfo,
)
from profctl.formats.spool.rows import Rows
from profctl.formats.spool.runs import coalesce
from profctl.formats.spool.summary import Part, Summary
from profctl.profile import stacks as model
from profctl.profile.model import Counts
from profctl.profile.samples import State
from profctl.profile.stacks import NO_STACK, Cause, Frame, Stacks

T = TypeVar("T")

MOST_MARKERS = 20_000  # of one thread
_FIELDS = 5  # of a Run
_TIMER_SLACK = 4  # intervals: each CPU has its own timer, so samples come unevenly
_QUEUE_OVERDRAFT = 25_000_000  # the kernel counts a wait for a CPU only once it is over


class Timeline:
    def __init__(self, info: ThreadInfo, summary: Summary, frame: Callable[[int], Frame]) -> None:
        self._info, self._summary, self._new_frame = info, summary, frame
        self._interval, self._is_exact = summary.job.interval, summary.job.engine == "perf"
        start, end = summary.life(info)
        self.stacks, self.rows = Stacks(), Rows(start)
        self._frame_ids: dict[int, int] = {}
        self._stack_ids: dict[int, int] = {}
        self._label = self.stacks.stackless
        self._stackless = {self._label(model.UNSEEN_RUNNING), self._label(model.UNSEEN_RUNNABLE)}
        self._stackless |= {self._label(model.KERNEL)}
        self._ending = STILL_RUNNING if self._is_exact else BLOCKED  # of the last run
        self._looks: deque[tuple[int, int]] = deque()  # time, stack
        self._polls = (0, 0)  # the recorded ends of the runs before and after a wait
        self._causes = deque[tuple[int, str]](), deque[tuple[int, str]]()  # objects, wakers
        self._twins: dict[tuple[int, Cause], int] = {}
        self.waited_for: list[tuple[int, int, int, str]] = []
        self.counts = Counts()
        self._credit = self._interval // 2  # CPU time that earlier samples did not find to claim
        self._queued = 0  # run-queue time that is not placed yet
        self._runs = array("q")
        for part in summary.parts.pop(info.key, ()):
            self._add(part)
        # What came after the last sample was too little for another, wherever it was spent.
        self.rows.claim(
            self._label(model.UNSEEN_RUNNING), self._interval, {self._label(model.KERNEL)}
        )
        self._polls = self._polls[1], summary.end + self._interval
        self._rest(end, 0)
        del self._frame_ids, self._stack_ids

    def runs(self) -> list[Run]:
        fields = [iter(self._runs)] * _FIELDS
        return coalesce(list(zip(*fields, strict=True)), MOST_MARKERS)

    def _add(self, part: Part) -> None:
        activity, rows = msgspec.msgpack.decode(part.activity, type=ThreadActivity), self.rows
        stack = cache(lambda number: self._stack(part.stacks[number]))
        looks = (look for look in sorted(activity.waits) if look[0] >= self._info.start)
        self._looks += [(time, stack(number)) for time, number in looks]
        self._causes[0].extend(activity.objects)
        self._causes[1].extend(activity.wakers)
        self.waited_for += activity.waited_for
        self.counts.add(activity.wakes, *(activity.transferred or (None, None)))
        samples = deque((t, stack(number)) for t, number in activity.samples if t >= rows.start)
        runs = list(self._in_order(activity.runs))
        queued_share, wake_latency = self._share_queued([run for run, _ in runs], activity.queued)
        for (start, end, cpu, ending, count), polled in runs:
            self._polls = self._polls[1], polled
            self._rest(start, wake_latency * bool(count))
            if not self._is_exact and self._ending == BLOCKED:
                rows.close()  # a sample by the clock says nothing about earlier runs
            left = cpu
            while samples and samples[0][0] <= end:
                time, sampled = samples.popleft()
                share = left * max(0, time - rows.now) // max(1, end - rows.now)
                self._run(time, share, queued_share, part.skips_kernel)
                self._sample(sampled)
                left -= share
            self._run(end, left, queued_share, part.skips_kernel)
            self._ending = ending
            if count:
                self._mark((start, end, cpu, ending, count))
        for _, sampled in samples:  # its run is in the next chunk
            self._sample(sampled)

    def _in_order(self, runs: list[Run]) -> Iterator[tuple[Run, int]]:
        """Without overlaps, and each long enough for its CPU time, which a poll may learn late.

        Each comes with its end as recorded.
        """
        first, now, last_ending = self.rows.start, self.rows.now, self._ending
        blanks = self._summary.blanks
        for start, end, cpu, ending, count in runs:
            if end < first or (not count and ending == last_ending == BLOCKED):
                continue
            if start < first:  # from before the part that the buffer kept
                cpu = cpu * (end - first) // (end - start)
            following = bisect_left(blanks, end, key=attrgetter("start"))
            limit = blanks[following].start if following < len(blanks) else self._summary.end
            start = max(start, now)
            cpu = min(cpu, max(0, limit - start))
            now, last_ending = max(end, start + cpu), ending
            yield (start, now, cpu, ending, count), end

    def _share_queued(self, runs: list[Run], queued: int) -> tuple[float, int]:
        """Places the kernel's count of run-queue time, which preemptions explain only in part.

        Returns the share that it takes of the CPU-less time inside runs, and of each wake-up.
        """
        now, ending, inside, waits = self.rows.now, self._ending, 0, []
        self._queued += queued
        for start, end, cpu, new_ending, count in runs:
            waits += [start - now] * (ending == BLOCKED and count > 0)
            self._queued -= 0 if ending == BLOCKED else start - now
            now, ending, inside = end, new_ending, inside + end - start - cpu
        placed = min(inside, max(0, self._queued + _QUEUE_OVERDRAFT * (ending != BLOCKED)))
        left = self._queued - placed
        self._queued = max(-_QUEUE_OVERDRAFT, min(0, left)) * (ending != BLOCKED)
        return placed / (inside or 1), _even_share(max(0, left), waits)

    def _rest(self, until: int, wake_latency: int) -> None:
        """The time between two runs."""
        rows, blanks = self.rows, self._summary.blanks
        for index in range(bisect_right(blanks, rows.now, key=attrgetter("end")), len(blanks)):
            if (blank := blanks[index]).start >= until:
                break
            self._rest(blank.start, 0)
            label = self._label(model.PAUSED if blank.is_pause else model.NO_SAMPLES)
            rows.extend(min(blank.end, until), State.UNKNOWN, label)
            rows.close()
            self._polls = min(blank.end, until), self._polls[1]
        if self._ending != BLOCKED:
            rows.extend(until, State.RUNNABLE, self._label(model.UNSEEN_RUNNABLE))
        elif until > rows.now:
            seen = self._during(self._looks, rows.now, until)
            stack = self._label(model.UNSEEN_WAIT) if seen is None else seen
            cause = Cause(*(self._during(each, rows.now, until) or "" for each in self._causes))
            rows.extend(until - wake_latency, State.BLOCKED, self._with_cause(stack, cause))
            woken = self._label(model.UNSEEN_RUNNABLE) if seen is None else seen
            rows.extend(until, State.RUNNABLE, woken)

    def _during(self, notes: deque[tuple[int, T]], start: int, end: int) -> T | None:
        """A wait has only what the sampler noted during that very wait."""
        if not self._is_exact:  # the edges are estimates, but a look follows the poll that found it
            start, end = self._polls[0], min(end + self._interval, self._polls[1])
        while notes and notes[0][0] < start:
            notes.popleft()
        return notes.popleft()[1] if notes and notes[0][0] <= end else None

    def _with_cause(self, stack: int, cause: Cause) -> int:
        stacks = self.stacks
        if any(cause) and (stack, cause) not in self._twins:
            twin = self._twins[stack, cause] = stacks.add(stacks.parent[stack], stacks.frame[stack])
            stacks.causes[twin] = cause
        return self._twins.get((stack, cause), stack)

    def _run(self, until: int, cpu: int, queued_share: float, skips_kernel: bool) -> None:
        """Runs that were polled or merged have time without a CPU in them too."""
        rows, info = self.rows, self._info
        began = max(rows.now, until - cpu)
        slept_until = began - round((began - rows.now) * queued_share)
        rows.extend(slept_until, State.BLOCKED, self._label(model.UNSEEN_WAIT))
        rows.extend(began, State.RUNNABLE, self._label(model.UNSEEN_RUNNABLE))
        if began < info.sampled_since:
            timed = min(info.sampled_since, began + cpu)
            rows.extend(timed, State.RUNNING, self._label(model.UNSEEN_RUNNING))
            rows.close()
        label = model.KERNEL if skips_kernel and info.sampled else model.UNSEEN_RUNNING
        rows.extend(began + cpu, State.RUNNING, self._label(label))

    def _sample(self, stack: int) -> None:
        """perf's timer fires after each interval of CPU time, so that is what a sample weighs."""
        if not self._is_exact and stack == self._label(model.ROOT):  # records.NOWHERE
            self.rows.close()
            return
        weight = self._interval + self._credit if self._is_exact else LONGEST_CLAIM * self._interval
        left = self.rows.claim(stack, weight, self._stackless)
        self._credit = min(left, _TIMER_SLACK * self._interval)
        self.rows.count_sample(stack)

    def _stack(self, packed: msgspec.Raw) -> int:
        frames = msgspec.msgpack.decode(packed, type=list[int])
        stacks, frame_ids, stack_ids = self.stacks, self._frame_ids, self._stack_ids
        is_cut = frames[:1] == [records.CUT_SHORT]
        stack = NO_STACK if is_cut else self._label(model.ROOT)
        for number in frames:
            if (frame := frame_ids.get(number)) is None:
                frame = frame_ids[number] = len(stacks.frames)
                is_root = number == records.CUT_SHORT
                stacks.frames.append(
                    Frame(model.CUT_SHORT, category="Other") if is_root else self._new_frame(number)
                )
            if (found := stack_ids.get(key := stack << 32 | frame)) is None:
                found = stack_ids[key] = stacks.add(stack, frame)
            stack = found
        return stack

    def _mark(self, run: Run) -> None:
        kept = self._runs
        if kept and kept[-2] == STILL_RUNNING and kept[-4] == run[0]:  # the same run goes on
            kept[-4], kept[-2] = run[1], run[3]
            kept[-3] += run[2]
            kept[-1] += run[4] - 1
            return
        kept.extend(run)
        if len(kept) >= 2 * MOST_MARKERS * _FIELDS:
            self._runs = array("q", [field for run in self.runs() for field in run])


def _even_share(total: int, lengths: list[int]) -> int:
    """The part of each of `lengths` that adds up to `total`. A shorter one gives it all."""
    for index, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - index) >= total:
            return total // (len(lengths) - index)
        total -= length
    return max(lengths, default=0)
