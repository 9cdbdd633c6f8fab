"""A thread's markers as rows. A report asks for them many times, so each column is read once."""

from collections.abc import Iterator
from functools import cached_property

import msgspec
import numpy as np

from profctl.formats.damage import damaged
from profctl.formats.gecko.markers import END, INTERVAL
from profctl.formats.gecko.tables import MarkerRow
from profctl.formats.processed.document import Table
from profctl.profile.model import MarkerFilter, Thread

_NO_DATA = msgspec.Raw(b"null")


class MarkerTable:
    def __init__(self, table: Table, names: list[str], thread: Thread) -> None:
        self._table = table
        self._name = table.indexes("name", None, len(names))
        if (self._name < 0).any():
            raise damaged(f"a marker of {thread} has no name")
        self._phase = table.indexes("phase", len(self._name), 1 << 31)
        # A filter is asked once for each kind: a name, and whether it is an interval.
        is_interval = (self._phase >= INTERVAL) & (self._phase <= END)
        keys, self._kind = np.unique(2 * self._name + is_interval, return_inverse=True)
        self._kinds = [(names[key // 2], key % 2 == 1) for key in keys.tolist()]

    @cached_property
    def _columns(self) -> tuple[np.ndarray, ...]:
        """In the order of a row's fields."""
        table, count = self._table, len(self._name)
        start, end = (np.nan_to_num(table.numbers(key, count)) for key in ("startTime", "endTime"))
        return self._name, start, end, self._phase, table.indexes("category", count, 1 << 31)

    @cached_property
    def _payloads(self) -> list[msgspec.Raw]:
        found = self._table.get("data", list[msgspec.Raw], [])
        return found + [_NO_DATA] * (len(self._name) - len(found))

    def rows(self, wanted: MarkerFilter) -> Iterator[MarkerRow]:
        is_chosen = [wanted(name, is_interval) for name, is_interval in self._kinds]
        if not any(is_chosen):
            return iter(())
        chosen = np.flatnonzero(np.array(is_chosen, bool)[self._kind])
        columns = (column[chosen].tolist() for column in self._columns)
        return map(MarkerRow, *columns, map(self._payloads.__getitem__, chosen.tolist()))
