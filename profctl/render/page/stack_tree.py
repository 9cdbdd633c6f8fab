"""A thread's stacks as a tree of functions, which folds its rarest branches to fit a size.

Nodes are ranked by the importance of all the time below them. Folding keeps the first so many. The
time of any other node moves to a new "(other)" below its nearest kept ancestor, so every kept
node's total stays true. If the folded stack ended in a hot function, that function is put below
"(other)", so that its self time stays true too.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from profctl.profile.causes import FUTEXES, INTERRUPT, Cause, WaitKind
from profctl.profile.function_names import short_name
from profctl.profile.stacks import ROOT, STACKLESS, Function, Stacks
from profctl.render import words
from profctl.render.page.document import encode, shown
from profctl.render.page.slots import SlotTimes

OTHER = Function("(other)")
MOST_DEPTH = 1000

_ROOT, _OTHER = range(2)  # in `functions`
_LEAST_NODE_BYTES = 4
_NODES_PER_HOT_FUNCTION = 4


class StackTree:
    """Node 0 is the root, and a node comes after its parent.

    As in `analysis.call_tree`, callers that are only addresses are left out. A wait's cause
    is a node of its own, at the top of its stack.
    """

    def __init__(self, stacks: Stacks, times: SlotTimes, importance: np.ndarray) -> None:
        """`importance` says, for each row of `times`, how much it matters to keep its stack."""
        ids = {ROOT: _ROOT, OTHER: _OTHER}
        function_of_frame = [ids.setdefault(frame.function, len(ids)) for frame in stacks.frames]
        is_address = [each.kind == "address" for each in ids]
        nodes, depths = {(0, _ROOT): 0}, [0]
        # For each stack, its node and the one that its callees go below. NO_STACK is the last.
        own, caller = [0] * len(stacks), [0] * (len(stacks) + 1)
        for stack in stacks.in_order():
            above, function = caller[stacks.parent[stack]], function_of_frame[stacks.frame[stack]]
            node = own[stack] = nodes.setdefault((above, function), len(nodes))
            caller[stack] = above if is_address[function] else node
            if node == len(depths):
                depths.append(depths[above] + 1)
            if label := _waited_for(stacks.cause(stack)):
                function = ids.setdefault(Function(label), len(ids))
                own[stack] = nodes.setdefault((node, function), len(nodes))
                if own[stack] == len(depths):
                    depths.append(depths[node] + 1)
        self._functions = list(ids)
        self._parent, self._function = np.array(list(nodes)).T
        self._times = times._replace(stack=np.array(own, int)[times.stack])
        totals = np.bincount(self._times.stack, importance, len(nodes)).tolist()
        for (parent, _), node in reversed(nodes.items()):
            if node != 0:
                totals[parent] += totals[node]
        # A parent weighs at least as much as its child, so it is ranked first.
        ranked = np.argsort(-np.array(totals), kind="stable")[: np.count_nonzero(totals)]
        self._ranked = ranked[np.array(depths)[ranked] <= MOST_DEPTH]
        self_times = np.bincount(self._function[self._times.stack], importance, len(ids))
        self._hottest_functions = np.argsort(-self_times)

    @property
    def size(self) -> int:
        """In proportion to the bytes that it would take whole."""
        return len(self._times.ms) + 3 * len(self._ranked)

    def packed(self, slots: int, most_bytes: float) -> dict[str, Any]:
        """As much as fits; at the least, all of the time in one node."""
        count = int(
            min(most_bytes / _LEAST_NODE_BYTES, _NODES_PER_HOT_FUNCTION * len(self._ranked))
        )
        while True:
            packed = self._folded(count, slots)
            if not count or (size := len(encode(packed))) <= most_bytes:
                return packed
            # Size is roughly in proportion to the count. Aim a little low, to need few tries.
            count = int(min(count, len(self._ranked)) * 0.9 * most_bytes / size)

    def _folded(self, count: int, slots: int) -> dict[str, Any]:
        """With the `count` most important nodes."""
        parent, function, size = self._parent, self._function, len(self._parent)
        is_kept, is_hot = np.zeros(size, bool), np.zeros(len(self._functions), bool)
        is_kept[0] = is_kept[self._ranked[:count]] = True
        is_hot[self._hottest_functions[: count // _NODES_PER_HOT_FUNCTION]] = True
        # `used` are the nodes that have time of their own.
        used, which = np.unique(self._times.stack, return_inverse=True)
        # A hot leaf of a kept parent takes less room kept than folded.
        is_kept[used] |= is_kept[parent[used]] & is_hot[function[used]]
        # Each node's nearest kept ancestor, or itself. Each pass doubles how far up it looks.
        nearest = np.where(is_kept, np.arange(size), parent)
        while not is_kept[nearest].all():
            nearest = nearest[nearest]

        new_index = np.cumsum(is_kept) - 1
        parents, functions = new_index[parent[is_kept]], function[is_kept]
        leaves = new_index[nearest[used]]  # the node that each of `used` gives its time to
        is_folded, function_count = ~is_kept[used], len(self._functions)
        # First add "(other)" below the folded ones, and then the hot functions below that.
        for rows, callee in (
            (is_folded, _OTHER),
            (is_folded & is_hot[function[used]], function[used]),
        ):
            pairs = (leaves * function_count + callee)[rows]  # parent and function, as one number
            added, index = np.unique(pairs, return_inverse=True)
            leaves[rows] = len(parents) + index
            parents = np.append(parents, added // function_count)
            functions = np.append(functions, added % function_count)

        named, functions = np.unique(functions, return_inverse=True)
        return {
            "functions": [_described(self._functions[each]) for each in named.tolist()],
            "function": functions.tolist(),
            "up": (np.arange(len(parents)) - parents).tolist(),  # to the parent
            **self._times._replace(stack=leaves[which]).packed(slots),
        }


def _waited_for(cause: Cause) -> str | None:
    if cause.kind == WaitKind.BRIEF:
        return None
    if cause.waker and cause.waker != INTERRUPT and cause.kind in (*FUTEXES, WaitKind.UNSEEN):
        return f"(waits for {cause.waker.name})"
    return f"(waits for {cause.name})" if cause.name else None


@lru_cache(1 << 16)
def _described(function: Function) -> tuple[str, ...]:
    """Its name, kind and origin; and how a report prints it, if that is not its name."""
    name, kind, origin = function
    if function in (ROOT, OTHER, *STACKLESS):
        return name, "stackless" if function in STACKLESS else "other", ""
    short, printed = shown(short_name(name, kind)), shown(words.function(name, origin))
    described = short, kind, shown(origin)
    return described if printed == short else (*described, printed)
