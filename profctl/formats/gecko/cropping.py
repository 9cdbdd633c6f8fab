"""Cuts a raw profile down to a span of time, with only the stacks and strings that are left.

`watch` saves a few seconds out of minutes. Dropping samples and markers is not enough, since the
tables of stacks, frames and strings would still hold everything. So each of those gets new indexes
in the order in which the remaining rows use it, and what nothing uses is left out.
"""

from typing import Any

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoProcess, GeckoThread, number
from profctl.formats.gecko.markers import END, INTERVAL, indexed_fields
from profctl.profile.samples import Window
from profctl.profile.stacks import UNSEEN_WAIT
from profctl.settings.threads import MAIN_THREAD

_Rows = list[list[Any]]


class _NewIndexes(dict[Any, int]):
    """A new index for each old one that is asked for."""

    def __missing__(self, old: int) -> int:
        self[old] = len(self)
        return self[old]

    def renumber(self, row: Any, key: Any) -> None:
        if isinstance(row[key], int):
            row[key] = self[row[key]]


def crop(root: GeckoProcess, window: Window) -> None:
    """In place, for a profile just as Firefox wrote it."""
    for process in list(root.walk()):
        offset, meta = process.offset_ms(root), process.meta
        own = Window(window.start - offset, window.end - offset)
        indexed = indexed_fields(root) | indexed_fields(process)
        process.threads = [each for each in process.threads if _lives_in(each, own)]
        for thread in process.threads:
            if thread.name == MAIN_THREAD and "Idle" in process.categories:
                _drop_stale_stack(thread, own.start, process.categories.index("Idle"))
            _crop_thread(thread, own, indexed)
        if counters := process.optional("counters", list[dict[str, Any]]):
            process.other["counters"] = [each for each in counters if _crop_counter(each, own)]
        for key in meta.keys() & {"profilingStartTime", "contentEarliestTime", "profilingEndTime"}:
            meta[key] = min(max(process.number(key) or 0, own.start), own.end)
        process.other.pop("profilingLog", None)  # it tells of buffers that wrapped long before
    root.processes = [each for each in root.processes if each.threads]


def _lives_in(thread: GeckoThread, window: Window) -> bool:
    born, died = (number(thread.get(key)) for key in ("registerTime", "unregisterTime"))
    return (born or 0) <= window.end and (died is None or died >= window.start)


def _stale_stack(thread: GeckoThread, start: float, idle: int) -> int | None:
    """The stack that it had at `start`, if it was asleep then and the stack does not show that."""
    strings = tables.strings(thread)
    wakes = (row for row in tables.rows(thread, tables.MarkerRow) if strings[row.name] == "Awake")
    phases = [row.phase for row in wakes if (row.end_time or row.start_time or 0) < start]
    is_asleep = not phases or phases[-1] == END
    earlier = [row.stack for row in tables.rows(thread, tables.SampleRow) if row.time < start]
    if not earlier or not is_asleep:
        return None
    links = list(tables.rows(thread, tables.StackRow))
    frames = list(tables.rows(thread, tables.FrameRow))
    stack = earlier[-1]
    while stack is not None:
        if frames[links[stack].frame].category == idle:
            return None
        stack = links[stack].prefix
    return earlier[-1]


def _drop_stale_stack(thread: GeckoThread, start: float, idle: int) -> None:
    """Firefox repeats the stack from just before a sleep.

    Only the end of an `Awake` marker tells so, and cropping removes that. So the repeats become
    an idle wait that was not seen.
    """
    stale = _stale_stack(thread, start, idle)
    if stale is None:
        return
    strings = tables.strings(thread)
    new_frame = sum(map(len, tables.batches(thread, tables.FrameRow)))
    new_stack = sum(map(len, tables.batches(thread, tables.StackRow)))
    frame = {"location": len(strings), "relevantForJS": False, "innerWindowID": 0}
    thread.set("stringTable", [*strings, UNSEEN_WAIT.name])
    tables.append(thread, "frameTable", [frame | {"category": idle, "subcategory": 0}])
    tables.append(thread, "stackTable", [{"frame": new_frame}])
    has_moved = False

    def replace(rows: _Rows, schema: dict[str, int]) -> None:
        nonlocal has_moved
        for row in rows:
            if row[schema["time"]] >= start:
                has_moved = has_moved or row[schema["stack"]] != stale
                if not has_moved:
                    row[schema["stack"]] = new_stack

    tables.rewrite(thread, "samples", replace)


def _crop_counter(counter: dict[str, Any], window: Window) -> bool:
    """Each row is a change. The first takes in those before it, as when Firefox's buffer wraps."""
    if "samples" not in counter:
        return False
    schema, rows = counter["samples"]["schema"], counter["samples"]["data"]
    earlier = [row for row in rows if row[schema["time"]] < window.start]
    rows[:] = [row for row in rows if window.start <= row[schema["time"]] <= window.end]
    if earlier:
        sums = [sum(filter(None, column)) for column in zip(*earlier, strict=False)]
        sums[schema["time"]] = window.start
        rows.insert(0, sums)
    return bool(rows)


def _crop_thread(thread: GeckoThread, window: Window, indexed: dict[str, list[str]]) -> None:
    stacks, frames, strings = _NewIndexes(), _NewIndexes(), _NewIndexes()
    links = list(tables.rows(thread, tables.StackRow))
    kept_links: _Rows = []

    def keep_stacks(rows: _Rows, schema: dict[str, int]) -> None:
        for row in rows:
            stack, unknown = row[schema["stack"]], []
            while stack is not None and stack not in stacks:
                unknown.append(stack)
                stack = links[stack].prefix
            for each in reversed(unknown):  # the format wants each caller before its callees
                stacks[each] = len(kept_links)
                kept_links.append([stacks.get(links[each].prefix), frames[links[each].frame]])
            stacks.renumber(row, schema["stack"])

    def samples(rows: _Rows, schema: dict[str, int]) -> None:
        rows[:] = [row for row in rows if window.start <= row[schema["time"]] <= window.end]
        keep_stacks(rows, schema)

    def markers(rows: _Rows, schema: dict[str, int]) -> None:
        start, end, phase, data = (schema[k] for k in ("startTime", "endTime", "phase", "data"))
        rows[:] = [
            row
            for row in rows
            if row[end if row[phase] in (INTERVAL, END) else start] >= window.start
            if row[end if row[phase] == END else start] <= window.end
        ]
        for row in rows:
            strings.renumber(row, schema["name"])
            if len(row) > data and isinstance(payload := row[data], dict):
                for key in payload.keys() & indexed.get(payload.get("type", ""), ()):
                    strings.renumber(payload, key)
                if payload.get("type") == "CompositorScreenshot" and "url" in payload:
                    strings.renumber(payload, "url")
                if isinstance(backtrace := payload.get("stack"), dict):
                    keep_stacks(backtrace["samples"]["data"], backtrace["samples"]["schema"])

    tables.rewrite(thread, "samples", samples)
    tables.rewrite(thread, "markers", markers)
    thread.set("stackTable", {"schema": {"prefix": 0, "frame": 1}, "data": kept_links})
    table = thread.get("frameTable")
    table["data"] = [table["data"][old] for old in frames]
    for row in table["data"]:
        for key in table["schema"].keys() & {"location", "implementation"}:
            if table["schema"][key] < len(row):
                strings.renumber(row, table["schema"][key])
    thread.set("frameTable", table)
    old_strings = tables.strings(thread)
    thread.set("stringTable", [old_strings[old] for old in strings])
