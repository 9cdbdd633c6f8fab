"""Fitting other programs' text into a terminal's columns."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size

from profctl.text import printable

_TOKEN = re.compile(r"operator(?:\(\)|[<>=-]+)|->|\w+|.", re.DOTALL)
_LONGEST = 2000
_GAP = "  "


class Heading(str):
    """A line to show in bold."""


class Layout:
    def __init__(self, width: int, unicode: bool) -> None:
        self.width = max(width, 60)
        self._bars, self._ellipsis = (" ▁▂▃▄▅▆▇█", "…") if unicode else (" .:-=+*#@", "~")

    def sparkline(self, values: Sequence[float]) -> str:
        """Scaled to its own peak. Only nothing at all is blank."""
        peak, steps = max(values, default=0), len(self._bars) - 2
        return "".join(self._bars[1 + round(v / peak * steps) if v > 0 else 0] for v in values)

    def cut(self, text: str, width: int) -> str:
        """Loses the middle: the end of a name or a path tells the most."""
        if cell_len(text) <= width:
            return text
        head = set_cell_size(text, (width - 1) // 3)
        tail = set_cell_size(text[::-1], width - 1 - cell_len(head))[::-1]
        return head + self._ellipsis + tail

    def wrap(self, text: str, margin: int) -> Iterator[str]:
        width = self.width - margin
        for line in textwrap.wrap(printable(text), width):
            yield from chop_cells(line, width)  # textwrap takes wide characters for narrow

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
        """A header that starts with ">" aligns right, and one with "*" gives way when cramped."""
        titles = [title.lstrip(">*") for title in header]
        cells = [titles, *([printable(cell[:_LONGEST]) for cell in row] for row in rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        flexible = [index for index, title in enumerate(header) if title.startswith("*")]
        widths = [min(width, self.width) for width in widths]
        for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - self.width):
            # The first flexible column holds the name, and keeps twice the others' room.
            widest = max(flexible, key=lambda i: widths[i] / (2 if i == flexible[0] else 1))
            widths[widest] = max(4, widths[widest] - 1)
        for number, row in enumerate(cells):
            fitted = []
            for title, cell, width in zip(header, row, widths, strict=True):
                text = self.cut(cell, width)
                padding = " " * (width - cell_len(text))
                fitted.append(padding + text if title.startswith(">") else text + padding)
            line = _GAP.join(fitted).rstrip()
            yield line if number else Heading(line)


def duration(ms: float) -> str:
    if ms >= 9999.5:
        return f"{ms / 1000:,.1f} s"
    return f"{ms:,.0f} ms" if ms >= 9.95 or not ms else f"{ms:.{1 if ms >= 0.1 else 2}f} ms"


def without_arguments(name: str) -> str:
    """A C++ or Rust name without its parameters and template arguments."""
    kept, depth = "", 0
    for token in _TOKEN.findall(name[:_LONGEST]):
        if token in ("<", "(") and (depth or kept[-1:].isalnum() or kept[-1:] in tuple("_)=")):
            depth += 1
        elif depth:
            depth -= token in (">", ")")
        else:
            kept += token
    return kept.replace(" const", "")
