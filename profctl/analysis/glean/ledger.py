"""From a profile to Glean's ledger."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import median
from typing import Literal

from profctl.analysis.glean.batches import Batch, Meter, Usage, busy_spans, find_batches
from profctl.analysis.glean.calls import Call, Subject
from profctl.analysis.glean.charges import Accountant, Charges
from profctl.analysis.glean.holdups import Holdups
from profctl.analysis.glean.results import (
    GleanCharge,
    GleanLedger,
    GleanPhase,
    GleanQueue,
    GleanRest,
    GleanThreads,
)
from profctl.profile.causes import WaitKind
from profctl.profile.model import Thread
from profctl.profile.probes import find_probes
from profctl.profile.samples import ALL_TIME, State, Window
from profctl.profile.view import ProfileView
from profctl.settings.probes import built_in_probes

_PREFIX = "glean."
_DISPATCHER, _INIT, _SHUTDOWN = "glean.dispatcher", "glean.init", "glean.shutdown"
_QUIT_PROBE = "quit-application"
_PATIENCE_MS = 100  # a dispatcher that has started takes up a call sooner than this

PhaseName = Literal["waiting_for_init", "init", "steady", "shutdown"]


def build(
    profile: ProfileView, calls_on: Callable[[Thread], list[Call]], limit: int | None
) -> GleanLedger | None:
    """None unless one of Glean's threads is among the chosen ones.

    Only the first process counts: Firefox's crash reporter is a child with a Glean of its own.
    """
    pid = profile.processes[0].pid if profile.processes else None
    chosen = (each for each in profile.threads if each.pid == pid)
    if pid is None or profile.during is not None or not any(map(_is_gleans, chosen)):
        return None
    threads = [each for each in (*profile.threads, *profile.unchosen) if each.pid == pid]
    calls = sorted(call for thread in threads for call in calls_on(thread))
    return _Ledger(profile, threads, calls).result(pid, limit)


def _is_gleans(thread: Thread) -> bool:
    return thread.name.startswith(_PREFIX)


class _Ledger:
    def __init__(self, profile: ProfileView, threads: list[Thread], calls: list[Call]) -> None:
        self._profile, self._calls = profile, calls
        self._window = profile.between or ALL_TIME
        self._others = [each for each in threads if not _is_gleans(each)]
        self._meters = [Meter(each) for each in threads if _is_gleans(each)]
        self._init = next((meter.life for meter in self._named(_INIT)), None)
        # A thread has its creator's name until it sets its own, so there may seem to be several.
        dispatchers = self._named(_DISPATCHER)
        self._dispatcher = max(dispatchers, key=lambda each: each.life.duration, default=None)
        self._batches: list[Batch] = []
        if self._dispatcher and self._dispatcher.has_exact_times:
            self._batches = find_batches(self._dispatcher, calls, self._init)

    def result(self, pid: int, limit: int | None) -> GleanLedger:
        charges = self._charges()
        counts = Counter(call.subject for call in self._calls if self._is_shown(call.time))
        rows = {
            subject: GleanCharge(subject.name, counts[subject], *self._figures(usage))
            for subject, usage in _costliest_first(counts, charges.charged)
        }
        rest = [
            GleanRest(reason, *self._figures(usage), _names(charges.candidates[reason]))
            for reason, usage in sorted(charges.rest.items(), key=lambda each: -each[1].cpu_ms)
        ]
        busy = {m: busy_spans(m) if m.has_exact_times else [m.life] for m in self._meters}
        holdups = Holdups(self._profile, busy)
        held_up = [each for thread in self._others for each in holdups.of(thread)]
        started = self._has_started()
        return GleanLedger(
            pid=pid,
            started=started,
            calls=counts.total(),
            threads=self._threads(),
            metrics=[row for subject, row in rows.items() if not subject.is_ping][:limit],
            pings=[row for subject, row in rows.items() if subject.is_ping][:limit],
            unattributed=rest,
            unexplained_wait_ms=round(self._unseen_wait_ms(), 3),
            phases=self._phases(started),
            queue=self._queue() if started else None,
            held_up=sorted(held_up, key=lambda each: -each.duration_ms)[:limit],
            held_up_count=len(held_up),
            held_up_ms=round(sum(each.duration_ms for each in held_up), 3),
        )

    def _named(self, name: str) -> list[Meter]:
        return [meter for meter in self._meters if meter.thread.name == name]

    def _is_shown(self, time: float) -> bool:
        return self._window.touches(time, time)

    def _figures(self, usage: Usage) -> tuple[float, float, int | None]:
        counts_bytes = self._dispatcher is not None and self._dispatcher.counts_bytes
        written = round(usage.bytes) if counts_bytes else None
        return round(usage.cpu_ms, 3), round(usage.disk_ms, 3), written

    def _charges(self) -> Charges:
        charges, meter = Charges(), self._dispatcher
        if meter is None:
            return charges
        if not meter.has_exact_times:
            charges.leave("coarse", meter.usage(self._window), Counter())
        accountant = Accountant(self._batches, meter.counts_bytes, meter.counts_write_calls)
        for batch in self._batches:
            if inside := _common(batch.span, self._window):
                share = _shares(meter.usage(inside), meter.usage(batch.span))
                accountant.charge(batch, share, charges)
        return charges

    def _threads(self) -> list[GleanThreads]:
        by_name = defaultdict(list)
        for meter in self._meters:
            if self._window.touches(*meter.life):
                by_name[meter.thread.name].append(meter)
        rows = []
        for name, meters in by_name.items():
            used = sum((meter.usage(self._window) for meter in meters), Usage())
            written = round(used.bytes) if any(meter.counts_bytes for meter in meters) else None
            cpu_ms, disk_ms = round(used.cpu_ms, 3), round(used.disk_ms, 3)
            rows.append(GleanThreads(name, len(meters), cpu_ms, disk_ms, written))
        return sorted(rows, key=lambda row: -row.cpu_ms)

    def _unseen_wait_ms(self) -> float:
        if not (self._dispatcher and self._batches):
            return 0.0
        sleeps = self._dispatcher.sleeps
        unseen = iter([each for each in sleeps if each.cause.kind == WaitKind.UNSEEN])
        total, sleep = 0.0, next(unseen, None)
        for batch in self._batches:
            while sleep and sleep.start < batch.span.end:
                if batch.usage.bytes and not batch.is_backlog and sleep.start >= batch.span.start:
                    total += sleep.span.overlap(self._window)
                sleep = next(unseen, None)
        return total

    def _has_started(self) -> bool | None:
        """Glean's other threads exist only once it has. Until then the dispatcher does no task."""
        meter = self._dispatcher
        if any(each.thread.name != _DISPATCHER for each in self._meters):
            return True
        if meter is None:
            return None
        # The very first call starts the dispatcher's thread, which runs for a moment.
        since, until = meter.life.start + _PATIENCE_MS, meter.life.end - _PATIENCE_MS
        if meter.usage(Window(min(since, meter.life.end), ALL_TIME.end)).cpu_ms > 0:
            return True
        is_ignored = any(since < call.time < until for call in self._calls)
        is_stuck = any(s.state == State.BLOCKED and s.end > since for s in meter.sleeps)
        return False if is_ignored and not is_stuck and meter.has_exact_times else None

    def _phases(self, started: bool | None) -> list[GleanPhase]:
        if started is None:
            return []
        beginnings: dict[PhaseName, float] = {}
        if self._init or not started:
            beginnings["waiting_for_init"] = min(meter.life.start for meter in self._meters)
        if self._init:
            beginnings["init"] = self._init.start
        if started:
            beginnings["steady"] = self._init.end if self._init else ALL_TIME.start
        if started and (quit_time := self._quit_time()) is not None:
            beginnings["shutdown"] = max(quit_time, beginnings["steady"])
        profile, phases = self._profile, []
        ends = [*list(beginnings.values())[1:], ALL_TIME.end]
        for (name, start), end in zip(beginnings.items(), ends, strict=True):
            if (span := _common(Window(start, end), profile.window)) and span.duration:
                phase = GleanPhase(
                    name,
                    start_ms=round(span.start - profile.zero, 3),
                    duration_ms=round(span.duration, 3),
                    calls=sum(span.start < call.time <= span.end for call in self._calls),
                    cpu_ms=round(sum(meter.usage(span).cpu_ms for meter in self._meters), 3),
                )
                phases.append(phase)
        return phases

    def _quit_time(self) -> float | None:
        """Glean's own shutdown is only the end of it: Firefox first submits its last pings."""
        if self._dispatcher and self._dispatcher.thread.died is None:
            return None
        parent = replace(self._profile.processes[0], threads=self._others)
        probes = [each for each in built_in_probes() if each.name == _QUIT_PROBE]
        markers = find_probes(replace(self._profile, processes=[parent]), probes).values()
        starts = [m.start for m in markers] + [m.life.start for m in self._named(_SHUTDOWN)]
        return min(starts, default=None)

    def _queue(self) -> GleanQueue | None:
        """The tasks that were held back until init are left to the phases."""
        waits = [
            (batch.span.end - call.time, call.time)
            for batch in self._batches
            for call in batch.calls
            if self._is_shown(call.time) and not batch.is_backlog
        ]
        if not waits:
            return None
        longest, start = max(waits)
        usual = median(ms for ms, _ in waits)
        start_ms = round(start - self._profile.zero, 3)
        return GleanQueue(len(waits), round(usual, 3), round(longest, 3), start_ms)


def _shares(part: Usage, whole: Usage) -> Usage:
    """Bytes are counted only after a batch, so they are taken to follow its CPU time."""
    cpu = part.cpu_ms / whole.cpu_ms if whole.cpu_ms else 1
    return Usage(cpu, part.disk_ms / whole.disk_ms if whole.disk_ms else cpu, cpu)


def _common(first: Window, second: Window) -> Window | None:
    start, end = max(first.start, second.start), min(first.end, second.end)
    return Window(start, end) if start <= end else None


def _costliest_first(
    calls: Counter[Subject], charged: dict[Subject, Usage]
) -> Iterable[tuple[Subject, Usage]]:
    usages = {subject: charged.get(subject, Usage()) for subject in (*calls, *charged)}
    return sorted(usages.items(), key=lambda e: (-e[1].cpu_ms - e[1].disk_ms, -calls[e[0]]))


def _names(candidates: Counter[Subject]) -> list[str]:
    return [subject.name for subject, _ in candidates.most_common()]
