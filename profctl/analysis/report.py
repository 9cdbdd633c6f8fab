"""From a profile to a report, a thread at a time."""

from collections.abc import Callable
from functools import cache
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
from profctl.analysis.time.sums import Sums, by_function
from profctl.analysis.time.tally import CPU_MS, MS, Tally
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
    Without findings, which is much quicker, it has only the caveats, threads, functions and trees.
    `shown` picks the threads that get their own functions and tree, from the busiest first.
    """
    profile = ProfileView.of(profile)
    by_cpu = by_cpu and profile.counted == ACTIVE
    threads = profile.threads
    hot = functions.HotFunctions()
    reports: list[ThreadReport] = []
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
    undescribed: dict[int, Thread] = {}  # by the `id` of its report

    def summed(thread: Thread, tally: Tally) -> Sums:
        return by_function(tally.stacks, _cpu(profile, thread, tally) if by_cpu else tally.weights)

    def describe(report: ThreadReport, tally: Tally, sums: Sums) -> None:
        report.functions = functions.by_self(sums, tally.has_cpu, limit)
        if tree:
            times = {stack: ms for stack, ms in enumerate(tally.weights[MS].tolist()) if ms}
            least = LEAST_TREE_SHARE if limit else 0
            report.tree = list(call_tree(tally.stacks, times, tree == "inverted", least))

    for thread in threads:
        tally = Tally(profile, thread)
        report = _thread(thread, tally, profile.is_whole)
        reports.append(report)
        if with_findings:
            findings.add(thread, tally)
            report.activity = activities.of(thread, tally.rows) if thread.engine else None
            report.waits = waits.summarize(tally, limit)
        if tally.spacing:
            spacings.append((tally.spacing, tally.samples))
        if tally.weights.any():
            sums = summed(thread, tally)
            if thread.name not in set_aside:
                hot.add(sums, tally)
            if shown:
                undescribed[id(report)] = thread
            else:
                describe(report, tally, sums)
    sums = hot.sums()
    counted_ms = float(sums.own[MS].sum())
    has_ids = any(process.libraries for process in profile.processes)
    fetched = requests.slowest_first(profile, findings.requests)
    reports.sort(key=lambda t: (t.name in set_aside, -(t.cpu_ms or 0), -t.running_ms))
    for report in shown(reports) if shown else ():
        if chosen := undescribed.get(id(report)):
            tally = Tally(profile, chosen)
            describe(report, tally, summed(chosen, tally))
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
            *caveats.of_symbols(functions.unnamed_by_library(sums), counted_ms, has_ids),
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


def _cpu(profile: Profile, thread: Thread, tally: Tally) -> np.ndarray:
    """The tally's weights, with CPU time for their time, and without profctl's own work."""
    weights = tally.weights.copy()
    if tally.has_cpu:
        weights[MS] = weights[CPU_MS]
    weights[:, own_work.stacks(profile, thread) | (weights[MS] == 0)] = 0
    return weights


class _MarkerFindings:
    """All that markers tell, from one pass over them."""

    def __init__(self, profile: ProfileView, limit: int | None, stall_limit: int | None) -> None:
        self._profile, self._limit = profile, limit
        self.long, self.stalls = LongMarkers(profile), stalls.Stalls(profile, stall_limit)
        self.costs, self.requests = list[Cost](), list[Marker]()
        self.visits = Visits(profile, limit)
        self.wakeups, self.frames = wakeups.WakeUps(profile), frames.Frames(profile)

    def add(self, thread: Thread, tally: Tally) -> None:
        samples, of_pages = tally.rows, []
        profile, pieces, events = self._profile, [], []
        of_wakeups, of_frames = [], []
        for marker in profile.markers(thread, _is_read):
            if marker.name in wakeups.MARKERS:
                of_wakeups.append(marker)
            if frames.is_wanted(marker.name):
                of_frames.append(marker)
            if not is_of_interest(marker.name, marker.is_interval):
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
    states = {state.name.lower(): round(tally.states_ms[state], 3) for state in State}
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
        stackless_ms={label.name: round(ms, 3) for label, ms in tally.stackless().items()},
        timeline_ms=[round(ms, 3) for ms in tally.timeline_ms],
        bytes_read=counts.bytes_read,
        bytes_written=counts.bytes_written,
        bytes_exact=counts.bytes_read is not None and thread.died is None,
    )
