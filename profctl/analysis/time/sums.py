"""Threads' time by function.

A function's self time is that of the stacks that end in it. Its total time is that of all stacks
that pass through it. The stacks form a tree, so the total is the sum over the subtrees of its
nodes. A recursive function has nodes inside its own subtrees, and only the outermost ones count.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from profctl.analysis.time.forest import Forest
from profctl.analysis.time.tally import MS
from profctl.profile.ancestors import Ancestors
from profctl.profile.stacks import NO_STACK, ROOT, Function

_Place = tuple[str | None, int | None, bool]  # a file, a line, and whether it was inlined there
Places = dict[_Place, tuple[float, float]]  # a function's self and total time at each


class Sums(NamedTuple):
    """Columns, with an entry for each of `functions`. `own` and `total` are weights."""

    functions: list[Function]
    of_tree: list[slice]  # each tree has its own entries, so a function may have several
    own: np.ndarray
    total: np.ndarray  # recursion counts once
    unnamed_ms: np.ndarray  # the self time of bare addresses, at their nearest named caller
    calls: tuple[np.ndarray, np.ndarray, np.ndarray]  # named caller, named callee, milliseconds
    lines: dict[int, Places]  # by the index of their function


def by_function(forest: Forest, weights: np.ndarray) -> Sums:
    """`weights` has the rows MS, CPU_MS and SAMPLES, and a column for each stack."""
    functions, of_tree, of_frame = _number_functions(forest)
    count, parent = len(functions), forest.parent

    # These have a value for each stack.
    function = np.array(of_frame, int)[forest.frame]
    root = forest.by_stack([part.start for part in of_tree])
    is_address = np.array([each.kind == "address" for each in functions])[function]
    tree = Ancestors(parent)
    totals = np.array([tree.sum_with_descendants(row) for row in weights])
    # Its function if that has a name, or else its nearest caller's. From 1, as 0 is for none.
    nearest = tree.inherited(np.where(is_address, 0, function + 1))
    named = np.where(nearest, nearest - 1, root)

    outermost = _outermost(function, parent, tree)
    callees = outermost[~is_address[outermost] & (totals[MS, outermost] > 0)]
    callers = np.where(parent[callees] == NO_STACK, root[callees], named[parent[callees]])
    outer_function = function[outermost]
    return Sums(
        functions=functions,
        of_tree=of_tree,
        own=np.array([np.bincount(function, row, count) for row in weights]),
        total=np.array([np.bincount(outer_function, row, count) for row in totals[:, outermost]]),
        unnamed_ms=np.bincount(named, weights[MS] * is_address, count),
        calls=(callers, function[callees], totals[MS, callees]),
        lines=_lines(forest, of_frame, weights[MS], totals[MS]),
    )


def _number_functions(forest: Forest) -> tuple[list[Function], list[slice], list[int]]:
    """Each tree's functions, the root first; where they are in that list; and each frame's."""
    functions: list[Function] = []
    of_tree, of_frame = [], []
    for frames in forest.frames_of_tree:
        first = len(functions)
        ids = {ROOT: first}
        of_frame += [ids.setdefault(f.function, first + len(ids)) for f in forest.frames[frames]]
        functions += ids
        of_tree.append(slice(first, len(functions)))
    return functions, of_tree, of_frame


def _lines(
    forest: Forest, of_frame: list[int], own: np.ndarray, total: np.ndarray
) -> dict[int, Places]:
    own_by_frame = np.bincount(forest.frame, own, len(forest.frames)).tolist()
    total_by_frame = np.bincount(forest.frame, total, len(forest.frames)).tolist()
    found: dict[int, Places] = defaultdict(dict)
    for index, frame in enumerate(forest.frames):
        if frame.file is not None:
            place = frame.file, frame.line, frame.inline_depth > 0
            add_line(found[of_frame[index]], place, own_by_frame[index], total_by_frame[index])
    return found


def add_line(places: Places, place: _Place, own: float, total: float) -> None:
    own_before, total_before = places.get(place, (0, 0))
    places[place] = own_before + own, total_before + total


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
