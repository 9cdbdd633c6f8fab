"""Gathers runs one at a time, and compares the two sides.

Each figure gets an id when it is first seen, and a run keeps only its ids and times. Only when all
runs are in is it known which names mean the same thing, so the table of times is built then.
"""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from profctl.analysis.comparison import callers, doubts, drift, permutation, rows, setups
from profctl.analysis.comparison.bundles import MINIFIED, Bundles
from profctl.analysis.comparison.keys import FigureKey
from profctl.analysis.comparison.merged_tree import MergedTree
from profctl.analysis.comparison.renames import ScriptNames, in_words, renamed_origins
from profctl.analysis.comparison.results import ComparedFigure, Comparison
from profctl.analysis.comparison.run import (
    BLOCKED,
    TOTAL,
    UNCLEAR_WAITS,
    Figure,
    RunFigures,
    Section,
)
from profctl.analysis.comparison.side_runs import SideRuns
from profctl.analysis.comparison.strays import stray_runs
from profctl.analysis.comparison.verdicts import CHANGED, Threshold, too_few_runs
from profctl.remarks import Remarks

_MOST_NAMED = 5
_LEAST_SAMPLES = 10  # in a script or library, for its absence from the other side to be no chance
_LEAST_MINIFIED_SHARE = 0.01  # of the total, to be worth a note
_PSEUDONYM = re.compile(r"\b(function|marker|text|thread|path|site|extension)\d+\b")


