"""Converts the threads' activity in a spool of version 1, which 0.1.0 and 0.2.0 wrote.

Its runs already have their final CPU time, and it has a chunk's totals where version 2 has the
kernel's counters. So the totals are added up into readings, which the runs then fit as they are.
"""

from collections.abc import Iterator, Mapping

import msgspec

from profctl.formats.old_causes import from_texts
from profctl.formats.spool.records import Activity, Chunk, Job, Stack, ThreadInfo
from profctl.profile.causes import Waker
from profctl.timeline.kernel.facts import Ending, Facts, Reading, Run, Wait, Wake


class OldThread(msgspec.Struct, array_like=True):
    thread: int
    runs: list[Run]
    samples: list[tuple[int, int]]  # time, and index into `stacks`
    waits: list[tuple[int, int]]  # the same, for where it was seen waiting
    queued: int = 0  # its time on the run queue during this chunk
    objects: list[tuple[int, str]] = []  # a time during a wait, and what the wait was for
    wakers: list[tuple[int, str]] = []  # 1 ns after a wait began, and who ended it
    waited_for: list[tuple[int, int, int, str]] = []  # a wait that it ended: span, tid and name
    wakes: int | None = None
    transferred: tuple[int, int] | None = None  # bytes read and written


class OldActivity(msgspec.Struct):
    stacks: list[Stack] = []
    threads: list[OldThread] = []


class Converter:
    def __init__(self, job: Job) -> None:
        self._was_polled = job.engine != "perf"
        self._totals: dict[int, Reading] = {}  # by thread

    def convert(
        self, old: OldActivity, chunk: Chunk, threads: Mapping[int, ThreadInfo]
    ) -> Activity:
        known = [each for each in old.threads if each.thread in threads]
        ended_by = {}  # by the start of a wait: its end, and its waker
        for each in known:
            info = threads[each.thread]
            for start, end, *_ in each.waited_for:
                ended_by[start] = end, Waker(info.name, 0, info.ids[0])
        found = []
        for each in known:
            facts = Facts(each.thread, samples=each.samples, runs=each.runs, wake_count=each.wakes)
            start = max(chunk.start, threads[each.thread].start)
            if self._was_polled and each.thread not in self._totals:  # asleep until its first run
                first = min([start, *(run.start for run in each.runs)])
                facts.runs = [Run(first, first, 0, Ending.SLEPT, 0), *each.runs]
            end = min(chunk.end, threads[each.thread].end or chunk.end)
            facts.readings = self._readings(each, start, end)
            facts.waits = sorted(_waits(each), key=lambda wait: wait.time)
            for time, name in each.wakers:
                woke, waker = ended_by.get(time - 1, (time, Waker(name)))
                facts.wakes.append(Wake(woke, waker, time - 1, woke))
            found.append(facts)
        return Activity(old.stacks, found)

    def _readings(self, old: OldThread, start: int, end: int) -> list[Reading]:
        before = self._totals.get(old.thread) or Reading(start, 0, 0)
        before = msgspec.structs.replace(before, time=start)
        cpu = sum(run.on_cpu for run in old.runs)
        after = Reading(end, before.cpu + cpu, before.queued + old.queued)
        after.bytes_read, after.bytes_written = before.bytes_read, before.bytes_written
        if old.transferred:
            before.bytes_read = before.bytes_read or 0
            before.bytes_written = before.bytes_written or 0
            after.bytes_read = before.bytes_read + old.transferred[0]
            after.bytes_written = before.bytes_written + old.transferred[1]
        self._totals[old.thread] = after
        return [before, after]


def _waits(old: OldThread) -> Iterator[Wait]:
    """A stack and an object of the same moment belong together. 0.1.0 noted no objects."""
    objects = dict(old.objects)
    for time, stack in old.waits:
        cause = from_texts(objects.pop(time, ""))
        yield Wait(time, cause.kind, cause.name, stack=stack)
    for time, text in objects.items():
        cause = from_texts(text)
        yield Wait(time, cause.kind, cause.name)
