"""Scrubs a processed profile, at its own version. JSLB becomes JSON."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from profctl.formats.gecko.markers import indexed_fields
from profctl.formats.gecko.tables import has_quote
from profctl.formats.processed.document import Document, Table
from profctl.formats.processed.versions import Columns, follow
from profctl.transform.scrub.parts import Parts, Rewrite, Rule, Strings

_Object = dict[str, Any]
_NUMBER_TABLES = ("samples", "jsAllocations", "nativeAllocations", "stackTable")
_LIBRARY = 1  # a type of resource


def scrub(document: Document, parts: Parts) -> _Object:
    return _Scrubber(document, parts).root()


class _Scrubber:
    def __init__(self, document: Document, parts: Parts) -> None:
        self._document, self._parts, self._texts = document, parts, parts.texts
        self._shared = document.root.table("shared")
        self._strings = Strings(self._shared.get("stringArray", list[str], []))
        self._categories = document.header().categories
        self._native_files: set[int] = set()  # indexes of strings

    def root(self) -> _Object:
        document, parts, root = self._document, self._parts, self._document.root
        parts.learn(indexed_fields(document.header()))
        found = {"pages": parts.pages(root.get("pages", list[_Object], []))}
        found["threads"] = [self._holder(each) for each in document.threads()]
        found["libs"] = parts.libs(document.libs)
        found["counters"] = [self._counter(each) for each in root.tables("counters", "a counter")]
        rest = self._picked(root, parts.rules("profilingLog", "profileGatheringLog"))
        shared = {"shared": self._holder(self._shared)} if "shared" in root else {}
        return {"meta": parts.meta(document.meta), **found, **rest, **shared}

    def _picked(self, table: Table, rules: dict[str, Rule]) -> _Object:
        return {
            key: rules[key](table.get(key, object, None)) for key in table.fields if key in rules
        }

    def _holder(self, holder: Table) -> _Object:
        """A thread, or `shared`. Which of them has a table differs by version."""
        has_own = holder is not self._shared and "stringArray" in holder
        strings = Strings(holder.get("stringArray", list[str], [])) if has_own else self._strings
        found = self._picked(holder, self._parts.thread_rules())
        for key in (*_NUMBER_TABLES, "sourceLocationTable"):
            if key in holder:
                found[key] = self._table(holder.table(key))
        if "funcTable" in holder:
            found |= self._code(holder, strings)
        if "markers" in holder:
            found["markers"] = self._markers(holder.table("markers"), strings)
        if "sources" in holder:
            found["sources"] = self._sources(holder.table("sources"), strings)
        if "stringArray" in holder:
            found["stringArray"] = strings.new
        self._parts.dropped["field"] += len(holder.fields.keys() - found.keys())
        return found

    def _table(self, table: Table, **made: list[Any]) -> _Object:
        """`made` are the columns that refer to strings."""
        found: _Object = {}
        for key in self._parts.value(dict.fromkeys(table.fields)):
            text = table.text(key)
            if key in made:
                found[key] = made[key]
            elif len(text) > 4 and not has_quote(memoryview(text)):
                found[key] = msgspec.Raw(text)
            else:
                found[key] = self._parts.value(table.get(key, object, None))
        return found

    def _column(
        self, table: Table, key: str, strings: Strings, rewrites: Rewrite | Iterable[Rewrite]
    ) -> list[Any]:
        column = table.get(key, list[Any], [])
        each = [rewrites] * len(column) if callable(rewrites) else rewrites
        return list(map(strings.index, column, each))

    def _code(self, holder: Table, strings: Strings) -> _Object:
        texts, column = self._texts, partial(self._column, strings=strings)
        version = self._document.meta["preprocessedProfileVersion"]
        read = Columns(holder, self._shared, version)
        is_script = read.functions["isJS"] > 0
        owners = read.functions["resource"]
        in_library = follow(read.resources["type"], owners) == _LIBRARY
        # The viewer takes a page's function for native if its name ends like a native one.
        is_mistaken = in_library & np.isin(np.arange(len(owners)), self._pages_functions(read))
        is_script |= is_mistaken
        is_native = in_library & ~is_script
        made_up = set(owners[is_mistaken].tolist()) - set(owners[is_native].tolist())
        files = np.nan_to_num(read.functions["fileName"], nan=-1).astype(int)
        if strings is self._strings:
            self._native_files.update(files[is_native].tolist())

        def name(file: int, is_script: bool, is_native: bool) -> Rewrite:
            if is_script:
                return partial(texts.function, script=strings.old[file] if file >= 0 else "")
            return texts.native if is_native else partial(texts.frame, may_be_native=False)

        functions, resources = holder.table("funcTable"), holder.table("resourceTable")
        frames, symbols = holder.table("frameTable"), holder.table("nativeSymbols")
        names = map(name, files.tolist(), is_script, is_native)
        sources = [texts.source_file if each else texts.script for each in is_native]
        kinds = [
            texts.library_name if kind == _LIBRARY and row not in made_up else texts.script
            for row, kind in enumerate(read.resources["type"])
        ]
        return {
            "funcTable": self._table(
                functions,
                name=column(functions, "name", rewrites=names),
                fileName=column(functions, "fileName", rewrites=sources),
            ),
            "resourceTable": self._table(
                resources,
                name=column(resources, "name", rewrites=kinds),
                host=column(resources, "host", rewrites=texts.script),
            ),
            "frameTable": self._table(
                frames, implementation=column(frames, "implementation", rewrites=texts.any)
            ),
            "nativeSymbols": self._table(
                symbols, name=column(symbols, "name", rewrites=texts.native)
            ),
        }

    def _pages_functions(self, read: Columns) -> np.ndarray:
        """A worker's frames have no window."""
        scripts = [n for n, name in enumerate(self._categories) if name == "JavaScript"]
        in_window = read.column("frameTable", "innerWindowID", read.frames) > 0
        found: np.ndarray = read.frames["func"][
            in_window | np.isin(read.frames["category"], scripts)
        ]
        return found

    def _sources(self, table: Table, strings: Strings) -> _Object:
        texts, files = self._texts, table.get("filename", list[Any], [])
        kinds = [
            texts.source_file if each in self._native_files else texts.script for each in files
        ]
        return self._table(
            table,
            filename=self._column(table, "filename", strings, kinds),
            sourceMapURL=self._column(table, "sourceMapURL", strings, texts.any),
            content=[None] * len(files),
        )

    def _markers(self, table: Table, strings: Strings) -> _Object:
        parts, payloads = self._parts, table.get("data", list[msgspec.Raw], [])
        rows, data = [], []
        for row, payload in enumerate(map(msgspec.json.decode, payloads)):
            if not parts.is_dropped(payload):
                rows.append(row)
                data.append(msgspec.Raw(msgspec.json.encode(parts.payload(payload, strings))))
        found: _Object = {"data": data, "length": len(rows)}
        for key in ("name", "startTime", "endTime", "phase", "category", "threadId"):
            if key in table:
                column = table.get(key, list[int | float | None], [])
                found[key] = [column[row] for row in rows]
        found["name"] = [
            strings.index(each, self._texts.marker_name) for each in found.get("name", ())
        ]
        return found

    def _counter(self, counter: Table) -> _Object:
        parts = self._parts
        rules = parts.rules("name", "category", "description", "mainThreadIndex", "sampleGroups")
        rules |= parts.rules(pid=parts.id, color=self._texts.constant, display=self._texts.constant)
        samples = {"samples": self._table(counter.table("samples"))} if "samples" in counter else {}
        return self._picked(counter, rules) | samples
