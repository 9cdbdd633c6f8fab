"""A processed profile as it was written. A column stays text until it is asked for.

The format has each table as an object of columns. In JSLB, any value may be a reference to a slab
elsewhere in the file. `Table` hides that difference, and checks each column's size and indexes.
"""

from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import numpy as np

from profctl.formats.damage import damaged
from profctl.formats.gecko.document import GeckoProcess
from profctl.formats.gecko.files import MAX_HEADER_BYTES, Meta
from profctl.formats.processed import numbers, slabs
from profctl.formats.reading import JSLB_MAGIC, Source

T = TypeVar("T")
Value = msgspec.Raw | slabs.Slab
Fields = dict[str, msgspec.Raw]

_MOST_REUSE = 4  # a slab may stand in several places, but must not make a small file a huge one
_LARGEST_NUMBER = 2.0**64


class _Reference(msgspec.Struct, forbid_unknown_fields=True):
    slab: int = msgspec.field(name="$s")


_NULL = msgspec.Raw(b"null")


class _Thread(msgspec.Struct, rename="camel"):
    """All that is read of one. With `_Root`, it makes one pass over a large text enough."""

    samples: Fields = {}
    markers: Fields = {}
    name: msgspec.Raw = _NULL
    pid: msgspec.Raw = _NULL
    tid: msgspec.Raw = _NULL
    is_main_thread: msgspec.Raw = _NULL
    process_name: msgspec.Raw = _NULL
    process_type: msgspec.Raw = _NULL
    site: msgspec.Raw = msgspec.field(default=_NULL, name="eTLD+1")
    process_startup_time: msgspec.Raw = _NULL
    register_time: msgspec.Raw = _NULL
    unregister_time: msgspec.Raw = _NULL
    paused_ranges: msgspec.Raw = _NULL
    string_array: msgspec.Raw = _NULL
    stack_table: msgspec.Raw = _NULL
    frame_table: msgspec.Raw = _NULL
    func_table: msgspec.Raw = _NULL
    resource_table: msgspec.Raw = _NULL


class _Root(msgspec.Struct, rename="camel"):
    threads: list[_Thread]
    meta: msgspec.Raw = _NULL
    libs: msgspec.Raw = _NULL
    shared: msgspec.Raw = _NULL
    pages: msgspec.Raw = _NULL
    counters: msgspec.Raw = _NULL
    profiling_log: msgspec.Raw = _NULL
    profile_gathering_log: msgspec.Raw = _NULL


def _members(struct: msgspec.Struct) -> Fields:
    pairs = zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True)
    return {key: value for key, value in pairs if isinstance(value, msgspec.Raw)}


class Table:
    """An object whose members are columns, or other tables."""

    def __init__(self, document: "Document", title: str, fields: Fields) -> None:
        self.title, self.fields = title, fields
        self._document = document
        self._values = {key: document.resolved(text) for key, text in fields.items()}
        self._tables: dict[str, Table] = {}

    def __contains__(self, key: str) -> bool:
        value = self._values.get(key)
        return value is not None and (len(value) != 4 or bytes(value) != b"null")

    def get(self, key: str, shape: type[T], default: T) -> T:
        if key not in self:
            return default
        value = self._values[key]
        try:
            if isinstance(value, np.ndarray):
                return msgspec.convert(value.tolist(), shape)
            return msgspec.json.decode(value, type=shape)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise damaged(f"{key} of {self.title} cannot be read ({error})") from None

    def text(self, key: str) -> msgspec.Raw | memoryview:
        """Of a member that is not a column of numbers."""
        value = self._values.get(key, _NULL)
        return _NULL if isinstance(value, np.ndarray) else value

    def size(self, key: str) -> int:
        return len(self._values.get(key, b""))

    def table(self, key: str, fields: Fields | None = None) -> "Table":
        """`fields` are its members, if they have been told apart already."""
        if key not in self._tables:
            self._tables[key] = Table(self._document, key, fields or self.get(key, Fields, {}))
        return self._tables[key]

    def sibling(self, fields: Fields) -> "Table":
        """A new one of the same kind, for the same document."""
        return Table(self._document, self.title, fields)

    def tables(self, key: str, title: str) -> list["Table"]:
        listed = self.get(key, list[msgspec.Raw], [])
        return [Table(self._document, key, {title: each}).table(title) for each in listed]

    def numbers(self, key: str, length: int | None = None) -> np.ndarray:
        """A column, with NaN for null. One that is absent, or not that long, is filled with it."""
        value = self._values[key] if key in self else np.zeros(0)
        source = self._document.source
        most_rows = len(value) if isinstance(value, np.ndarray) else len(value) / len(b"0,")
        if most_rows > source.most_rows:
            raise source.too_many_rows()
        try:
            found = (
                value.astype(float)
                if isinstance(value, np.ndarray)
                else numbers.parse(memoryview(value))
            )
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise damaged(f"{key} of {self.title} cannot be read ({error})") from None
        if not max(-found.min(initial=0), found.max(initial=0)) <= _LARGEST_NUMBER:
            found[np.abs(found) > _LARGEST_NUMBER] = np.nan
        if length is None or len(found) == length:
            return found
        return np.append(found[:length], np.full(max(0, length - len(found)), np.nan))

    def indexes(self, key: str, length: int | None, count: int) -> np.ndarray:
        """A column of indexes below `count`, with -1 for none."""
        return checked(self.numbers(key, length), count, f"{key} of {self.title}")


