"""From a profile to a report, a thread at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from profctl.model.threads import ThreadFilter
from profctl.profile.document import Profile, number
from profctl.profile.functions import ROOT, Function
from profctl.profile.stacks import CallTree
from profctl.profile.tally import Tally
from profctl.profile.track import Track, tracks
from profctl.profile.window import Window
from profctl.report import caveats, waits
from profctl.report.long_markers import LongMarkers
from profctl.report.model import HotFunction, Report, ThreadReport, TreeNode

TreeKind = Literal["top-down", "inverted"]

LEAST_TREE_SHARE = 0.01
_PASSED_ON = 0.9  # a native function that gives this much to one callee is only a way there


def build(
    profile: Profile,
    threads: ThreadFilter,
    window: Window,
    limit: int | None,
    tree: TreeKind | None = None,
    with_waits: bool = False,
) -> Report:
    """`limit` bounds each list of functions, waits and markers, and None also whole trees."""
    found = list(caveats.of_recording(profile, window))
    hot, markers, reports = _HotFunctions(), LongMarkers(), []
    firefox_samples, firefox_ms = 0, 0.0
    for track in tracks(profile, threads, window):
        tally = Tally(track)
        report = _thread(track, tally)
        if tally.waiting:
            report.waits = waits.summarize(track.stacks, tally.waiting)[:limit]
        if weights := tally.weights(with_waits):
            calls = CallTree(track.stacks, weights)
            report.functions = _by_self(hot.add(track, tally, calls), limit)
            if tree:
                report.tree = _tree(calls, tally, tree, LEAST_TREE_SHARE if limit else 0)
        if not track.thread.from_sampler:
            firefox_samples += tally.samples
            firefox_ms += tally.samples * tally.sample_ms
        markers.add(track)
        reports.append(report)
    interval = number(profile.meta.get("interval")) or 1.0
    found += caveats.of_sampling(interval, firefox_ms / (firefox_samples or 1))
    found += caveats.of_symbols(hot.unnamed_ms(), sum(f.self_ms for f in hot.all.values()))
    return Report(
        product=_product(profile),
        start_ms=round(window.start - window.zero, 3),
        end_ms=round(window.end - window.zero, 3),
        interval_ms=interval,
        caveats=found,
        threads=sorted(reports, key=lambda t: -(t.running_ms if t.cpu_ms is None else t.cpu_ms)),
        functions=_by_self(hot.all.values(), limit),
        functions_by_total=hot.by_total(limit),
        markers=markers.top(window, limit),
    )


class _HotFunctions:
    """Sums over threads."""

    def __init__(self) -> None:
        self.all: dict[Function, HotFunction] = {}
        self._passed_on_ms: dict[Function, float] = defaultdict(float)
        self._event_loops = {ROOT}

    def add(self, track: Track, tally: Tally, calls: CallTree) -> list[HotFunction]:
        """Returns this thread's own figures."""
        stacks, sample_ms = track.stacks, tally.sample_ms
        own: dict[Function, int] = defaultdict(int)
        for stack, count in calls.weights.items():
            own[stacks.function(stack)] += int(count)
        totals, passed_on = calls.function_totals()
        for function, samples in passed_on.items():
            self._passed_on_ms[function] += samples * sample_ms
        if tally.waiting:  # what is on the stack of a thread's usual wait is on all its stacks
            usual = max(tally.waiting, key=tally.waiting.__getitem__)
            if stacks.is_idle(usual):
                self._event_loops.update(f for f in stacks.upward(usual) if f.kind != "js")
        here = []
        for function, total in totals.items():
            count = own.get(function, 0)
            if function.kind == "address" and not count:
                continue
            if function not in self.all:
                self.all[function] = HotFunction(*function)
            here.append(HotFunction(*function))
            for figures in (here[-1], self.all[function]):
                figures.self_samples += count
                figures.total_samples += int(total)
                figures.self_ms += count * sample_ms
                figures.total_ms += total * sample_ms
        return here

    def by_total(self, limit: int | None) -> list[HotFunction]:
        """Without the frames that would fill the list and say nothing."""
        telling = [
            figures
            for function, figures in self.all.items()
            if function.kind != "address"
            and function not in self._event_loops
            and self._passed_on_ms.get(function, 0) < _PASSED_ON * figures.total_ms
        ]
        return _rounded(sorted(telling, key=lambda f: (-f.total_ms, f.name))[:limit])

    def unnamed_ms(self) -> dict[str, float]:
        by_library: dict[str, float] = defaultdict(float)
        for function, figures in self.all.items():
            if function.kind == "address" and function.origin:
                by_library[function.origin] += figures.self_ms
        return by_library


def _by_self(functions: Iterable[HotFunction], limit: int | None) -> list[HotFunction]:
    ranked = sorted(functions, key=lambda f: (-f.self_ms, -f.total_ms, f.name))
    return _rounded([function for function in ranked[:limit] if function.self_samples])


def _rounded(functions: list[HotFunction]) -> list[HotFunction]:
    for figures in functions:
        figures.self_ms, figures.total_ms = round(figures.self_ms, 3), round(figures.total_ms, 3)
    return functions


def _thread(track: Track, tally: Tally) -> ThreadReport:
    thread = track.thread
    return ThreadReport(
        name=thread.name,
        pid=thread.pid,
        tid=thread.tid,
        process=track.process.label,
        source="sampler" if thread.from_sampler else "firefox",
        samples=tally.samples,
        cpu_ms=None if tally.cpu_ms is None else round(tally.cpu_ms, 3),
        running_ms=round(sum(tally.running.values()) * tally.sample_ms, 3),
        waiting_ms=round(sum(tally.waiting.values()), 3),
        timeline_ms=[round(ms, 3) for ms in tally.cpu_by_slot],
    )


def _tree(calls: CallTree, tally: Tally, kind: TreeKind, least_share: float) -> list[TreeNode]:
    walk = calls.top_down if kind == "top-down" else calls.bottom_up
    nodes = walk(least_share * sum(calls.weights.values()), named_callers=True)
    return [
        TreeNode(depth, *function, *(round(n * tally.sample_ms, 3) for n in (own, total)))
        for depth, function, own, total in nodes
    ]


def _product(profile: Profile) -> str:
    version = str(profile.meta.get("misc") or "").removeprefix("rv:")
    return f"{profile.meta.get('product') or ''} {version}".strip()
