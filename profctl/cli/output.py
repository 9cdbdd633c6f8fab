"""Results go to stdout, remarks to stderr, and all of it stays text."""

import errno
import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TextIO

import typer

from profctl.remarks import Remarks
from profctl.text import printable, wrapped

if TYPE_CHECKING:
    from rich.console import Console

    from profctl.render.terminal.layout import Layout

_progress_showing = False


class _Pipe(io.FileIO):
    """Drops what is written once its reader has left, as `head` does.

    The command goes on, so that a recording is still saved, and a failed budget still fails.
    """

    has_reader = True

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != (errno.EINVAL if sys.platform == "win32" else errno.EPIPE):
                raise
            self.has_reader = False
            return len(data)


def tolerate_closed_pipes() -> None:
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        if old and not old.isatty():
            buffer = io.BufferedWriter(_Pipe(old.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, old.encoding, line_buffering=True))


def print_bytes(chunks: Iterable[bytes | memoryview]) -> None:
    """Makes no more of them once nobody reads."""
    clear_progress()
    stream = sys.stdout.buffer
    pipe = getattr(stream, "raw", None)
    for chunk in chunks:
        stream.write(chunk)
        if isinstance(pipe, _Pipe) and not pipe.has_reader:
            break
    stream.flush()


class ShownRemarks(Remarks):
    """Prints each remark as it comes."""

    _step = ""

    def show(self, level: str, text: str) -> None:
        remark(f"{level}: {text}")

    def announce(self, text: str) -> None:
        remark(text)

    def progress(self, text: str) -> None:
        """One line that rewrites itself; in a pipe, a line for each step.

        What follows a colon is detail, such as a count, and does not make a new step.
        """
        global _progress_showing
        step = text.partition(":")[0]
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{printable(text)[:width]:<{width}}", end="", file=sys.stderr, flush=True)
            _progress_showing = True
        elif step != self._step:
            remark(step)
        self._step = step

    def tick(self, text: str) -> None:
        """Progress that only a terminal shows."""
        if sys.stderr.isatty():
            with suppress(OSError):  # a closed terminal must not cost the recording
                self.progress(text)

    def as_json(self) -> dict[str, list[str]]:
        return {"notes": self.notes, "warnings": self.warnings}


def clear_progress() -> None:
    global _progress_showing
    if _progress_showing:
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)
        _progress_showing = False


def _for(stream: TextIO, sentence: str) -> str:
    """A terminal would break it inside a word. In a pipe it stays one line, for grep."""
    text, width = printable(sentence), shutil.get_terminal_size().columns
    if len(text) <= width or not stream.isatty():
        return text
    indent = " " * (len(text) - len(text.lstrip()))
    return indent + "\n  ".join(wrapped(text, width - 2))


def remark(text: str) -> None:
    clear_progress()
    try:
        print(_for(sys.stderr, text), file=sys.stderr, flush=True)
    except OSError:  # a closed terminal must not cost the recording
        return


def print_line(text: str = "") -> None:
    clear_progress()
    print(printable(text), flush=True)


def print_sentence(text: str) -> None:
    clear_progress()
    print(_for(sys.stdout, text), flush=True)


def print_json(result: Any) -> None:
    clear_progress()
    print(json.dumps(result, indent=2, default=str), flush=True)


def print_result(as_json: bool, result: Any, *lines: str) -> None:
    """`result` for --json, or else the lines."""
    if as_json:
        print_json(result)
    else:
        for line in lines:
            print_line(line)


def console() -> "Console":
    """rich, for stdout, with markup off so that names stay text."""
    from rich.console import Console

    clear_progress()
    styles: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
    return Console(markup=False, emoji=False, highlight=False, color_system=styles)


def layout() -> "Layout":
    """That of stdout."""
    from profctl.render.terminal.layout import Layout

    unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    return Layout(shutil.get_terminal_size().columns, unicode)


def print_lines(lines: Iterable[str]) -> None:
    """Lines that a layout made. On a terminal, its headings are bold."""
    from profctl.render.terminal.layout import Heading

    clear_progress()
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.getenv("TERM") == "dumb"
    for line in lines:
        if isinstance(line, Heading) and not plain:
            typer.secho(printable(line), bold=True)
        else:
            print_line(line)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Sequence[str] = (),
    gap: int = 2,
) -> None:
    """See `Layout.table`. `right` names the columns of numbers."""
    header = [f">{title}" if title in right else title for title in headers]
    print_lines(layout().table(header, [list(map(str, row)) for row in rows], gap))
