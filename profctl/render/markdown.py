"""A comparison as GitHub's Markdown. All that came from a profile is set as code, so it is text."""

import re
from collections.abc import Iterator, Sequence

from profctl.analysis.comparison.results import Comparison
from profctl.analysis.comparison.verdicts import CHANGED
from profctl.render import comparison
from profctl.render.page.document import shown


def comparison_lines(
    result: Comparison, warnings: Sequence[str], limit: int | None
) -> Iterator[str]:
    yield from (f"### {comparison.headline(result)}", "", comparison.explanation(result), "")
    yield f"- Before: {_code(comparison.about(result.before), 1000)}"
    yield f"- After: {_code(comparison.about(result.after), 1000)}"
    yield from (f"- **Warning:** {_code(text, 1000)}" for text in warnings)
    for title, rows in comparison.tables(result, limit):
        yield ""
        yield _row(title, "In", *comparison.FIGURES, "Verdict")
        yield _row("---", "---", *["--:"] * len(comparison.FIGURES), "---")
        for figures, verdict, name, origin, _ in rows:
            strong = "**" if verdict in CHANGED else ""
            name = _code(name) if verdict else name
            yield _row(name, _code(origin), *figures, f"{strong}{verdict}{strong}")
    yield from ("", comparison.legend(result))


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _code(text: str, longest: int = 120) -> str:
    """A code span. Its fence must be longer than any run of backticks in the text."""
    text = shown(text, longest).strip()
    if not text:
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text or text.endswith("\\") else ""
    return f"{fence}{padding}{text}{padding}{fence}"
