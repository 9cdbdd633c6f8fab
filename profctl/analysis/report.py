"""From a profile to a report, a few threads at a time."""

from collections.abc import Callable
from functools import cache, partial
from typing import Literal

import numpy as np

from profctl.analysis import caveats, counters, frames, own_work, wakeups
from profctl.analysis.cut_short import cut_short
from profctl.analysis.findings import Cost
from profctl.analysis.glean import ledger
from profctl.analysis.glean.calls import calls_on
from profctl.analysis.markers import costs, requests
from profctl.analysis.markers.longest import LongMarkers, is_of_interest
from profctl.analysis.results import Report, ThreadReport
from profctl.analysis.stalls import finding as stalls
from profctl.analysis.time import functions, waits
from profctl.analysis.time.activity import Activities
from profctl.analysis.time.call_tree import call_tree
from profctl.analysis.time.forest import Forest
from profctl.analysis.time.sums import Sums, by_function
from profctl.analysis.time.tally import CPU_MS, MS, Tally, tally_threads
from profctl.analysis.web import page_thread
from profctl.analysis.web.visits import Visits
from profctl.profile.kernel_record import Counts
from profctl.profile.marker_text import is_request
from profctl.profile.model import Marker, Profile, Thread
from profctl.profile.samples import ACTIVE, ALL_TIME, State
from profctl.profile.view import ProfileView
from profctl.settings.threads import known_threads

TreeKind = Literal["top-down", "inverted"]

LEAST_TREE_SHARE = 0.01
_STATE_NAMES = [state.name.lower() for state in State]


def build(
    profile: Profile,
    limit: int | None,
    tree: TreeKind | None = None,
    stall_limit: int | None = None,
    by_cpu: bool = False,
    with_findings: bool = True,
    shown: Callable[[list[ThreadReport]], list[ThreadReport]] | None = None,
) -> Report:
    """`limit` bounds each list but that of the threads, and None also gives whole trees.

    With `by_cpu`, the lists of functions have CPU time, unless the view counts waits too.
    Without findings, which is much quicker, it has only the caveats, and the threads with their own
    functions and trees.
    `shown` picks the threads that get their own functions and tree, from the busiest first.
    """
    profile = ProfileView.of(profile)
    by_cpu = by_cpu and profile.counted == ACTIVE
    threads = profile.threads
    hot, self_time = functions.HotFunctions(), functions.SelfTime()
    by_thread: dict[Thread, ThreadReport] = {}
    spacings: list[tuple[float, int]] = []
    # The profiler's own threads count only when they are all that was asked for.
    set_aside = set(known_threads().profiler)
    if all(thread.name in set_aside for thread in threads):
        set_aside = set()
    glean_calls = cache(calls_on)
    activities, findings = (
        Activities(profile, glean_calls, limit),
        _MarkerFindings(profile, limit, stall_limit or limit),
    )

    describe = partial(_add_functions, by_thread, limit, tree)
    for batch in tally_threads(profile, threads):
        for tally in batch:
            thread = tally.thread
            report = by_thread[thread] = _thread(thread, tally, profile.is_whole)
            if with_findings:
                findings.add(thread, tally)
                report.activity = activities.of(tally) if thread.engine else None
                report.waits = waits.summarize(tally, limit)
            if tally.rows.spacing:
                spacings.append((tally.rows.spacing, tally.samples))
        if counted := [t for t in batch if t.has_weight and t.thread.name not in set_aside]:
            forest, weights = _weighed(profile, counted, by_cpu)
            self_time.add(forest, weights[MS])
            if with_findings:
                sums = by_function(forest, weights)
                hot.add(sums, counted)
                if not shown:
                    describe(counted, sums)
    sums, counted_ms = hot.sums(), self_time.ms
    has_ids = any(process.libraries for process in profile.processes)
    fetched = requests.slowest_first(profile, findings.requests)
    reports = list(by_thread.values())
    reports.sort(key=lambda t: (t.name in set_aside, -(t.cpu_ms or 0), -t.running_ms))
    # A second pass gives their own functions to the threads that the first did not: those that are
    # shown, which is known only once all are sorted, or else those that the first pass skipped.
    if shown:
        shown_ids = set(map(id, shown(reports)))
        undescribed = [thread for thread in threads if id(by_thread[thread]) in shown_ids]
    else:
        undescribed = [each for each in threads if each.name in set_aside or not with_findings]
    for batch in tally_threads(profile, undescribed):
        if counted := [tally for tally in batch if tally.has_weight]:
            describe(counted, by_function(*_weighed(profile, counted, by_cpu)))
    woken = findings.wakeups.most_first()
    worst_frames, dropped_frames = findings.frames.worst_first(limit)
    built = Report(
        product=profile.product,
        start_ms=round(profile.window.start - profile.zero, 3),
        end_ms=round(profile.window.end - profile.zero, 3),
        interval_ms=profile.interval_ms,
        counted_ms=round(counted_ms, 3),
        caveats=[
            *caveats.of_recording(profile),
            *filter(None, [cut_short(profile, threads)]),
            *caveats.of_spacing(profile.interval_ms, spacings),
            *caveats.of_load(reports),
            *caveats.of_stackless_time(profile, reports),
            *caveats.of_symbols(self_time.unnamed_by_library, counted_ms, has_ids),
        ],
        threads=reports,
        functions=hot.by_self(sums, limit),
        functions_by_total=hot.by_total(sums, limit),
        unnamed=functions.unnamed_by_caller(sums, limit),
        markers=findings.long.longest(limit),
        stalls=findings.stalls.longest(),
        stall_count=findings.stalls.count,
        stalled_ms=round(findings.stalls.total_ms, 3),
        costs=sorted(findings.costs, key=lambda cost: -cost.total_ms)[:limit],
        requests=requests.first(fetched, limit),
        request_count=len(fetched),
        counters=counters.courses(profile),
        glean=ledger.build(profile, glean_calls, limit) if with_findings else None,
        wakeups=woken[:limit],
        wakeups_per_second=round(sum(each.per_second for each in woken), 2),
        measures_power=wakeups.measures_power(profile),
        frames=worst_frames,
        dropped_frames=dropped_frames,
        by_cpu=by_cpu and any(each.cpu_ms is not None for each in reports),
    )
    findings.visits.fill(built, fetched)
    return built