def checked(column: np.ndarray, count: int, title: str) -> np.ndarray:
    column = np.fmax(column, -1)
    if column.max(initial=-1) >= count:
        raise damaged(f"{title} has an index that is out of range")
    indexes: np.ndarray = column.astype(np.int32 if count <= 1 << 31 else np.int64)
    return indexes


class Document:
    def __init__(self, source: Source, is_whole: bool = False) -> None:
        """Unless it `is_whole`, it may lack the fields that profctl does not read."""
        self.source = source
        self.slabs: list[slabs.Slab] = []
        self._threads: list[_Thread] = []
        self._slab_bytes_left = _MOST_REUSE * len(source.data)
        if source.data.startswith(JSLB_MAGIC):
            self.slabs, root = slabs.read(source)
            reference = {"root": msgspec.Raw(b'{"$s":%d}' % root)}
            self.root = Table(self, "the file", reference).table("root")
        else:
            fields = None
            with suppress(msgspec.ValidationError):
                if not is_whole:
                    usual = source.json(_Root)
                    fields, self._threads = _members(usual), usual.threads
            self.root = Table(self, "the profile", fields or source.json(Fields))
        for key in ("meta", "libs"):
            if self.root.size(key) > MAX_HEADER_BYTES:
                raise damaged(f"its `{key}` is above the limit of {MAX_HEADER_BYTES >> 20} MiB")
        self.meta = self.root.get("meta", dict[str, Any], {})
        self.libs = self.root.get("libs", list[dict[str, Any]], [])

    def header(self) -> GeckoProcess:
        """`meta`, the pages and Firefox's logs, which are as in the raw format."""
        self.root.get("meta", Meta, Meta())
        keys = ("pages", "profilingLog", "profileGatheringLog")
        return GeckoProcess(self.meta, other={k: self.root.fields.get(k) for k in keys})

    def threads(self) -> list[Table]:
        listed = self.root.get("threads", list[msgspec.Raw], [])
        self.source.check_thread_count(len(listed) + len(self._threads))
        if tables := [Table(self, "a thread", _members(each)) for each in self._threads]:
            for table, thread in zip(tables, self._threads, strict=True):
                table.table("samples", thread.samples)
                table.table("markers", thread.markers)
            return tables
        return self.root.tables("threads", "a thread")

    def resolved(self, text: msgspec.Raw) -> Value:
        """The slab that `text` stands for, or else `text`."""
        if not self.slabs or len(text) > 64 or b'"$s"' not in bytes(text):
            return text
        try:
            number = msgspec.json.decode(text, type=_Reference).slab
        except msgspec.DecodeError:
            return text
        if not 0 <= number < len(self.slabs):
            raise damaged(f"it refers to slab {number}, which is missing")
        self._slab_bytes_left -= self.slabs[number].nbytes
        if self._slab_bytes_left < 0:
            raise damaged(f"it uses its slabs over the limit of {_MOST_REUSE} times")
        return self.slabs[number]
