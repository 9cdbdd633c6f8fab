"""The findings about pages in words, for the terminal and for the page."""

from collections.abc import Iterator

from profctl.analysis.findings import Stall
from profctl.analysis.results import Report
from profctl.analysis.web.results import HoldUp, Interaction, PageLoad, PageTime, ScriptTime
from profctl.profile.samples import STALL_MS, Window
from profctl.render import words
from profctl.render.terminal.layout import duration

_MILESTONES = {"fcp": "FCP", "lcp": "LCP", "load": "load"}
KINDS = {"script": "Script", "wasm": "Wasm", "style": "Style", "layout": "Layout", "paint": "Paint"}
KINDS |= {"gc": "GC", "other": "Other"}
_MOST_PACKAGES = 3


def milestone(ms: float | None) -> str:
    return "?" if ms is None else duration(ms)


def milestones(load: PageLoad) -> list[str]:
    times = (load.fcp_ms, load.lcp_ms, load.load_ms)
    return [f"{name} {milestone(ms)}" for name, ms in zip(_MILESTONES.values(), times, strict=True)]


def largest_element(load: PageLoad) -> Iterator[str]:
    if load.lcp_element:
        yield f"LCP is {load.lcp_element}"


def hold_up(found: HoldUp) -> str:
    if found.url:
        what = found.url.partition("://")[2] or found.url
    else:
        what = words.function(found.function, found.origin) if found.function else "a long task"
    return f"{_MILESTONES[found.milestone]} waited {duration(found.duration_ms)} for {what}"


def interaction(found: Interaction) -> str:
    return f"{found.event} on {found.target}" if found.target else found.event


def interaction_parts(found: Interaction) -> list[tuple[str, float, str]]:
    """In order of time: the name of each, its length, and the function that it is blamed on."""
    parts = (
        ("input delay", found.input_delay_ms, found.delay_function, found.delay_origin),
        ("handler", found.handler_ms, found.function, found.origin),
        ("rendering", found.rendering_ms, found.rendering_function, found.rendering_origin),
    )
    return [
        (part, ms, words.function(name, origin) if name else "") for part, ms, name, origin in parts
    ]


def interaction_causes(found: Interaction) -> Iterator[str]:
    """For the parts that have a fifth of its time or more, the longest first."""
    for part, ms, function in sorted(interaction_parts(found), key=lambda each: -each[1]):
        if function and ms >= found.duration_ms / 5:
            yield f"{part}: {function}"


def is_in_an_interaction(stall: Stall, interactions: list[Interaction]) -> bool:
    """Whether an interaction's row covers most of it, and so says what its own would."""
    span = Window(stall.start_ms, stall.start_ms + stall.duration_ms)
    return not stall.waiting_for and any(
        span.overlap(Window(each.start_ms, each.start_ms + each.duration_ms)) > span.duration / 2
        for each in interactions
        if (each.pid, each.tid) == (stall.pid, stall.tid)
    )


def notable_times(report: Report) -> list[PageTime]:
    return [t for t in report.page_times if t.total_ms - t.kinds_ms["other"] >= STALL_MS]


def kinds(time: PageTime) -> str:
    spent = ((name, time.kinds_ms[kind]) for kind, name in KINDS.items())
    return ", ".join(f"{name} {duration(ms)}" for name, ms in spent if ms)


def packages(time: PageTime) -> Iterator[str]:
    if first := list(time.packages_ms.items())[:_MOST_PACKAGES]:
        yield "packages: " + ", ".join(f"{name} {duration(ms)}" for name, ms in first)


def script_time(found: ScriptTime) -> str:
    return f"{duration(found.ms)} in {words.function(found.name, found.origin)}"


def thread_of(time: PageTime) -> str:
    """A worker's script, or else the site."""
    return words.thread_name(words.process_name(time.process, time.site), time.script)
