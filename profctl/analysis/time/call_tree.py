"""A thread's call tree, from the root down or from the hot functions up.

Callers that are only addresses are left out, as they fork at every call site.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from profctl.analysis.results import TreeNode
from profctl.profile.stacks import ROOT, Function, Stacks


def call_tree(
    stacks: Stacks, ms_by_stack: Mapping[int, float], inverted: bool, least_share: float
) -> Iterator[TreeNode]:
    """Depth first and heaviest first, without nodes that have less than `least_share`."""
    stacks.check_depth(ms_by_stack)
    least = least_share * sum(ms_by_stack.values())
    # For each node to come: its depth, its function, and its paths with their times.
    paths = [(_path(stacks, stack, inverted), ms) for stack, ms in ms_by_stack.items()]
    pending = [(-1, ROOT, 0.0, paths)]
    while pending:
        depth, function, total, paths = pending.pop()
        groups: dict[Function, list[tuple[list[Function], float]]] = defaultdict(list)
        own = 0.0
        for path in paths:
            if len(path[0]) > depth + 1:
                groups[path[0][depth + 1]].append(path)
            else:
                own += path[1]
        if depth >= 0:
            own = (0.0 if depth else total) if inverted else own
            yield TreeNode(depth, *function, round(own, 3), round(total, 3))
        level = [(depth + 1, f, sum(ms for _, ms in group), group) for f, group in groups.items()]
        pending += sorted((each for each in level if each[2] >= least), key=lambda each: each[2])


def _path(stacks: Stacks, stack: int, inverted: bool) -> list[Function]:
    *callers, top = stacks.path(stack) or [ROOT]
    path = [*(function for function in callers if function.kind != "address"), top]
    return path[::-1] if inverted else path
