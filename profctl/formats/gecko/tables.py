"""A thread's tables as typed rows, decoded a piece at a time so that memory stays flat.

A table is `{"schema": {"time": 1, ...}, "data": [[...], ...]}`: the schema says which position of
a row each column has, and that differs between versions. Each class below names the columns that
profctl wants. For each schema, a decoder is built that puts those positions into those attributes.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import chain
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, cast

import msgspec

from profctl.formats.damage import DamagedProfile, damaged
from profctl.formats.gecko.document import GeckoThread
from profctl.profile.samples import State

Index = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
Time = Annotated[float, msgspec.Meta(gt=-1e15, lt=1e15)]

_PIECE = 1 << 17
_FIRST_ROW = 1  # in a list's text, after its bracket
_MAX_COLUMNS = 64
_BETWEEN_ROWS = re.compile(rb"\]\s*,\s*\[")
_USUAL_HEAD = re.compile(rb'{"schema":{[^{}]*},"data":(?=\[)')
_FLAT_ROW = re.compile(rb"\[[^][]*\]")
_NO_TABLE = msgspec.Raw(b'{"schema":{},"data":[]}')
_ANY_ROWS = msgspec.json.Decoder(list[list[Any]])
_STRINGS = msgspec.json.Decoder(list[str])


class TableRow(msgspec.Struct):
    """Declares the columns wanted, by their names in the table's schema, in snake case."""

    table: ClassVar[str]


class SampleRow(TableRow, rename={"cpu": "threadCPUDelta", "delay": "eventDelay"}):
    table = "samples"
    stack: Index | None = None
    time: Time = 0.0
    cpu: Annotated[int, msgspec.Meta(gt=-(1 << 62), lt=1 << 62)] | Time | None = None
    delay: float | None = None


class StateRow(TableRow):
    """profctl's own table: every moment of a thread that its sampler recorded."""

    table = "profctlStates"
    nanoseconds: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)] = 0
    state: Annotated[int, msgspec.Meta(ge=0, le=max(State).value)] = 0
    stack: Index = 0
    count: Index = 0


class StackRow(TableRow):
    table = "stackTable"
    prefix: Index | None = None
    frame: Index = 0


class FrameRow(TableRow):
    table = "frameTable"
    location: Index = 0
    category: Index | None = None
    line: int | None = None
    column: int | None = None


class MarkerRow(TableRow, rename="camel"):
    table = "markers"
    name: Index = 0
    start_time: Time | None = None
    end_time: Time | None = None
    phase: int = 0
    category: Index | None = None
    data: msgspec.Raw = msgspec.Raw(b"null")


R = TypeVar("R", bound=TableRow)


class _TableText(msgspec.Struct):
    schema: dict[str, Annotated[int, msgspec.Meta(ge=0, lt=_MAX_COLUMNS)]]
    data: msgspec.Raw


class Table(NamedTuple):
    """A table whose rows are still text."""

    text: memoryview
    schema: dict[str, int]


def rows(thread: GeckoThread, kind: type[R]) -> Iterator[R]:
    """Each row of one table, with the attributes of `kind`. A missing table has no rows."""
    return chain.from_iterable(batches(thread, kind))


def batches(thread: GeckoThread, kind: type[R]) -> Iterator[list[R]]:
    """The same rows, some thousands at a time."""
    table = opened(thread, kind.table)
    return _batches(thread, kind.table, table.text, decoder_for(kind, table.schema))


def located_batches(
    thread: GeckoThread, kind: type[R], start: int = _FIRST_ROW
) -> Iterator[tuple[int, list[R]]]:
    """Each with its place in the table's text, from which a later call can `start`."""
    text, schema = opened(thread, kind.table)
    try:
        yield from _decoded(text, decoder_for(kind, schema), start)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(thread, kind.table, error) from None


def first_and_last_sample(thread: GeckoThread) -> list[SampleRow]:
    """Without decoding those between; empty if there are none."""
    text, schema = opened(thread, SampleRow.table)
    first = _FLAT_ROW.findall(text[1:1024])[:1]
    last = _FLAT_ROW.findall(text[1:][-1024:])[-1:]
    ends = memoryview(b"[%s]" % b",".join(first + last))
    decoder = decoder_for(SampleRow, schema)
    return list(chain.from_iterable(_batches(thread, SampleRow.table, ends, decoder)))


def opened(thread: GeckoThread, name: str) -> Table:
    """Finding where a table's rows end takes a pass over them, so a large one's is remembered."""
    raw = thread.raw(name) or _NO_TABLE
    known_raw, known = thread.opened_tables.get(name, (None, None))
    if known_raw is raw:
        return cast(Table, known)
    text = memoryview(raw)
    try:
        head = _USUAL_HEAD.match(text)
        if head and not has_quote(text[head.end() :]):  # no other key follows: skip a parse
            table = Table(text[head.end() : -1], _schema_in(head[0]))
        else:
            parts = msgspec.json.decode(text, type=_TableText)
            table = Table(memoryview(parts.data), parts.schema)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(thread, name, error) from None
    if len(text) > _PIECE:
        thread.opened_tables[name] = raw, table
    return table


