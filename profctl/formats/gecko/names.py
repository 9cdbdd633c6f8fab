"""Writes frames' names into a thread's tables, and keeps the addresses that they replace.

In the raw format a frame is one string: an address or a name. So that a better symbol file can
name it again, profctl keeps each named frame's address, file and line in a field of its own. An
inlined call needs a new frame and a new stack, after which all stacks are put in order again.
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from profctl.formats.damage import damaged
from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoThread
from profctl.profile.stacks import Frame, Function, Stacks, positions

FIELD = "profctlFrames"
_VERSION = 1


class NamedFrames(msgspec.Struct):
    """For each frame whose text is a name: its index, address, inline depth, file and line."""

    version: int = _VERSION
    files: list[str] = []
    frames: list[
        tuple[tables.Index, str, tables.Index, tables.Index | None, tables.Index | None]
    ] = []

    @classmethod
    def of(cls, frames: Sequence[Frame], address: Callable[[Frame], str]) -> "NamedFrames":
        files: dict[str, int] = {}
        rows = []
        for index, frame in enumerate(frames):
            if frame.address is not None and frame.function.kind == "native":
                file = None if frame.file is None else files.setdefault(frame.file, len(files))
                line = frame.line if 0 < (frame.line or 0) < 1 << 31 else None
                rows.append((index, address(frame), frame.inline_depth, file, line))
        return cls(files=list(files), frames=rows)

    @classmethod
    def read(cls, thread: GeckoThread) -> "NamedFrames":
        """The names stand without it, so a version that is not known is left out."""
        try:
            found = msgspec.json.decode(thread.raw(FIELD) or b"{}", type=cls)
        except (msgspec.DecodeError, RecursionError):
            return cls()
        return found if found.version == _VERSION else cls()


def location(function: Function) -> str:
    """A frame's text for a function that has a name."""
    if function.kind == "native":
        return f"{function.name} (in {without_brackets(function.origin)})"
    return f"{function.name} ({function.origin})" if function.kind == "js" else function.name


def without_brackets(name: str) -> str:
    return name.replace("(", "[").replace(")", "]")  # the viewer stops at ")"


def amend(
    raw: GeckoThread,
    stacks: Stacks,
    strings: list[str],
    address: Callable[[Frame], str],
    categories: dict[str, int],
) -> None:
    """`stacks` were read from `raw`, and have been renamed."""
    locations = [row.location for row in tables.rows(raw, tables.FrameRow)]
    added = stacks.frames[len(locations) :]
    added_locations = range(len(strings), len(strings) + len(added))
    locations += added_locations
    strings += (location(frame.function) for frame in added)
    for frame, index in zip(stacks.frames, locations, strict=True):
        if frame.address is not None and frame.function.kind == "native":
            strings[index] = location(frame.function)
        elif frame.address is not None and not strings[index].startswith("0x"):
            strings[index] = address(frame)
    raw.fields.pop(FIELD, None)
    if (named := NamedFrames.of(stacks.frames, address)).frames:
        raw.set(FIELD, named)
    order = stacks.in_order()
    if isinstance(order, range):  # no inlined calls were added
        return
    rows: list[dict[str, Any]] = []
    for frame, index in zip(added, added_locations, strict=True):
        rows.append({"location": index, "relevantForJS": False, "innerWindowID": 0})
        if frame.category in categories:
            rows[-1] |= {"category": categories[frame.category], "subcategory": 0}
    tables.append(raw, "frameTable", rows)
    try:
        _renumber(raw, stacks, order)
    except (LookupError, TypeError):
        raise damaged(f"a sample or marker of {raw} has a stack that is out of range") from None


def _renumber(raw: GeckoThread, stacks: Stacks, order: Sequence[int]) -> None:
    """Inlined calls are new stacks, and the format wants each caller before its callees."""
    new = positions(order)
    links = [(new[stacks.parent[stack]], stacks.frame[stack]) for stack in order]
    raw.set("stackTable", {"schema": {"prefix": 0, "frame": 1}, "data": links})

    def in_rows(rows: list[list[Any]], schema: dict[str, int]) -> None:
        column = schema["stack"]
        for row in rows:
            if row[column] is not None:
                row[column] = new[row[column]]

    def in_markers(rows: list[list[Any]], schema: dict[str, int]) -> None:
        for row in rows:
            match row[schema["data"] :]:
                case [{"stack": {"samples": {"schema": columns, "data": backtrace}}}, *_]:
                    in_rows(backtrace, columns)

    for table, change in (
        ("samples", in_rows),
        ("profctlStates", in_rows),
        ("markers", in_markers),
    ):
        tables.rewrite(raw, table, change)
    notes = raw.get("profctl")
    if isinstance(notes, dict) and isinstance(notes.get("causes"), list):
        causes = [[new[stack], *rest] for stack, *rest in notes["causes"]]
        raw.set("profctl", notes | {"causes": causes})
