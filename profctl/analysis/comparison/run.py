"""One run's figures, which are all that a comparison keeps of its profile."""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from profctl.analysis import caveats
from profctl.analysis.comparison import keys
from profctl.analysis.comparison.bundles import RunScripts
from profctl.analysis.comparison.keys import FigureKey
from profctl.analysis.comparison.setups import Setup
from profctl.analysis.cut_short import cut_short
from profctl.analysis.markers.longest import is_of_interest, is_work
from profctl.analysis.markers.time_inside import time_inside
from profctl.analysis.stalls import finding as stalls
from profctl.analysis.time.forest import Forest, in_batches
from profctl.analysis.time.sums import by_function
from profctl.analysis.web import page_time
from profctl.profile.ancestors import Ancestors
from profctl.profile.model import Caveat, Thread
from profctl.profile.samples import ACTIVE, ALL_TIME, Samples, State, joined
from profctl.profile.stacks import Frame, Stacks
from profctl.profile.view import ProfileView
from profctl.settings.threads import known_threads

Section = Literal["total", "functions", "callers", "threads", "markers", "delays"]
Figure = tuple[Section, FigureKey]

TOTAL: Figure = ("total", FigureKey("total", "total"))
ELAPSED, BLOCKED, STALLED, LONGEST_STALL = (
    FigureKey(name, "delay") for name in ("Elapsed time", "Blocked time", "Stalls", "Longest stall")
)
UNCLEAR_WAITS = FigureKey("Waits, blocked or idle", "delay")  # the state `waiting`
_LEAST_LIBRARY_SHARE = 0.02


@dataclass
class RunFigures:
    setup: Setup
    epoch_ms: float  # when it began
    interval_ms: float
    caveats: list[Caveat]
    is_partial: bool  # some of its time may be missing
    is_scrubbed: bool
    scripts: RunScripts
    pages: set[str]  # their files' names, as a key's origin has them
    is_folded: bool = False  # Firefox's own time counts for the page's script that caused it
    waited: set[FigureKey] = field(default_factory=set)  # functions and threads with UNCLEAR_WAITS
    ms: dict[Figure, float] = field(default_factory=lambda: defaultdict(float))
    stacks: list[tuple[Stacks, np.ndarray]] = field(default_factory=list)  # with the time at each

    def unnamed_shares(self) -> dict[str, float]:
        """For each library that matters, the share of its self time that has no name."""
        named: dict[str, float] = defaultdict(float)
        unnamed: dict[str, float] = defaultdict(float)
        for (section, key), ms in self.ms.items():
            if section == "functions" and key.kind in ("native", "address") and key.origin:
                times = unnamed if key.kind == "address" else named
                times[key.origin] += ms
        least = _LEAST_LIBRARY_SHARE * self.ms[TOTAL]
        totals = {library: named[library] + unnamed[library] for library in {*named, *unnamed}}
        return {library: unnamed[library] / ms for library, ms in totals.items() if ms > least}


def measure(profile: ProfileView, wall: bool, fold: bool = True) -> RunFigures:
    """CPU time; or with `wall`, all the time in which a thread is known to have had work.

    With `fold`, a page's function has the time of the native and built-in code that it calls.
    """
    profilers = known_threads().profiler
    threads = [t for t in profile.threads if t.name not in profilers] or profile.threads
    run = RunFigures(
        Setup.of(profile),
        profile.epoch_ms + profile.zero,
        profile.interval_ms,
        list(caveats.of_recording(profile)),
        bool(caveats.losses(profile)),
        profile.is_scrubbed,
        RunScripts(threads),
        set(map(keys.file_of, profile.pages.values())),
    )
    if caveat := cut_short(profile, threads):
        run.caveats.append(caveat)
        run.is_partial = True
    found = stalls.Stalls(profile, 1)
    for thread in threads:
        samples = profile.samples(thread)
        _add_samples(run, thread, samples, wall, fold)
        spans, events = defaultdict(list), []
        for marker in profile.markers(thread, is_of_interest):
            if is_work(marker):
                spans[keys.of_marker(marker)].append((marker.start, marker.end))
            if stalls.is_sign(marker):
                events.append(marker)
        covered_ms = time_inside(profile, thread)
        for key, some in spans.items():
            run.ms["markers", key] += covered_ms(some)
        if thread.is_main:
            found.add(thread, samples if profile.is_whole else thread.samples(ALL_TIME), events)
    _add_functions(run)
    run.is_partial |= caveats.lacks_unseen_cpu(profile, run.ms[TOTAL])
    during = (profile.during or {}).values()
    parts = [span for edges in during for span in zip(edges[::2], edges[1::2], strict=True)]
    run.ms["delays", ELAPSED] = sum(s.overlap(profile.window) for s in joined(parts or [ALL_TIME]))
    run.ms["delays", STALLED], run.ms["delays", LONGEST_STALL] = found.total_ms, found.longest_ms
    return run


def _add_samples(run: RunFigures, thread: Thread, samples: Samples, wall: bool, fold: bool) -> None:
    if not len(samples):
        return
    length, state = samples.lengths, np.asarray(samples.state)
    counted_at = np.asarray(samples.stack, int)  # the stack that each sample's time counts for
    if fold and page_time.runs_pages(thread):
        counted_at = page_time.folded(thread.stacks, Ancestors(thread.stacks.parent))[counted_at]
        run.is_folded = True
    if wall:
        weight = np.where(np.isin(state, (*ACTIVE, State.BLOCKED)), length, 0)
    elif samples.cpu is None:
        weight = np.where(state == State.RUNNING, length, 0)
        text = "CPU time was not recorded, so the time in which a thread ran stands in for it."
        run.caveats.append(Caveat("estimated_cpu", text))
    else:
        weight = np.asarray(samples.cpu)
    run.ms[TOTAL] += weight.sum()
    run.ms["threads", keys.of_thread(thread)] += weight.sum()
    run.ms["delays", BLOCKED] += length[state == State.BLOCKED].sum()
    if wall and (is_unclear := state == State.WAITING).any():
        run.ms["delays", UNCLEAR_WAITS] += length[is_unclear].sum()
        waited_at = np.unique(counted_at[is_unclear]).tolist()
        tops = (thread.stacks.top(stack).function for stack in waited_at)
        run.waited |= {keys.of_thread(thread), *(FigureKey(*run.scripts.key_of(f)) for f in tops)}
    if not weight.any():
        return
    stacks = copy(thread.stacks)
    stacks.frames = [Frame(run.scripts.key_of(frame.function)) for frame in stacks.frames]
    by_stack = np.bincount(counted_at, weight, len(stacks))
    run.stacks.append((stacks, by_stack))


def _add_functions(run: RunFigures) -> None:
    for batch in in_batches(run.stacks, lambda each: len(each[0])):
        trees, by_stack = zip(*batch, strict=True)
        sums = by_function(Forest(trees), np.concatenate(by_stack)[np.newaxis])
        sections: dict[Section, np.ndarray] = {"functions": sums.own[0], "callers": sums.total[0]}
        for section, times in sections.items():
            for index in np.flatnonzero(times).tolist():
                run.ms[section, FigureKey(*sums.functions[index])] += times[index]