def _add_functions(
    reports: dict[Thread, ThreadReport],
    limit: int | None,
    tree: TreeKind | None,
    tallies: list[Tally],
    sums: Sums,
) -> None:
    """Gives each thread's report its hottest functions, and its tree if one is wanted."""
    for index, tally in enumerate(tallies):
        report = reports[tally.thread]
        report.functions = functions.by_self(sums, index, tally.has_cpu, limit)
        if tree:
            times = {stack: ms for stack, ms in enumerate(tally.weights[MS].tolist()) if ms}
            least = LEAST_TREE_SHARE if limit else 0
            report.tree = list(call_tree(tally.stacks, times, tree == "inverted", least))


def _weighed(profile: Profile, tallies: list[Tally], by_cpu: bool) -> tuple[Forest, np.ndarray]:
    """With `by_cpu`, CPU time is taken for their time, and profctl's own work is left out."""
    forest = Forest([tally.stacks for tally in tallies])
    weights = np.concatenate([tally.weights for tally in tallies], axis=1)
    if by_cpu:
        has_cpu = forest.by_stack([tally.has_cpu for tally in tallies])
        weights[MS] = np.where(has_cpu, weights[CPU_MS], weights[MS])
        is_own = np.concatenate([own_work.stacks(profile, tally.thread) for tally in tallies])
        weights[:, is_own | (weights[MS] == 0)] = 0
    return forest, weights


class _MarkerFindings:
    """All that markers tell, from one pass over them."""

    def __init__(self, profile: ProfileView, limit: int | None, stall_limit: int | None) -> None:
        self._profile, self._limit = profile, limit
        self.long, self.stalls = LongMarkers(profile), stalls.Stalls(profile, stall_limit)
        self.costs, self.requests = list[Cost](), list[Marker]()
        self.visits = Visits(profile, limit)
        self.wakeups, self.frames = wakeups.WakeUps(profile), frames.Frames(profile)
        # Very many markers share a few names.
        self._is_of_frames, self._is_of_interest = cache(frames.is_wanted), cache(is_of_interest)

    def add(self, thread: Thread, tally: Tally) -> None:
        samples, of_pages = tally.rows, []
        profile, pieces, events = self._profile, [], []
        of_wakeups, of_frames = [], []
        for marker in profile.markers(thread, _is_read):
            if marker.name in wakeups.MARKERS:
                of_wakeups.append(marker)
            if self._is_of_frames(marker.name):
                of_frames.append(marker)
            if not self._is_of_interest(marker.name, marker.is_interval):
                continue
            if marker.category == "Network" and is_request(marker.name):
                self.requests.append(marker)
                continue
            self.long.add(marker)
            if marker.name in costs.MARKERS:
                pieces.append(marker)
            if stalls.is_sign(marker):
                events.append(marker)
            if marker.name in page_thread.MARKERS:
                of_pages.append(marker)
        self.visits.add(thread, tally, of_pages)
        self.wakeups.add(thread, tally.cpu_ms if tally.has_cpu else None, of_wakeups)
        self.frames.add(thread, samples, of_frames)
        if pieces:
            self.costs += costs.of_thread(profile, thread, samples, pieces, self._limit)
        if thread.is_main:
            self.stalls.add(
                thread, samples if profile.is_whole else thread.samples(ALL_TIME), events
            )


def _is_read(name: str, is_interval: bool) -> bool:
    return is_of_interest(name, is_interval) or name in wakeups.MARKERS or frames.is_wanted(name)


def _thread(thread: Thread, tally: Tally, is_whole: bool) -> ThreadReport:
    counts = thread.source.counts() if is_whole else Counts()
    states = dict(zip(_STATE_NAMES, _rounded(tally.states_ms), strict=True))
    return ThreadReport(
        name=thread.name,
        pid=thread.pid,
        tid=thread.tid,
        process=thread.process.label,
        site=thread.process.site,
        script=thread.worker_script,
        source=thread.recorder,
        samples=tally.samples,
        cpu_ms=round(tally.cpu_ms, 3) if tally.has_cpu else None,
        running_ms=round(tally.active_ms, 3),
        waiting_ms=round(tally.waiting_ms, 3),
        span_ms=round(sum(states.values()), 3),
        states_ms=states,
        counted_ms=round(float(tally.weights[MS].sum()), 3),
        stackless_ms={label.name: round(ms, 3) for label, ms in tally.stackless.items()},
        timeline_ms=_rounded(tally.timeline_ms),
        bytes_read=counts.bytes_read,
        bytes_written=counts.bytes_written,
        bytes_exact=counts.bytes_read is not None and thread.died is None,
    )


def _rounded(times: list[float]) -> list[float]:
    """Most of a short thread's are zero, and rounding is slow."""
    return [round(ms, 3) if ms else 0.0 for ms in times]
