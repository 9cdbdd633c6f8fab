"""Unpacks one thread's facts, and hands them to the rules in `timeline/kernel`."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import pairwise
from operator import attrgetter, itemgetter

import msgspec

from profctl.formats.spool import records
from profctl.formats.spool.records import ThreadInfo
from profctl.formats.spool.summary import Part, Summary
from profctl.profile import stacks as model
from profctl.profile.causes import WaitKind
from profctl.profile.kernel_record import Counts, Write
from profctl.profile.samples import State
from profctl.profile.stacks import NO_STACK, Frame, Stacks
from profctl.timeline.kernel.facts import Facts, Reading
from profctl.timeline.kernel.merging import merged, thinned
from profctl.timeline.kernel.periods import Period
from profctl.timeline.kernel.polls import from_polls
from profctl.timeline.kernel.sampled import Timer, with_stacks
from profctl.timeline.kernel.sleeps import ThreadTraits, explain_sleeps
from profctl.timeline.kernel.switches import from_switches
from profctl.timeline.rows import Rows

# In version 1, the ptrace engine took samples by the clock, and one stood for up to this many.
_INTERVALS_OF_A_POLLED_SAMPLE = 10
# A run takes a kilobyte while it is interpreted, so a long recording's shortest sleeps are merged.
_MOST_RUNS, _FEWEST_RUNS = 200_000, 16  # of one thread; and the least that one chunk may keep


class InterpretedThread:
    def __init__(
        self,
        info: ThreadInfo,
        summary: Summary,
        new_frame: Callable[[int], Frame] | None,
        reply_times: Collection[int],
        since: int = 0,
    ) -> None:
        """Without `new_frame`, the stacks are left out, because Firefox has better ones. What is
        well before `since` may be left out too."""
        self._info, self._summary, self._new_frame = info, summary, new_frame
        self.stacks, self.counts = Stacks(), Counts()
        self.periods: list[Period] = []
        self.start, end = summary.life(info)
        self._frame_ids: dict[int, int] = {}
        self._stack_ids: dict[int, int] = {}
        self._facts = facts = Facts()
        self._sample_times, self._sample_stacks = array("q"), array("i")
        parts = summary.parts.get(info.key, [])
        # A thread that slept through a chunk has no part in it, so the part before says its state.
        first = max(0, bisect_left(parts, since, key=attrgetter("end")) - 1)
        if first:
            self.start = max(self.start, parts[first - 1].end)
        for part in parts[first:]:
            self._unpack(part, max(_FEWEST_RUNS, _MOST_RUNS // (len(parts) - first)))
        facts.readings.sort(key=lambda reading: reading.time)

        now = self.start
        for blank in summary.blanks:
            if blank.end > now and blank.start < end:
                self._add_recorded_span(now, max(now, blank.start))
                label = self.stacks.stackless(model.PAUSED if blank.is_pause else model.NO_SAMPLES)
                since, now = max(now, blank.start), min(blank.end, end)
                self.periods.append(Period(since, now, state=State.UNKNOWN, stack=label))
        self._add_recorded_span(now, end)
        traits = ThreadTraits(
            is_main=summary.is_main(info),
            has_written=bool(self.counts.bytes_written),
            reply_times=reply_times,
            recorded_ids=summary.thread_ids,
            earlier_cpu=facts.readings[0].cpu if facts.readings else 0,
            is_firefoxs=new_frame is None,
        )
        recorded = [period for period in self.periods if period.state != State.UNKNOWN]
        explain_sleeps(recorded, facts.waits, facts.wakes, traits)

    def rows(self) -> Rows:
        job = self._summary.job
        interval = job.interval * (1 if job.engine == "perf" else _INTERVALS_OF_A_POLLED_SAMPLE)
        timer = Timer(interval, self._info.sampled_since, self._skips_kernel)
        samples = zip(self._sample_times, self._sample_stacks, strict=True)
        return with_stacks(self.periods, samples, timer, self.stacks, self.start)

    def _skips_kernel(self, time: int) -> bool:
        spans = self._summary.unreliable_timers
        index = bisect_left(spans, time, key=itemgetter(1))
        return self._info.sampled and (index == len(spans) or time <= spans[index][0])

    def _add_recorded_span(self, start: int, end: int) -> None:
        """The counters go on during a pause, so each span between two has only its own readings."""
        facts = self._facts
        readings = [each for each in facts.readings if start <= each.time <= end]
        if facts.runs:
            woken = {wake.time: wake.sent for wake in facts.wakes if wake.sent is not None}
            self.periods += from_switches(facts.runs, readings, woken, start, end)
        else:
            self.periods += from_polls(readings, start, end, divided=self._new_frame is not None)
        for time, read, written, calls in _transfers(readings):
            self.counts.bytes_read = (self.counts.bytes_read or 0) + read
            self.counts.bytes_written = (self.counts.bytes_written or 0) + written
            if written:
                ms = round((time - self.start) / 1e6, 3)
                self.counts.writes.append(Write(ms, written, calls))

    def _unpack(self, part: Part, most_runs: int) -> None:
        new, facts = msgspec.msgpack.decode(part.facts, type=Facts), self._facts
        if max(len(new.runs), len(new.readings)) > most_runs:
            span = new.readings[-1].time - new.readings[0].time if new.readings else 0
            new.readings = thinned(new.readings, 8 * span // most_runs)
            new.runs = merged(new.runs, most_runs, [each.time for each in new.readings])
        facts.runs += new.runs
        facts.readings += new.readings
        for wake in new.wakes:
            wake.waker = self._summary.with_last_name(wake.waker)
        facts.wakes += new.wakes
        if new.wake_count is not None:
            self.counts.wakes = (self.counts.wakes or 0) + new.wake_count

        @cache
        def stack(index: int) -> int:
            if index == NO_STACK or self._new_frame is None:
                return NO_STACK
            return self._stack(part.stacks[index], self._new_frame)

        # What came before its start is of profctl's launcher, or of a part that is left out.
        for wait in new.waits:
            if wait.time >= self.start:
                wait.stack = stack(wait.stack)
                if wait.holder:
                    wait.holder = self._summary.with_last_name(wait.holder)
                    if wait.kind == WaitKind.JOIN:
                        wait.name = f"thread {wait.holder.name}"
                facts.waits.append(wait)
        for time, index in new.samples:
            if time >= self.start:
                self._sample_times.append(time)
                self._sample_stacks.append(stack(index))

    def _stack(self, packed: msgspec.Raw, new_frame: Callable[[int], Frame]) -> int:
        frames = msgspec.msgpack.decode(packed, type=list[int])
        stacks, frame_ids, stack_ids = self.stacks, self._frame_ids, self._stack_ids
        if not frames:  # in version 1, a sample that was not believed
            return stacks.stackless(model.UNSEEN_RUNNING)
        stack = NO_STACK if frames[0] == records.CUT_SHORT else stacks.stackless(model.ROOT)
        for number in frames:
            if (frame := frame_ids.get(number)) is None:
                frame = frame_ids[number] = len(stacks.frames)
                if number == records.CUT_SHORT:
                    stacks.frames.append(Frame(model.CUT_SHORT, category="Other"))
                else:
                    stacks.frames.append(new_frame(number))
            key = stack << 32 | frame
            if (found := stack_ids.get(key)) is None:
                found = stack_ids[key] = stacks.add(stack, frame)
            stack = found
        return stack


def _transfers(readings: list[Reading]) -> Iterator[tuple[int, int, int, int]]:
    """The time of each reading with byte counts. Then, since the last such reading: the bytes read,
    the bytes written, and the calls that wrote them."""
    counted = [
        (each.time, each.bytes_read, each.bytes_written, each.write_calls)
        for each in readings
        if each.bytes_read is not None and each.bytes_written is not None
    ]
    for before, after in pairwise([*counted[:1], *counted]):
        read, written, calls = (max(0, after[index] - before[index]) for index in (1, 2, 3))
        yield after[0], read, written, calls
