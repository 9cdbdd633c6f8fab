"""Writes the names from source maps into a thread's tables, and keeps what they replace.

The frame's text and line become the source's, so that any viewer shows those. The bundle's own name
and position go to a field of profctl's, which also tells a reader that the frame is mapped.
"""

from itertools import count
from typing import Any

import msgspec

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoThread
from profctl.formats.gecko.names import location
from profctl.profile.function_names import script_of
from profctl.profile.stacks import Frame, Function, Generated

FIELD = "profctlGenerated"
_VERSION = 1


class _GeneratedFrames(msgspec.Struct):
    version: int = _VERSION
    functions: list[tuple[str, str]] = []  # in the bundle: a name, and "URL:line:column"
    # A frame, one of those functions, and the line and column that were running.
    frames: list[tuple[tables.Index, tables.Index, int | None, int | None]] = []


def restore(thread: GeckoThread, frames: list[Frame]) -> None:
    """The names stand without the field, so a version that is not known is left out."""
    try:
        stored = msgspec.json.decode(thread.raw(FIELD) or b"{}", type=_GeneratedFrames)
    except (msgspec.DecodeError, RecursionError):
        return
    functions = [Function(name, "js", origin) for name, origin in stored.functions]
    for index, function, line, column in stored.frames if stored.version == _VERSION else ():
        if index < len(frames) and function < len(functions):
            frames[index] = msgspec.structs.replace(
                frames[index],
                file=script_of(frames[index].function.origin),
                generated=Generated(functions[function], line, column),
            )


def amend(thread: GeckoThread, frames: list[Frame], strings: list[str]) -> None:
    """`frames` were read from `thread`, and some may have been mapped since."""
    if not any(frame.generated for frame in frames):
        return
    indexes = {text: index for index, text in enumerate(strings)}
    functions: dict[Function, int] = {}
    stored, frame_numbers = _GeneratedFrames(), count()

    def change(rows: list[list[Any]], schema: dict[str, int]) -> None:
        for row, number in zip(rows, frame_numbers, strict=False):
            frame = frames[number]
            if not frame.generated:
                continue
            if (text := location(frame.function)) not in indexes:
                indexes[text] = len(strings)
                strings.append(text)
            row[schema["location"]] = indexes[text]
            for key, value in (("line", frame.line), ("column", frame.column)):
                if schema.get(key, len(row)) < len(row):
                    row[schema[key]] = value
            function, line, column = frame.generated
            stored.frames.append(
                (number, functions.setdefault(function, len(functions)), line, column)
            )

    tables.rewrite(thread, "frameTable", change)
    stored.functions = [(each.name, each.origin) for each in functions]
    thread.set(FIELD, stored)
