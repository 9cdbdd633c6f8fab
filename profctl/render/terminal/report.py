"""A report as lines of text: by default one screen, which leads with what matters most."""

from collections.abc import Iterable, Iterator, Sequence

from profctl.analysis import caveats
from profctl.analysis.results import Report
from profctl.profile.model import Caveat
from profctl.render.terminal import (
    activity,
    allocations,
    findings,
    frames,
    glean,
    interactions,
    overview,
    page_loads,
    page_time,
    wakeups,
)
from profctl.render.terminal.layout import Layout, paragraphs
from profctl.render.terminal.parts import Invocation, Part, fitted, in_order
from profctl.text import plural, printable

SCREEN_LINES = 40
_MOST_CAVEATS = 2
_FRAME_LINES = 3  # the summary, and at the end an empty line and what was left out

# Each gives the `Part`s of one subject. Parts that matter equally keep this order.
_SUBJECTS = (
    glean.parts,
    interactions.parts,
    page_loads.parts,
    allocations.parts,
    page_time.parts,
    frames.parts,
    wakeups.parts,
    findings.parts,
    overview.parts,
    activity.parts,
)


def lines(
    report: Report, layout: Layout, limit: int | None, invocation: Invocation, is_brief: bool
) -> Iterator[str]:
    """Unless it is brief, it has every part and every caveat."""
    if trees := overview.trees(report, layout, limit):
        return framed(report, paragraphs(trees), layout, invocation, is_brief)
    parts = [part for subject in _SUBJECTS for part in subject(report, layout, invocation)]
    if is_brief:
        return _one_screen(report, parts, layout, invocation)
    body = paragraphs(part.lines(limit) for part in in_order(parts))
    return framed(report, body, layout, invocation, is_brief)


def framed(
    report: Report, body: Iterable[str], layout: Layout, invocation: Invocation, is_brief: bool
) -> Iterator[str]:
    """A body of any length, with the summary and the caveats."""
    chosen = caveats.gravest_first(report.caveats)[: _MOST_CAVEATS if is_brief else None]
    return _framed(report, body, chosen, [], layout, invocation)


def _one_screen(
    report: Report, parts: list[Part], layout: Layout, invocation: Invocation
) -> Iterator[str]:
    telling = in_order(parts)
    room = SCREEN_LINES - _FRAME_LINES - layout.height([_everything(layout, invocation)])
    # The caveats need room too, so they are chosen for the parts that would fit without them.
    chosen = _about(report.caveats, fitted(telling, room, layout))[:_MOST_CAVEATS]
    shown = fitted(telling, room - len(list(_caveat_lines(chosen, layout))), layout)
    chosen = _about(chosen, shown)
    left_out = [part.name for part in telling if part not in shown]
    return _framed(report, paragraphs(shown.values()), chosen, left_out, layout, invocation)


def _about(found: list[Caveat], shown: Iterable[Part]) -> list[Caveat]:
    """Without those that are only about parts that are not shown."""
    unwanted = {*caveats.OF_PARTS} - {kind for part in shown for kind in part.caveats}
    return caveats.gravest_first([each for each in found if each.kind not in unwanted])


def _framed(
    report: Report,
    body: Iterable[str],
    chosen: list[Caveat],
    left_out: list[str],
    layout: Layout,
    invocation: Invocation,
) -> Iterator[str]:
    """That data is missing is said first, since it may change the answer. Other caveats follow."""
    yield from _caveat_lines([each for each in chosen if caveats.is_partial(each)], layout)
    yield _summary(report, layout)
    yield from layout.continued(body)
    foot = list(_caveat_lines([each for each in chosen if not caveats.is_partial(each)], layout))
    if hidden := [each for each in report.caveats if each not in chosen]:
        partial = sum(map(caveats.is_partial, hidden))
        remark = f" ({partial} about missing data)" if partial else ""
        left_out = [plural(len(hidden), "caveat") + remark, *left_out]
    if left_out:
        foot.append(_left_out(left_out, layout))
        foot.append(_everything(layout, invocation))
    if foot:
        yield from layout.continued(("", *foot))


def _everything(layout: Layout, invocation: Invocation) -> str:
    return invocation.more(layout, "report", {"--limit": ["10"]})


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
