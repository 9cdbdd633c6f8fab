"""What each sleep was for, and whether the thread was blocked or idle.

A thread that waits for something that its work needs is blocked. One that waits for a request is
idle. For a file, a mutex and the like, the system call says which. But a thread waits for a reply
and for a request through the same calls, so there the rule goes by the place of the sleep. That
needs no symbols, and does not depend on how the program was linked. A worker comes back to one
place for its next request, and whatever it waits for while it works is deeper in its stack.

Where none of this tells, the state is WAITING. `docs/time.md` has the rule as a table.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from profctl.profile.causes import Cause, WaitKind
from profctl.profile.samples import State
from profctl.profile.stacks import NO_STACK
from profctl.timeline.kernel.facts import Wait, Wake
from profctl.timeline.kernel.periods import Period

_PART_OF_WORK = frozenset(
    {
        WaitKind.FILE,
        WaitKind.PAGE_FAULT,
        WaitKind.STOPPED,
        WaitKind.FILE_LOCK,
        WaitKind.MUTEX,
        WaitKind.JOIN,
        WaitKind.CHILD,
        WaitKind.SLEEP,
        WaitKind.WRITE,
        WaitKind.REPLY,
    }
)
_FROM_OUTSIDE = frozenset({WaitKind.EVENTS, WaitKind.REQUEST})
_CAN_BRING_A_REQUEST = _FROM_OUTSIDE | {
    WaitKind.CONDITION,
    WaitKind.SEMAPHORE,
    WaitKind.PIPE,
    WaitKind.SOCKET,
}
_SAME_DEPTH = 256  # bytes of stack: two ways to wait from one function differ by less
_SHORTEST_REST = 10_000_000  # waits that never last this long may be for a lock that is not known
_LEAST_WORK = 1_000_000  # starting a thread takes less CPU time


class ThreadTraits(NamedTuple):
    """What the rule needs to know of the thread as a whole."""

    is_main: bool
    has_written: bool  # so it may have sent a request through a pipe
    reply_times: Collection[int]  # of its wakes: see `replies.py`
    recorded_ids: Collection[int]  # of the threads whose wake-ups, and so requests, can be seen
    earlier_cpu: int = 0  # from before the recording
    is_firefoxs: bool = False  # so it has an event loop, even if it is a main thread


class _Place(NamedTuple):
    stack_pointer: int
    futex: int = 0  # an interpreter waits for everything from one spot in its own code
    stack: int = NO_STACK  # inlined code calls one function from several spots at the same depth
    call: int = 0


@dataclass
class _Visits:
    """All of a thread's sleeps at one place."""

    sleeps: list[Period] = field(default_factory=list)
    count: int = 0  # a pause of the recording cuts a sleep in two, but that is still one visit
    replies: int = 0
    unrecorded_wakers: int = 0

    @property
    def kinds(self) -> set[WaitKind]:
        return {sleep.cause.kind for sleep in self.sleeps} - {WaitKind.UNSEEN}

    @property
    def are_for_replies(self) -> bool:
        """Going by most of the sleeps, since one wake-up can look like a reply by chance."""
        return 2 * self.replies > len(self.sleeps) and not self.kinds & _FROM_OUTSIDE

    @property
    def may_be_rest(self) -> bool:
        if self.are_for_replies or self.kinds.isdisjoint(_CAN_BRING_A_REQUEST):
            return False
        longest = max(sleep.length for sleep in self.sleeps)
        return longest >= _SHORTEST_REST or bool(self.kinds & _FROM_OUTSIDE)

    @property
    def polled(self) -> set[str]:
        return {sleep.cause.name for sleep in self.sleeps if sleep.cause.kind == WaitKind.EVENTS}


def explain_sleeps(
    periods: Sequence[Period], waits: Sequence[Wait], wakes: Sequence[Wake], thread: ThreadTraits
) -> None:
    """Gives each sleep among `periods` its cause, its stack and its state."""
    sleeps = [period for period in periods if period.asleep]
    starts = [sleep.start for sleep in sleeps]
    seen: dict[int, Wait] = {}  # by index into `sleeps`
    woken: dict[int, Wake] = {}
    # What was noted belongs to the last sleep that had begun by then, if that is a single one.
    for wait in waits:
        index = bisect_right(starts, wait.time) - 1
        if index >= 0 and sleeps[index].is_one_sleep:
            _add_wait(sleeps[index], wait)
            if index not in seen or wait.kind != WaitKind.UNSEEN:
                seen[index] = wait
    for wake in wakes:
        index = bisect_left(starts, wake.time) - 1
        if index >= 0 and sleeps[index].is_one_sleep and sleeps[index].end > wake.asleep_since:
            sleeps[index].cause = sleeps[index].cause._replace(waker=wake.waker)
            woken[index] = wake

    for index in [*seen]:
        if sleeps[index].cause.kind in _PART_OF_WORK:
            sleeps[index].state = State.BLOCKED
            del seen[index]
    follow_a_sleep = {after.start for before, after in pairwise(periods) if before.is_one_sleep}
    places: dict[_Place, _Visits] = defaultdict(_Visits)
    for index, place in _places(sleeps, seen):
        visits = places[place]
        visits.count += not (visits.sleeps and sleeps[index].start in follow_a_sleep)
        visits.sleeps.append(sleeps[index])
        if index in woken:
            waker = woken[index].waker.tid
            visits.replies += woken[index].time in thread.reply_times
            visits.unrecorded_wakers += waker != 0 and waker not in thread.recorded_ids
    resting = _resting_places(places, periods, thread)
    polls = [v.polled for place, v in places.items() if v.polled and not _is_deeper(place, resting)]
    # Of two polls for different things, one may be the event loop and the other inside a task.
    has_one_loop = not polls or bool(set.intersection(*polls))
    for place, visits in places.items():
        if not visits.kinds & _FROM_OUTSIDE:
            state = _state(place, visits, resting, thread)
        elif _is_deeper(place, resting) or (visits.polled and not has_one_loop):
            state = State.WAITING
        else:
            state = State.IDLE
        for sleep in visits.sleeps:
            sleep.state = state


