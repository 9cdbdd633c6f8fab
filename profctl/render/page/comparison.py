"""The page of `compare --html`: the verdict, the tables, and a differential flame graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from profctl.analysis.comparison.merged_tree import MergedTree
from profctl.analysis.comparison.results import ComparedFigure, Comparison
from profctl.analysis.comparison.verdicts import CHANGED
from profctl.profile.function_names import short_name
from profctl.render import comparison, words
from profctl.render.page.document import document, shown

MOST_NODES = 20_000

_ROWS, _LONGEST_SENTENCE = 10, 1000
_ASSETS = ("flame_graph.css", "comparison.css", "flame_graph.js", "search.js", "comparison.js")


def page(result: Comparison, tree: MergedTree, warnings: Sequence[str]) -> bytes:
    """This prunes `tree`."""
    data = {
        "verdict": result.verdict,
        "explanation": comparison.explanation(result),
        "warnings": [shown(text, _LONGEST_SENTENCE) for text in warnings],
        "sides": [
            {
                "about": shown(comparison.about(side), _LONGEST_SENTENCE),
                "runs": list(zip(map(shown, side.runs), side.runs_ms, strict=True)),
                "strays": list(map(shown, side.strays)),
            }
            for side in (result.before, result.after)
        ],
        "figures": comparison.FIGURES,
        "legend": comparison.legend(result),
        "tables": [
            (
                title,
                [
                    (row.figures, row.verdict, shown(row.name), shown(row.origin), row.kind)
                    for row in rows
                ],
            )
            for title, rows in comparison.tables(result, _ROWS)
        ],
        "tree": _packed(result, tree),
    }
    return document(comparison.headline(result), "comparison.html", _ASSETS, data)


def _packed(result: Comparison, tree: MergedTree) -> dict[str, Any]:
    tree.keep_heaviest(MOST_NODES)
    parent, function = tree.columns()
    used, function = np.unique(function, return_inverse=True)
    self_verdicts, total_verdicts = _verdicts(result.functions), _verdicts(result.callers)
    known = list(tree.ids)
    counts = [[len(side.runs) - len(side.strays)] for side in (result.before, result.after)]
    own_before, own_after = tree.own / counts
    return {
        "functions": [
            (
                shown(short_name(each.name, each.kind)),
                shown(each.origin),
                shown(words.function(each.name, each.origin)),
                each.kind,
                self_verdicts.get(each),
                total_verdicts.get(each),
            )
            for each in map(known.__getitem__, used.tolist())
        ],
        "function": function.tolist(),
        "parent": parent.tolist(),
        "before": tree.totals(own_before).round(3).tolist(),
        "after": tree.totals(own_after).round(3).tolist(),
        "self_before": own_before.round(3).tolist(),
        "self_after": own_after.round(3).tolist(),
    }


def _verdicts(rows: list[ComparedFigure]) -> dict[tuple[str, ...], str]:
    return {row.key: row.verdict for row in rows if row.verdict in CHANGED}
