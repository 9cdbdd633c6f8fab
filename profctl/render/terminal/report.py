"""A report as lines of text: by default one screen, which leads with what matters most."""

from collections.abc import Iterator, Sequence

from profctl.analysis import caveats
from profctl.analysis.results import Report
from profctl.profile.model import Caveat
from profctl.render.terminal import (
    activity,
    allocations,
    findings,
    glean,
    interactions,
    overview,
    page_loads,
    page_time,
)
from profctl.render.terminal.layout import Layout, paragraphs
from profctl.render.terminal.parts import Invocation, Part, fitted, in_order
from profctl.text import plural, printable

SCREEN_LINES = 40
_MOST_CAVEATS = 2
_FOOT_LINES = 3  # an empty one, what was left out, and the command that shows it

# Each gives the `Part`s of one subject. Parts that matter equally keep this order.
_SUBJECTS = (
    glean.parts,
    interactions.parts,
    page_loads.parts,
    allocations.parts,
    page_time.parts,
    findings.parts,
    overview.parts,
    activity.parts,
)


def lines(
    report: Report, layout: Layout, limit: int | None, invocation: Invocation, is_brief: bool
) -> Iterator[str]:
    """Unless it is brief, it has every part and every caveat."""
    if trees := overview.trees(report, layout, limit):
        yield from head(report, layout)
        yield from paragraphs(trees)
        return
    parts = in_order(part for subject in _SUBJECTS for part in subject(report, layout, invocation))
    if is_brief:
        yield from _one_screen(report, parts, layout, invocation)
    else:
        yield from head(report, layout)
        yield from paragraphs(part.lines(limit) for part in parts)


def head(report: Report, layout: Layout) -> Iterator[str]:
    yield from _caveat_lines(report.caveats, layout)
    if report.caveats:
        yield ""
    yield _summary(report, layout)


def _one_screen(
    report: Report, parts: list[Part], layout: Layout, invocation: Invocation
) -> Iterator[str]:
    """That data is missing is said first, since it may change the answer. Other caveats follow."""
    chosen = caveats.gravest_first(report.caveats)[:_MOST_CAVEATS]
    above = list(_caveat_lines([c for c in chosen if caveats.is_partial(c)], layout))
    below = list(_caveat_lines([c for c in chosen if not caveats.is_partial(c)], layout))
    room = SCREEN_LINES - len(above) - 1 - len(below) - _FOOT_LINES
    shown = fitted(parts, room, layout)
    left_out = [part.name for part in parts if part not in shown]
    if hidden := len(report.caveats) - len(chosen):
        left_out.insert(0, plural(hidden, "caveat"))
    yield from above
    yield _summary(report, layout)
    yield from paragraphs(shown.values())
    if below or left_out:
        yield ""
    yield from below
    if left_out:
        yield _left_out(left_out, layout)
        yield invocation.more(layout, "report", {"--limit": ["10"]})


def _left_out(names: list[str], layout: Layout) -> str:
    """As many of them as fit in one line."""
    line = f"Not shown: {', '.join(names)}."
    while len(line) > layout.width:
        names = names[:-1]
        line = f"Not shown: {', '.join(names)} and more."
    return line


def _caveat_lines(shown: Sequence[Caveat], layout: Layout) -> Iterator[str]:
    for caveat in shown:
        first, *rest = layout.wrap(caveat.text, margin=2)
        yield f"! {first}"
        yield from (f"  {line}" for line in rest)


def _summary(report: Report, layout: Layout) -> str:
    processes = len({thread.pid for thread in report.threads})
    parts = (
        f"{report.start_ms / 1000:.2f} s to {report.end_ms / 1000:.2f} s",
        f"{plural(len(report.threads), 'thread')} in {plural(processes, 'process')}",
        f"{report.interval_ms:g} ms interval",
    )
    rest = ", ".join(parts)
    product = layout.cut(printable(report.product), max(10, layout.width - len(rest) - 2))
    return layout.cut(", ".join(filter(None, (product, rest))), layout.width)
