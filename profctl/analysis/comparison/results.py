"""A comparison's contents. The fields are those of `profctl compare --json`."""

from dataclasses import dataclass
from typing import Literal

from profctl.analysis.comparison.verdicts import Change, Verdict


@dataclass
class _Named:
    name: str
    kind: str
    origin: str


@dataclass
class ComparedFigure(Change, _Named):
    at_equal_pace: Change | None = None  # where that gave the verdict: see `drift.pace`

    @property
    def key(self) -> tuple[str, str, str]:
        return self.name, self.kind, self.origin


@dataclass
class SideSummary:
    path: str
    build: str
    machine: str
    runs: list[str]
    runs_ms: list[float]  # each one's total
    left_out: list[str]
    partial: list[str]  # the runs that may lack some of their time
    strays: list[str]  # the runs that were too far from the others to be counted


@dataclass
class Comparison:
    verdict: Verdict  # the total's
    time: Literal["cpu", "wall"]
    threshold: str
    paired: bool  # whether each run was compared with its neighbour
    apart: bool  # whether one side was recorded after the other, so that margins allow for drift
    waits_grew: bool  # with `wall`: whether waits that it cannot count may hide a slowdown
    before: SideSummary
    after: SideSummary
    total: ComparedFigure
    functions: list[ComparedFigure]  # by self time, which adds up to the total
    callers: list[ComparedFigure]  # by total time
    threads: list[ComparedFigure]
    markers: list[ComparedFigure]
    delays: list[ComparedFigure]
