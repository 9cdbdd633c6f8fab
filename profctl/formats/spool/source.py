"""Loads one of the spool's threads when it is asked for."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from profctl.formats.spool.interpreting import InterpretedThread
from profctl.formats.spool.records import ADDRESS_MASK, LIBRARY_SHIFT, LibraryInfo, ThreadInfo
from profctl.formats.spool.summary import Summary
from profctl.profile.kernel_record import Counts, KernelRecord
from profctl.profile.libraries import Library, breakpad_id, file_name
from profctl.profile.model import WAITED_FOR, Marker, MarkerFilter, Thread
from profctl.profile.samples import ALL_TIME, Samples, Window
from profctl.profile.stacks import Frame, Function, Stacks
from profctl.timeline.kernel.facts import Ending, Run, Wake
from profctl.timeline.kernel.merging import joined, merged
from profctl.timeline.kernel.periods import as_record
from profctl.timeline.kernel.replies import Birth, replies
from profctl.timeline.rows import Rows

MOST_MARKERS = 20_000  # of one name, in one thread
_NOTICEABLE_WAIT = 1_000_000
_BEFORE_FIRST_SAMPLE_MS = 5000  # that sample stands for an interval, and none is longer


class SpoolTables:
    """What the threads of one spool share."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.libraries = {key: _library(info) for key, info in summary.libraries.items()}
        threads = [*summary.threads, *summary.unmatched]
        # By the waker's id: the waits that it ended, and whose they were.
        self.ended_waits: dict[int, list[tuple[Wake, ThreadInfo]]] = defaultdict(list)
        wakes = []
        for info in threads:
            for wake in summary.wakes.get(info.key, ()):
                if wake.waker.tid:
                    wakes.append((info.ids[0], wake))
                    self.ended_waits[wake.waker.tid].append((wake, info))
        births = [Birth(info.start, info.ids[0], info.creator) for info in threads]
        self.reply_times: dict[int, set[int]] = defaultdict(set)  # by the woken thread's id
        for tid, time in replies(wakes, births):
            self.reply_times[tid].add(time)


def _library(info: LibraryInfo) -> Library:
    path = "linux-vdso.so.1" if info.path == "[vdso]" else info.path
    identity = breakpad_id((info.build_id or info.text_hash).hex())
    return Library(file_name(path), file_name(path), identity, info.build_id.hex(), (path,))


class SpoolSource:
    def __init__(self, info: ThreadInfo, tables: SpoolTables, kept: Window) -> None:
        self._info, self._tables, self._summary, self._kept = info, tables, tables.summary, kept
        self._reply_times = tables.reply_times.get(info.ids[0], set())

    @cached_property
    def _loaded(self) -> tuple[Stacks, Rows, list[Run], Counts]:
        """The periods take far more memory than these, so they are not kept."""
        thread = InterpretedThread(self._info, self._summary, self._frame, self._reply_times)
        runs: list[Run] = []
        for period in thread.periods:
            if period.running:
                run = Run(period.start, period.end, period.running, Ending.SLEPT, period.runs)
                goes_on = runs and runs[-1].end == run.start and not run.count
                runs.append(joined(runs.pop(), run) if goes_on else run)
        return thread.stacks, thread.rows(), merged(runs, MOST_MARKERS), thread.counts

    def _frame(self, number: int) -> Frame:
        library = self._tables.libraries.get((self._info.process, number >> LIBRARY_SHIFT))
        address = number & ADDRESS_MASK
        return Frame(Function.unnamed(library, address), library, address)

    def kernel_record(self, thread: Thread, wanted: Window | None) -> KernelRecord:
        """For a thread that Firefox has the stacks of, in the part of the timeline that it kept."""
        summary, shown = self._summary, self._shown(thread)
        start, end = summary.life(self._info)
        since = max(shown.start, wanted.start - _BEFORE_FIRST_SAMPLE_MS if wanted else shown.start)
        if since > summary.ms(start) + thread.offset_ms:
            start = summary.origin + round((since - thread.offset_ms) * 1e6)
        if self._kept != ALL_TIME:
            end = summary.origin + round(self._kept.end * 1e6)
        found = InterpretedThread(self._info, summary, None, self._reply_times, start)
        periods = [each for each in found.periods if start < each.end and each.start < end]
        record = as_record(periods, summary.job.engine, self._info.ids[0])
        record.start = summary.ms(periods[0].start if periods else start) + thread.offset_ms
        record.counts = (
            found.counts
            if start <= summary.life(self._info)[0] and self._kept == ALL_TIME
            else Counts()
        )
        return record

    def stacks(self) -> Stacks:
        return self._loaded[0]

    def samples(self, thread: Thread, window: Window) -> Samples:
        samples = self._loaded[1].as_samples(self._summary.origin, thread.offset_ms)
        return samples.within(self._shown(thread))

    def markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        shown = self._shown(thread)
        return (m for m in self._all_markers(thread, wanted) if shown.touches(m.start, m.end))

    def bounds(self, thread: Thread) -> Window | None:
        start, end = map(self._summary.ms, self._summary.life(self._info))
        start, end = max(start, self._kept.start), min(end, self._kept.end)
        return Window(start + thread.offset_ms, end + thread.offset_ms)

    def counts(self) -> Counts:
        return self._loaded[3] if self._kept == ALL_TIME else Counts()

    def count(self, thread: Thread) -> int:
        rows = self._loaded[1]
        return sum(rows.count if self._kept == ALL_TIME else self.samples(thread, ALL_TIME).count)

    def _shown(self, thread: Thread) -> Window:
        return Window(self._kept.start + thread.offset_ms, self._kept.end + thread.offset_ms)

    def _all_markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        born, died = self._summary.life(self._info)

        def marker(name: str, start: int, end: int, **data: object) -> Marker:
            since, until = (self._summary.ms(time) + thread.offset_ms for time in (start, end))
            return Marker(thread, name, since, until, True, "Other", data)

        if wanted("Lost samples", True):
            for loss in self._summary.losses_of.get(self._info.key, ()):
                start = max(loss.start, born)
                yield marker(
                    "Lost samples", start, loss.end, type="LostSamples", count=loss.samples
                )
        if wanted(WAITED_FOR, True):
            for wake, waiter in self._longest_ended_waits(born, died):
                who = {"by": waiter.name, "tid": waiter.ids[0]}
                yield marker(WAITED_FOR, wake.asleep_since, wake.time, type="WaitedFor", **who)
        if wanted("Running", True):
            for run in self._loaded[2]:
                count = {"runs": run.count} if run.count > 1 else {}
                cpu = run.on_cpu / 1e6
                yield marker("Running", run.start, run.end, type="ThreadRun", cpu=cpu, **count)

    def _longest_ended_waits(self, born: int, died: int) -> list[tuple[Wake, ThreadInfo]]:
        found = [
            (wake, waiter)
            for wake, waiter in self._tables.ended_waits.get(self._info.ids[0], ())
            if wake.time - wake.asleep_since >= _NOTICEABLE_WAIT
            if born <= wake.time and wake.asleep_since <= died  # its id may have been another's
        ]
        found.sort(key=lambda each: each[0].time - each[0].asleep_since, reverse=True)
        return sorted(found[:MOST_MARKERS], key=lambda each: each[0].asleep_since)
