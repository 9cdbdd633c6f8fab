"""A lane of the timeline for each thread, with its stacks, within a number of bytes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from profctl.analysis.findings import Stall
from profctl.profile.model import Thread
from profctl.profile.samples import State
from profctl.profile.stacks import Stacks
from profctl.profile.view import ProfileView
from profctl.render.page.document import encode, shown
from profctl.render.page.slots import Cells, cells_of
from profctl.render.page.stack_tree import OTHER, StackTree
from profctl.settings.threads import known_threads
from profctl.text import plural

MOST_LANES = 300

_BYTES_FOR_EACH = 12_000  # enough for a thread that only waits
_STALL_WORTH = 10  # a stall is looked at closely, so its stacks are the last to be folded


class _Loaded(NamedTuple):
    thread: Thread
    cells: Cells
    stalls: list[int]  # indexes


def lanes(
    profile: ProfileView, edges: np.ndarray, stalls: Sequence[Stall], most_bytes: int
) -> list[dict[str, Any]]:
    """Those that stalled and the busiest come first. Any that do not fit share the last lane."""
    threads, slots = _ranked(profile, edges + profile.zero, stalls), len(edges) - 1
    middles, trees = (edges[:-1] + edges[1:]) / 2, []
    for thread, cells, own_stalls in threads[:MOST_LANES]:
        worth = np.ones(slots)
        for stall in map(stalls.__getitem__, own_stalls):
            since = middles - stall.start_ms
            worth[(since > 0) & (since < stall.duration_ms)] = _STALL_WORTH
        trees.append(StackTree(thread.stacks, cells, cells.ms * worth[cells.slot]))
    shared = max(0, most_bytes - _BYTES_FOR_EACH * len(trees))
    rate, found = shared / (sum(tree.size for tree in trees) or 1), []
    for (thread, _, own_stalls), tree in zip(threads, trees, strict=False):
        process = thread.process
        lane = {
            "name": shown(thread.name),
            "process": shown(process.site or process.label),
            "ids": f"pid {thread.pid}, tid {thread.tid}",
            "stalls": own_stalls,
            **tree.packed(slots, _BYTES_FOR_EACH + rate * tree.size),
        }
        if (most_bytes := most_bytes - len(encode(lane))) < 0:
            break
        found.append(lane)
    if rest := threads[len(found) :]:
        found.append(_joined(rest, slots))
    return found


def _ranked(profile: ProfileView, edges: np.ndarray, stalls: Sequence[Stall]) -> list[_Loaded]:
    by_thread = defaultdict(list)
    for index, stall in enumerate(stalls):
        by_thread[stall.pid, stall.tid, stall.thread].append(index)
    loaded = [
        _Loaded(t, cells_of(profile.samples(t), edges), by_thread.pop((t.pid, t.tid, t.name), []))
        for t in profile.threads
    ]
    profilers = set(known_threads().profiler)

    def rank(each: _Loaded) -> tuple[bool, bool, float]:
        running_ms = each.cells.ms[each.cells.state == State.RUNNING].sum()
        return not each.stalls, each.thread.name in profilers, -running_ms

    return sorted((each for each in loaded if each.stalls or len(each.cells.ms)), key=rank)


def _joined(threads: list[_Loaded], slots: int) -> dict[str, Any]:
    stacks, cells = Stacks(), Cells(*map(np.hstack, zip(*(t.cells for t in threads), strict=True)))
    cells = cells._replace(stack=np.full_like(cells.stack, stacks.stackless(OTHER))).summed(slots)
    return {
        "name": plural(len(threads), "more thread"),
        "process": "see --threads",
        "ids": "without their stacks",
        "stalls": [stall for each in threads for stall in each.stalls],
        **StackTree(stacks, cells, cells.ms).packed(slots, 0),
    }
