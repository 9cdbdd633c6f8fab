"""One script with its map, and the checks that both are of the build that was recorded.

Nothing in a map says which build it is of, and a wrong one gives wrong names that look right. So
there are two checks. The script must have each recorded function where Firefox saw it. And the
map's entries must not begin inside the script's words, as those of a shifted map do.

Lines and columns count from 1. As in JavaScript, a column counts UTF-16 units.
"""

import re
from collections.abc import Collection
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import urljoin

from profctl.symbols.source_maps import source_names
from profctl.symbols.source_maps.finding import Bundle, Unusable

_NEAR = 120  # columns around a function's start that are read
_LONGEST_OPENING = len("async function* ")  # what stands before an anonymous function's start
_MOST_MISPLACED = 2  # of the entries at the start of one function
_NEWLINE = re.compile("\r\n|[\n\r\u2028\u2029]")
_IDENTIFIER = re.compile(r"[\w$]+")
_FUNCTION_START = re.compile(r"\(|[\w$]+\s*=>|(?:async|class|function)\b")
_DECLARATION = re.compile(r"\bfunction[\s*]+([\w$]+)\s*$")
_INSIDE_A_WORD = re.compile(r"[\w$]{2}")


class Position(NamedTuple):
    line: int
    column: int


class Original(NamedTuple):
    file: str  # a URL
    line: int
    column: int


class SourceMap:
    def __init__(self, bundle: Bundle) -> None:
        from symbolic import SymbolicError
        from symbolic.sourcemap import SourceMapView
        from symbolic.sourcemapcache import SourceMapCache

        text = bundle.script.decode("utf-8-sig", "replace")
        map_text = bundle.map.decode("utf-8-sig", "replace").encode()
        try:
            self._tokens = SourceMapView.from_json_bytes(map_text)
            self._scopes = SourceMapCache.from_bytes(text.encode(), map_text)
        except SymbolicError as error:
            reason = str(error).partition("\n")[0]
            raise Unusable(f"its map is damaged ({reason})") from None
        if not len(self._tokens):
            raise Unusable("its map is empty")
        self._lines = [_units(line) for line in _NEWLINE.split(text)]
        self._first_column = 1
        self._url_of = cache(partial(_source_url, bundle.map_url))

    def check_build(self, functions: Collection[tuple[str, Position]]) -> None:
        """With the name and position that Firefox gave each function."""
        for first_column in (1, 0):  # older versions of Firefox count columns from 0
            self._first_column = first_column
            if all(self._has_function(name, self._own(at)) for name, at in functions):
                break
        else:
            raise Unusable("the script is from another build than the one that was recorded")
        if any(self._misplaced(self._own(at)) > _MOST_MISPLACED for _, at in functions):
            raise Unusable("its map is from another build")

    def _own(self, recorded: Position) -> Position:
        return Position(recorded.line, max(1, recorded.column + 1 - self._first_column))

    def _has_function(self, name: str, position: Position) -> bool:
        if position.line > len(self._lines):
            return False
        if not _IDENTIFIER.fullmatch(name):  # Firefox made it up, so the script does not have it
            return True
        before, after = _cut(self._lines[position.line - 1], position.column)
        declared = _DECLARATION.search(before)
        return bool(_FUNCTION_START.match(after)) and (not declared or declared[1] == name)

    def _misplaced(self, start: Position) -> int:
        """How many of the map's entries after `start` begin inside a word of the script."""
        line = self._lines[start.line - 1]
        columns, column = set(), min(start.column + _NEAR, len(line) // 2)
        while column >= start.column:  # a lookup gives the entry at a column, or the one before
            token = self._tokens.lookup(start.line - 1, column)
            if not token or token.dst_line != start.line - 1:
                break
            columns.add(token.dst_col)
            column = min(column, token.dst_col) - 1
        # Some tools write an entry for every character.
        cuts = (_cut(line, each + 1) for each in columns if each - 1 not in columns)
        return sum(bool(_INSIDE_A_WORD.match(before[-1:] + after[:1])) for before, after in cuts)

    def original(self, position: Position) -> Original | None:
        """None in code that the bundler wrote itself."""
        position = self._own(position)
        token = self._tokens.lookup(position.line - 1, position.column - 1)
        if not token or not token.src or token.dst_line != position.line - 1:
            return None
        return Original(self._url_of(token.src), token.src_line + 1, token.src_col + 1)

    def is_bundlers_own(self, start: Position) -> bool:
        """Whether no entry is at an anonymous function, as with one that wraps a whole bundle."""
        start = self._own(start)
        token = self._tokens.lookup(start.line - 1, start.column - 1)
        if not token or not token.src or token.dst_line != start.line - 1:
            return True
        return self._has_columns(start.line) and start.column - 1 - token.dst_col > _LONGEST_OPENING

    def _has_columns(self, line: int) -> bool:
        last = self._tokens.lookup(line - 1, len(self._lines[line - 1]) // 2)
        return bool(last and last.dst_col)

    def name(self, position: Position) -> str | None:
        """Of the function that starts there. None if the map has only lines, and no columns."""
        if not self._has_columns(position.line):
            return None
        token = self._scopes.lookup(*self._own(position), 0)
        if not token or not token.context_line:
            return source_names.from_scope(token and token.function_name)
        before, after = _cut(_units(token.context_line), token.col)
        return source_names.name_at(before, after, token.function_name)


def _source_url(map_url: str, source: str) -> str:
    """Without spaces, which end a name in a frame's text."""
    path = source.replace("\\", "/").replace(" ", "%20")
    try:
        return urljoin(map_url, path)
    except ValueError:
        return path


def _units(line: str) -> bytes:
    return line.encode("utf-16-le")


def _cut(line: bytes, column: int) -> tuple[str, str]:
    """The text just before a column, and from it on."""
    at = 2 * max(0, column - 1)
    before, after = line[max(0, at - 2 * _NEAR) : at], line[at : at + 2 * _NEAR]
    return before.decode("utf-16-le", "replace"), after.decode("utf-16-le", "replace")
