"""One function's callers, callees and lines, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Call, FunctionDetail
from profctl.profile.function_names import short_name, short_origin, source_name
from profctl.render.terminal.layout import Heading, Layout, duration, paragraphs, share
from profctl.text import printable


def lines(function: FunctionDetail, layout: Layout) -> Iterator[str]:
    yield ""
    title = " @ ".join(filter(None, (short_name(function.name, function.kind), function.origin)))
    yield Heading(layout.cut(printable(title), layout.width))
    yield f"{duration(function.total_ms)} in all, {duration(function.self_ms)} in itself"

    def calls(title: str, found: list[Call]) -> Iterator[str]:
        rows = [
            (
                duration(c.ms),
                share(c.ms, function.total_ms),
                short_name(c.name, c.kind),
                short_origin(c.origin),
            )
            for c in found
        ]
        return layout.table((">Time", ">", f"*{title}", "*In"), rows)

    shorten = short_origin if function.kind == "js" else source_name
    rows = [
        (
            *(duration(each.total_ms), share(each.total_ms, function.total_ms)),
            duration(each.self_ms),
            f"{shorten(each.file or '')}:{each.line}" if each.line else "(no line)",
        )
        for each in function.lines
    ]
    has_lines = any(each.line for each in function.lines)
    by_line = layout.table((">Total", ">", ">Self", "*Line"), rows if has_lines else [])
    tables = (calls("Called by", function.callers), calls("Calls", function.callees), by_line)
    yield from paragraphs(tables)
    if has_lines and function.kind == "js":
        yield "In optimized code, Firefox may name a line before the right one."
    elif not has_lines and function.kind in ("js", "native"):
        why = "the profile has none" if function.kind == "js" else "see `profctl symbolicate`"
        yield from ("", f"No lines are known: {why}.")
