"""A thread's time by function.

A function's self time is that of the stacks that end in it. Its total time is that of all stacks
that pass through it. The stacks form a tree, so the total is the sum over the subtrees of its
nodes. A recursive function has nodes inside its own subtrees, and only the outermost ones count.
"""

from functools import lru_cache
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
    is_address = bytes(each.kind == "address" for each in ids)
    make_shape = _small_shape if len(stacks) <= _SMALL_TREE else _shape
    shape = make_shape(stacks.parent.tobytes(), function.tobytes(), is_address)

    totals = np.array([shape.tree.sum_with_descendants(row) for row in weights])
    outer_function = function[shape.outermost]
    is_used = totals[MS, shape.callees] > 0
    callees = shape.callees[is_used]
    return Sums(
        functions=list(ids),
        own=np.array([np.bincount(function, row, len(ids)) for row in weights]),
        total=np.array(
            [np.bincount(outer_function, row, len(ids)) for row in totals[:, shape.outermost]]
        ),
        unnamed_ms=np.bincount(shape.named, weights[MS] * shape.is_address, len(ids)),
        calls=(shape.callers[is_used], function[callees], totals[MS, callees]),
        lines=_lines(stacks, weights[MS], totals[MS]),
    )


class _Shape(NamedTuple):
    """What follows from the tree alone, whatever its functions are called and its stacks weigh."""

    tree: Ancestors
    outermost: np.ndarray  # the stacks that are no recursive calls
    is_address: np.ndarray  # for each stack
    named: np.ndarray  # for each stack, its function if that has a name, or its nearest caller's
    callees: np.ndarray  # the outermost stacks whose function has a name
    callers: np.ndarray  # the named function that called each of those


def _shape(parents: bytes, functions: bytes, addresses: bytes) -> _Shape:
    """Takes the columns as bytes, so that they can be a cache's key. The root is function 0."""
    parent, function = np.frombuffer(parents, "i").astype(int), np.frombuffer(functions, int)
    tree = Ancestors(parent)
    outermost = _outermost(function, parent, tree)
    is_address = np.frombuffer(addresses, bool)[function]
    named = tree.inherited(np.where(is_address, 0, function + 1))  # from 1, as 0 is for none
    named = np.maximum(named - 1, 0)
    callees = outermost[~is_address[outermost]]
    callers = np.where(parent[callees] == NO_STACK, 0, named[parent[callees]])
    return _Shape(tree, outermost, is_address, named, callees, callers)


# A build has thousands of short processes, whose few stacks form the same trees again and again.
_small_shape = lru_cache(4096)(_shape)
_SMALL_TREE = 32


def _lines(stacks: Stacks, own: np.ndarray, total: np.ndarray) -> Lines:
    if all(frame.file is None for frame in stacks.frames):
        return {}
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
