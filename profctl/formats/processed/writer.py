"""Writes new names and threads into the processed profile that was read, at its own version.

Everything that profctl does not understand must stay as it was, so only the columns that change
are decoded. No old row is edited: a named frame is a new row, copied from the old one. An inlined
call also needs a new stack, after which the stacks are put in order and all their users renumbered.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, cast

import msgspec

from profctl.formats.damage import damaged
from profctl.formats.processed import slabs
from profctl.formats.processed.document import Document
from profctl.formats.processed.editing import Edit
from profctl.formats.processed.frames import StackTables
from profctl.formats.processed.new_threads import add_threads
from profctl.formats.processed.reader import ProcessedSource
from profctl.formats.processed.versions import FRAME_FLAGS, FUNCTION_FLAGS
from profctl.profile.function_names import script_of
from profctl.profile.model import Profile
from profctl.profile.scripts import position_of
from profctl.profile.stacks import NO_STACK, Frame, Function, in_order, positions

_Object = dict[str, Any]
_Start = tuple[int, int] | None  # the line and column of a JS function
_SAMPLE_TABLES = ("samples", "jsAllocations", "nativeAllocations")


def write(profile: Profile) -> Iterator[bytes | memoryview]:
    document, sources = cast("tuple[Document, list[ProcessedSource]]", profile.origin)
    renamed: dict[StackTables, list[ProcessedSource]] = defaultdict(list)
    for source in sources:
        if source.is_loaded and source.stacks().is_renamed:
            renamed[source.tables].append(source)
    added = [each for each in profile.threads if not isinstance(each.source, ProcessedSource)]
    if not renamed and not added:
        return iter([memoryview(document.source.data)])
    document = Document(document.source, is_whole=True)
    root = Edit(document.root)
    shared = root.child("shared") if "shared" in root.table else Edit(root.table.table("shared"))
    threads = dict(zip(sources, map(Edit, document.threads()), strict=True))
    try:
        for tables, changed in renamed.items():
            holder = shared if tables.common is None else threads[changed[0]]
            users = [threads[each] for each in sources if each.tables is tables]
            _NameWriter(tables, holder, shared).amend(changed, users)
        new_threads = add_threads(added, root, threads)
    except (LookupError, TypeError) as error:
        raise damaged(f"its tables do not agree with each other ({error})") from None
    root.values["threads"] = [*(each.edited() for each in threads.values()), *new_threads]
    text = msgspec.json.encode(root.edited())
    if not document.slabs:
        return iter([text])
    return slabs.write([*document.slabs, memoryview(text)], len(document.slabs))


class _NameWriter:
    def __init__(self, tables: StackTables, holder: Edit, shared: Edit) -> None:
        self._tables, self._holder, self._shared = tables, holder, shared
        self._strings = (holder if "stringArray" in holder.table else shared)["stringArray"]
        self._frames, self._functions = holder.child("frameTable"), holder.child("funcTable")
        self._string, self._source = cache(self._new_string), cache(self._new_source)
        self._frame = cache(self._new_frame)
        self._mapped_frame = cache(self._new_mapped_frame)
        self._function_rows: dict[tuple[int, str, str | None, _Start], int] = {}

    def amend(self, changed: list[ProcessedSource], users: list[Edit]) -> None:
        """A stack keeps its meaning as in the model, and all are then put in order."""
        table = self._holder.child("stackTable")
        is_offset = "prefixOffset" in table.table
        if is_offset:
            parents = [n - by if by else NO_STACK for n, by in enumerate(table["prefixOffset"])]
        else:
            parents = [NO_STACK if prefix is None else prefix for prefix in table["prefix"]]
        frames = list(table["frame"])
        origins = list(range(len(parents)))  # for each stack, the old one that it comes from
        for source in changed:
            self._name_stacks(source, parents, frames, origins)
        order = in_order(parents)
        new = positions(order)
        for key in table.table.fields.keys() & {"category", "subcategory"}:
            table.values[key] = [table[key][origins[stack]] for stack in order]
        table.values |= {"frame": [frames[stack] for stack in order], "length": len(order)}
        prefixes = [new[parents[stack]] for stack in order]
        if is_offset:
            table.values["prefixOffset"] = [
                0 if p is None else n - p for n, p in enumerate(prefixes)
            ]
        else:
            table.values["prefix"] = prefixes
        for thread in users:
            _renumber(thread, new)

    def _name_stacks(
        self, source: ProcessedSource, parents: list[int], frames: list[int], origins: list[int]
    ) -> None:
        """Changes those three columns of the file's stacks to match one thread's in the model."""
        stacks, rows = source.extracted[0], source.extracted[1].tolist()
        for stack, row in enumerate(rows):
            top = stacks.top(stack)
            if top.generated:
                frames[row] = self._mapped_frame(self._tables.frame_row(row), top.function)
            if top.address is None or top.function.kind != "native":
                continue
            old_frame = self._tables.frame_row(row)
            frames[row] = self._frame(old_frame, *_name(top))
            # The model's stacks beyond those of the file are the calls around an inlined one.
            child, caller = row, stacks.parent[stack]
            while caller >= len(rows):
                added = len(parents)
                parents[child] = added
                parents.append(NO_STACK)
                frames.append(self._frame(old_frame, *_name(stacks.top(caller))))
                origins.append(row)
                child, caller = added, stacks.parent[caller]
            parents[child] = NO_STACK if caller == NO_STACK else rows[caller]

    def _new_frame(
        self,
        like: int,
        name: str,
        file: str | None,
        line: int | None,
        depth: int,
        start: _Start = None,
    ) -> int:
        frames = self._frames
        function = self._function(frames["func"][like], name, file, start)
        if "flags" not in frames.table:
            return frames.add_row(like, func=function, line=line, inlineDepth=depth)
        flags = _flagged(frames["flags"][like], FRAME_FLAGS, inlineDepth=depth, line=line)
        return frames.add_row(like, func=function, line=line or 0, flags=flags)

    def _new_mapped_frame(self, like: int, function: Function) -> int:
        """For a function that a source map named. The lines of the bundle no longer apply."""
        file, start = script_of(function.origin), position_of(function)
        assert start
        frame = self._new_frame(like, function.name, file, None, 0, start)
        if "flags" in self._frames.table:
            flags = self._frames["flags"]
            flags[frame] = _flagged(flags[frame], FRAME_FLAGS, column=None)
        elif "column" in self._frames.table:
            self._frames["column"][frame] = None
        return frame

    def _function(self, like: int, name: str, file: str | None, start: _Start) -> int:
        key = self._functions["resource"][like], name, file, start
        if key not in self._function_rows:
            self._function_rows[key] = self._new_function(like, name, file, start)
        return self._function_rows[key]

    def _new_function(self, like: int, name: str, file: str | None, start: _Start) -> int:
        functions = self._functions
        values: _Object = {"name": self._string(name)}
        if start:
            values["lineNumber"], values["columnNumber"] = start
        if "fileName" in functions.table:
            values["fileName"] = None if file is None else self._string(file)
        elif "flags" in functions.table:
            values["source"] = 0 if file is None else self._source(file)
            values["flags"] = _flagged(functions["flags"][like], FUNCTION_FLAGS, source=file)
        else:
            values["source"] = None if file is None else self._source(file)
        return functions.add_row(like, **values)

    def _new_source(self, file: str) -> int:
        sources = self._shared.child("sources")
        return sources.add_row(None, filename=self._string(file), startLine=1, startColumn=1)

    def _new_string(self, text: str) -> int:
        self._strings.append(text)
        return len(self._strings) - 1


def _name(frame: Frame) -> tuple[str, str | None, int | None, int]:
    return frame.function.name, frame.file, frame.line, frame.inline_depth


def _flagged(flags: int, bits: dict[str, int], **values: object) -> int:
    for key, value in values.items():
        flags = flags | bits[key] if value else flags & ~bits[key]
    return flags


def _renumber(thread: Edit, new: list[int | None]) -> None:
    for table in (thread.child(key) for key in _SAMPLE_TABLES if key in thread.table):
        table.values["stack"] = [None if stack is None else new[stack] for stack in table["stack"]]
    for data in thread.child("markers")["data"]:
        match data:
            case {"cause": {"stack": int(stack)} as cause}:
                cause["stack"] = new[stack]
