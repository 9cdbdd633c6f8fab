"""A comparison in words and tables, for the terminal, Markdown and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from profctl.analysis.comparison.results import ComparedFigure, Comparison, SideSummary
from profctl.analysis.comparison.verdicts import CHANGED, Change
from profctl.profile.function_names import short_name
from profctl.render.terminal.layout import Heading, Layout, duration
from profctl.text import plural

FIGURES = ("Before", "After", "Change", "±", "%")
_PACED = "  at equal pace"


class Line(NamedTuple):
    figures: list[str]
    verdict: str
    name: str
    origin: str = ""
    kind: str = ""


def headline(result: Comparison) -> str:
    total, time = result.total, "CPU time" if result.time == "cpu" else "wall time"
    share = f" ({_share(total.change_ms, total)})" if total.before_ms else ""
    return (
        f"{result.verdict.capitalize()}: {time} "
        f"went from {duration(total.before_ms)} to {duration(total.after_ms)}{share}."
    )


def explanation(result: Comparison) -> str:
    """Holds nothing from the profiles but numbers."""
    total = result.total
    if total.low_ms is None or total.high_ms is None or total.detectable_ms is None:
        return "With so few runs, any of these differences may be noise."
    low, high = _share(total.low_ms, total), _share(total.high_ms, total)
    least = _share(total.detectable_ms, total).removeprefix("+")
    text = f"The true change is between {low} and {high}; these runs could show {least} or more."
    if partial := len(result.before.partial) + len(result.after.partial):
        text = (
            f"Time may be missing from {plural(partial, 'run')}, so the true change is not known."
        )
    elif result.waits_grew and result.verdict != "slower":
        text = "Waits that may be blocked or idle grew, so the true change is not known."
    elif result.verdict == "same":
        text += f" A change of {result.threshold} is ruled out."
    elif result.verdict == "inconclusive":
        text += f" A change of {result.threshold} is neither shown nor ruled out."
    for verdict in CHANGED:
        if count := sum(row.verdict == verdict for row in (*result.functions, *result.callers)):
            text += f" {plural(count, 'function')} {'is' if count == 1 else 'are'} {verdict}."
    return text


def about(side: SideSummary) -> str:
    uncounted = [f"{len(side.left_out)} left out"] if side.left_out else []
    if side.strays:
        uncounted.append(plural(len(side.strays), "stray"))
    left_out = f" ({', '.join(uncounted)})" if uncounted else ""
    return f"{side.path}, {plural(len(side.runs), 'run')}{left_out} of {side.build}"


def tables(result: Comparison, limit: int | None) -> Iterator[tuple[str, list[Line]]]:
    sections = {
        "Function, self time": result.functions,
        "Caller, total time": result.callers,
        "Thread": result.threads,
        "Marker": result.markers,
        "Delay": [row for row in result.delays if row.before_ms or row.after_ms],
    }
    for title, rows in sections.items():
        shown = rows[:limit]
        found, rest = [line for row in shown for line in _lines(row)], rows[len(shown) :]
        changed = sum(row.verdict in CHANGED for row in rest)
        name = f"{len(rest):,} more" + (f", {changed:,} changed" if changed else "")
        if rest and rows is result.functions:  # so that the table adds up to the total
            old, new = sum(row.before_ms for row in rest), sum(row.after_ms for row in rest)
            found.append(Line([_ms(old), _ms(new), _ms(new - old, "+"), "", ""], "", name))
        elif changed:
            found.append(Line([""] * len(FIGURES), "", name))
        if found:
            yield title, found


def legend(result: Comparison) -> str:
    if result.total.detectable_ms is None:
        return "Times are means of the runs, in ms."
    text = "Times are means of the runs, in ms. A change within ± may be noise."
    if any(row.at_equal_pace for row in (*result.functions, *result.callers)):
        text += " At equal pace, each run is scaled by how fast its other functions ran."
    return text


def lines(result: Comparison, layout: Layout, limit: int | None) -> Iterator[str]:
    def spelled(text: str) -> str:
        return text if layout.unicode else text.replace("±", "+-")

    yield from map(Heading, layout.wrap(headline(result), 0))
    yield from layout.wrap(explanation(result), 0)
    yield ""
    sides = [("Before", about(result.before)), ("After", about(result.after))]
    yield from layout.table(("", ""), sides)
    for title, rows in tables(result, limit):
        yield ""
        header = [*(spelled(f">{each}") for each in FIGURES), "Verdict", f"*{title}", "*In"]
        cells = [(*row.figures, row.verdict, row.name, row.origin) for row in rows]
        columns = [i for i in range(len(header)) if any(row[i] for row in cells)]
        yield from layout.table(
            [header[i] for i in columns], [[row[i] for i in columns] for row in cells], gap=1
        )
    yield ""
    yield from layout.wrap(spelled(legend(result)), 0)


def _lines(row: ComparedFigure) -> Iterator[Line]:
    yield Line(_figures(row), row.verdict, short_name(row.name, row.kind), row.origin, row.kind)
    if row.at_equal_pace:
        yield Line(["", "", *_figures(row.at_equal_pace)[2:]], "", _PACED)


def _figures(row: Change) -> list[str]:
    margin = "" if row.detectable_ms is None else _ms(row.detectable_ms)
    if row.before_ms:
        share = _share(row.change_ms, row, 0)
    elif row.after_ms:
        share = "new"
    else:
        share = ""
    return [_ms(row.before_ms), _ms(row.after_ms), _ms(row.change_ms, "+"), margin, share]


def _ms(ms: float, sign: str = "") -> str:
    digits = 0 if abs(ms) >= 9.95 else 1
    return f"{ms:{sign}z,.{digits}f}" if ms else "0"


def _share(ms: float, row: Change, digits: int = 1) -> str:
    """Of the time before, if there was any."""
    return f"{ms / row.before_ms:+z,.{digits}%}" if row.before_ms else f"{_ms(ms, '+')} ms"
