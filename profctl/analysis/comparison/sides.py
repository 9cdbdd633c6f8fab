"""Gathers runs one at a time, and compares the two sides.

Each figure gets an id when it is first seen, and a run keeps only its ids and times. Only when all
runs are in is it known which names mean the same thing, so the table of times is built then.
"""

import re
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from profctl.analysis.comparison import callers, drift, permutation, rows, setups
from profctl.analysis.comparison.keys import FigureKey
from profctl.analysis.comparison.merged_tree import MergedTree
from profctl.analysis.comparison.renames import ScriptNames, renamed_origins
from profctl.analysis.comparison.results import ComparedFigure, Comparison, SideSummary
from profctl.analysis.comparison.run import TOTAL, Figure, RunFigures
from profctl.analysis.comparison.setups import Setup
from profctl.analysis.comparison.verdicts import CHANGED, Threshold, too_few_runs
from profctl.remarks import Remarks

_MOST_NAMED = 5
_PSEUDONYM = re.compile(r"\b(function|marker|text|thread|path|site|extension)\d+\b")


@dataclass
class SideRuns:
    """One side."""

    path: Path
    files: list[Path] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)
    partial: list[Path] = field(default_factory=list)
    setups: list[Setup] = field(default_factory=list)
    unnamed: list[dict[str, float]] = field(default_factory=list)
    figures: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # ids, and times

    def keys_in_any(self, keys: list[FigureKey]) -> list[FigureKey]:
        """Of the figures that any run has. `keys` has one for each id."""
        ids = np.unique(np.hstack([ids for ids, _ in self.figures]))
        return [keys[each] for each in ids.tolist()]

    def origins_in_all(self, keys: list[FigureKey]) -> set[str]:
        by_run = [{keys[each].origin for each in ids.tolist()} for ids, _ in self.figures]
        return set.intersection(*by_run)


