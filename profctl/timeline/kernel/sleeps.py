"""What each sleep was for, and whether the thread was blocked or idle.

A thread that waits for something that its work needs is blocked. One that waits for a request is
idle. For a file, a mutex and the like, the system call says which. But a thread waits for a reply
and for a request through the same calls, so there the rule goes by the place: the stack pointer
with which the thread sleeps. That needs no symbols, and does not depend on how the program was
linked. A worker comes back to one place for its next request, and whatever it waits for while it
works is deeper in its stack.

Where none of this tells, the state is WAITING. `docs/time.md` has the rule as a table.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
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
        WaitKind.FILE_LOCK,
        WaitKind.MUTEX,
        WaitKind.JOIN,
        WaitKind.CHILD,
        WaitKind.SLEEP,
        WaitKind.WRITE,
        WaitKind.REPLY,
    }
)
_CAN_BRING_A_REQUEST = frozenset(
    {WaitKind.EVENTS, WaitKind.CONDITION, WaitKind.PIPE, WaitKind.SOCKET}
)
_SAME_DEPTH = 256  # bytes of stack: two ways to wait from one function differ by less
_SHORTEST_REST = 10_000_000  # waits that never last this long may be for a lock that is not known
_LEAST_WORK = 1_000_000  # starting a thread takes less CPU time


class ThreadTraits(NamedTuple):
    """What the rule needs to know of the thread as a whole."""

    is_main: bool
    has_written: bool  # so it may have sent a request through a pipe
    reply_times: Collection[int]  # of its wakes: see `replies.py`


@dataclass
class _Place:
    """All of a thread's sleeps with one stack pointer."""

    sleeps: list[Period] = field(default_factory=list)
    replies: int = 0

    @property
    def kinds(self) -> set[WaitKind]:
        return {sleep.cause.kind for sleep in self.sleeps} - {WaitKind.UNSEEN}

    @property
    def is_for_replies(self) -> bool:
        """Going by most of its sleeps, since one wake-up can look like a reply by chance."""
        return 2 * self.replies > len(self.sleeps) and WaitKind.EVENTS not in self.kinds

    @property
    def may_be_rest(self) -> bool:
        if self.is_for_replies or self.kinds.isdisjoint(_CAN_BRING_A_REQUEST):
            return False
        longest = max(sleep.length for sleep in self.sleeps)
        return longest >= _SHORTEST_REST or WaitKind.EVENTS in self.kinds


def explain_sleeps(
    periods: Sequence[Period], waits: Sequence[Wait], wakes: Sequence[Wake], thread: ThreadTraits
) -> None:
    """Gives each sleep among `periods` its cause, its stack and its state."""
    sleeps = [period for period in periods if period.asleep]
    starts = [sleep.start for sleep in sleeps]
    stack_pointers: dict[int, int] = {}  # by index into `sleeps`
    replied: set[int] = set()
    # What was noted belongs to the last sleep that had begun by then, if that is a single one.
    for wait in waits:
        index = bisect_right(starts, wait.time) - 1
        if index >= 0 and sleeps[index].is_one_sleep:
            _add_wait(sleeps[index], wait)
            stack_pointers[index] = wait.stack_pointer
    for wake in wakes:
        index = bisect_left(starts, wake.time) - 1
        if index >= 0 and sleeps[index].is_one_sleep and sleeps[index].end > wake.asleep_since:
            sleeps[index].cause = sleeps[index].cause._replace(waker=wake.waker)
            if wake.time in thread.reply_times:
                replied.add(index)

    places: dict[int, _Place] = defaultdict(_Place)
    for index, stack_pointer in stack_pointers.items():
        if sleeps[index].cause.kind in _PART_OF_WORK:
            sleeps[index].state = State.BLOCKED
        else:
            places[stack_pointer].sleeps.append(sleeps[index])
            places[stack_pointer].replies += index in replied
    resting = _resting_places(places, periods, thread)
    for stack_pointer, place in places.items():
        state = _state(stack_pointer, place, resting, thread)
        for sleep in place.sleeps:
            sleep.state = state


def _add_wait(sleep: Period, wait: Wait) -> None:
    """One sleep can be seen twice: its stack as it begins, and its call a moment later."""
    if wait.kind != WaitKind.UNSEEN:
        sleep.cause = Cause(wait.kind, wait.name, wait.holder)
    if wait.stack != NO_STACK:
        sleep.stack = wait.stack


def _resting_places(
    places: Mapping[int, _Place], periods: Sequence[Period], thread: ThreadTraits
) -> list[int]:
    """The shallowest of the places that the thread came back to, and those about as shallow.

    Stacks grow downwards, so a shallower place has a higher stack pointer.
    """
    possible = [pointer for pointer, place in places.items() if place.may_be_rest]
    repeated = [pointer for pointer in possible if len(places[pointer].sleeps) > 1]
    if repeated:
        return [pointer for pointer in repeated if max(repeated) - pointer <= _SAME_DEPTH]
    if len(possible) != 1 or thread.is_main:
        return []
    # A worker that got no request waited just once. One that had worked may await a result.
    began = places[possible[0]].sleeps[0].start
    ran_before = sum(period.running for period in periods if period.end <= began)
    return possible if ran_before < _LEAST_WORK else []


def _state(
    stack_pointer: int, place: _Place, resting: Sequence[int], thread: ThreadTraits
) -> State:
    kinds = place.kinds
    is_deeper = bool(resting) and min(resting) - stack_pointer > _SAME_DEPTH
    if WaitKind.EVENTS in kinds:  # deeper, it is either a loop inside a task or a wait for a reply
        return State.WAITING if is_deeper else State.IDLE
    if place.is_for_replies or is_deeper:
        return State.BLOCKED
    if thread.is_main and resting and len(place.sleeps) == 1:
        return State.BLOCKED  # it has an event loop, and this wait is no part of that
    if kinds == {WaitKind.MUTEX_OR_CONDITION} and len(place.sleeps) > 1:
        return State.BLOCKED  # a condition's value changes with each wake-up, and a mutex's not
    # A request that went through a socket or a pipe does not show, so this may be for its reply.
    may_have_asked = WaitKind.SOCKET in kinds or (WaitKind.PIPE in kinds and thread.has_written)
    is_at_rest = len(resting) == 1 and place.may_be_rest
    return State.IDLE if is_at_rest and not may_have_asked else State.WAITING
