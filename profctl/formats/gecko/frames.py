"""A thread's frames and stacks. A frame is text there, which is read as the viewer reads it."""

import re
from bisect import bisect_right
from typing import Any

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoThread, damaged
from profctl.profile.libraries import Library, breakpad_id, file_name
from profctl.profile.stacks import NO_STACK, UNSEEN_WAIT, Frame, Function, Stacks

_HEX = re.compile(r"[0-9a-fA-F]{8,128}")
_NATIVE_ENDING = re.compile(r"([^)]*)\)(?: \+ \d+| \([^:]*:.*\))?", re.DOTALL)
_POSITION = re.compile(r"(:\d{1,12}(?::\d{1,12})?)(\)?)(?:\[\d{1,12}\])?$")
_LONGEST_POSITION = 50


def library(entry: dict[str, Any]) -> Library:
    """From an entry of `libs`, which may come from anywhere."""

    def text(key: str) -> str:
        value = entry.get(key)
        return value if isinstance(value, str) and "\0" not in value else ""

    def identifier(key: str) -> str:
        return text(key) if _HEX.fullmatch(text(key)) and text(key).strip("0") else ""

    code_id = identifier("codeId").lower()
    name = file_name(text("name") or text("debugName"))
    return Library(
        name=name,
        debug_name=file_name(text("debugName") or name),
        breakpad_id=identifier("breakpadId").upper() or breakpad_id(code_id),
        code_id=code_id,
        paths=tuple(dict.fromkeys(filter(None, (text("path"), text("debugPath"))))),
    )


def location(function: Function) -> str:
    """A frame's text for a function that has a name."""
    if function.kind == "native":
        return f"{function.name} (in {_without_brackets(function.origin)})"
    return f"{function.name} ({function.origin})" if function.kind == "js" else function.name


def _without_brackets(name: str) -> str:
    return name.replace("(", "[").replace(")", "]")  # the viewer stops at ")"


class FrameReader:
    """For the threads of one process."""

    def __init__(
        self, libs: list[dict[str, Any]], named: dict[str, dict[str, Any]], categories: list[str]
    ) -> None:
        """`named` holds the parent's libraries by id."""
        self._categories: dict[int | None, str] = dict(enumerate(categories))
        self._mapped: list[tuple[int, int, int, Library]] = []  # start, end, offset
        for lib in libs:
            # A sandboxed child cannot read its executable's name, but the parent runs it too.
            if not lib.get("name"):
                own = {key: value for key, value in lib.items() if value != ""}
                lib = named.get(str(lib.get("breakpadId")), {}) | own
            start, end, offset = (lib.get(key, 0) for key in ("start", "end", "offset"))
            if all(isinstance(each, int) for each in (start, end, offset)):
                self._mapped.append((start, end, offset, library(lib)))
        self._mapped.sort(key=lambda each: each[0])
        self._starts = [start for start, *_ in self._mapped]
        self.libraries = {lib: range(start, end) for start, end, _, lib in self._mapped}
        self._by_name = {_without_brackets(lib.name): lib for lib in self.libraries}

    def stacks(self, thread: GeckoThread) -> Stacks:
        """Frames and stacks keep the indexes that they have in the file."""
        stacks, strings = Stacks(), tables.strings(thread)
        parsed: dict[tuple[int, int | None], Frame] = {}
        for row in tables.rows(thread, tables.FrameRow):
            if (frame := parsed.get(key := (row.location, row.category))) is None:
                if row.location >= len(strings):
                    raise damaged(f"a frame of {thread} has a name that is out of range")
                frame = parsed[key] = self._frame(strings[row.location])
                frame.category = self._categories.get(row.category, "")
            stacks.frames.append(frame)
        for rows in tables.batches(thread, tables.StackRow):
            stacks.parent.extend([NO_STACK if r.prefix is None else r.prefix for r in rows])
            stacks.frame.extend([row.frame for row in rows])
        if max(stacks.frame, default=-1) >= len(stacks.frames):
            raise damaged(f"a stack of {thread} has a frame that is out of range")
        if any(map(int.__ge__, stacks.parent, range(len(stacks)))):
            raise damaged(f"a stack of {thread} is its own caller, or has one that comes later")
        return stacks

    def _frame(self, text: str) -> Frame:
        if text.startswith("0x"):
            return self._address(text)
        name, bracket, ending = text.rpartition(" (in ")
        if bracket and (native := _NATIVE_ENDING.fullmatch(ending)):
            return Frame(Function(name, "native", native[1]), self._by_name.get(native[1]))
        if position := _POSITION.search(text, max(0, len(text) - _LONGEST_POSITION)):
            before = text[: position.start()]
            if not position[2]:
                return Frame(Function("(top level)", "js", before + position[1]))
            name, bracket, script = before.rpartition(" (")
            if bracket:
                return Frame(Function(name, "js", script + position[1]))
        return Frame(UNSEEN_WAIT if text == "(waiting)" else Function(text))  # as 0.1.0 wrote it

    def _address(self, text: str) -> Frame:
        try:
            address = int(text, 16)
        except ValueError:
            return Frame(Function(text, "address"))
        if (index := bisect_right(self._starts, address) - 1) >= 0:
            start, end, offset, lib = self._mapped[index]
            if address < end and 0 <= (within := address - start + offset) < 1 << 63:
                return Frame(Function.unnamed(lib, within), lib, within)
        return Frame(Function(text, "address"), address=address)
