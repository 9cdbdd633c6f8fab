"""Fitting other programs' text into a terminal's columns.

Widths are counted in cells, since some characters take two. A table first gives each column the
width of its longest text, and then takes one cell at a time from the widest until the table fits.

rich measures and cuts the cells, but its `Table` is not used: that takes 30 ms to import, and 44
times as long for 2,000 rows (0.72 s against 0.016 s, with rich 15), which `--limit 0` often has.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size

from profctl.text import printable, wrapped

_LONGEST = 2000
_GAP = 2
# Up to the next flag that is not inside quotes.
_FLAG_WITH_VALUES = re.compile(r""".(?:'[^']*'|"[^"]*"|(?! --).)*""")


class Heading(str):
    """A line to show in bold."""


class Command(str):
    """A line with a shell command. If it is too long, it goes on after a backslash."""


@dataclass
class _Column:
    title: str
    aligns_right: bool
    may_be_cut: bool
    width: int = 0

    @classmethod
    def parse(cls, spec: str) -> "_Column":
        """From an item of a table's header."""
        return cls(spec.lstrip(">*"), spec.startswith(">"), spec.startswith("*"))

    def padded(self, text: str) -> str:
        padding = " " * (self.width - cell_len(text))
        return padding + text if self.aligns_right else text + padding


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

    def continued(self, lines: Iterable[str]) -> Iterator[str]:
        """With each long command split before a flag, so that it can still be pasted."""
        for line in lines:
            if not isinstance(line, Command) or cell_len(line) <= self.width:
                yield line
                continue
            start, *flags = _FLAG_WITH_VALUES.findall(line)
            for flag in flags:
                if cell_len(f"{start}{flag} \\") > self.width:
                    yield f"{start} \\"
                    start = " " * len("More:")
                start += flag
            yield start

    def height(self, lines: Iterable[str]) -> int:
        """On the screen, where a line that is still too long runs on in the next."""
        return sum(max(1, math.ceil(cell_len(line) / self.width)) for line in self.continued(lines))

    def wrap(self, text: str, margin: int) -> Iterator[str]:
        return _wrapped(printable(text), self.width - margin)

    def table(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], gap: int = _GAP
    ) -> Iterator[str]:
        """A title that starts with ">" aligns right, and one with "*" is cut when cramped.

        Without any "*", cells wrap and no text is lost. Without titles, there is no heading.
        """
        columns, cells = self._fitted(header, rows, gap)
        return self._table_lines(columns, cells, gap)

    def table_with_details(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        details: Iterable[Iterable[str]],
        below_column: int,
    ) -> Iterator[str]:
        """A table that cuts, with each row's `details` on lines of their own below that column."""
        columns, cells = self._fitted(header, rows, _GAP)
        margin = sum(column.width + _GAP for column in columns[:below_column])
        lines = self._table_lines(columns, cells, _GAP)
        yield next(lines)
        for line, texts in zip(lines, details, strict=True):
            yield line
            for text in texts:
                yield " " * margin + self.cut(printable(text), self.width - margin)

    def _fitted(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], gap: int
    ) -> tuple[list[_Column], list[list[str]]]:
        """The columns with their widths, and the rows as they may be printed."""
        columns = [_Column.parse(spec) for spec in header]
        cuttable = [column for column in columns if column.may_be_cut]
        room, longest = (self.width, _LONGEST) if cuttable else (self.columns, None)
        cells = [[printable(cell[:longest]) for cell in row] for row in rows]
        for column, *texts in zip(columns, *cells, strict=True):
            column.width = min(room, max(map(cell_len, (column.title, *texts))))

        def spare_width(column: _Column) -> float:
            """The first column that is cut holds the name, and keeps twice the others' room."""
            return column.width / 2 if cuttable and column is cuttable[0] else column.width

        excess = sum(column.width for column in columns) + gap * (len(columns) - 1) - room
        for _ in range(excess):
            widest = max(cuttable or columns, key=spare_width)
            widest.width = max(4 if cuttable else 2, widest.width - 1)
        return columns, cells

    def _table_lines(
        self, columns: list[_Column], cells: list[list[str]], gap: int
    ) -> Iterator[str]:
        cuts = any(column.may_be_cut for column in columns)

        def row_lines(row: list[str]) -> Iterator[str]:
            pieces = [
                [self.cut(cell, column.width)] if cuts else list(_wrapped(cell, column.width))
                for cell, column in zip(row, columns, strict=True)
            ]
            for texts in zip_longest(*pieces, fillvalue=""):
                yield (" " * gap).join(map(_Column.padded, columns, texts)).rstrip()

        titles = [column.title for column in columns]
        if any(titles):
            yield from map(Heading, row_lines(titles))
        for row in cells:
            yield from row_lines(row)


def _wrapped(text: str, width: int) -> Iterator[str]:
    for line in [text] if cell_len(text) <= width else wrapped(text, width):
        # A word may be wider than its column, and some characters take two cells.
        yield from [line] if cell_len(line) <= width else chop_cells(line, width)


def duration(ms: float) -> str:
    if ms >= 9999.5:
        return f"{ms / 1000:,.1f} s"
    if ms >= 9.95 or ms == 0:
        return f"{ms:,.0f} ms"
    return f"{ms:.1f} ms" if ms >= 0.1 else f"{ms:.2f} ms"


def share(part: float, whole: float) -> str:
    if not part:
        return "-"
    return f"{part / whole:.0%}" if part >= whole / 200 else "<1%"


def paragraphs(tables: Iterable[Iterable[str]]) -> Iterator[str]:
    """Each that has more than its heading, after an empty line."""
    for table in map(list, tables):
        if len(table) > 1:
            yield ""
            yield from table
