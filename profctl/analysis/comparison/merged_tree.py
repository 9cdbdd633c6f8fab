"""The call trees of all runs as one, with each side's self time at each node."""

from collections.abc import Callable, Sequence

import numpy as np

from profctl.profile.ancestors import Ancestors
from profctl.profile.stacks import ROOT, Function, Stacks

MOST_NODES = 200_000
# A node's key is one number, its parent above its function, since tuples would take far more room.
_PARENT_SHIFT = 32
_FUNCTION_MASK = (1 << _PARENT_SHIFT) - 1
_NO_TIME = 1e-6  # what rounding leaves of a time that was added and removed


class MergedTree:
    """Node 0 is the root, a node comes after its parent, and callers without a name are left out.

    Past MOST_NODES, the lightest nodes give their time to their parents, so memory has a bound.
    """

    def __init__(self) -> None:
        self.ids = {ROOT: 0}
        self._nodes = {0: 0}  # by their keys
        self.own = np.zeros((2, 1))  # summed over each side's runs

    def add(self, side: int, stacks: Stacks, ms: np.ndarray) -> None:
        ids, nodes, parents, frames = self.ids, self._nodes, stacks.parent, stacks.frame
        function = [ids.setdefault(frame.function, len(ids)) for frame in stacks.frames]
        is_address = [frame.function.kind == "address" for frame in stacks.frames]
        # The node that each stack's callees go below, or -1 until that is known. The last entry is
        # for NO_STACK, which is the index -1.
        below = [-1] * len(stacks) + [0]
        used, leaves = np.flatnonzero(ms), []
        for top in used.tolist():
            unplaced_callers, stack = [], parents[top]
            while below[stack] < 0:
                unplaced_callers.append(stack)
                stack = parents[stack]
            node = below[stack]
            for stack in reversed(unplaced_callers):
                if not is_address[frame := frames[stack]]:
                    node = nodes.setdefault((node << _PARENT_SHIFT) | function[frame], len(nodes))
                below[stack] = node
            leaves.append(
                nodes.setdefault((node << _PARENT_SHIFT) | function[frames[top]], len(nodes))
            )
        self.own = np.pad(self.own, ((0, 0), (0, len(nodes) - self.own.shape[1])))
        if leaves:
            self.own[side] += np.bincount(leaves, ms[used], len(nodes))
        if len(nodes) > MOST_NODES:
            self.keep_heaviest(MOST_NODES // 2)

    def remove(self, side: int, stacks: Stacks, ms: np.ndarray) -> None:
        """Undoes `add`. Time that has moved to a parent since then stays there."""
        self.add(side, stacks, -ms)
        self.own[self.own < _NO_TIME] = 0

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's parent, and its function's id."""
        keys = np.fromiter(self._nodes, np.int64)
        return keys >> _PARENT_SHIFT, keys & _FUNCTION_MASK

    def totals(self, own: np.ndarray) -> np.ndarray:
        """One value for each node, with those of its descendants added."""
        return self.ancestors().sum_with_descendants(own)

    def ancestors(self) -> Ancestors:
        parents = self.columns()[0]
        parents[0] = -1  # the root is stored as its own parent
        return Ancestors(parents)

    def keep_heaviest(self, count: int) -> None:
        totals = self.totals(self.own.sum(axis=0))
        if len(totals) > count:
            # A little above it, so that ties all go, and no child outlasts its parent.
            least = np.sort(totals)[-count] * (1 + 1e-9)
            self._rebuild(range(len(self.ids)), (totals > least).tolist())

    def rename(self, renamed: Callable[[Function], Function]) -> None:
        old, self.ids = self.ids, {}
        ids = [self.ids.setdefault(renamed(function), len(self.ids)) for function in old]
        self._rebuild(ids, [True] * len(self._nodes))

    def _rebuild(self, ids: Sequence[int], is_kept: list[bool]) -> None:
        """With new `ids` for the functions. A node that is not kept merges into its parent."""
        nodes, moved = {0: 0}, [0] * len(self._nodes)
        for key, node in self._nodes.items():
            parent, function = moved[key >> _PARENT_SHIFT], ids[key & _FUNCTION_MASK]
            if is_kept[node]:
                moved[node] = nodes.setdefault((parent << _PARENT_SHIFT) | function, len(nodes))
            else:
                moved[node] = parent
        self._nodes = nodes
        self.own = np.array([np.bincount(moved, side, len(nodes)) for side in self.own])
