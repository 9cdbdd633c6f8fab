"""Finds a change that is spread thinly, at the nearest caller that holds it.

A change that is spread over many functions may stand out in none of them. Their common caller shows
it, but so does every caller above that. So callers are taken from the innermost out, and each is
reported only for what the rows already reported do not explain.
"""

import numpy as np

from profctl.analysis.comparison.merged_tree import MergedTree
from profctl.analysis.comparison.results import ComparedFigure
from profctl.analysis.comparison.verdicts import CHANGED


def spread(tree: MergedTree) -> dict[tuple[str, ...], float]:
    """For each function, its time beyond its heaviest named callee or its own.

    One that only passes its time on has none, and needs no test of its own.
    """
    parent, function = tree.columns()
    own = tree.own.sum(axis=0)
    totals, heaviest = tree.totals(own), own.copy()
    is_named = np.array([each.kind != "address" for each in tree.ids])[function]
    np.maximum.at(heaviest, parent[1:], np.where(is_named, totals, 0)[1:])
    sums = np.bincount(function[1:], (totals - heaviest)[1:], len(tree.ids))
    return {each: ms for each, ms in zip(tree.ids, sums.tolist(), strict=True) if ms > 1e-6}


def unexplained(
    callers: list[ComparedFigure],
    functions: list[ComparedFigure],
    tree: MergedTree,
    runs: tuple[int, int],
) -> list[ComparedFigure]:
    """The changed callers whose change is not that of a changed row below them."""
    _, function = tree.columns()
    ids: dict[tuple[str, ...], int] = dict(tree.ids.items())
    # The change in each node's self time. It is set to 0 once a reported row explains it.
    changes = tree.own[1] / runs[1] - tree.own[0] / runs[0]
    named = [row for row in functions if row.verdict in CHANGED and row.kind != "address"]
    changes[np.isin(function, [ids[row.key] for row in named])] = 0
    ancestors = tree.ancestors()
    found = []
    changed = (row for row in callers if row.verdict in CHANGED)
    for row in sorted(changed, key=lambda row: row.before_ms + row.after_ms):  # callees first
        is_below = ancestors.inherited(function == ids[row.key])
        shown = row.at_equal_pace or row
        explained_ms = row.change_ms - changes[is_below].sum()
        unexplained_ms = (shown.change_ms - explained_ms) * np.sign(row.change_ms)
        if unexplained_ms > max(abs(shown.change_ms) / 2, shown.detectable_ms or 0):
            found.append(row)
            changes[is_below] = 0
    return found
