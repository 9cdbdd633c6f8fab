"""A comparison's contents. The fields are those of `profctl compare --json`."""

from dataclasses import dataclass
from typing import Literal

from profctl.analysis.comparison.verdicts import Change, Verdict


@dataclass
class _Named:
    name: str  # the name of the function, thread, marker or delay
    kind: str  # a function's kind, or such as "thread", "marker", "delay" or "total"
    origin: str  # its script, library or process


@dataclass
class ComparedFigure(Change, _Named):
    # The figures with each run scaled by the machine's speed, if those gave the verdict.
    at_equal_pace: Change | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.name, self.kind, self.origin


@dataclass
class SideSummary:
    path: str  # the file or folder of this side
    build: str  # the build that was recorded
    machine: str  # the machine that it ran on
    runs: list[str]  # the runs that were compared
    runs_ms: list[float]  # each run's total
    left_out: list[str]  # the runs that could not be used
    partial: list[str]  # the runs that may lack some of their time
    strays: list[str]  # the runs that were too far from the others to be counted


@dataclass
class Comparison:
    verdict: Verdict  # the total's verdict
    time: Literal["cpu", "wall"]  # which time was compared
    threshold: str  # the smallest change that matters, such as "5%"
    paired: bool  # whether runs were compared in pairs
    apart: bool  # whether one side was recorded after the other, so that margins allow for drift
    waits_grew: bool  # whether waits that `--wall` cannot count may hide a slowdown
    before: SideSummary  # the first side
    after: SideSummary  # the second side
    total: ComparedFigure  # the whole time
    # By self time, which adds up to the total. In each list, changed rows come first.
    functions: list[ComparedFigure]
    callers: list[ComparedFigure]  # functions by total time
    threads: list[ComparedFigure]  # by thread
    markers: list[ComparedFigure]  # by marker name
    delays: list[ComparedFigure]  # elapsed time, blocked time and stalls
