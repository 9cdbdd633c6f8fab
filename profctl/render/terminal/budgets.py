"""Budgets as lines of text."""

from collections.abc import Iterator, Sequence

from profctl.analysis.budgets import BudgetCheck
from profctl.render.terminal.layout import Layout

_MEASURES = {
    "function": "total time",
    "self": "self time",
    "cpu": "CPU time",
    "marker": "marker's time",
    "thread": "thread's CPU",
    "stall": "longest",
    "page": "slowest",
    None: "",
}


def lines(checks: Sequence[BudgetCheck], layout: Layout) -> Iterator[str]:
    rows = [
        (each.status, exact(each.actual_ms), exact(each.limit_ms), each.name, _MEASURES[each.kind])
        for each in checks
    ]
    yield from layout.table(("Status", ">Time", ">Limit", "*Budget", "Of"), rows)


def exact(ms: float | None) -> str:
    """Not rounded as other times are, or a broken budget could look kept."""
    return "" if ms is None else f"{ms:,.3f}".rstrip("0").rstrip(".") + " ms"
