"""Sums a thread's samples into the page's time slots.

The page cannot hold every sample, yet its flame graph must be right for any range that the user
selects. So time is cut into some hundreds of slots, and a selection always snaps to their edges.
For each slot, the page gets the time of each stack in each state. Each stall's start and end are
edges too.
"""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from profctl.profile.samples import Samples, State

MOST_SLOTS = 500


class SlotTimes(NamedTuple):
    """Columns: the milliseconds that one stack had in one state and slot."""

    stack: np.ndarray
    state: np.ndarray
    slot: np.ndarray
    ms: np.ndarray

    def keys(self, slots: int) -> np.ndarray:
        """One number for each row, which sorts by stack, then state, then slot."""
        keys: np.ndarray = (self.stack * len(State) + self.state) * slots + self.slot
        return keys

    def summed(self, slots: int) -> "SlotTimes":
        """With one row for each key, in order."""
        keys, which = np.unique(self.keys(slots), return_inverse=True)
        stack, state = np.divmod(keys // slots, len(State))
        return SlotTimes(stack, state, keys % slots, np.bincount(which, self.ms))

    def packed(self, slots: int) -> dict[str, list[int]]:
        """For JSON: the step from each key to the next, which is short, and microseconds."""
        times = self.summed(slots)
        # Rounding the running sum keeps the errors from adding up.
        so_far = np.rint(np.cumsum(times.ms) * 1000).astype(int)
        return {
            "steps": np.diff(times.keys(slots), prepend=0).tolist(),
            "us": np.diff(so_far, prepend=0).tolist(),
        }


def slot_edges(start: float, end: float, moments: Iterable[float]) -> np.ndarray:
    """Round times from `start` to `end`, and `moments`, at which a range must be able to end."""
    steps = (digit * 10.0**power for power in count(-2) for digit in (1, 2, 5))
    step = next(each for each in steps if each * MOST_SLOTS >= end - start)
    grid = (start // step + np.arange(1, MOST_SLOTS + 1)) * step
    inner = np.unique(np.append(grid, list(moments)).round(3))
    return np.concatenate(([start], inner[(start < inner) & (inner < end)], [end]))


def slot_times(samples: Samples, edges: np.ndarray) -> SlotTimes:
    """Samples are cut at the edges. The first slot also has the moment before the first sample."""
    ends, inner = np.asarray(samples.end, float), edges[1:-1]
    last = ends[-1] if len(ends) else samples.start
    cuts = np.union1d(ends, inner[(samples.start < inner) & (inner < last)])
    rows, ms = np.searchsorted(ends, cuts), np.diff(cuts, prepend=samples.start)
    stack, state = (np.asarray(each, int)[rows] for each in (samples.stack, samples.state))
    is_counted = (state < len(State)) & (ms > 0)  # the other state is that of time to leave out
    columns = stack, state, np.searchsorted(inner, cuts), ms
    return SlotTimes(*(each[is_counted] for each in columns)).summed(len(edges) - 1)
