"""Where the time went, as lines of text: threads, functions, waits, markers and call trees."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from profctl.analysis.results import HotFunction, Report, ThreadReport, TreeNode, UnnamedTime, Wait
from profctl.profile.function_names import short_name, short_origin, source_name, without_arguments
from profctl.profile.marker_text import join_title
from profctl.profile.stacks import ROOT
from profctl.render import wait_words
from profctl.render.terminal.layout import Layout, duration, share
from profctl.render.terminal.parts import (
    BRIEF_ROWS,
    MOST_ROWS,
    OF_ELAPSED_TIME,
    Importance,
    Invocation,
    Part,
)
from profctl.render.terminal.short_lived import SEVERAL, with_short_lived_joined
from profctl.render.words import at_least, hottest, process_name, seconds, thread_name
from profctl.settings.threads import MAIN_THREAD
from profctl.text import printable

_KINDS = {"js": "JS", "native": "native", "label": "label", "address": "native"}
_MOST_INDENT = 24
_ABOVE_ROOTS = -1  # the parent of a tree's outermost functions
_STATES = {
    "running": "Run",
    "runnable": "Ready",
    "blocked": "Block",
    "idle": "Idle",
    "waiting": "Wait",
    "unknown": "?",
}
_RARE_STATES = ("waiting", "unknown")  # these get a column only if a thread has such time


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    def shown(rows: int | None) -> list[ThreadReport]:
        return threads_to_show(report.threads, rows)

    # With `nostacksampling`, no function has a name.
    has_stacks = not all(each.stackless or each.name == ROOT.name for each in report.functions)

    joined = with_short_lived_joined(report)

    def threads(rows: int | None) -> Iterator[str]:
        listed = report.threads if rows is None else joined
        return _threads(replace(report, threads=listed), threads_to_show(listed, rows), layout)

    def by_self(rows: int | None) -> Iterator[str]:
        functions = report.functions[:rows] if has_stacks else []
        return _functions(hottest(report, "self"), functions, report, layout)

    def by_total(rows: int | None) -> Iterator[str]:
        functions = report.functions_by_total[:rows]
        return _functions(hottest(report, "total"), functions, report, layout)

    def blocked(rows: int | None) -> Iterator[str]:
        return _blocked(report, shown(rows and max(rows, MOST_ROWS)), layout, rows)

    doubts: tuple[str, ...] = ("unresolved_symbols",)
    if any(each.stackless for each in report.functions[:BRIEF_ROWS]):
        doubts += ("kernel_time", "unsampled_cpu")
    if not report.by_cpu:  # waiting for a CPU changes nothing in a list of CPU times
        doubts += ("unsampled_runnable", *OF_ELAPSED_TIME)
    yield Part("threads", Importance.OVERVIEW, threads)
    yield Part("functions", Importance.OVERVIEW, by_self, caveats=doubts)
    yield Part("waits", Importance.BACKGROUND, blocked, caveats=("unseen_waits",))
    background: dict[str, Callable[[int | None], Iterator[str]]] = {
        "total times": by_total,
        "unnamed code": lambda rows: _unnamed(report, layout, rows),
        "other waits": lambda rows: _waiting(shown(rows), layout, rows),
        "idle time": lambda rows: _idle(shown(rows), layout, rows),
        "markers": lambda rows: _markers(report, layout, rows),
    }
    for name, write in background.items():
        yield Part(name, Importance.BACKGROUND, write)


def trees(report: Report, layout: Layout, limit: int | None) -> list[Iterator[str]]:
    """With the table of their threads; or nothing, if no thread has a tree."""
    shown = threads_to_show(report.threads, limit)
    found = [_tree(thread, layout) for thread in shown if thread.tree]
    return [_threads(report, shown, layout), *found] if found else []


def threads_to_show(threads: list[ThreadReport], limit: int | None) -> list[ThreadReport]:
    """The busiest, and the sampler's: those were asked for by name, and mostly sleep."""
    if limit is None or len(threads) <= 2 * limit:
        return threads
    sampled = (thread for thread in islice(threads, limit, None) if thread.source != "firefox")
    return [*threads[:limit], *islice(sampled, limit)]


