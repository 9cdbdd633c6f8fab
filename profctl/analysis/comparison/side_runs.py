"""The runs of one side, each as the ids of its figures and their times."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from profctl.analysis.comparison import setups
from profctl.analysis.comparison.keys import FigureKey
from profctl.analysis.comparison.results import SideSummary
from profctl.analysis.comparison.setups import Setup


@dataclass
class SideRuns:
    path: Path
    files: list[Path] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)
    partial: list[Path] = field(default_factory=list)
    strays: list[Path] = field(default_factory=list)  # among `files`, but not counted
    totals: list[float] = field(default_factory=list)
    setups: list[Setup] = field(default_factory=list)
    unnamed: list[dict[str, float]] = field(default_factory=list)
    figures: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # ids, and times

    def keys_in_any(self, keys: list[FigureKey]) -> list[FigureKey]:
        """Of the figures that any run has. `keys` has one for each id."""
        ids = np.unique(np.hstack([ids for ids, _ in self.figures]))
        return [keys[each] for each in ids.tolist()]

    def steady_origins(self, keys: list[FigureKey], least_ms: float) -> set[str]:
        """Those that every run has, with this much time in all.

        Any other is as likely to be missing from the other side by chance.
        """
        runs = Counter[str]()
        sums: dict[str, float] = defaultdict(float)  # of its largest figure in each run
        for ids, times in self.figures:
            largest: dict[str, float] = {}
            for each, ms in zip(ids.tolist(), times.tolist(), strict=True):
                largest[keys[each].origin] = max(ms, largest.get(keys[each].origin, 0))
            for origin, ms in largest.items():
                runs[origin] += 1
                sums[origin] += ms
        everywhere = (origin for origin, count in runs.items() if count == len(self.figures))
        return {origin for origin in everywhere if sums[origin] >= least_ms}

    def counted(self) -> list[int]:
        """The indexes of the runs that are no strays, in the order of their starts."""
        order: list[int] = np.argsort(self.starts).tolist()
        return [index for index in order if self.files[index] not in self.strays]

    def summary(self) -> SideSummary:
        return SideSummary(
            path=str(self.path),
            build="; ".join(setups.known(self.setups, "build")),
            machine="; ".join(setups.known(self.setups, "machine")),
            runs=list(map(str, self.files)),
            runs_ms=[round(ms, 3) for ms in self.totals],
            left_out=list(map(str, self.left_out)),
            partial=list(map(str, self.partial)),
            strays=list(map(str, self.strays)),
        )
