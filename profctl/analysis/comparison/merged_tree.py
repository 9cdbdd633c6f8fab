"""The call trees of all runs as one, with each side's self time at each node."""

from collections.abc import Callable, Sequence

import numpy as np

from profctl.profile.ancestors import Ancestors
from profctl.profile.stacks import ROOT, Function, Stacks

MOST_NODES = 200_000


class MergedTree:
    """Node 0 is the root, a node comes after its parent, and callers without a name are left out.

    Past MOST_NODES, the lightest nodes give their time to their parents, so memory has a bound.
    """

    def __init__(self) -> None:
        self.ids = {ROOT: 0}
        self._nodes = {0: 0}  # by parent << 32 | function
        self.own = np.zeros((2, 1))  # summed over each side's runs

    def add(self, side: int, stacks: Stacks, ms: np.ndarray) -> None:
        ids, nodes, parents, frames = self.ids, self._nodes, stacks.parent, stacks.frame
        function = [ids.setdefault(frame.function, len(ids)) for frame in stacks.frames]
        is_address = [frame.function.kind == "address" for frame in stacks.frames]
        below = [-1] * len(stacks) + [0]  # the node that each stack's callees go below
        used, ends = np.flatnonzero(ms), []
        for top in used.tolist():
            chain, stack = [], parents[top]
            while below[stack] < 0:
                chain.append(stack)
                stack = parents[stack]
            node = below[stack]
            for stack in reversed(chain):
                if not is_address[frame := frames[stack]]:
                    node = nodes.setdefault(node << 32 | function[frame], len(nodes))
                below[stack] = node
            ends.append(nodes.setdefault(node << 32 | function[frames[top]], len(nodes)))
        self.own = np.pad(self.own, ((0, 0), (0, len(nodes) - self.own.shape[1])))
        self.own[side] += np.bincount(ends, ms[used], len(nodes)) if ends else 0
        if len(nodes) > MOST_NODES:
            self.keep_heaviest(MOST_NODES // 2)

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's parent, and its function's id."""
        keys = np.fromiter(self._nodes, np.int64)
        return keys >> 32, keys & 0xFFFFFFFF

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
            least = np.sort(totals)[-count] * (1 + 1e-9)
            self._rebuild(range(len(self.ids)), (totals > least).tolist())

    def rename(self, renamed: Callable[[Function], Function]) -> None:
        old, self.ids = self.ids, {}
        ids = [self.ids.setdefault(renamed(function), len(self.ids)) for function in old]
        self._rebuild(ids, [True] * len(self._nodes))

    def _rebuild(self, ids: Sequence[int], is_kept: list[bool]) -> None:
        nodes, moved = {0: 0}, [0] * len(self._nodes)
        for key, node in self._nodes.items():
            parent, function = moved[key >> 32], ids[key & 0xFFFFFFFF]
            is_own = is_kept[node]
            moved[node] = (
                nodes.setdefault(parent << 32 | function, len(nodes)) if is_own else parent
            )
        self._nodes = nodes
        self.own = np.array([np.bincount(moved, side, len(nodes)) for side in self.own])
