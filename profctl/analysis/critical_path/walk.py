"""Walks back in time from the end of a span, and says which thread each moment depended on.

While a thread works, the time is its own. While it sleeps, the time belongs to what it was waiting
for, if the recording shows that: see `asking.py`. If that is another thread, the walk goes over to
this helper, and from there on in the same way. It comes back at the sleep's start, since the
sleeper had to get that far too.

A helper that was idle could not answer until something woke it. So whatever ended its last rest was
needed, though the helper never asked for it. What it did before that rest was not for us: the walk
stays with the thread that gave it the task, or else goes back to the sleeper.

A thread that waits for one thing is often woken by others meanwhile. So a wait whose beginning is
known stays open: the idle sleeps since that beginning are its own, whatever ended them.
"""

from collections.abc import Iterator
from functools import cache
from math import inf
from typing import NamedTuple

from profctl.analysis.critical_path.asking import Asking
from profctl.analysis.critical_path.links import Link, Links
from profctl.analysis.critical_path.tracks import Track
from profctl.analysis.time.sleeps import Sleep
from profctl.profile.model import Thread
from profctl.profile.samples import State, Window
from profctl.profile.view import ProfileView

_FINEST_SHARE = 1 / 5000  # of the span: a shorter sleep is not followed
_ALWAYS_FOLLOWED_MS = 1
_LONGEST_CHAIN = 50


class Piece(NamedTuple):
    track: Track
    span: Window
    sleep: Sleep | None = None  # None for work
    link: Link = Link()
    # For another thread's piece: the sleep of the first thread that it is a part of.
    explains: Sleep | None = None


class Walk:
    def __init__(self, profile: ProfileView) -> None:
        self._profile = profile
        self._shortest_sleep = min(_ALWAYS_FOLLOWED_MS, profile.window.duration * _FINEST_SHARE)
        self._track = cache(self._read_track)
        self._links = Links(profile, self._track)
        self._asking = Asking(self._links, self._track)

    def pieces(self, thread: Thread) -> list[Piece]:
        """In order of time. Together they fill the profile's window."""
        window, track = self._profile.window, self._track(thread)
        lived = Window(*(min(max(edge, window.start), window.end) for edge in track.life))
        unrecorded = Link(missing="time")
        found = [
            Piece(track, Window(lived.end, window.end), link=unrecorded),
            *self._back(track, lived, ()),
            Piece(track, Window(window.start, lived.start), link=unrecorded),
        ]
        return [piece for piece in reversed(found) if piece.span.duration > 0]

    def _back(self, track: Track, span: Window, waiting: tuple[Thread, ...]) -> Iterator[Piece]:
        """The latest first. `waiting` has the threads that wait for this one all through `span`.

        The pieces follow each other from the span's end, but stop where a thread's track begins,
        and where nothing shows that a helper's earlier work was needed.
        """
        now, open_wait = span.end, Link()
        is_answering = bool(waiting)  # no rest lies between `now` and a helper's answer
        while now > (earliest := max(span.start, track.life.start)):
            sleep = next(track.sleeps_before(now), None)
            if sleep is None or sleep.end <= earliest:
                yield Piece(track, Window(earliest, now))
                return
            if sleep.end < now:
                yield Piece(track, Window(sleep.end, now))
            asleep = Window(max(sleep.start, earliest), min(sleep.end, now))
            ended_by = self._links.of if is_answering else self._asking.awaited
            link = ended_by(track, sleep)
            is_rest = sleep.state in (State.IDLE, State.BLOCKED) and not track.is_held_up(sleep)
            if is_rest and _is_part_of(open_wait, sleep, link):
                link = open_wait
            elif link.since < inf:
                open_wait = link

            now = asleep.end
            if peer := self._peer(link, asleep, (*waiting, track.thread)):
                now = min(now, link.time, peer.life.end)
                yield Piece(track, Window(now, asleep.end), sleep, link)
                # Going over only to a thread that was at work means that no circle can be endless.
                if waiting and sleep.state == State.IDLE and not _is_asleep(peer, now):
                    track, open_wait, is_answering = peer, Link(), True
                    continue
                for piece in self._back(peer, Window(asleep.start, now), (*waiting, track.thread)):
                    yield piece if waiting else piece._replace(explains=sleep)
                    now = piece.span.start
            yield Piece(track, Window(asleep.start, now), sleep, link)
            now = asleep.start
            if waiting and sleep.state == State.IDLE and link.since == inf:
                return
            is_answering = is_answering and track.is_held_up(sleep)

    def _peer(self, link: Link, asleep: Window, waiting: tuple[Thread, ...]) -> Track | None:
        """The thread to go on with, if it has anything to say about this time."""
        if link.peer is None or link.peer in waiting or len(waiting) > _LONGEST_CHAIN:
            return None
        peer = self._track(link.peer)
        return peer if peer.life.overlap(Window(asleep.start, min(asleep.end, link.time))) else None

    def _read_track(self, thread: Thread) -> Track:
        if thread in self._profile.unchosen:
            self._profile.name_frames(thread)
        return Track(thread, self._shortest_sleep)


def _is_part_of(open_wait: Link, sleep: Sleep, ended_by: Link) -> bool:
    if sleep.end <= open_wait.since:
        return False
    # Long timers often run in the background, so one must not hide the answers that came meanwhile.
    is_answer = ended_by.awaited in ("request", "message", "thread", "program")
    return not (open_wait.awaited == "timer" and is_answer)


def _is_asleep(track: Track, time: float) -> bool:
    """Just before that time."""
    sleep = next(track.sleeps_before(time), None)
    return sleep is not None and sleep.end >= time
