"""The rows of `xperf -i TRACE.etl -o DUMP.csv`, a line at a time.

The dump begins with a line for each kind of event that names its columns. It is only roughly CSV:
a command line may hold a lone quote, so no cell is allowed to span lines. It may be
Windows-1252, UTF-8 or UTF-16, depending on what saved it.
"""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import webencodings

from profctl.errors import BadInput

_BEGIN, _END = "beginheader", "endheader"
_START = re.compile(rf'^[ \t"]*{_BEGIN}\b', re.IGNORECASE | re.MULTILINE)
_KIND = re.compile(r'[\ufeff "]*([^,;\t"]*)')
_PROCESS = re.compile(r"(.*?) *\( *(-?\d+)\)")
_AS_CP1252 = "profctl-cp1252"  # how xperf writes the bytes that are not UTF-8
_LONGEST_LINE = 1 << 17
_DUMP_AGAIN = "Dump the trace again with `xperf -i TRACE.etl -o DUMP.csv`, and leave it unedited."


@dataclass
class XperfRow:
    kind: str  # in lower case, like the columns' names
    cells: dict[str, str]
    place: str

    def text(self, column: str) -> str:
        if column not in self.cells:
            raise BadInput(f"{self.place}: this event has no `{column}`.", _DUMP_AGAIN)
        return self.cells[column]

    def number(self, column: str) -> int:
        text = self.text(column)
        try:
            return int(text, 16 if text[:2].lower() == "0x" else 10)
        except ValueError:
            raise self._unreadable(column, "a whole number") from None

    @property
    def time_ms(self) -> float:
        return self.number("timestamp") / 1000

    def process(self) -> tuple[str, int]:
        if match := _PROCESS.fullmatch(self.text("processname(pid)")):
            return match[1].strip('"').lower(), int(match[2])
        raise self._unreadable("processname(pid)", "a name and a PID")

    def _unreadable(self, column: str, wanted: str) -> BadInput:
        cause = f"{self.place}: `{column}` is '{self.cells[column][:40]}', not {wanted}."
        return BadInput(cause, _DUMP_AGAIN)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_CP1252, _as_cp1252)


def _head(path: Path) -> tuple[str, webencodings.Encoding]:
    with path.open("rb") as file:
        return webencodings.decode(file.read(1 << 14), "utf-8")


def is_dump(path: Path) -> bool:
    """A pipe is never one: it could not be read a second time."""
    return path.is_file() and bool(_START.search(_head(path)[0].replace("\r", "\n")))


class XperfDump:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary = ""  # the line on the system and on what was lost
        self.is_cut_short = False

    def rows(self, is_wanted: Callable[[str], bool]) -> Iterator[XperfRow]:
        """Those of the wanted kinds. Of the others, only the first cell is parsed."""
        lines = self._lines()
        columns, delimiter = self._header(lines)
        wanted: dict[str, str | None] = {}
        for number, line in lines:
            written = line.partition(delimiter)[0]
            if written not in wanted:
                kind = _kind(written)
                if kind.startswith("os version"):
                    self.summary = line
                wanted[written] = kind if is_wanted(kind) else None
            if (found := wanted[written]) is None:
                continue
            place = f"{self.path}, line {number}"
            if found not in columns:
                raise BadInput(f"{place}: the header has no line for this event.", _DUMP_AGAIN)
            cells = _cells(line, delimiter)
            if not line.endswith("\n") and len(line) < _LONGEST_LINE:
                self.is_cut_short = len(cells) < len(columns[found]) or line.count('"') % 2 == 1
            if not self.is_cut_short:
                yield XperfRow(found, dict(zip(columns[found], cells, strict=False)), place)

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.path.open(encoding=_head(self.path)[1].name, errors=_AS_CP1252) as text:
            yield from enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1)

    def _header(self, lines: Iterator[tuple[int, str]]) -> tuple[dict[str, list[str]], str]:
        for _, line in lines:
            if _kind(line) == _BEGIN:
                break
        columns: dict[str, list[str]] = {}
        delimiter = ","
        for _, line in lines:
            if (kind := _kind(line)) == _END:
                return columns, delimiter
            if kind and (separator := re.search("[,;\t]", line)):
                delimiter = separator[0]  # a spreadsheet may have saved it with its own
                names = ["".join(cell.lower().split()) for cell in _cells(line, delimiter)]
                columns[kind] = names[: max(i for i, name in enumerate(names) if name) + 1]
        raise BadInput(f"{self.path} is truncated: its header has no end.", _DUMP_AGAIN)


def _kind(line: str) -> str:
    match = _KIND.match(line)
    return match[1].strip().lower() if match else ""


def _cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line.rstrip("\n\x1a")], delimiter=delimiter, skipinitialspace=True)
    cells: list[str] = []
    for cell in next(reader):
        # A spreadsheet keeps a quote that follows a space as text, and splits what is inside.
        if cells and cells[-1].startswith('"') and cells[-1].count('"') % 2:
            cells[-1] += f",{cell}"
        else:
            cells.append(cell.lstrip())
    return [cell.strip().removeprefix('"').removesuffix('"') for cell in cells]
