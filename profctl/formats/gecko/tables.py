"""A thread's tables as typed rows, decoded a piece at a time so that memory stays flat.

A table is `{"schema": {"time": 1, ...}, "data": [[...], ...]}`: the schema says which position of
a row each column has, and that differs between versions. Each class below names the columns that
profctl wants. For each schema, a decoder is built that puts those positions into those attributes.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from profctl.formats.damage import damaged
from profctl.formats.gecko.document import GeckoThread
from profctl.profile.samples import State

Index = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
Time = Annotated[float, msgspec.Meta(gt=-1e15, lt=1e15)]

_PIECE = 1 << 17
_MAX_COLUMNS = 64
_BETWEEN_ROWS = re.compile(rb"\]\s*,\s*\[")
_USUAL_HEAD = re.compile(rb'{"schema":{[^{}]*},"data":(?=\[)')
_FLAT_ROW = re.compile(rb"\[[^][]*\]")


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


def rows(thread: GeckoThread, kind: type[R]) -> Iterator[R]:
    """Each row of one table, with the attributes of `kind`. A missing table has no rows."""
    return chain.from_iterable(batches(thread, kind))


def batches(thread: GeckoThread, kind: type[R]) -> Iterator[list[R]]:
    """The same rows, some thousands at a time."""
    with opened(thread, kind) as (text, decoder, _):
        yield from _decoded(text, decoder)


def first_and_last_sample(thread: GeckoThread) -> list[SampleRow]:
    """Without decoding those between; empty if there are none."""
    with opened(thread, SampleRow) as (text, decoder, _):
        first = _FLAT_ROW.findall(text[1:1024])[:1]
        last = _FLAT_ROW.findall(text[1:][-1024:])[-1:]
        found: list[SampleRow] = decoder.decode(b"[%s]" % b",".join(first + last))
        return found


@contextmanager
def opened(
    thread: GeckoThread, kind: type[TableRow]
) -> Iterator[tuple[memoryview, msgspec.json.Decoder[Any], dict[str, int]]]:
    """The text of a table's rows, a decoder for lists of them, and the schema."""
    try:
        text = memoryview(thread.raw(kind.table) or b'{"schema":{},"data":[]}')
        head = _USUAL_HEAD.match(text)
        if head and not has_quote(text[head.end() :]):  # no other key follows: skip a parse
            table, data = (
                msgspec.json.decode(head[0] + b"0}", type=_TableText),
                text[head.end() : -1],
            )
        else:
            table = msgspec.json.decode(text, type=_TableText)
            data = memoryview(table.data)
        yield data, _decoder(kind, tuple(table.schema.items())), table.schema
    except (msgspec.DecodeError, RecursionError) as error:
        reason = str(error).partition(" - at ")[0]  # the place would count from the piece's start
        raise damaged(f"{kind.table} of {thread} cannot be read ({reason})") from None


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
    fields, schema = split(thread, table)
    pieces = []
    try:
        for batch in _decoded(memoryview(fields["data"]), msgspec.json.Decoder(list[list[Any]])):
            change(batch, schema)
            if batch:
                pieces.append(msgspec.json.encode(batch)[1:-1])
    except (msgspec.DecodeError, RecursionError) as error:
        raise damaged(f"{table} of {thread} cannot be read ({error})") from None
    thread.set(table, fields | {"data": msgspec.Raw(b"[%s]" % b",".join(pieces))})


def split(thread: GeckoThread, table: str) -> tuple[dict[str, msgspec.Raw], dict[str, int]]:
    try:
        text = thread.raw(table) or b"{}"
        schema = msgspec.json.decode(text, type=_TableText).schema
        return msgspec.json.decode(text, type=dict[str, msgspec.Raw]), schema
    except msgspec.DecodeError as error:
        raise damaged(f"{table} of {thread} cannot be read ({error})") from None


def has_quote(text: memoryview) -> bool:
    return any(b'"' in bytes(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))


def strings(thread: GeckoThread) -> list[str]:
    try:
        return msgspec.json.decode(thread.raw("stringTable") or b"[]", type=list[str])
    except msgspec.DecodeError as error:
        raise damaged(f"stringTable of {thread} cannot be read ({error})") from None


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


def _decoded(text: memoryview, decoder: msgspec.json.Decoder[Any]) -> Iterator[Any]:
    """Cuts a list of rows at a `],[` about every `_PIECE` bytes, and decodes each part."""
    if text[0] != ord("["):
        raise msgspec.DecodeError("its data is not a list")
    start, size = 1, _PIECE
    while gap := _BETWEEN_ROWS.search(text, start + size):
        try:
            batch = decoder.decode(b"".join((b"[", text[start : gap.start()], b"]]")))
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:  # the gap was inside a row; a cut there never parses
            size = (gap.end() - start) * 5 // 4
            continue
        yield batch
        start, size = gap.end() - 1, _PIECE
    yield decoder.decode(b"".join((b"[", text[start:])))
