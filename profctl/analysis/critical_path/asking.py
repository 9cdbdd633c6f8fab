"""Whether a thread was waiting for what ended its sleep.

A thread that is held up in its work needs whatever frees it. An idle thread is different: any
frame, timer or message wakes it, so the one that did may have nothing to do with what it needed.
Its sleep is explained only by an answer, which is something that the thread is seen to have asked
for itself: the response to its request, its timeout, the reply to its message, or the end of a task
that it gave to another thread.
"""

from collections.abc import Callable
from math import inf

from profctl.analysis.critical_path.links import UNKNOWN_NEED, Link, Links
from profctl.analysis.critical_path.tracks import Track, is_message_event
from profctl.analysis.time.sleeps import Sleep
from profctl.profile.model import Thread
from profctl.profile.samples import State, Window


class Asking:
    def __init__(self, links: Links, track_of: Callable[[Thread], Track]) -> None:
        self._links, self._track_of = links, track_of

    def awaited(self, track: Track, sleep: Sleep) -> Link:
        """What ended the sleep, if the thread was waiting for that. Otherwise what is missing."""
        link = self._links.of(track, sleep)
        if sleep.state == State.UNKNOWN or track.is_held_up(sleep):
            return link
        if link.awaited is None or link.since < inf:  # it names nothing, or a request or a timeout
            return link
        if link.peer is None:
            if link.is_reply:
                return link
            return Link(missing=link.missing, waker=link.waker) if link.missing else UNKNOWN_NEED

        peer = self._track_of(link.peer)
        answered = min(link.time, sleep.end)
        task = peer.task_at(answered)
        if task is None:
            return link if link.is_reply else UNKNOWN_NEED
        woke_it = task.rest is not None and self._links.of(peer, task.rest).peer is track.thread
        if link.is_reply or woke_it or _posted(track, peer, Window(task.start, answered)):
            return link._replace(since=task.start)
        return UNKNOWN_NEED


def _posted(page: Track, worker: Track, task: Window) -> bool:
    """Whether that task of a worker's was for a message from the page.

    Who woke the worker may be unknown, and a message to a new worker queues until it has started.
    """
    if not worker.thread.is_worker or worker.thread.pid != page.thread.pid:
        return False
    received = (each.start for each in worker.markers.overlapping(task) if is_message_event(each))
    return page.first_post <= max(received, default=-inf)
