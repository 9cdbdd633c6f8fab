"""Fitting other programs' text into a terminal's columns."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size

from profctl.text import printable

_LONGEST = 2000


class Heading(str):
    """A line to show in bold."""


class Layout:
    def __init__(self, width: int, unicode: bool) -> None:
        self.columns = width
        self.width = max(width, 60)  # for text that is cut, which would say nothing in less
        self.unicode = unicode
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
        return _wrapped(printable(text), self.width - margin)

    def table(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], gap: int = 2
    ) -> Iterator[str]:
        """A title that starts with ">" aligns right, and one with "*" is cut when cramped.

        Without any "*", cells wrap and no text is lost. Without titles, there is no heading.
        """
        cut = [index for index, title in enumerate(header) if title.startswith("*")]
        room, longest = (self.width, _LONGEST) if cut else (self.columns, None)
        titles = [title.lstrip(">*") for title in header]
        cells = [titles, *([printable(cell[:longest]) for cell in row] for row in rows)]
        widths = [min(room, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
        for _ in range(sum(widths) + gap * (len(widths) - 1) - room):
            # The first column that is cut holds the name, and keeps twice the others' room.
            widest = max(cut or range(len(widths)), key=lambda i: widths[i] / (1 + (i in cut[:1])))
            widths[widest] = max(4 if cut else 2, widths[widest] - 1)
        for row in cells if any(titles) else cells[1:]:
            pieces = [
                [self.cut(cell, width)] if cut else list(_wrapped(cell, width))
                for cell, width in zip(row, widths, strict=True)
            ]
            for texts in zip_longest(*pieces, fillvalue=""):
                line = (" " * gap).join(map(_padded, texts, widths, header)).rstrip()
                yield Heading(line) if row is titles else line


def _wrapped(text: str, width: int) -> Iterator[str]:
    lines = (
        [text] if cell_len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)
    )
    for line in lines:
        # textwrap takes wide characters for narrow ones.
        yield from [line] if cell_len(line) <= width else chop_cells(line, width)


def _padded(text: str, width: int, title: str) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if title.startswith(">") else text + padding


def duration(ms: float) -> str:
    if ms >= 9999.5:
        return f"{ms / 1000:,.1f} s"
    return f"{ms:,.0f} ms" if ms >= 9.95 or not ms else f"{ms:.{1 if ms >= 0.1 else 2}f} ms"


def share(part: float, whole: float) -> str:
    return "-" if not part else f"{part / whole:.0%}" if part >= whole / 200 else "<1%"


def paragraphs(tables: Iterable[Iterable[str]]) -> Iterator[str]:
    """Each that has more than its heading, after an empty line."""
    for table in map(list, tables):
        if len(table) > 1:
            yield ""
            yield from table
