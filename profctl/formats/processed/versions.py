"""What each version changed, as a step that reads its columns the way they were before it.

The other versions changed nothing that profctl reads. Where a table is, and whether it has `time`
or `timeDeltas`, shows in the file itself.
"""

from collections.abc import Callable

import numpy as np

from profctl.formats.processed.document import Table

OLDEST, NEWEST = 41, 75

FRAME_FLAGS = {"inlineDepth": 1, "address": 2, "lib": 2, "category": 4, "nativeSymbol": 8}
FRAME_FLAGS |= {"line": 16, "column": 32, "originalLocation": 64}
FUNCTION_FLAGS = {"isJS": 1, "relevantForJS": 2, "resource": 4, "source": 8, "lineNumber": 16}
FUNCTION_FLAGS |= {"columnNumber": 32, "originalLocation": 64}

# The columns of the newest version that profctl reads, and those that it knows it can do without.
_STACK_TABLES = {
    "stackTable": ({"frame", "prefixOffset"}, {"category", "subcategory"}),
    "frameTable": (
        {"flags", "func", "address", "lib", "category", "line"},
        {"subcategory", "nativeSymbol", "innerWindowID", "column", "originalLocation"},
    ),
    "funcTable": (
        {"flags", "name", "resource", "source", "lineNumber", "columnNumber"},
        {"originalLocation"},
    ),
    "resourceTable": ({"name", "type"}, {"host"}),
}
_MARKER_COLUMNS = {"name", "data", "startTime", "endTime", "phase", "category"}


def changes_since_newest(shared: Table, threads: list[Table]) -> list[str]:
    """How a later version's tables differ from those of `NEWEST`, as far as profctl uses them.

    In the past, a version that gave a column of the stacks' tables a new meaning also added or
    removed a column there, so either counts. Other tables often gain a column that changes nothing.
    """
    changes: list[str] = []

    def require(table: Table, columns: set[str]) -> None:
        changes.extend(
            f"{table.title} has no `{key}`" for key in sorted(columns) if key not in table
        )

    require(shared, {"stringArray"})
    require(shared.table("sources"), {"filename"})
    for name, (needed, unused) in _STACK_TABLES.items():
        table = shared.table(name)
        require(table, needed)
        unknown = table.fields.keys() - needed - unused - {"length"}
        changes.extend(f"{name} has a new `{key}`" for key in sorted(unknown))
    for thread in threads:
        samples = thread.table("samples")
        require(samples, {"stack", "time" if "time" in samples else "timeDeltas"})
        require(thread.table("markers"), _MARKER_COLUMNS)
    return list(dict.fromkeys(changes))


class Columns:
    """The tables that stacks are made of, as numbers with NaN for none."""

    def __init__(self, tables: Table, shared: Table, version: int) -> None:
        self.shared, self.tables = shared, tables
        self.stacks = _read(tables.table("stackTable"), "frame", "prefix")
        self.frames = _read(
            tables.table("frameTable"), "func", "address", "category", "line", "inlineDepth"
        )
        self.functions = _read(
            tables.table("funcTable"),
            *("name", "isJS", "resource", "fileName", "lineNumber", "columnNumber"),
        )
        self.resources = _read(tables.table("resourceTable"), "name", "type", "lib")
        resource = follow(self.functions["resource"], self.frames["func"])
        self.frames["lib"] = follow(self.resources["lib"], resource)
        self.stacks["own category"] = self.column("stackTable", "category", self.stacks)
        for since, step in _STEPS.items():
            if version >= since:
                step(self)

    def column(self, table: str, key: str, beside: dict[str, np.ndarray]) -> np.ndarray:
        return self.tables.table(table).numbers(key, len(next(iter(beside.values()))))


def follow(column: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """The values at `indexes`; NaN where there is none."""
    is_valid = (indexes >= 0) & (indexes < len(column))
    found: np.ndarray = np.append(column, np.nan)[np.where(is_valid, indexes, -1).astype(int)]
    return found


def _read(table: Table, first: str, *others: str) -> dict[str, np.ndarray]:
    leading = table.numbers(first)
    return {first: leading} | {key: table.numbers(key, len(leading)) for key in others}


def _frame_categories(columns: Columns) -> None:
    """A stack no longer has a category of its own."""
    columns.stacks["own category"][:] = np.nan


def _sources(columns: Columns) -> None:
    """A function's file is a row of a table of sources."""
    source = columns.column("funcTable", "source", columns.functions)
    columns.functions["fileName"] = follow(
        columns.shared.table("sources").numbers("filename"), source
    )


def _prefix_offsets(columns: Columns) -> None:
    """A stack's parent is that many rows earlier."""
    offset = columns.column("stackTable", "prefixOffset", columns.stacks)
    columns.stacks["prefix"] = np.where(offset == 0, np.nan, np.arange(len(offset)) - offset)


def _frame_libraries(columns: Columns) -> None:
    """A frame has a library of its own, not its function's."""
    columns.frames["lib"] = columns.column("frameTable", "lib", columns.frames)


def _frame_flags(columns: Columns) -> None:
    """Flags say whether a frame is inlined, and which of its columns have a value."""
    flags = np.nan_to_num(columns.column("frameTable", "flags", columns.frames)) % 256
    _apply(columns.frames, flags.astype(int), FRAME_FLAGS, "inlineDepth")


def _function_flags(columns: Columns) -> None:
    """The same for functions."""
    flags = np.nan_to_num(columns.column("funcTable", "flags", columns.functions)) % 256
    bits = FUNCTION_FLAGS | {"fileName": FUNCTION_FLAGS["source"]}
    _apply(columns.functions, flags.astype(int), bits, "isJS")


def _apply(
    table: dict[str, np.ndarray], flags: np.ndarray, bits: dict[str, int], flag_only: str
) -> None:
    """Clears each value whose flag is not set. The column `flag_only` is 1 where its flag is."""
    table[flag_only] = np.ones(len(flags))
    for key in table.keys() & bits.keys():
        table[key][(flags & bits[key]) == 0] = np.nan


_STEPS: dict[int, Callable[[Columns], None]] = {
    53: _frame_categories,
    58: _sources,
    66: _prefix_offsets,
    70: _frame_libraries,
    71: _frame_flags,
    75: _function_flags,
}
