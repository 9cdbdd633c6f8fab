"""Profiles whose threads' states, causes and writes are made up to the millisecond."""

from dataclasses import dataclass

import numpy as np

from profctl.profile.causes import Cause, WaitKind, Waker
from profctl.profile.kernel_record import Counts
from profctl.profile.model import Marker, Profile, ProfiledProcess, Thread
from profctl.profile.samples import Samples, State, Window
from profctl.profile.stacks import ROOT, UNSEEN_RUNNING, Frame, Function, Stacks
from profctl.remarks import Remarks
from profctl.transform.narrowing import narrow


def work(until, function=None):
    return until, State.RUNNING, function, Cause()


def sleep(state, until, waker=None, function=None, kind=WaitKind.CONDITION, name=""):
    """`waker` is a `Waker`, or the id of a thread of the profile."""
    waker = Waker(f"thread {waker}", 1, waker) if isinstance(waker, int) else waker
    return until, state, function, Cause(kind, name, waker)


def idle(until, waker=None, **cause):
    return sleep(State.IDLE, until, waker, **cause)


def blocked(until, waker=None, function=None, **cause):
    return sleep(State.BLOCKED, until, waker, function, **cause)


@dataclass
class Track:
    """Each row has its end, its state, a function's name and a cause.

    Each marker has a name, a start, an end, a category and a payload.
    """

    name: str
    tid: int
    rows: list
    start: float = 0
    listed_markers: tuple = ()
    writes: list | None = None
    engine: str | None = None
    pid: int = 1

    def stacks(self):
        stacks, self._stack = Stacks(), []
        for _, _, name, cause in self.rows:
            stack = stacks.stackless(UNSEEN_RUNNING)
            if name:
                stacks.frames.append(Frame(Function(name)))
                stack = stacks.add(stacks.stackless(ROOT), len(stacks.frames) - 1)
            self._stack.append(stacks.with_cause(stack, cause))
        return stacks

    def samples(self, thread, window):
        assert len(thread.stacks)
        end, state = (np.array([row[column] for row in self.rows]) for column in (0, 1))
        count = np.ones(len(end), int)
        found = Samples(self.start, end.astype(float), None, state, np.array(self._stack), count)
        found.cpu = found.lengths * (state == State.RUNNING)
        return found

    def markers(self, thread, wanted):
        for name, start, end, category, payload in self.listed_markers:
            if wanted(name, end > start):
                yield Marker(thread, name, start, end, end > start, category, payload)

    def bounds(self, thread):
        return Window(self.start, self.rows[-1][0])

    def count(self, thread):
        return len(self.rows)

    def counts(self):
        if self.writes is None:
            return Counts()
        return Counts(None, 0, sum(each.bytes for each in self.writes), self.writes)


def view_of(*tracks, threads=None, between=None):
    processes = {}
    for track in tracks:
        process = processes.setdefault(track.pid, ProfiledProcess(track.pid, f"pid {track.pid}"))
        thread = Thread(track.name, track.pid, track.tid, process, track, engine=track.engine)
        thread.os_ids = [track.tid]
        process.threads.append(thread)
    profile = Profile("Firefox", 1, 0, list(processes.values()))
    return narrow(profile, threads, between, False, Remarks())
