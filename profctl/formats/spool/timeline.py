"""From a thread's runs, samples and waits to the samples and markers of its track."""

from array import array
from collections import deque

from profctl.formats.spool import runs
from profctl.formats.spool.hosts import LOSS_MARKER, RUN_MARKER, Host
from profctl.formats.spool.records import (
    BLOCKED,
    STILL_RUNNING,
    Loss,
    Run,
    Stack,
    ThreadActivity,
    ThreadInfo,
)
from profctl.formats.spool.summary import Summary
from profctl.formats.spool.tables import Tables

MOST_MARKERS = 20_000  # of one thread
_SAMPLES_ACROSS = 100  # a wait as long as the recording gets this many, not one each interval
_UNSAMPLED_INTERVALS = 100  # this much CPU without a stack gets a sample that says so
_INTERVAL = 1  # a marker's phase
_FIELDS = 5  # of a Run


class Timeline:
    def __init__(self, info: ThreadInfo, host: Host, summary: Summary) -> None:
        self.info = info
        self.tables = Tables(host, info.process)
        self.cpu = 0
        self._host = host
        self._interval = summary.job.interval
        self._stride = max((summary.end - summary.start) // _SAMPLES_ACROSS, 10 * self._interval)
        self._unsampled = _UNSAMPLED_INTERVALS * self._interval if info.sampled else 1
        self._start = self._ran_until = self._sampled_at = max(info.start, summary.start)
        self._sampled_cpu = 0
        self._waiting_since: int | None = None
        self._looks: deque[tuple[int, int]] = deque()  # time, stack
        self._last_look: int | None = None
        self._runs = array("q")

    def add(self, activity: ThreadActivity, stacks: list[Stack]) -> None:
        running = {n: self.tables.stack(stacks[n], False) for n in _distinct(activity.samples)}
        waiting = {n: self.tables.stack(stacks[n], True) for n in _distinct(activity.waits)}
        self._looks += [(time, waiting[number]) for time, number in activity.waits]
        samples = deque(activity.samples)
        for run in activity.runs:
            start, end, cpu, ending, count = run
            if end < self._start or (not count and ending == BLOCKED and self._waiting_since):
                continue
            if start < self._start:  # from before the part that the buffer kept
                start, cpu = self._start, cpu * (end - self._start) // (end - start)
            start = max(start, self._ran_until)
            end = self._ran_until = max(start, end)
            while samples and samples[0][0] < start:  # its switch in was not seen
                self._take(samples, running, self.cpu)
            if self._end_wait(start) and count and not self.info.sampled:
                self._sample(start, self.tables.stack((), False), self.cpu)
            while samples and samples[0][0] <= end:
                share = cpu * max(0, samples[0][0] - start) // max(1, end - start)
                self._take(samples, running, self.cpu + share)
            self.cpu += cpu
            is_due = end - self._sampled_at >= self._interval or ending == BLOCKED
            if self.cpu - self._sampled_cpu >= self._unsampled and is_due:
                self._sample(end, self.tables.stack((), False), self.cpu)
            if ending == BLOCKED:
                self._waiting_since = end
            if count:
                self._mark((start, end, cpu, ending, count))
        while samples:
            self._take(samples, running, self.cpu)
        self._pass_looks(self._waiting_since or self._ran_until)
        self.tables.samples.write(keep=1)

    def lose(self, loss: Loss) -> None:
        span = self._host.ms(max(loss.start, self._start)), self._host.ms(loss.end)
        data = {"type": LOSS_MARKER, "count": loss.samples}
        name = self.tables.string("Lost samples")
        self.tables.markers.add((name, *span, _INTERVAL, self._host.other, data))

    def finish(self, end: int) -> None:
        end = max(self._start, end if self.info.end is None else self.info.end)
        self._end_wait(end)
        rows, unit = self.tables.samples.pending, self._host.cpu_unit
        if rows:  # less than an interval's worth, which must not go missing from the sum
            rows[-1] = (*rows[-1][:3], rows[-1][3] + self.cpu // unit - self._sampled_cpu // unit)
        else:
            self._sample(end, self.tables.stack((), not self.cpu), self.cpu)
        ms, name = self._host.ms, self.tables.string("Running")
        for start, until, cpu, _, count in self._coalesced():
            data = {"type": RUN_MARKER, "cpu": cpu / 1e6} | ({"runs": count} if count > 1 else {})
            self.tables.markers.add((name, ms(start), ms(until), _INTERVAL, self._host.other, data))
        self._runs = array("q")

    def _take(self, samples: deque[tuple[int, int]], stacks: dict[int, int], cpu: int) -> None:
        time, number = samples.popleft()
        if time >= self._start:
            self._sample(time, stacks[number], cpu)

    def _sample(self, time: int, stack: int, cpu: int) -> None:
        unit = self._host.cpu_unit
        time, cpu = max(time, self._sampled_at), max(cpu, self._sampled_cpu)
        used = cpu // unit - self._sampled_cpu // unit
        self.tables.samples.add((stack, self._host.ms(time), 0, used))
        self._sampled_at, self._sampled_cpu = time, cpu

    def _end_wait(self, end: int) -> bool:
        """Give the wait, if there was one, its samples. One that was too short to be looked at
        takes the stack of the next look, as a sample stands for the time before it."""
        since, self._waiting_since = self._waiting_since, None
        if since is None or end - since < self._interval:
            return False
        self._pass_looks(since)
        stack = self._looks[0][1] if self._looks else self._last_look
        if stack is None:
            stack = self.tables.stack((), True)
        for time in (*range(since, end, self._stride), end):
            self._sample(time, stack, self.cpu)
        return True

    def _pass_looks(self, until: int) -> None:
        while self._looks and self._looks[0][0] < until:
            self._last_look = self._looks.popleft()[1]

    def _mark(self, run: Run) -> None:
        kept = self._runs
        if kept and kept[-2] == STILL_RUNNING and kept[-4] == run[0]:  # the same run goes on
            kept[-4], kept[-2] = run[1], run[3]
            kept[-3] += run[2]
            kept[-1] += run[4] - 1
            return
        kept.extend(run)
        if len(kept) >= 2 * MOST_MARKERS * _FIELDS:
            self._runs = array("q", [field for run in self._coalesced() for field in run])

    def _coalesced(self) -> list[Run]:
        fields = iter(self._runs)
        return runs.coalesce(
            list(zip(fields, fields, fields, fields, fields, strict=True)), MOST_MARKERS
        )


def _distinct(stacks: list[tuple[int, int]]) -> dict[int, None]:
    return {number: None for _, number in stacks}
