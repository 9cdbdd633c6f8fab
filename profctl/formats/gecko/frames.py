"""A thread's frames and stacks. A frame is text there, which is read as the viewer reads it."""

import re
from bisect import bisect_right
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Any

from profctl.formats.damage import damaged
from profctl.formats.gecko import mapped_frames, tables
from profctl.formats.gecko.document import GeckoThread, by_index
from profctl.formats.gecko.names import NamedFrames, without_brackets
from profctl.profile.libraries import Library, breakpad_id, file_name
from profctl.profile.scripts import nameless
from profctl.profile.stacks import NO_STACK, UNSEEN_WAIT, Frame, Function, Stacks

_HEX = re.compile(r"[0-9a-fA-F]{8,128}")
_NATIVE_ENDING = re.compile(r"([^)]*)\)(?: \+ \d+| \([^:]*:.*\))?", re.DOTALL)
_POSITION = re.compile(r"(:\d{1,12}(?::\d{1,12})?)(\)?)(?:\[\d{1,12}\])?$")
_LONGEST_POSITION = 50
_LIBRARY_TEXTS = ("name", "debugName", "breakpadId", "codeId", "path", "debugPath")


def library(entry: dict[str, Any]) -> Library:
    """From an entry of `libs`, which may come from anywhere."""
    values = map(entry.get, _LIBRARY_TEXTS)
    return _library(
        *[each if isinstance(each, str) and "\0" not in each else "" for each in values]
    )


@lru_cache(1024)  # most processes have the same libraries
def _library(
    name: str, debug_name: str, breakpad: str, code_id: str, path: str, debug_path: str
) -> Library:
    def identifier(text: str) -> str:
        return text if _HEX.fullmatch(text) and text.strip("0") else ""

    code_id = identifier(code_id).lower()
    name = file_name(name or debug_name)
    return Library(
        name=name,
        debug_name=file_name(debug_name or name),
        breakpad_id=identifier(breakpad).upper() or breakpad_id(code_id),
        code_id=code_id,
        paths=tuple(dict.fromkeys(filter(None, (path, debug_path)))),
    )


def with_names(libs: list[dict[str, Any]], parents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A sandboxed child cannot read its executable's name, but the parent runs it too."""
    if all(lib.get("name") for lib in libs):
        return list(libs)
    named = {str(lib.get("breakpadId")): lib for lib in parents if lib.get("name")}
    texts = ("name", "path", "debugName", "debugPath")
    found = []
    for lib in libs:
        known = {} if lib.get("name") else named.get(str(lib.get("breakpadId")), {})
        found.append(lib | {key: known[key] for key in texts if key in known and not lib.get(key)})
    return found


class FrameReader:
    """For the threads of one process."""

    def __init__(
        self, libs: list[dict[str, Any]], categories: list[str], script_starts: Collection[str]
    ) -> None:
        self._script_starts = script_starts
        self._categories = by_index(*categories)
        self._mapped: list[tuple[int, int, int, Library]] = []  # start, end, offset
        for lib in libs:
            start, end, offset = lib.get("start", 0), lib.get("end", 0), lib.get("offset", 0)
            if isinstance(start, int) and isinstance(end, int) and isinstance(offset, int):
                self._mapped.append((start, end, offset, library(lib)))
        self._mapped.sort(key=lambda each: each[0])
        self._starts = [each[0] for each in self._mapped]
        self._by_name = {without_brackets(lib.name): lib for lib in self.libraries()}

    def libraries(self) -> dict[Library, range]:
        return {lib: range(start, end) for start, end, _, lib in self._mapped}

    @cached_property
    def _mappings(self) -> dict[Library | None, list[tuple[int, int, int]]]:
        found: dict[Library | None, list[tuple[int, int, int]]] = {}
        for start, end, offset, each in self._mapped:
            found.setdefault(each, []).append((start, end, offset))
        return found

    def stacks(self, thread: GeckoThread) -> Stacks:
        """Frames and stacks keep the indexes that they have in the file."""
        stacks, strings = Stacks(), tables.strings(thread)
        parsed: dict[tuple[int | None, ...], Frame] = {}
        for row in tables.rows(thread, tables.FrameRow):
            key = row.location, row.category, row.line, row.column
            if (frame := parsed.get(key)) is None:
                if row.location >= len(strings):
                    raise damaged(f"a frame of {thread} has a name that is out of range")
                frame = parsed[key] = self._frame(strings[row.location])
                frame.category = self._categories.get(row.category, "")
                if frame.function.kind == "js":
                    frame.line, frame.column = row.line, row.column
            stacks.frames.append(frame)
        self._add_addresses(stacks.frames, NamedFrames.read(thread))
        mapped_frames.restore(thread, stacks.frames)
        for rows in tables.batches(thread, tables.StackRow):
            stacks.parent.fromlist([NO_STACK if r.prefix is None else r.prefix for r in rows])
            stacks.frame.fromlist([row.frame for row in rows])
        if max(stacks.frame, default=-1) >= len(stacks.frames):
            raise damaged(f"a stack of {thread} has a frame that is out of range")
        if any(map(int.__ge__, stacks.parent, range(len(stacks)))):
            raise damaged(f"a stack of {thread} is its own caller, or has one that comes later")
        return stacks

    def address_text(self, frame: Frame) -> str:
        """The address that the frame had in its process."""
        for start, end, offset in self._mappings.get(frame.library, ()):
            if start <= (address := (frame.address or 0) + start - offset) < end:
                return hex(address)
        return hex(frame.address or 0)

    def _add_addresses(self, frames: list[Frame], named: NamedFrames) -> None:
        for index, text, depth, file, line in named.frames:
            found, address = self._locate(text)
            if found and index < len(frames) and (old := frames[index]).function.kind == "native":
                path = None if file is None or file >= len(named.files) else named.files[file]
                frames[index] = Frame(old.function, found, address, old.category, path, line, depth)

    def _frame(self, text: str) -> Frame:
        """From "0x7f00", "name (in library)", "name (script:1:2)", "script:1:2" or a label."""
        if text.startswith("0x"):
            found, address = self._locate(text)
            function = Function.unnamed(found, address or 0) if found else Function(text, "address")
            return Frame(function, found, address)
        if native := _native_function(text):
            return Frame(native, self._by_name.get(native.origin))
        if position := _POSITION.search(text, max(0, len(text) - _LONGEST_POSITION)):
            before = text[: position.start()]
            if not position[2]:
                return Frame(nameless(_last_script(before) + position[1], self._script_starts))
            name, bracket, script = before.rpartition(" (")
            if bracket:
                return Frame(Function(name, "js", _last_script(script) + position[1]))
        return Frame(UNSEEN_WAIT if text == "(waiting)" else Function(text))  # as 0.1.0 wrote it

    def _locate(self, text: str) -> tuple[Library | None, int | None]:
        try:
            address = int(text, 16)
        except ValueError:
            return None, None
        if (index := bisect_right(self._starts, address) - 1) >= 0:
            start, end, offset, lib = self._mapped[index]
            if address < end and 0 <= (within := address - start + offset) < 1 << 63:
                return lib, within
        return None, address


@lru_cache(4096)  # threads have many functions in common, and then share one copy
def _native_function(text: str) -> Function | None:
    name, bracket, ending = text.rpartition(" (in ")
    if bracket and (native := _NATIVE_ENDING.fullmatch(ending)):
        return Function(name, "native", native[1])
    return None


def _last_script(chain: str) -> str:
    """Firefox also names the scripts that loaded it."""
    return chain.rpartition(" -> ")[2]