class Sides:
    """Call `add` for each run, then `set_strays_aside`, and then `compare`."""

    def __init__(self, before: Path, after: Path, wall: bool) -> None:
        self.runs, self.wall, self.tree = (SideRuns(before), SideRuns(after)), wall, MergedTree()
        self._ids: dict[Figure, int] = {TOTAL: 0}
        self._interval_ms, self._scripts, self._bundles = 0.0, ScriptNames(), Bundles()
        self._is_scrubbed = False  # any run is
        self._is_folded = False  # any run is
        self._pages: set[str] = set()
        self._waited: set[FigureKey] = {TOTAL[1], BLOCKED}  # what UNCLEAR_WAITS may belong to
        self._origins: dict[str, str] = {}  # the new name of each that was renamed

    def add(self, side: int, file: Path, run: RunFigures) -> None:
        runs = self.runs[side]
        self._interval_ms = max(self._interval_ms, run.interval_ms)
        self._is_scrubbed |= run.is_scrubbed
        self._is_folded |= run.is_folded
        self._pages |= run.pages
        self._waited |= run.waited
        self._bundles.add(run.scripts)
        runs.files.append(file)
        if run.is_partial:
            runs.partial.append(file)
        self._scripts.add_run(side, (key for _, key in run.ms))
        runs.starts.append(run.epoch_ms)
        runs.totals.append(float(run.ms[TOTAL]))
        runs.setups.append(run.setup)
        runs.unnamed.append(run.unnamed_shares())
        ids = [self._ids.setdefault(figure, len(self._ids)) for figure in run.ms]
        runs.figures.append((np.array(ids, np.int32), np.fromiter(run.ms.values(), float)))
        for stacks, ms in run.stacks:
            self.tree.add(side, stacks, ms)

    def hides_firefoxs_change(self) -> bool:
        """Whether Firefox itself differs between the sides, while scripts have its time."""
        old, new = (set(setups.known(side.setups, "build")) for side in self.runs)
        return self._is_folded and bool(old and new) and old.isdisjoint(new)

    def set_strays_aside(self, read: Callable[[Path], RunFigures], remarks: Remarks) -> None:
        """The tree has only sums, so a stray is read again to take it out."""
        before, after = (np.array(runs.totals) for runs in self.runs)
        for side, found in enumerate(stray_runs(before, after, self._interval_ms)):
            runs = self.runs[side]
            can_spare = len(runs.files) - len(found) >= permutation.LEAST_RUNS
            outcome = "It is not counted." if can_spare else "With more runs, it would not count."
            for index in found:
                file = runs.files[index]
                remarks.warn(
                    f"{file} is a stray run: it took {runs.totals[index]:,.0f} ms, and the others "
                    f"about {np.median(np.delete(runs.totals, found)):,.0f} ms. {outcome}"
                )
                if can_spare:
                    runs.strays.append(file)
                    for stacks, ms in read(file).stacks:
                        self.tree.remove(side, stacks, ms)

    def compare(self, threshold: Threshold, remarks: Remarks) -> Comparison:
        old, new = self.runs
        self._warn_of_differences(remarks)
        self._find_renames(remarks)
        figures, times = self._matched()
        all_before, all_after = np.split(times, [len(old.files)])
        before, after = all_before[old.counted()], all_after[new.counted()]
        starts = [[side.starts[index] for index in side.counted()] for side in self.runs]
        paired, apart = drift.are_paired(*starts), drift.are_apart(*starts)
        spread = callers.spread(self.tree)
        found = rows.judged(
            figures, before, after, spread, threshold, paired, self._interval_ms, apart
        )
        [total] = found["total"]

        if old.strays or new.strays:
            changes = (all_after.mean(axis=0) - all_before.mean(axis=0)).tolist()
            with_strays = dict(zip(figures, changes, strict=True))
            for section, some in found.items():
                for row in some:
                    change = with_strays[section, FigureKey(*row.key)]
                    doubts.allow_for_strays(row, change, threshold)
        waits = next((row for row in found["delays"] if row.key == UNCLEAR_WAITS), None)
        self._withdraw_doubtful(found, waits, threshold)
        found["callers"] = callers.unexplained(
            found["callers"], found["functions"], self.tree, (len(before), len(after))
        )
        for some in found.values():
            some.sort(key=lambda row: (row.verdict not in CHANGED, -abs(row.change_ms), row.key))

        for text in _minified_notes(found["functions"], total):
            remarks.note(text)
        if apart and total.detectable_ms is not None:
            remarks.note(
                "One side was recorded after the other, so the margins allow for a drift of the "
                f"machine of {drift.LEAST_DRIFT:.0%} or more. `profctl compare --runs N` has them "
                "take turns, which shows smaller changes."
            )
        return Comparison(
            total.verdict,
            "wall" if self.wall else "cpu",
            str(threshold),
            paired,
            apart,
            waits is not None and doubts.waits_grew(total, waits, threshold),
            old.summary(),
            new.summary(),
            total,
            *(found[section] for section in rows.LISTS),
        )

    def _warn_of_differences(self, remarks: Remarks) -> None:
        old, new = self.runs
        for text in setups.differences(old.setups, new.setups):
            remarks.warn(text)
        for text in setups.symbol_differences(old.unnamed, new.unnamed):
            remarks.warn(text)
        if scripts := list(self._bundles.partly_mapped()):
            remarks.warn(
                f"Only some runs have the source map of {_some_of(scripts)}, so those functions "
                "get no verdict. Give each build's folder with --symbol-dir."
            )
        if not permutation.are_enough(len(old.files), len(new.files)):
            remarks.warn(too_few_runs(len(old.files), len(new.files)))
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

    def _withdraw_doubtful(
        self,
        found: dict[Section, list[ComparedFigure]],
        waits: ComparedFigure | None,
        threshold: Threshold,
    ) -> None:
        old, new = self.runs
        waited = set(map(self._renamed, self._waited))
        partly_mapped = chain.from_iterable(self._bundles.partly_mapped().values())
        unmatched = set(map(self._renamed, partly_mapped))
        for row in chain.from_iterable(found.values()):
            doubts.allow_for_missing_time(row, bool(old.partial), bool(new.partial))
            if waits and row.key in waited:
                doubts.allow_for_waits(row, waits, threshold)
            has_pseudonym = self._is_scrubbed and _PSEUDONYM.search(f"{row.name} {row.origin}")
            if has_pseudonym or row.key in unmatched:
                doubts.withdraw(row)

    def _find_renames(self, remarks: Remarks) -> None:
        keys = [self._scripts.shortened(key) for _, key in self._ids]
        before, after = (side.keys_in_any(keys) for side in self.runs)
        if not (candidates := renamed_origins(before, after, self._pages)):
            return
        least_ms = _LEAST_SAMPLES * self._interval_ms
        steady_old, steady_new = (side.steady_origins(keys, least_ms) for side in self.runs)
        self._origins = {
            old: new for old, new in candidates.items() if old in steady_old and new in steady_new
        }
        if pairs := in_words(self._origins, before, self._pages):
            remarks.note(f"Matched as renamed, by the names of what ran there: {_some_of(pairs)}.")

    def _renamed(self, key: tuple[str, str, str]) -> FigureKey:
        """As it is called after."""
        name, kind, origin = self._scripts.shortened(key)
        return FigureKey(name, kind, self._origins.get(origin, origin))

    def _matched(self) -> tuple[list[Figure], np.ndarray]:
        """The figures under the names that they have after, and a row of them for each run."""
        renamed = self._renamed
        self.tree.rename(lambda function: function._replace(origin=renamed(function).origin))
        figures: dict[Figure, int] = {}
        column = np.array(  # for each id; those that now have the same name share one
            [figures.setdefault((kind, renamed(key)), len(figures)) for kind, key in self._ids]
        )
        runs = (run for side in self.runs for run in side.figures)
        times = [np.bincount(column[ids], ms, len(figures)) for ids, ms in runs]
        return list(figures), np.array(times, float)


def _minified_notes(functions: list[ComparedFigure], total: ComparedFigure) -> Iterator[str]:
    least_ms = _LEAST_MINIFIED_SHARE * (total.before_ms + total.after_ms)
    minified = (row for row in functions if row.name == MINIFIED)
    if scripts := [row.origin for row in minified if row.before_ms + row.after_ms > least_ms]:
        yield (
            f"A minifier's names change from build to build, so those in {_some_of(scripts)} count "
            f"as one, {MINIFIED}. --symbol-dir with each build's folder reads its source maps."
        )


def _some_of(names: list[str]) -> str:
    rest = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest
