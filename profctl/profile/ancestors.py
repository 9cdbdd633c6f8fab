"""Questions about all the nodes of a tree at once, such as which stacks are below a function.

Walking up from each node takes as many steps as the tree is deep, and stacks can be thousands of
frames deep. Pointer jumping needs only the logarithm of that. It looks at each node's parent, then
at its ancestor 2 levels up, then 4, and so on. Each pass builds on the one before, so it doubles
how far up the answer reaches, and is one numpy operation on all nodes.
"""

import numpy as np
from numpy.typing import ArrayLike


class Ancestors:
    """Every argument and result has one value for each node."""

    def __init__(self, parents: ArrayLike) -> None:
        """A root's parent is -1."""
        parent = np.array(parents, np.intp)
        # One more node stands above all roots, and is its own parent.
        self._size = len(parent)
        jump = np.append(np.where(parent < 0, self._size, parent), self._size)
        self._jumps: list[np.ndarray] = []
        while (jump != self._size).any():
            self._jumps.append(jump)
            jump = jump[jump]

    def inherited(self, values: np.ndarray) -> np.ndarray:
        """Each node's own value, or if that is 0 or False, the nearest other value above it."""
        if not values.any():
            return values
        values = _with_top(values)
        for jump in self._jumps:
            values = np.where(values, values, values[jump])
        return values[: self._size]

    def sum_with_ancestors(self, values: np.ndarray) -> np.ndarray:
        values = _with_top(values)
        for jump in self._jumps:
            values = values + values[jump]
        return values[: self._size]

    def sum_with_descendants(self, values: np.ndarray) -> np.ndarray:
        values = _with_top(values)
        for jump in self._jumps:
            values = values + np.bincount(jump, values, self._size + 1)
        return values[: self._size]


def _with_top(values: np.ndarray) -> np.ndarray:
    """With a zero for the node above all roots."""
    return np.concatenate((values, np.zeros(1, values.dtype)))