def _has_time(thread: ThreadReport, state: str) -> bool:
    """Whether its share would be shown as 1% or more."""
    return thread.span_ms > 0 and thread.states_ms[state] >= thread.span_ms / 200


def _threads(report: Report, shown: list[ThreadReport], layout: Layout) -> Iterator[str]:
    states = {
        state: title.rjust(4)
        for state, title in _STATES.items()
        if state not in _RARE_STATES or any(_has_time(thread, state) for thread in shown)
    }
    is_crowded = layout.width < 90 and any(state in states for state in _RARE_STATES)
    if layout.width >= 100:
        slots_per_bar = 1
    elif is_crowded:
        slots_per_bar = 4
    else:
        slots_per_bar = 2
    rows = [
        (
            thread_name(thread.name, thread.script) + ("" if thread.source == "firefox" else "*"),
            process_name(thread.process, thread.site),
            "" if thread.tid == SEVERAL else str(thread.tid),
            "?" if thread.cpu_ms is None else duration(thread.cpu_ms),
            " ".join(
                share(thread.states_ms[state], thread.span_ms).rjust(len(title))
                for state, title in states.items()
            ),
            layout.sparkline(_sums_of(slots_per_bar, thread.timeline_ms)),
        )
        for thread in shown
    ]
    header = ("*Thread", "*Process", ">TID", ">CPU", " ".join(states.values()), "When")
    yield from layout.table(header, rows)
    legend = "Ready: waits for a CPU. Idle: for work."
    if any(thread.source == "sampler" for thread in shown):
        legend += " *: seen by profctl's sampler."
    elif any(thread.source == "markers" for thread in shown):
        legend += " *: CPU time only, from markers."
    yield legend
    if "waiting" in states:
        yield "Wait: blocked or idle; the recording does not tell which."
    if hidden := len(report.threads) - len(shown):
        cpu = sum(t.cpu_ms or 0 for t in report.threads) - sum(t.cpu_ms or 0 for t in shown)
        used = f" with {duration(cpu)} of CPU" if cpu > 0.005 else ""
        yield f"And {hidden:,} more{used}; see --threads and --limit"


def _sums_of(count: int, values: Sequence[float]) -> list[float]:
    """Of each `count` neighbours."""
    return [sum(values[start : start + count]) for start in range(0, len(values), count)]


def _name(function: HotFunction | TreeNode | UnnamedTime) -> str:
    return short_name(function.name, function.kind)


def _kind(function: HotFunction) -> str:
    if function.stackless:
        return "no stack"
    if function.wasm:
        return "Wasm"
    return "inlined" if function.inlined else _KINDS[function.kind]


def _origin(function: HotFunction | TreeNode | UnnamedTime) -> str:
    """A library, or a file's name and a line."""
    if isinstance(function, HotFunction) and function.file and function.line:
        return f"{source_name(function.file)}:{function.line}"
    return short_origin(function.origin) if function.kind in ("js", "native") else ""


def _functions(
    title: str, functions: Sequence[HotFunction], report: Report, layout: Layout
) -> Iterator[str]:
    rows = [
        (
            duration(function.self_ms),
            share(function.self_ms, report.counted_ms),
            duration(function.total_ms),
            share(function.total_ms, report.counted_ms),
            _name(function),
            _kind(function),
            _origin(function),
        )
        for function in functions
    ]
    return layout.table((">Self", ">", ">Total", ">", f"*{title}", "Kind", "*In"), rows)


def _unnamed(report: Report, layout: Layout, limit: int | None) -> Iterator[str]:
    """Spread over thousands of addresses, that time would rank nowhere."""
    matters = any(caveat.kind == "unresolved_symbols" for caveat in report.caveats)
    rows = [(duration(f.ms), _name(f), _KINDS[f.kind], _origin(f)) for f in report.unnamed[:limit]]
    return layout.table(
        (">Time", "*Unnamed native code below", "Kind", "*In"), rows if matters else []
    )


