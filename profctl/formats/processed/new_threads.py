"""Adds threads to a processed profile, at its own version, after those that it has.

They are the tracks that are made from markers, so their frames are only labels. Each version has
other columns. A new row is therefore given a value for every column that any version has, and it
takes those that its table has. Old rows and old threads keep their indexes.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from profctl.formats.gecko.display import CATEGORY_COLORS
from profctl.formats.gecko.document import NANOSECONDS_PER_CPU_UNIT
from profctl.formats.gecko.encoding import spread
from profctl.formats.gecko.padding import padded_counts
from profctl.formats.processed.editing import Edit
from profctl.formats.processed.reader import ProcessedSource
from profctl.formats.processed.versions import FRAME_FLAGS
from profctl.profile.categories import STATE_CATEGORIES
from profctl.profile.model import Thread
from profctl.profile.samples import ALL_TIME, State
from profctl.profile.stacks import NO_STACK

_PROCESS_FIELDS = {"pid", "processType", "processName", "processStartupTime", "eTLD+1"}
_PROCESS_FIELDS |= {"processShutdownTime", "pausedRanges", "isPrivateBrowsing", "userContextId"}
_STACK_TABLES = ("stackTable", "frameTable", "funcTable", "resourceTable", "nativeSymbols")
_LABEL_FUNCTION = {"isJS": False, "relevantForJS": False, "resource": -1}
_LABEL_FRAME = {"address": -1, "lib": -1, "inlineDepth": 0, "subcategory": 0, "innerWindowID": 0}


def add_threads(
    threads: list[Thread], root: Edit, old_threads: dict[ProcessedSource, Edit]
) -> list[dict[str, Any]]:
    """Returns their entries for the list of threads. What they share is added to `root`."""
    entries = []
    for thread in threads:
        sources = (each.source for each in thread.process.threads if each.is_main)
        main = next(each for each in sources if isinstance(each, ProcessedSource))
        entries.append(_ThreadWriter(thread, root, old_threads[main]).entry(main, len(threads)))
    if threads and "initialVisibleThreads" in root.table.table("meta"):
        first = len(old_threads)
        root.child("meta")["initialVisibleThreads"].extend(range(first, first + len(threads)))
    return entries


class _ThreadWriter:
    def __init__(self, thread: Thread, root: Edit, main: Edit) -> None:
        """`main` is the main thread of the same process, and shows the version's layout."""
        self._thread, self._meta = thread, root.child("meta")
        fields = {key: text for key, text in main.table.fields.items() if key in _PROCESS_FIELDS}
        for key in ("markers", *_STACK_TABLES):
            if key in main.table:
                columns = main.table.table(key).fields
                fields[key] = _text({column: [] for column in columns} | {"length": 0})
        if "stringArray" in main.table:
            fields["stringArray"] = _text([])
        self._own = Edit(main.table.sibling(fields))
        self._tables = self._own if "stackTable" in fields else root.child("shared")
        holder = self._own if "stringArray" in fields else root.child("shared")
        self._strings = holder["stringArray"]
        self._stack, self._function = cache(self._new_stack), cache(self._new_function)

    def entry(self, main: ProcessedSource, new_threads: int) -> dict[str, Any]:
        thread = self._thread
        samples = self._samples(main, new_threads)
        return self._own.edited() | {
            "name": thread.name,
            "tid": thread.tid,
            "isMainThread": False,
            "registerTime": thread.born,
            "unregisterTime": thread.died,
            "samples": samples,
        }

    def _samples(self, main: ProcessedSource, new_threads: int) -> dict[str, Any]:
        thread, meta = self._thread, self._meta.table
        samples, interval = thread.samples(ALL_TIME), meta.get("interval", float, 1.0) or 1.0
        counts = padded_counts(samples, thread.stacks, interval, new_threads)
        unit = meta.table("sampleUnits").get("threadCPUDelta", str, "")
        nanoseconds: float | None = NANOSECONDS_PER_CPU_UNIT.get(unit)
        if "cycles" in unit and main.sample_reader.cycles_per_ms > 0:  # as on Windows
            nanoseconds = 1e6 / main.sample_reader.cycles_per_ms
        rows = list(spread(replace(samples, count=counts), nanoseconds or 1))
        table = {
            "length": len(rows),
            "stack": [self._stack(stack, STATE_CATEGORIES[State(s)]) for s, stack, _, _ in rows],
            "time": [round(time, 6) for _, _, time, _ in rows],
            "weight": None,
            "weightType": "samples",
        }
        return table | ({"threadCPUDelta": [cpu for *_, cpu in rows]} if nanoseconds else {})

    def _new_stack(self, stack: int, category_name: str) -> int:
        stacks, table = self._thread.stacks, self._tables.child("stackTable")
        parent = stacks.parent[stack]
        prefix = None if parent == NO_STACK else self._stack(parent, "Other")
        category = self._category(category_name)
        function = self._function(stacks.top(stack).function.name)
        frame = self._add_row(
            "frameTable", _LABEL_FRAME, FRAME_FLAGS["category"], func=function, category=category
        )
        offset = 0 if prefix is None else len(table["frame"]) - prefix
        return table.add_row(
            None, frame=frame, prefix=prefix, prefixOffset=offset, category=category, subcategory=0
        )

    def _new_function(self, name: str) -> int:
        self._strings.append(name)
        return self._add_row("funcTable", _LABEL_FUNCTION, 0, name=len(self._strings) - 1)

    def _add_row(self, title: str, absent: dict[str, Any], flags: int, **values: int) -> int:
        """Where flags say which columns have a value, the others are 0. Before, they were null,
        or as in `absent`."""
        table = self._tables.child(title)
        if "flags" in table.table:
            absent = dict.fromkeys(table.table.fields, 0) | {"flags": flags}
        return table.add_row(None, **(absent | values))

    def _category(self, name: str) -> int:
        categories = self._meta["categories"]
        names = [each.get("name") for each in categories]
        if name in names:
            return names.index(name)
        categories.append(
            {"name": name, "color": CATEGORY_COLORS[name], "subcategories": ["Other"]}
        )
        return len(names)


def _text(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))