def _add_wait(sleep: Period, wait: Wait) -> None:
    """One sleep can be seen twice: its stack as it begins, and its call a moment later."""
    if wait.kind != WaitKind.UNSEEN:
        sleep.cause = Cause(wait.kind, wait.name, wait.holder)
    if wait.stack != NO_STACK:
        sleep.stack = wait.stack


def _places(sleeps: Sequence[Period], seen: Mapping[int, Wait]) -> Iterator[tuple[int, _Place]]:
    """What was not seen of a sleep is taken from the last one with the same stack pointer."""
    futexes = {w.stack_pointer: w.futex for w in reversed([*seen.values()]) if w.futex}
    stacks = {
        wait.stack_pointer: sleeps[index].stack
        for index, wait in reversed([*seen.items()])
        if sleeps[index].stack != NO_STACK
    }
    for index, wait in seen.items():
        pointer = wait.stack_pointer
        if wait.futex:
            futexes[pointer] = wait.futex
        if sleeps[index].stack != NO_STACK:
            stacks[pointer] = sleeps[index].stack
        if not pointer:  # version 1 of the spool has none
            continue
        if wait.kind in _FROM_OUTSIDE:  # an interpreter's stack changes as it optimizes the loop
            yield index, _Place(pointer, call=wait.call)
        else:
            yield index, _Place(pointer, futexes.get(pointer, 0), stacks.get(pointer, NO_STACK))


def _resting_places(
    places: Mapping[_Place, _Visits], periods: Sequence[Period], thread: ThreadTraits
) -> list[_Place]:
    """The shallowest of the places that the thread came back to, and those about as shallow.

    Stacks grow downwards, so a shallower place has a higher stack pointer.
    """
    possible = [place for place, visits in places.items() if visits.may_be_rest]
    repeated = [place for place in possible if places[place].count > 1]
    if repeated:
        top = max(place.stack_pointer for place in repeated)
        return [place for place in repeated if top - place.stack_pointer <= _SAME_DEPTH]
    if len(possible) != 1:
        return []
    visits = places[possible[0]]
    # A worker that got no request waited just once. One that had worked may await a result.
    ran_before = sum(period.running for period in periods if period.end <= visits.sleeps[0].start)
    has_worked = max(ran_before, thread.earlier_cpu) >= _LEAST_WORK
    return [] if thread.is_main or has_worked else possible


def _is_deeper(place: _Place, resting: Sequence[_Place]) -> bool:
    depths = [each.stack_pointer - place.stack_pointer for each in resting]
    return min(depths, default=0) > _SAME_DEPTH


def _state(
    place: _Place, visits: _Visits, resting: Sequence[_Place], thread: ThreadTraits
) -> State:
    if visits.are_for_replies or _is_deeper(place, resting):
        return State.BLOCKED
    if resting and thread.is_main and visits.count == 1:
        return State.BLOCKED  # it has an event loop, and this wait is no part of that
    # A condition's value changes with each wake-up, and a mutex's does not. But a worker may also
    # queue at a mutex for its turn to rest.
    if visits.kinds == {WaitKind.MUTEX_OR_CONDITION} and visits.count > 1 and not resting:
        return State.BLOCKED
    return State.IDLE if [place] == resting and _is_for_work(visits, thread) else State.WAITING


def _is_for_work(visits: _Visits, thread: ThreadTraits) -> bool:
    """Whether the waits at a thread's resting place can be taken to be for its next task.

    A loop that takes one lock, or awaits one reply, in each round also has a resting place.
    """
    # Workers are started to serve others. A program's main thread is more often the one that asks.
    if thread.is_main and not thread.is_firefoxs:
        return False
    if WaitKind.SEMAPHORE in visits.kinds:  # it may be a lock
        return False
    # A request does not show if it went through a socket or a pipe, or to an unrecorded thread.
    if WaitKind.SOCKET in visits.kinds or (WaitKind.PIPE in visits.kinds and thread.has_written):
        return False
    return 2 * (visits.replies + visits.unrecorded_wakers) <= len(visits.sleeps)
