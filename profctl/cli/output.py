"""Results go to stdout, remarks to stderr, and all of it stays text."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from profctl.errors import BadInputs, ProfctlError
from profctl.remarks import Remarks
from profctl.text import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_progress_showing = False


class ShownRemarks(Remarks):
    """Prints each remark as it comes."""

    def __init__(self) -> None:
        super().__init__()
        self._step = ""

    def show(self, level: str, text: str) -> None:
        remark(f"{level}: {text}")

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

    def as_json(self) -> dict[str, list[str]]:
        return {"notes": self.notes, "warnings": self.warnings}


def clear_progress() -> None:
    global _progress_showing
    if _progress_showing:
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)
        _progress_showing = False


def remark(text: str) -> None:
    clear_progress()
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:  # a closed terminal must not cost the recording
        return


def print_error(error: ProfctlError) -> None:
    for problem in error.problems if isinstance(error, BadInputs) else [error]:
        remark(f"error: {problem.cause}")
        remark(f"  {problem.fix}")


def print_line(text: str = "") -> None:
    clear_progress()
    print(printable(text), flush=True)


def print_json(result: Any) -> None:
    clear_progress()
    print(json.dumps(result, indent=2, default=str), flush=True)


def console() -> "Console":
    """rich, for stdout, with markup off so that names stay text."""
    from rich.console import Console

    clear_progress()
    styles: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
    return Console(markup=False, emoji=False, highlight=False, color_system=styles)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Sequence[str] = (),
    gap: int = 2,
) -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(table(headers, rows, right, gap))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Sequence[str] = (),
    gap: int = 2,
) -> "RenderableType":
    """A plain table whose cells wrap rather than lose text. `right` names the number columns."""
    from rich.table import Table
    from rich.text import Text

    result = Table(
        box=None,
        padding=(0, gap, 0, 0),
        pad_edge=False,
        header_style="bold",
        show_header=any(headers),
    )
    for header in headers:
        result.add_column(header, justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(str(cell))) for cell in row))
    return result
