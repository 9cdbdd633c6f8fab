"""What ended a sleep.

The kernel's waker is the surest evidence, but it is often missing, or only a go-between such as
Firefox's thread for IPC. Then the markers at the moment of waking are asked: a message that
arrived, a request that finished, a timer that fired.

A clock ticks whatever the thread is waiting for. So a frame, a repeating timer and a timer of
Firefox's own are never named: the link only says that what the thread needed is unknown.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from math import inf
from typing import NamedTuple

from profctl.analysis.critical_path.results import Awaited, Missing
from profctl.analysis.critical_path.tracks import FRAME, MESSAGE, TIMEOUT, Track, is_message_event
from profctl.analysis.stalls.blockers import Blockers
from profctl.analysis.time.sleeps import Sleep
from profctl.profile.causes import FUTEXES, INTERRUPT, WaitKind, Waker
from profctl.profile.marker_text import is_request
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import State, Window
from profctl.profile.view import ProfileView
from profctl.settings.threads import known_threads

_SOON_MS = 2  # from having a CPU again to the marker of what woke the thread
_RESPONSE_MS = 20  # from waking to the end of a request's marker
_LONG_WAIT_MS = 10  # a shorter one is not worth a search through other threads' stacks
_CARRY_MESSAGES = ("IPC I/O Parent", "IPC I/O Child")
_CLOCKS = ("Timer", "SoftwareVsyncThread", "GLXVsyncThread")
_REPLY = "::Reply_"  # in a message's type, as in "PCompositorBridge::Reply_Resume"
_BY_CALL: dict[WaitKind, Awaited] = {
    WaitKind.FILE: "file",
    WaitKind.PAGE_FAULT: "file",
    WaitKind.SLEEP: "timer",
}

_MessageKey = tuple[str, str, str]  # the receiver's pid, the message's number, and its type


class Link(NamedTuple):
    awaited: Awaited | None = None
    object: str | None = None
    missing: Missing | None = None
    peer: Thread | None = None  # where the path goes on
    time: float = inf  # when the peer did its part, if that was before the sleep ended
    since: float = inf  # when the wait began, if the thread is known to have asked for this
    waker: Waker | None = None  # a thread of the target that ended the sleep, and was not recorded
    is_reply: bool = False  # to a message of the thread's own


UNKNOWN_NEED = Link(missing="dependency")


class Links:
    def __init__(self, profile: ProfileView, track_of: Callable[[Thread], Track]) -> None:
        self._track_of = track_of
        self._threads = [*profile.threads, *profile.unchosen]
        self._by_id = defaultdict(list)
        for thread in self._threads:
            for os_id in thread.os_ids[:1]:
                self._by_id[os_id].append(thread)
        self._blockers = Blockers(profile)
        self._sent = cache(self._read_sent)
        self._profiler = set(known_threads().profiler)

    def of(self, track: Track, sleep: Sleep) -> Link:
        cause = sleep.cause
        if sleep.state == State.UNKNOWN:
            return Link(missing="time")
        if cause.kind in _BY_CALL:
            return Link(_BY_CALL[cause.kind], cause.name if cause.kind == WaitKind.FILE else None)
        if not track.is_held_up(sleep) and (request := _request(track, sleep)):
            return request
        waker = None if cause.waker and cause.waker.name in self._profiler else cause.waker
        says_little = waker is None or waker.name in _CARRY_MESSAGES or waker.name in _CLOCKS
        if says_little and (found := self._by_markers(track, sleep, waker)):
            return found
        if waker:
            return self._by_waker(track.thread, sleep, waker)
        if cause.kind in (WaitKind.REPLY, WaitKind.CHILD, WaitKind.FILE_LOCK):
            return Link("other", cause.name or None)
        if sleep.end >= track.life.end and sleep.state == State.IDLE:
            return Link()  # nothing ended it
        return Link(missing="waker")

    def _by_waker(self, thread: Thread, sleep: Sleep, waker: Waker) -> Link:
        if waker == INTERRUPT:
            is_timeout = sleep.cause.kind in FUTEXES and sleep.cause.kind != WaitKind.MUTEX
            return Link("timer") if is_timeout else Link("other", "a timeout or a device")
        if waker.name in _CLOCKS:
            return UNKNOWN_NEED
        for peer in self._by_id.get(waker.tid, ()):
            if peer is not thread and sleep.span.touches(peer.born or -inf, peer.died or inf):
                return Link("thread", peer.name, peer=peer)
        if waker.name in _CARRY_MESSAGES:
            return Link("message", missing="thread")
        if waker.tid and not waker.pid:  # the sampler knows all threads of the target
            return Link("program", waker.name)
        return Link("thread", waker.name, "thread", waker=waker)

    def _by_markers(self, track: Track, sleep: Sleep, waker: Waker | None) -> Link | None:
        may_be_message = waker is None or waker.name in _CARRY_MESSAGES
        # A thread that is held up takes no events. Only the reply that it waits for can free it.
        takes_events = not track.is_held_up(sleep)
        may_be_clock = takes_events and (waker is None or waker.name in _CLOCKS)
        # Without the kernel's record, a sleep's end is known only to within one sample.
        slack = track.samples.spacing or 0
        soon = Window(max(sleep.start, sleep.end - slack), track.resumed(sleep) + _SOON_MS + slack)
        has_ticked = False
        for marker in track.markers.begun_in(soon):
            if marker.name == TIMEOUT and may_be_clock:
                timer = track.timer(marker)
                if not timer.repeats:
                    return Link("timer", timer.name or None, since=marker.start - timer.delay_ms)
                has_ticked = True
            is_workers = is_message_event(marker) and takes_events and waker is None
            if is_workers and (found := self._only_worker(track.thread, sleep)):
                return found
            if marker.name == FRAME and may_be_clock:
                has_ticked = True
            if marker.name == MESSAGE and may_be_message:
                found = self._message(marker, sleep, waker is not None)
                if found and (takes_events or (found.is_reply and marker.payload.get("sync"))):
                    return found
        if has_ticked:
            return UNKNOWN_NEED
        if may_be_message and sleep.state == State.BLOCKED and sleep.duration >= _LONG_WAIT_MS:
            return self._by_stacks(track, sleep)
        return None

    def _only_worker(self, thread: Thread, sleep: Sleep) -> Link | None:
        """A `message` event does not name its sender, but just one worker may have been at work."""
        workers = (t for t in self._threads if t.is_worker and t.pid == thread.pid)
        busy = [t for t in workers if t is not thread and self._track_of(t).task_at(sleep.end)]
        return Link("thread", busy[0].name, peer=busy[0]) if len(busy) == 1 else None

    def _message(self, received: Marker, sleep: Sleep, is_sure: bool) -> Link | None:
        """`is_sure` if it is known that some message ended the sleep."""
        payload = received.payload
        if payload.get("direction") != "receiving" or payload.get("phase") != "endpoint":
            return None
        name = str(payload.get("messageType"))
        key = str(received.thread.pid), str(payload.get("messageSeqno")), name
        sendings = self._sent(str(payload.get("otherPid"))).get(key, ())
        earlier = [each for each in sendings if each.start <= received.start]
        sent = max(earlier, key=lambda each: each.start, default=None)
        link = Link("message", name, is_reply=_REPLY in name)
        if sent is None:
            return link._replace(missing="thread")
        if sent.start <= sleep.start:  # it was under way for all of the sleep
            return link if is_sure else None
        return link._replace(peer=sent.thread, time=sent.start)

    def _by_stacks(self, track: Track, sleep: Sleep) -> Link | None:
        """A synchronous message or a file, as a stall would name them."""
        found = self._blockers.of(track.thread, track.samples.within(sleep.span))
        if found and found.kind == "ipc":
            peers = (t for t in self._threads if (t.pid, t.tid) == (found.pid, found.tid))
            peer = next(peers, None)
            return Link("message", found.object, None if peer else "thread", peer)
        return Link("file", found.object) if found and found.kind == "file" else None

    def _read_sent(self, pid: str) -> dict[_MessageKey, list[Marker]]:
        found = defaultdict(list)
        for thread in self._threads:
            if str(thread.pid) != pid:
                continue
            for marker in thread.markers(lambda name, _: name == MESSAGE):
                payload = marker.payload
                if payload.get("direction") == "sending" and payload.get("phase") == "endpoint":
                    to, number = str(payload.get("otherPid")), str(payload.get("messageSeqno"))
                    found[to, number, str(payload.get("messageType"))].append(marker)
        return found


def _request(track: Track, sleep: Sleep) -> Link | None:
    """One that was open all through the sleep, and finished as the thread woke."""
    latest = track.resumed(sleep) + _RESPONSE_MS
    for marker in track.markers.covering(sleep.span):
        has_finished = marker.is_whole and sleep.end <= marker.end <= latest
        if is_request(marker.name) and has_finished and marker.start <= sleep.start:
            url = str(marker.payload.get("URI") or marker.name)
            if url.startswith("http"):  # the others are files, read by threads of the target
                return Link("request", url, since=marker.start)
    return None