def _thread_label(name: str, tid: int, threads: list[ThreadReport]) -> str:
    return name if sum(thread.name == name for thread in threads) == 1 else f"{name} tid:{tid}"


def _blocked(
    report: Report, shown: list[ThreadReport], layout: Layout, limit: int | None
) -> Iterator[str]:
    """Of the threads that are shown, and of every main thread."""
    mains = [thread for thread in report.threads if thread.name == MAIN_THREAD]
    threads = mains + [thread for thread in shown if thread.name != MAIN_THREAD]
    return _waits("Blocked in", wait_words.blocked(threads)[:limit], threads, layout)


def _waiting(threads: list[ThreadReport], layout: Layout, limit: int | None) -> Iterator[str]:
    entries = [
        (thread, wait) for thread in threads for wait in wait_words.merged(thread, "waiting")
    ]
    entries.sort(key=lambda entry: -entry[1].ms)
    return _waits("Waiting in", entries[:limit], threads, layout)


def _idle(threads: list[ThreadReport], layout: Layout, limit: int | None) -> Iterator[str]:
    """The sampler's threads come first: those were asked for by name."""
    entries = [(thread, wait) for thread in threads for wait in wait_words.merged(thread, "idle")]
    entries.sort(key=lambda entry: (entry[0].source == "firefox", -entry[1].ms))
    return _waits("Idle in", entries[:limit], threads, layout)


def _waits(
    title: str,
    entries: list[tuple[ThreadReport, Wait]],
    threads: list[ThreadReport],
    layout: Layout,
) -> Iterator[str]:
    has_causes = any(wait.object or wait.woken_by for _, wait in entries)
    rows = [
        (
            *(duration(wait.ms), share(wait.ms, thread.span_ms), without_arguments(wait.caller)),
            wait_words.cause(wait) if has_causes else wait.call,
            _thread_label(thread.name, thread.tid, threads),
        )
        for thread, wait in entries
    ]
    return layout.table(
        (">Time", ">", f"*{title}", "*For" if has_causes else "*Call", "*Thread"), rows
    )


def _markers(report: Report, layout: Layout, limit: int | None) -> Iterator[str]:
    rows = [
        (
            at_least(marker.duration_ms, marker.whole),
            seconds(marker.start_ms),
            join_title(marker.name, marker.detail),
            f"{marker.count:,}",
            _thread_label(marker.thread, marker.tid, report.threads),
        )
        for marker in report.markers[:limit]
    ]
    return layout.table((">Time", ">At", "*Longest markers", ">Count", "*Thread"), rows)


def _tree(thread: ThreadReport, layout: Layout) -> Iterator[str]:
    """Indents only where the tree forks, so that a deep stack fits. A chain reads downwards."""
    nodes = thread.tree or []
    # The nodes come depth first, so a node's parent is the last one seen at the depth above it.
    parents, path = [], [_ABOVE_ROOTS]
    for index, node in enumerate(nodes):
        parents.append(path[node.depth])
        path[node.depth + 1 :] = [index]
    child_counts = Counter(parents)
    whole = thread.counted_ms
    rows, indents = [], {_ABOVE_ROOTS: 0}
    for index, (node, parent) in enumerate(zip(nodes, parents, strict=True)):
        forks = child_counts[parent] > 1 or parent == _ABOVE_ROOTS
        indents[index] = indents[parent] + 1 if forks else indents[parent]
        margin = " " * min(2 * indents[index] - 2, _MOST_INDENT) + ("- " if forks else "  ")
        own = duration(node.self_ms) if node.self_ms else ""
        part = share(node.total_ms, whole)
        rows.append((duration(node.total_ms), part, own, margin + _name(node), _origin(node)))
    title = f"*{thread.name} ({thread.site or thread.process}, tid:{thread.tid})"
    return layout.table((">Total", ">", ">Self", printable(title), "*In"), rows)