@lru_cache(64)
def _schema_in(head: bytes) -> dict[str, int]:
    return msgspec.json.decode(head + b"0}", type=_TableText).schema


def _batches(
    thread: GeckoThread, name: str, text: memoryview, decoder: msgspec.json.Decoder[Any]
) -> Iterator[Any]:
    try:
        for _, batch in _decoded(text, decoder, _FIRST_ROW):
            yield batch
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable(thread, name, error) from None


def _unreadable(thread: GeckoThread, name: str, error: Exception) -> DamagedProfile:
    reason = str(error).partition(" - at ")[0]  # the place would count from the piece's start
    return damaged(f"{name} of {thread} cannot be read ({reason})")


def append(thread: GeckoThread, table: str, rows: list[dict[str, Any]]) -> None:
    """Add rows, given by their columns' names. The table may be huge, so they join its text."""
    fields, schema = split(thread, table)
    columns = sorted(schema, key=schema.__getitem__)
    added = msgspec.json.encode([[row.get(column) for column in columns] for row in rows])
    old = memoryview(fields["data"])[:-1]
    comma = b"," if rows and bytes(old[1:64]).strip() else b""
    thread.set(table, fields | {"data": msgspec.Raw(b"".join((old, comma, added[1:])))})


def rewrite(
    thread: GeckoThread, table: str, change: Callable[[list[list[Any]], dict[str, int]], None]
) -> None:
    """Have `change` edit the rows in place, some thousands at a time."""
    if table not in thread.fields:
        return
    fields, _ = split(thread, table)
    pieces = changed_rows(thread, table, change)
    thread.set(table, fields | {"data": msgspec.Raw(b"".join(pieces))})


def changed_rows(
    thread: GeckoThread, table: str, change: Callable[[list[list[Any]], dict[str, int]], None]
) -> Iterator[bytes]:
    """The text of the list of rows after `change`, in pieces. The thread stays as it is."""
    text, schema = opened(thread, table)
    yield b"["
    separator = b""
    for batch in _batches(thread, table, text, _ANY_ROWS):
        change(batch, schema)
        if batch:
            yield separator + msgspec.json.encode(batch)[1:-1]
            separator = b","
    yield b"]"


def split(thread: GeckoThread, table: str) -> tuple[dict[str, msgspec.Raw], dict[str, int]]:
    try:
        members = msgspec.json.decode(thread.raw(table) or b"null", type=dict[str, msgspec.Raw])
        return members, opened(thread, table).schema
    except msgspec.DecodeError as error:
        raise damaged(f"{table} of {thread} cannot be read ({error})") from None


def has_quote(text: memoryview) -> bool:
    if len(text) <= _PIECE:
        return b'"' in bytes(text)
    return any(b'"' in bytes(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))


def strings(thread: GeckoThread) -> list[str]:
    try:
        return _STRINGS.decode(thread.raw("stringTable") or b"[]")
    except msgspec.DecodeError as error:
        raise damaged(f"stringTable of {thread} cannot be read ({error})") from None


def decoder_for(kind: type[TableRow], schema: dict[str, int]) -> msgspec.json.Decoder[Any]:
    return _decoder(kind, tuple(schema.items()))


@cache
def _decoder(
    kind: type[TableRow], schema: tuple[tuple[str, int], ...]
) -> msgspec.json.Decoder[Any]:
    """A decoder for rows whose columns stand in the order that `schema` gives."""
    wanted = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    names = {position: name for name, position in schema}
    order = [names.get(position, "") for position in range(max(names, default=-1) + 1)]
    order += [name for name in wanted if name not in order]  # these get their defaults
    while order[-1] not in wanted:
        order.pop()
    columns: list[Any] = [
        (wanted[name].name, wanted[name].type, wanted[name].default)
        if name in wanted
        else (f"unused{position}", Any, None)
        for position, name in enumerate(order)
    ]
    row = msgspec.defstruct(kind.__name__, columns, array_like=True, gc=False)
    return msgspec.json.Decoder(list[row])  # type: ignore[valid-type]


def _decoded(
    text: memoryview, decoder: msgspec.json.Decoder[Any], start: int
) -> Iterator[tuple[int, Any]]:
    """Cuts a list of rows at a `],[` about every `_PIECE` bytes, and decodes each part."""
    if text[0] != ord("["):
        raise msgspec.DecodeError("its data is not a list")
    size = _PIECE
    while gap := _BETWEEN_ROWS.search(text, start + size):
        try:
            batch = decoder.decode(b"".join((b"[", text[start : gap.start()], b"]]")))
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:  # the gap was inside a row; a cut there never parses
            size = (gap.end() - start) * 5 // 4
            continue
        yield start, batch
        start, size = gap.end() - 1, _PIECE
    yield start, decoder.decode(b"".join((b"[", text[start:])))
