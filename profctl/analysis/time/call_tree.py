"""A thread's call tree, from the root down or from the hot functions up.

Callers that are only addresses are left out, as they fork at every call site.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from profctl.analysis.results import TreeNode
from profctl.profile.stacks import ROOT, Function, Stacks


class _Branch(NamedTuple):
    """A node that is yet to be written, with all the paths that go through it and their times."""

    depth: int
    function: Function
    total_ms: float
    paths: list[tuple[list[Function], float]]


def call_tree(
    stacks: Stacks, ms_by_stack: Mapping[int, float], inverted: bool, least_share: float
) -> Iterator[TreeNode]:
    """Depth first and heaviest first, without nodes that have less than `least_share`."""
    stacks.check_depth(ms_by_stack)
    least_ms = least_share * sum(ms_by_stack.values())
    paths = [(_path(stacks, stack, inverted), ms) for stack, ms in ms_by_stack.items()]
    pending = _children(_Branch(-1, ROOT, 0.0, paths), least_ms)
    while pending:
        branch = pending.pop()
        if inverted:  # all self time is that of the functions at the top
            own = branch.total_ms if branch.depth == 0 else 0.0
        else:
            own = sum((ms for path, ms in branch.paths if len(path) == branch.depth + 1), 0.0)
        yield TreeNode(branch.depth, *branch.function, round(own, 3), round(branch.total_ms, 3))
        pending += _children(branch, least_ms)


def _children(branch: _Branch, least_ms: float) -> list[_Branch]:
    """The heaviest last."""
    depth = branch.depth + 1
    groups: dict[Function, list[tuple[list[Function], float]]] = defaultdict(list)
    for path, ms in branch.paths:
        if len(path) > depth:
            groups[path[depth]].append((path, ms))
    children = [
        _Branch(depth, function, sum(ms for _, ms in paths), paths)
        for function, paths in groups.items()
    ]
    heavy = [child for child in children if child.total_ms >= least_ms]
    return sorted(heavy, key=lambda child: child.total_ms)


def _path(stacks: Stacks, stack: int, inverted: bool) -> list[Function]:
    *callers, top = stacks.path(stack) or [ROOT]
    path = [function for function in callers if function.kind != "address"] + [top]
    return path[::-1] if inverted else path
