"""Which wake-ups were replies.

A thread that asks another for something wakes it, sleeps, and is woken by it in turn. But the
other thread sees the same pattern from its side: it wakes the asker, sleeps, and is woken by the
asker for the next request. What tells them apart is who began. So wake-ups are taken in order of
time, and one that answers an open request is a reply, while any other is a new request.
"""

from collections.abc import Iterable
from typing import NamedTuple

from profctl.timeline.kernel.facts import Wake


class Birth(NamedTuple):
    """Starting a thread is a request too."""

    time: int
    tid: int
    creator_tid: int


def replies(wakes: Iterable[tuple[int, Wake]], births: Iterable[Birth]) -> set[tuple[int, int]]:
    """`wakes` come with the woken thread's id. Returns that id and the time of each reply."""
    # When each thread last asked each other thread, with no reply so far.
    open_requests = {(birth.creator_tid, birth.tid): birth.time for birth in births}
    found = set()
    for tid, wake in sorted(wakes, key=lambda each: each[1].sent or each[1].time):
        asked = open_requests.pop((tid, wake.waker.tid), None)
        if asked is not None and wake.awake_since <= asked <= wake.time:
            found.add((tid, wake.time))
        else:
            open_requests[wake.waker.tid, tid] = wake.sent or wake.time
    return found
