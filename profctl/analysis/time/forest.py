"""The stacks of several threads as one table, so that one numpy call serves them all.

A call into numpy takes some microseconds however few rows it is given, and adding up a thread takes
about a hundred calls. For a build with thousands of short processes, that would be most of a
report's time. So small threads are added up in batches. Their trees stay apart, and no result
depends on which threads share a batch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from profctl.profile.stacks import NO_STACK, Stacks

T = TypeVar("T")

BATCH_ROWS = 10_000


class Forest:
    """The columns of `Stacks`, with each tree's rows after those of the tree before."""

    def __init__(self, trees: Sequence[Stacks]) -> None:
        self.frames = [frame for tree in trees for frame in tree.frames]
        self.frames_of_tree = slices(len(tree.frames) for tree in trees)
        self._sizes = [len(tree) for tree in trees]
        self.stacks_of_tree = slices(self._sizes)
        first_frame = self.by_stack([part.start for part in self.frames_of_tree])
        first_stack = self.by_stack([part.start for part in self.stacks_of_tree])
        self.frame = np.concatenate([tree.frame for tree in trees]) + first_frame
        parent = np.concatenate([tree.parent for tree in trees])
        self.parent = np.where(parent == NO_STACK, NO_STACK, parent + first_stack)

    def __len__(self) -> int:
        return len(self.parent)

    def by_stack(self, by_tree: Sequence[int]) -> np.ndarray:
        """From a value for each tree, that of each stack's tree."""
        return np.repeat(by_tree, self._sizes)


def slices(lengths: Iterable[int]) -> list[slice]:
    """Where parts of these lengths are, once they are put end to end."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def in_batches(items: Iterable[T], rows_of: Callable[[T], int]) -> Iterator[list[T]]:
    """In order. An item that fills a batch is alone in it."""
    batch: list[T] = []
    rows = 0
    for item in items:
        added = rows_of(item)
        if batch and added >= BATCH_ROWS:
            yield batch
            batch, rows = [], 0
        batch.append(item)
        rows += added
        if rows >= BATCH_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch
