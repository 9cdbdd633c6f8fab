"""The parts of a report, and how they share one screen.

Each file beside this one turns a piece of the report into `Part`s, and `report.py` lists those
files. A part says how much it matters in this recording, and can write itself with any number of
rows. `fitted` puts the parts in order, and hands out the screen's lines in rounds, so that one long
part cannot push out the first row of another.
"""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from profctl.render.terminal.layout import Command, Layout
from profctl.text import printable

BRIEF_ROWS = 3
MOST_ROWS = 5
OF_ELAPSED_TIME = ("busy_machine",)  # kinds of caveat


class Importance(IntEnum):
    """The first comes first."""

    ASKED = 0  # what a flag, a choice of threads or the recording's preset asked for
    FINDING = 1  # something is wrong; an ordinary recording has no such part
    OVERVIEW = 2  # in every report: the threads, and the hottest functions
    BACKGROUND = 3  # shown if there is room
    ON_REQUEST = 4  # shown only with `--limit`


@dataclass(frozen=True, eq=False)
class Part:
    name: str  # a word or two, for the line that says what was left out
    importance: Importance
    # Its heading, at most this many rows (None for all), and any `More:` line. A row may take
    # several lines. A part with nothing but a heading is not shown.
    write: Callable[[int | None], Iterable[str]]
    ms: float = 0.0  # the time that it explains, which orders parts of equal importance
    caveats: tuple[str, ...] = ()  # which of the kinds in `caveats.OF_PARTS` are about it

    def lines(self, rows: int | None) -> list[str]:
        lines = list(self.write(rows))
        return lines if len(lines) > 1 else []


class Invocation(NamedTuple):
    """The file, and the flags that chose a part of it."""

    file: str
    flags: dict[str, Sequence[str]]

    def more(self, layout: Layout, command: str, flags: dict[str, Sequence[str]]) -> str:
        """A command that goes deeper. With the file's name, unless only that makes it too long."""
        words = [word for flag, values in (self.flags | flags).items() for word in (flag, *values)]
        whole, short = (
            printable(f"More: {shlex.join(('profctl', command, name, *words))}")
            for name in (self.file, "FILE")
        )
        return Command(short if len(short) <= layout.width < len(whole) else whole)


def in_order(parts: Iterable[Part]) -> list[Part]:
    """Those that have something to say, the most important first."""
    telling = [part for part in parts if part.lines(1)]
    return sorted(telling, key=lambda part: (part.importance, -part.ms))


# Each round lets the parts of these importances grow to this many rows, while there is room.
_FIRST_ROUNDS = (
    ((Importance.ASKED,), BRIEF_ROWS),
    ((Importance.OVERVIEW,), 1),
    ((Importance.FINDING,), 1),
    ((Importance.FINDING,), 2),
    ((Importance.ASKED,), MOST_ROWS),
    ((Importance.OVERVIEW,), 2),
    ((Importance.FINDING,), BRIEF_ROWS),
)
_LATER_ROUNDS = (
    ((Importance.OVERVIEW,), BRIEF_ROWS),
    ((Importance.FINDING, Importance.OVERVIEW), MOST_ROWS),
    ((Importance.BACKGROUND,), BRIEF_ROWS),
)


def fitted(parts: Sequence[Part], room: int, layout: Layout) -> dict[Part, list[str]]:
    """The lines of the `parts` that fit in `room` lines, each after an empty line.

    Naming one more cause is worth more than a hint. So of the findings, only the first is sure of
    its `More:` line, and the others get theirs after the first rounds.
    """
    shown: dict[Part, list[str]] = {}
    row_counts: dict[Part, int] = {}
    without_more = [part for part in parts if part.importance == Importance.FINDING][1:]

    def show(part: Part, rows: int, with_more: bool) -> bool:
        lines = part.lines(rows)
        if not with_more:
            lines = [line for line in lines if not isinstance(line, Command)]
        others = sum(1 + layout.height(shown[other]) for other in shown if other is not part)
        if others + 1 + layout.height(lines) > room:
            return False
        shown[part], row_counts[part] = lines, rows
        return True

    def grow(rounds: Iterable[tuple[tuple[Importance, ...], int]]) -> None:
        for importances, most_rows in rounds:
            for part in (each for each in parts if each.importance in importances):
                for rows in range(most_rows, 0, -1):
                    if show(part, rows, with_more=part not in without_more):
                        break

    grow(_FIRST_ROUNDS)
    for part in [each for each in without_more if each in shown]:
        if show(part, row_counts[part], with_more=True):
            without_more.remove(part)
    grow(_LATER_ROUNDS)
    return {part: shown[part] for part in parts if part in shown}
