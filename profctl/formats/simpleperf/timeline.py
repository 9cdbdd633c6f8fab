"""From a thread's events to its state at every moment.

Context switches say exactly when it ran. A sample gives its stack to one interval of that time.

Before Android 13 there are no switches. A sample still marks each moment at which the thread leaves
the CPU, but nothing marks its return. The timer counts only running time, so the thread is taken to
have come back just early enough for that to add up to one interval at the next timer sample.
"""

from collections import deque
from collections.abc import Callable
from functools import cache, reduce
from itertools import zip_longest

from profctl.formats.simpleperf.trace import Event, Kind, Site, Trace
from profctl.profile import stacks as model
from profctl.profile.samples import State
from profctl.profile.stacks import Frame, Stacks
from profctl.profile.waits import KERNEL_IMAGE, in_system_library
from profctl.timeline.rows import Rows

FrameMaker = Callable[[Site, bool], Frame]  # also given whether it is a caller
_TIMER_SLACK = 4  # intervals: samples come unevenly


class TraceStates:
    def __init__(self, trace: Trace, events: list[Event], make_frame: FrameMaker) -> None:
        self.stacks, self._trace, self._make_frame = Stacks(), trace, make_frame
        self._frame, self._add = cache(self._new_frame), cache(self.stacks.add)
        self._stack = cache(self._new_stack)
        first = events[0] if events else Event(0, Kind.SWITCH_IN)
        # A sample stands for the running time before it.
        self.rows = Rows(first.time - first.amount if first.kind == Kind.SAMPLE else first.time)
        self._pauses = deque(each for each in trace.pauses if each[0] >= first.time)
        self._unclaimed = 0  # running time that earlier samples did not find to claim
        self._is_running = first.kind != Kind.SWITCH_IN and trace.has_switches
        self._ran_since_sample = 0
        self._wait: int | None = None  # its stack
        for event, after in zip_longest(events, events[1:]):
            self._take(event, after)
        if events and events[-1].kind >= Kind.WAIT:  # a thread that exits has no last switch
            self._continue_until(trace.end)

    def _take(self, event: Event, after: Event | None) -> None:
        rows = self.rows
        self._skip_pauses(event.time)
        if event.kind == Kind.SAMPLE:
            stack = self._stack(event.chain)
            if self._is_running:
                self._continue_until(event.time)
                unseen = {self.stacks.stackless(model.UNSEEN_RUNNING)}
                left = rows.claim(stack, event.amount + self._unclaimed, unseen)
                self._unclaimed = min(left, _TIMER_SLACK * event.amount)
            else:  # it keeps its length, even where that pushes it later
                length = event.amount
                if not self._trace.has_switches:
                    length = max(0, length - self._ran_since_sample)
                self._continue_until(event.time - length)
                rows.extend(rows.now + length, State.RUNNING, stack)
            rows.count_sample(stack)
            self._is_running, self._wait = self._trace.sees_waits, None
            self._ran_since_sample = 0
        elif event.kind == Kind.WAIT:
            self._continue_until(
                after.time if after and after.kind == Kind.SWITCH_OUT else event.time
            )
            self._is_running, self._wait = False, self._stack(event.chain)
        else:
            self._continue_until(event.time)
            self._is_running = event.kind == Kind.SWITCH_IN
            self._wait = None if self._is_running else self._wait

    def _skip_pauses(self, until: int) -> None:
        while self._pauses and self._pauses[0][1] <= until:
            start, end = self._pauses.popleft()
            self._continue_until(start)
            self.rows.extend(end, State.UNKNOWN, self.stacks.stackless(model.PAUSED))
            self.rows.close()
            self._is_running, self._wait = False, None

    def _continue_until(self, until: int) -> None:
        """It goes on as it is."""
        self._skip_pauses(until)
        rows, label = self.rows, self.stacks.stackless
        if until <= rows.now:
            return
        if self._is_running:
            self._ran_since_sample += until - rows.now
            rows.extend(until, State.RUNNING, label(model.UNSEEN_RUNNING))
        elif self._wait is not None:
            rows.extend(until, self._state_at(self._wait), self._wait)
            rows.count[-1] += 1
        elif self._trace.sees_waits:
            rows.extend(until, State.WAITING, label(model.UNSEEN_WAIT))
        else:
            rows.extend(until, State.UNKNOWN, label(model.NO_SAMPLES))

    def _state_at(self, stack: int) -> State:
        """The trace does not say why a thread left the CPU, or what it waited for.

        In the system's library it is taken to wait, and anywhere else to have been preempted.
        """
        stacks = self.stacks
        while stacks.top(stack).function.origin == KERNEL_IMAGE:
            stack = stacks.parent[stack]
        is_linker = stacks.top(stack).function.origin.startswith("linker")  # it has its own libc
        is_call = is_linker or in_system_library(stacks.top(stack).function)
        return State.WAITING if is_call else State.RUNNABLE

    def _new_frame(self, site: Site, is_caller: bool) -> int:
        self.stacks.frames.append(self._make_frame(site, is_caller))
        return len(self.stacks.frames) - 1

    def _new_stack(self, chain: tuple[Site, ...]) -> int:
        root = self.stacks.stackless(model.ROOT if chain else model.UNSEEN_RUNNING)
        frames = [self._frame(site, depth > 0) for depth, site in enumerate(chain)]
        return reduce(self._add, reversed(frames), root)