class Sides:
    def __init__(self, before: Path, after: Path, wall: bool) -> None:
        self.runs, self.wall, self.tree = (SideRuns(before), SideRuns(after)), wall, MergedTree()
        self._ids: dict[Figure, int] = {TOTAL: 0}
        self._interval_ms, self._scripts = 0.0, ScriptNames()
        self._is_scrubbed = False  # any run is

    def add(self, side: int, file: Path, run: RunFigures) -> None:
        runs = self.runs[side]
        self._interval_ms = max(self._interval_ms, run.interval_ms)
        self._is_scrubbed |= run.is_scrubbed
        runs.files.append(file)
        if run.is_partial:
            runs.partial.append(file)
        self._scripts.add_run(side, (key for _, key in run.ms))
        runs.starts.append(run.epoch_ms)
        runs.setups.append(run.setup)
        runs.unnamed.append(run.unnamed_shares())
        ids = [self._ids.setdefault(figure, len(self._ids)) for figure in run.ms]
        runs.figures.append((np.array(ids, np.int32), np.fromiter(run.ms.values(), float)))
        for stacks, ms in run.stacks:
            self.tree.add(side, stacks, ms)

    def compare(self, threshold: Threshold, remarks: Remarks) -> Comparison:
        old, new = self.runs
        counts = len(old.files), len(new.files)
        for text in setups.differences(old.setups, new.setups):
            remarks.warn(text)
        for text in setups.symbol_differences(old.unnamed, new.unnamed):
            remarks.warn(text)
        if not permutation.are_enough(*counts):
            remarks.warn(too_few_runs(*counts))
        if self._is_scrubbed:
            remarks.note(
                "These runs are scrubbed. A pseudonym stands for something else in each file, so "
                "a row that has one gets no verdict."
            )
        elif any(_PSEUDONYM.fullmatch(key.name) for _, key in self._ids):  # 0.2.0 left no mark
            remarks.warn(
                "These runs look scrubbed. A pseudonym may stand for something else in each file, "
                "so trust no row that has one."
            )
        figures, times = self._matched(remarks)
        before, after = np.split(times, [len(old.files)])
        paired = drift.are_paired(old.starts, new.starts)
        in_order = before[np.argsort(old.starts)], after[np.argsort(new.starts)]
        spread = callers.spread(self.tree)
        found = rows.judged(figures, *in_order, spread, threshold, paired, self._interval_ms)
        for row in chain.from_iterable(found.values()):
            _allow_for_missing_time(row, old, new)
            if self._is_scrubbed and _PSEUDONYM.search(f"{row.name} {row.origin}"):
                row.verdict, row.at_equal_pace = "inconclusive", None
        found["callers"] = callers.unexplained(
            found["callers"], found["functions"], self.tree, counts
        )
        for some in found.values():
            some.sort(key=lambda row: (row.verdict not in CHANGED, -abs(row.change_ms), row.key))
        is_changed = any(row.verdict in CHANGED for some in found.values() for row in some)
        if is_changed and drift.are_apart(old.starts, new.starts):
            remarks.note(
                "One side was recorded after the other, so a drift of the machine can pass for a "
                "change. `profctl compare --runs N` has them take turns."
            )
        [total] = found["total"]
        return Comparison(
            total.verdict,
            "wall" if self.wall else "cpu",
            str(threshold),
            paired,
            _side(old, before[:, 0]),
            _side(new, after[:, 0]),
            total,
            *(found[section] for section in rows.LISTS),
        )

    def _matched(self, remarks: Remarks) -> tuple[list[Figure], np.ndarray]:
        """The figures under the names that they have after, and a row of them for each run."""
        keys = [self._scripts.shortened(key) for _, key in self._ids]
        before, after = self.runs
        # What only some runs have is as likely to be missing from the other side by chance.
        always_old, always_new = before.origins_in_all(keys), after.origins_in_all(keys)
        candidates = renamed_origins(before.keys_in_any(keys), after.keys_in_any(keys)).items()
        origins = {old: new for old, new in candidates if old in always_old and new in always_new}
        if origins:
            pairs = [f"{old} is now {new}" for old, new in origins.items()]
            rest = f", and {len(pairs) - _MOST_NAMED} more" if len(pairs) > _MOST_NAMED else ""
            remarks.note(f"By the names in them, {', '.join(pairs[:_MOST_NAMED])}{rest}.")

        def renamed(key: tuple[str, str, str]) -> FigureKey:
            name, kind, origin = self._scripts.shortened(key)
            return FigureKey(name, kind, origins.get(origin, origin))

        self.tree.rename(lambda function: function._replace(origin=renamed(function).origin))
        figures: dict[Figure, int] = {}
        column = np.array(  # for each id; those that now have the same name share one
            [figures.setdefault((kind, renamed(key)), len(figures)) for kind, key in self._ids]
        )
        runs = (run for side in self.runs for run in side.figures)
        times = [np.bincount(column[ids], ms, len(figures)) for ids, ms in runs]
        return list(figures), np.array(times, float)


def _allow_for_missing_time(row: ComparedFigure, before: SideRuns, after: SideRuns) -> None:
    """A side that lacks time may be slower than it looks, but not faster."""
    if row.verdict == "slower":
        is_doubtful = bool(before.partial)
    elif row.verdict == "faster":
        is_doubtful = bool(after.partial)
    else:
        is_doubtful = bool(before.partial or after.partial)
    if is_doubtful:
        row.verdict, row.at_equal_pace = "inconclusive", None


def _side(runs: SideRuns, totals: np.ndarray) -> SideSummary:
    return SideSummary(
        path=str(runs.path),
        build="; ".join(setups.known(runs.setups, "build")),
        machine="; ".join(setups.known(runs.setups, "machine")),
        runs=list(map(str, runs.files)),
        runs_ms=totals.round(3).tolist(),
        left_out=list(map(str, runs.left_out)),
        partial=list(map(str, runs.partial)),
    )
