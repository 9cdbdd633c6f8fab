"""A thread's time by function. Each pass doubles how far up it looks, so depth costs little."""

from typing import NamedTuple

import numpy as np

from profctl.analysis.time.tally import MS
from profctl.profile.stacks import ROOT, Function, Stacks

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
    ids = {ROOT: 0}
    of_frame = np.array([ids.setdefault(frame.function, len(ids)) for frame in stacks.frames])
    # One more node, the last, is the parent of the roots and of itself. NO_STACK indexes it.
    top = len(stacks)
    function, parent = (
        np.append(of_frame[stacks.frame], 0),
        np.append(stacks.parent, -1) % (top + 1),
    )
    weights = np.pad(weights, ((0, 0), (0, 1)))
    jumps = [parent]
    while (jumps[-1] != top).any():
        jumps.append(jumps[-1][jumps[-1]])

    def with_descendants(values: np.ndarray) -> np.ndarray:
        for jump in jumps[:-1]:
            values = values + np.bincount(jump, values, top + 1)
        return values

    totals = np.array([with_descendants(row) for row in weights])
    outermost = _outermost(function, jumps, with_descendants(np.ones(top + 1))[:top])
    is_named = np.array([each.kind != "address" for each in ids])[function]
    named = np.where(is_named, np.arange(top + 1), parent)  # each node, or its nearest named caller
    for _ in jumps:
        named = named[named]
    callees = outermost[is_named[outermost] & (totals[MS, outermost] > 0)]
    return Sums(
        list(ids),
        np.array([np.bincount(function, row, len(ids)) for row in weights]),
        np.array([np.bincount(function[outermost], row[outermost], len(ids)) for row in totals]),
        np.bincount(function[named], weights[MS] * ~is_named, len(ids)),
        (function[named[parent[callees]]], function[callees], totals[MS, callees]),
        _lines(stacks, weights[MS, :top], totals[MS, :top]),
    )


def _lines(stacks: Stacks, own: np.ndarray, total: np.ndarray) -> Lines:
    placed = [(index, frame) for index, frame in enumerate(stacks.frames) if frame.file is not None]
    by_frame = [
        np.bincount(stacks.frame, each, len(stacks.frames)).tolist() for each in (own, total)
    ]
    found: Lines = {}
    for index, frame in placed:
        place = frame.file, frame.line, frame.inline_depth > 0
        add_lines(found, {frame.function: {place: (by_frame[0][index], by_frame[1][index])}})
    return found


def add_lines(sums: Lines, more: Lines) -> None:
    for function, places in more.items():
        known = sums.setdefault(function, {})
        for place, (own, total) in places.items():
            before = known.get(place, (0, 0))
            known[place] = before[0] + own, before[1] + total


def _outermost(function: np.ndarray, jumps: list[np.ndarray], size: np.ndarray) -> np.ndarray:
    """The nodes whose function is not among their own callers. `size` is of each one's subtree."""
    # In depth-first order, a subtree is a range: it begins after its parent and earlier siblings.
    parent = jumps[0][:-1]
    order = np.argsort(parent, kind="stable")
    earlier = np.cumsum(size[order]) - size[order]
    is_first = np.diff(parent[order], prepend=-1) != 0
    place = np.zeros(len(function))
    place[order] = 1 + earlier - np.maximum.accumulate(earlier * is_first)
    for jump in jumps[:-1]:
        place = place + place[jump]
    # With each function's ranges set apart, a recursive call begins inside an earlier range.
    start = function[:-1] * (len(function) + 1.0) + place[:-1]
    order = np.argsort(start)
    reached = np.maximum.accumulate((start + size)[order])
    outermost: np.ndarray = order[start[order] >= np.append(0, reached[:-1])]
    return outermost
