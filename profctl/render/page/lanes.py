"""A lane of the timeline for each thread, with its stacks, within a number of bytes.

Each thread gets a fixed allowance, and the remaining bytes are shared in proportion to the size of
each thread's call tree. A tree that exceeds its share folds its least important branches.
"""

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
from profctl.render.page.slots import SlotTimes, slot_times
from profctl.render.page.stack_tree import OTHER, StackTree
from profctl.settings.threads import known_threads
from profctl.text import plural

MOST_LANES = 300

_BYTES_FOR_EACH = 12_000  # enough for a thread that only waits
_STALL_IMPORTANCE = 10  # a stall is looked at closely, so its stacks are the last to be folded


class _ThreadTimes(NamedTuple):
    thread: Thread
    times: SlotTimes
    stalls: list[int]  # indexes into the report's


def lanes(
    profile: ProfileView, edges: np.ndarray, stalls: Sequence[Stall], most_bytes: int
) -> list[dict[str, Any]]:
    """Those that stalled and the busiest come first. Any that do not fit share the last lane."""
    threads, slots = _ranked(profile, edges + profile.zero, stalls), len(edges) - 1
    trees = [_tree(each, edges, stalls) for each in threads[:MOST_LANES]]
    shared_bytes = max(0, most_bytes - _BYTES_FOR_EACH * len(trees))
    bytes_per_size = shared_bytes / (sum(tree.size for tree in trees) or 1)
    found, bytes_left = [], most_bytes
    for (thread, _, own_stalls), tree in zip(threads, trees, strict=False):
        process = thread.process
        lane = {
            "name": shown(thread.name),
            "process": shown(process.site or process.label),
            "ids": f"pid {thread.pid}, tid {thread.tid}",
            "pid": thread.pid,
            "tid": thread.tid,
            "stalls": own_stalls,
            **tree.packed(slots, _BYTES_FOR_EACH + bytes_per_size * tree.size),
        }
        bytes_left -= len(encode(lane))
        if bytes_left < 0:
            break
        found.append(lane)
    if rest := threads[len(found) :]:
        found.append(_shared_lane(rest, slots))
    return found


def _tree(thread: _ThreadTimes, edges: np.ndarray, stalls: Sequence[Stall]) -> StackTree:
    slot_middles = (edges[:-1] + edges[1:]) / 2
    importance = np.ones(len(slot_middles))
    for index in thread.stalls:
        since = slot_middles - stalls[index].start_ms
        importance[(since > 0) & (since < stalls[index].duration_ms)] = _STALL_IMPORTANCE
    times = thread.times
    return StackTree(thread.thread.stacks, times, times.ms * importance[times.slot])


def _ranked(profile: ProfileView, edges: np.ndarray, stalls: Sequence[Stall]) -> list[_ThreadTimes]:
    by_thread = defaultdict(list)
    for index, stall in enumerate(stalls):
        by_thread[stall.pid, stall.tid, stall.thread].append(index)
    loaded = [
        _ThreadTimes(
            t, slot_times(profile.samples(t), edges), by_thread.pop((t.pid, t.tid, t.name), [])
        )
        for t in profile.threads
    ]
    profilers = set(known_threads().profiler)

    def rank(each: _ThreadTimes) -> tuple[bool, bool, float]:
        running_ms = each.times.ms[each.times.state == State.RUNNING].sum()
        return not each.stalls, each.thread.name in profilers, -running_ms

    return sorted((each for each in loaded if each.stalls or len(each.times.ms)), key=rank)


def _shared_lane(threads: list[_ThreadTimes], slots: int) -> dict[str, Any]:
    """One lane for all of them, with one stack."""
    columns = zip(*(each.times for each in threads), strict=True)
    stacks, times = Stacks(), SlotTimes(*map(np.hstack, columns))
    times = times._replace(stack=np.full_like(times.stack, stacks.stackless(OTHER))).summed(slots)
    return {
        "name": plural(len(threads), "more thread"),
        "process": "see --threads",
        "ids": "without their stacks",
        "stalls": [stall for each in threads for stall in each.stalls],
        **StackTree(stacks, times, times.ms).packed(slots, 0),
    }
