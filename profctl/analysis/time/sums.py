"""A thread's time by function.

A function's self time is that of the stacks that end in it. Its total time is that of all stacks
that pass through it. The stacks form a tree, so the total is the sum over the subtrees of its
nodes. A recursive function has nodes inside its own subtrees, and only the outermost ones count.
"""

from typing import NamedTuple

import numpy as np

from profctl.analysis.time.tally import MS
from profctl.profile.ancestors import Ancestors
from profctl.profile.stacks import NO_STACK, ROOT, Function, Stacks

# For a function, each file, line and whether it was inlined there, with its self and total time.
Lines = dict[Function, dict[tuple[str | None, int | None, bool], tuple[float, float]]]


class Sums(NamedTuple):
    """Columns, with a place for each of `functions`. `own` and `total` are weights."""

    functions: list[Function]
    own: np.ndarray
    total: np.ndarray  # recursion counts once
    unnamed_ms: np.ndarray  # the self time of bare addresses, at their nearest named caller
    calls: tuple[np.ndarray, np.ndarray, np.ndarray]  # named caller, named callee, milliseconds
    lines: Lines


def by_function(stacks: Stacks, weights: np.ndarray) -> Sums:
    """`weights` has the rows MS, CPU_MS and SAMPLES, and a column for each stack."""
    ids = {ROOT: 0}
    of_frame = np.array([ids.setdefault(frame.function, len(ids)) for frame in stacks.frames], int)
    function = of_frame[stacks.frame]
    parent = np.array(stacks.parent, int)
    tree = Ancestors(parent)
    totals = np.array([tree.sum_with_descendants(row) for row in weights])
    outermost = _outermost(function, parent, tree)

    # For each stack, its own function if that has a name, or else its nearest caller that has.
    is_named = np.array([each.kind != "address" for each in ids])[function]
    named = tree.inherited(np.where(is_named, function + 1, 0))  # from 1, as 0 is for none
    named = np.maximum(named - 1, ids[ROOT])
    callees = outermost[is_named[outermost] & (totals[MS, outermost] > 0)]
    callers = np.where(parent[callees] == NO_STACK, ids[ROOT], named[parent[callees]])
    return Sums(
        functions=list(ids),
        own=np.array([np.bincount(function, row, len(ids)) for row in weights]),
        total=np.array(
            [np.bincount(function[outermost], row[outermost], len(ids)) for row in totals]
        ),
        unnamed_ms=np.bincount(named, np.where(is_named, 0, weights[MS]), len(ids)),
        calls=(callers, function[callees], totals[MS, callees]),
        lines=_lines(stacks, weights[MS], totals[MS]),
    )


def _lines(stacks: Stacks, own: np.ndarray, total: np.ndarray) -> Lines:
    own_by_frame = np.bincount(stacks.frame, own, len(stacks.frames)).tolist()
    total_by_frame = np.bincount(stacks.frame, total, len(stacks.frames)).tolist()
    found: Lines = {}
    for index, frame in enumerate(stacks.frames):
        if frame.file is not None:
            line = frame.file, frame.line, frame.inline_depth > 0
            add_lines(found, {frame.function: {line: (own_by_frame[index], total_by_frame[index])}})
    return found


def add_lines(sums: Lines, more: Lines) -> None:
    for function, places in more.items():
        known = sums.setdefault(function, {})
        for place, (own, total) in places.items():
            before = known.get(place, (0, 0))
            known[place] = before[0] + own, before[1] + total


def _outermost(function: np.ndarray, parent: np.ndarray, tree: Ancestors) -> np.ndarray:
    """The stacks whose function is not among their own callers.

    When the nodes are numbered depth first, each subtree is a range of numbers. A call is
    recursive if its number lies in the range of an earlier node of the same function.
    """
    size = tree.sum_with_descendants(np.ones(len(parent)))

    # A node comes after its parent, and after the subtrees of its earlier siblings.
    by_parent = np.argsort(parent, kind="stable")
    size_before = np.cumsum(size[by_parent]) - size[by_parent]
    is_first_child = np.diff(parent[by_parent], prepend=NO_STACK - 1) != 0
    before_first_child = np.maximum.accumulate(np.where(is_first_child, size_before, 0))
    after_parent = np.zeros(len(parent))
    after_parent[by_parent] = 1 + size_before - before_first_child
    number = tree.sum_with_ancestors(after_parent)

    # Each function's numbers are moved clear of the others', so that one pass serves them all.
    start = function * (len(parent) + 2.0) + number
    order = np.argsort(start)
    covered_until = np.maximum.accumulate((start + size)[order])
    outermost: np.ndarray = order[start[order] >= np.append(0, covered_until[:-1])]
    return outermost
