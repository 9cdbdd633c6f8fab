"""From a profile to a report, a thread at a time."""

from typing import Literal

from profctl.analysis import caveats, waits
from profctl.analysis.call_tree import CallTree
from profctl.analysis.functions import HotFunctions
from profctl.analysis.long_markers import LongMarkers
from profctl.analysis.results import Report, ThreadReport, TreeNode
from profctl.analysis.tally import Tally
from profctl.analysis.track import Track, tracks
from profctl.analysis.window import Window
from profctl.formats.gecko.document import Profile, number
from profctl.settings.threads import ThreadFilter

TreeKind = Literal["top-down", "inverted"]

LEAST_TREE_SHARE = 0.01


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
    hot, markers, reports = HotFunctions(), LongMarkers(), []
    firefox_samples, firefox_ms = 0, 0.0
    for track in tracks(profile, threads, window):
        tally = Tally(track)
        report = _thread(track, tally)
        if tally.waiting:
            report.waits = waits.summarize(track.stacks, tally.waiting)[:limit]
        if weights := tally.weights(with_waits):
            calls = CallTree(track.stacks, weights)
            report.functions = hot.add(track, tally, calls, limit)
            if tree:
                report.tree = _tree(calls, tally, tree, LEAST_TREE_SHARE if limit else 0)
        if not track.thread.from_sampler:
            firefox_samples += tally.samples
            firefox_ms += tally.samples * tally.sample_ms
        markers.add(track)
        reports.append(report)
    interval = number(profile.meta.get("interval")) or 1.0
    found += caveats.of_sampling(interval, firefox_ms / (firefox_samples or 1))
    found += caveats.of_load(reports)
    found += caveats.of_symbols(hot.unnamed_by_library(), hot.all_ms)
    return Report(
        product=_product(profile),
        start_ms=round(window.start - window.zero, 3),
        end_ms=round(window.end - window.zero, 3),
        interval_ms=interval,
        caveats=found,
        threads=sorted(reports, key=lambda t: -(t.running_ms if t.cpu_ms is None else t.cpu_ms)),
        functions=hot.by_self(limit),
        functions_by_total=hot.by_total(limit),
        unnamed=hot.unnamed_by_caller(limit),
        markers=markers.top(window, limit),
    )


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
