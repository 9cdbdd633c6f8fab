"""Scrubs a processed profile, at its own version. JSLB becomes JSON.

The tables of functions, frames and strings belong to each thread in older versions, and to `shared`
in newer ones. Whichever has them is called their owner here. As in the raw format, each column that
refers to strings is rewritten into a new string table, and columns of numbers are copied as text.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from profctl.formats.gecko.markers import indexed_fields
from profctl.formats.gecko.tables import has_quote
from profctl.formats.processed.document import Document, Table
from profctl.formats.processed.versions import Columns, follow
from profctl.transform.scrub.fields import FieldRule, NewStringTable, TextRule, is_plain_key
from profctl.transform.scrub.origins import FrameOrigins, Origin, firefox_windows
from profctl.transform.scrub.processed_origins import function_origins
from profctl.transform.scrub.scrubber import Scrubber

_Object = dict[str, Any]
_NUMBER_TABLES = (
    *("samples", "jsAllocations", "nativeAllocations"),
    *("stackTable", "sourceLocationTable"),
)
_LIBRARY = 1  # a type of resource


def scrub(document: Document, scrubber: Scrubber) -> _Object:
    return _DocumentScrubber(document, scrubber).scrubbed()


@dataclass
class _Functions:
    """What is known about the rows of one function table."""

    origins: list[Origin]
    files: list[int]  # indexes of strings, or -1
    is_script: list[bool]  # by the viewer's account
    is_in_library: list[bool]  # by the viewer's account
    library_resources: set[int]  # the rows of the resource table that really are libraries

    def is_native(self, row: int) -> bool:
        is_symbol = self.is_in_library[row] and not self.is_script[row]
        return is_symbol and self.origins[row] is Origin.NATIVE


class _DocumentScrubber:
    def __init__(self, document: Document, scrubber: Scrubber) -> None:
        self._document, self._scrubber = document, scrubber
        self._texts, self._fields, self._frames = scrubber.texts, scrubber.fields, scrubber.frames
        self._shared = document.root.table("shared")
        self._shared_strings = NewStringTable(self._shared.get("stringArray", list[str], []))
        self._functions: dict[Table, _Functions] = {}  # by their owner
        self._native_files: set[int] = set()  # indexes of shared strings

    def scrubbed(self) -> _Object:
        document, fields, root = self._document, self._fields, self._document.root
        pages, threads = root.get("pages", list[_Object], []), document.threads()
        self._scrubber.markers.learn_schemas(indexed_fields(document.header()))
        self._scrubber.markers.learn_pages(pages)
        frame_origins = FrameOrigins(document.meta, firefox_windows(pages))
        for thread in threads:
            self._learn_functions(thread, [thread], frame_origins)
        self._learn_functions(self._shared, threads, frame_origins)

        found: _Object = {"pages": fields.pages(pages)}
        found["threads"] = [self._owner(thread) for thread in threads]
        found["libs"] = fields.libs(document.libs)
        found["counters"] = [self._counter(each) for each in root.tables("counters", "a counter")]
        found |= self._apply(root, fields.rules("profilingLog", "profileGatheringLog"))
        if "shared" in root:
            found["shared"] = self._owner(self._shared)
        return {"meta": self._scrubber.meta(document.meta), **found}

    def _has_own_strings(self, owner: Table) -> bool:
        return owner is not self._shared and "stringArray" in owner

    def _strings_of(self, owner: Table) -> NewStringTable:
        if self._has_own_strings(owner):
            return NewStringTable(owner.get("stringArray", list[str], []))
        return self._shared_strings

    def _learn_functions(self, owner: Table, threads: list[Table], origins: FrameOrigins) -> None:
        """Which are native, and which are Firefox's own scripts."""
        if "funcTable" not in owner:
            return
        meta = self._document.meta
        columns = Columns(owner, self._shared, meta["preprocessedProfileVersion"])
        resources = columns.functions["resource"]
        by_firefox = bool(meta.get("appBuildID"))
        functions = self._functions[owner] = _Functions(
            origins=function_origins(columns, threads, origins, by_firefox),
            files=np.nan_to_num(columns.functions["fileName"], nan=-1).astype(int).tolist(),
            is_script=(columns.functions["isJS"] > 0).tolist(),
            is_in_library=(follow(columns.resources["type"], resources) == _LIBRARY).tolist(),
            library_resources=set(np.flatnonzero(columns.resources["type"] == _LIBRARY).tolist()),
        )
        strings, real, made_up = self._strings_of(owner).old, set[int](), set[int]()
        for row, origin in enumerate(functions.origins):
            file = functions.files[row]
            if functions.is_native(row):
                real.add(int(resources[row]))
                if not self._has_own_strings(owner):
                    self._native_files.add(file)
            elif functions.is_in_library[row]:  # a page's text ended in "(in something)"
                made_up.add(int(resources[row]))
            elif origin is Origin.FIREFOX_SCRIPT:
                name = strings[int(columns.functions["name"][row])]
                if file >= 0:
                    self._frames.learn_function(name, strings[file])
                else:
                    self._frames.learn_frame(name)
        functions.library_resources -= made_up - real

    def _apply(self, table: Table, rules: dict[str, FieldRule]) -> _Object:
        return {
            key: rules[key](table.get(key, object, None)) for key in table.fields if key in rules
        }

    def _owner(self, owner: Table) -> _Object:
        """A thread, or `shared`."""
        strings = self._strings_of(owner)
        found = self._apply(owner, self._fields.thread_rules())
        for key in _NUMBER_TABLES:
            if key in owner:
                found[key] = self._table(owner.table(key))
        if "funcTable" in owner:
            found |= self._code_tables(owner, strings)
        if "markers" in owner:
            found["markers"] = self._markers(owner.table("markers"), strings)
        if "sources" in owner:
            found["sources"] = self._sources(owner.table("sources"), strings)
        if "stringArray" in owner:
            found["stringArray"] = strings.new
        self._fields.dropped["field"] += len(owner.fields.keys() - found.keys())
        return found

    def _table(self, table: Table, **rewritten: list[Any]) -> _Object:
        """`rewritten` replaces the columns that refer to strings."""
        found: _Object = {}
        for key in filter(is_plain_key, table.fields):
            text = table.text(key)
            if key in rewritten:
                found[key] = rewritten[key]
            elif len(text) > len(b"null") and not has_quote(memoryview(text)):
                found[key] = msgspec.Raw(text)
            else:
                found[key] = self._fields.value(table.get(key, object, None))
        return found

    def _code_tables(self, owner: Table, strings: NewStringTable) -> _Object:
        texts, script, known = self._texts, self._frames.script, self._functions[owner]
        functions, resources = owner.table("funcTable"), owner.table("resourceTable")
        frames, symbols = owner.table("frameTable"), owner.table("nativeSymbols")
        rows = range(len(known.origins))
        name_rules = (self._function_name_rule(known, row, strings) for row in rows)
        file_rules = (texts.source_file if known.is_native(row) else script for row in rows)
        resource_rules = (
            texts.library_name if row in known.library_resources else script
            for row in range(len(resources.numbers("name")))
        )
        return {
            "funcTable": self._table(
                functions,
                name=_column(functions, "name", strings, name_rules),
                fileName=_column(functions, "fileName", strings, file_rules),
            ),
            "resourceTable": self._table(
                resources,
                name=_column(resources, "name", strings, resource_rules),
                host=_column(resources, "host", strings, repeat(script)),
            ),
            "frameTable": self._table(
                frames,
                implementation=_column(frames, "implementation", strings, repeat(texts.untrusted)),
            ),
            "nativeSymbols": self._table(
                symbols, name=_column(symbols, "name", strings, repeat(texts.native))
            ),
        }

    def _function_name_rule(self, known: _Functions, row: int, strings: NewStringTable) -> TextRule:
        if known.is_native(row):
            return self._texts.native
        if known.is_script[row] or known.is_in_library[row]:
            file = known.files[row]
            return partial(self._frames.function, script=strings.old[file] if file >= 0 else "")
        # The viewer left this text whole. It is no symbol, whatever it looks like.
        origin = Origin.LABEL if known.origins[row] is Origin.NATIVE else known.origins[row]
        return partial(self._frames.frame, origin=origin)

    def _sources(self, table: Table, strings: NewStringTable) -> _Object:
        files = table.get("filename", list[Any], [])
        rules = [
            self._texts.source_file if file in self._native_files else self._frames.script
            for file in files
        ]
        return self._table(
            table,
            filename=_column(table, "filename", strings, rules),
            sourceMapURL=_column(table, "sourceMapURL", strings, repeat(self._texts.untrusted)),
            content=[None] * len(files),
        )

    def _markers(self, table: Table, strings: NewStringTable) -> _Object:
        markers, names = self._scrubber.markers, table.get("name", list[int], [])
        kept_rows, payloads = [], []
        for row, text in enumerate(table.get("data", list[msgspec.Raw], [])):
            payload = msgspec.json.decode(text)
            if not markers.drop_if_screenshot(payload):
                scrubbed = markers.payload(strings.old[names[row]], payload, strings)
                kept_rows.append(row)
                payloads.append(msgspec.Raw(msgspec.json.encode(scrubbed)))
        found: _Object = {"data": payloads, "length": len(kept_rows)}
        found["name"] = [strings.index(names[row], self._texts.marker_name) for row in kept_rows]
        for key in ("startTime", "endTime", "phase", "category", "threadId"):
            if key in table:
                column = table.get(key, list[int | float | None], [])
                found[key] = [column[row] for row in kept_rows]
        return found

    def _counter(self, counter: Table) -> _Object:
        fields, texts = self._fields, self._texts
        rules = fields.rules("name", "category", "description", "mainThreadIndex", "sampleGroups")
        rules |= fields.rules(pid=texts.id, color=texts.constant, display=texts.constant)
        found = self._apply(counter, rules)
        if "samples" in counter:
            found["samples"] = self._table(counter.table("samples"))
        return found


def _column(
    table: Table, key: str, strings: NewStringTable, rules: Iterable[TextRule]
) -> list[Any]:
    """A column of string indexes, with a rule for each row."""
    return list(map(strings.index, table.get(key, list[Any], []), rules))
