"""Whether a process stalls, is busy or is large, from /proc alone: it is never asked or stopped."""

import time
from abc import ABC, abstractmethod
from collections import deque

from profctl.sampler import calls
from profctl.sampler.triggers import Trigger
from profctl.system import procfs

_OUTER_FRAMES = 2048  # bytes of stack above the event loop's wait
_LOOP_DEPTH = 256  # bytes: a loop has several ways to wait, and an event's waits are deeper
_FOR_EVENTS = ("futex", "poll", "epoll", "select or signal", "")
_LEAST_BUSY, _MOST_SLEEP = 0.85, 25_000_000
_TRUE_REST = 1_000_000_000  # the loop does not wait this long for a lock
LAUNCH = 2_000_000_000
# By Gecko's type of process. A new tab may be busy for long before it is first seen to wait.
_loop_depths: dict[str, int] = {}


class Condition(ABC):
    def __init__(self, pid: int, trigger: Trigger) -> None:
        self._pid, self._trigger = pid, trigger
        self.since: int | None = None  # when what holds now began
        self.value: float | None = None

    @abstractmethod
    def look(self, before: int, now: int) -> None:
        """`before` was the last look."""

    def is_building_up(self, now: int) -> bool:
        """Whether an alarm may be on its way, which would need Firefox's stacks of just now."""
        return False

    def close(self) -> None:  # noqa: B027
        pass


class Stalled(Condition):
    """Whether the main thread has stopped returning to its event loop.

    /proc gives the stack pointer of a thread that is in a system call, which is called its place
    here. An event loop waits for work at the shallowest place where its thread is seen to rest.
    The frames above that place hold the current event and its start, so they change with each
    event. If the thread is not at that place, and those frames stay the same, it is in one event.

    Without the right to read them, all that shows is a thread that hardly sleeps, or that sleeps
    in a new way.

    A nested event loop, as under `alert()`, looks just like a stall from here. So this only raises
    an alarm, and `watch` saves nothing unless Firefox's own record confirms it.
    """

    def __init__(self, pid: int, trigger: Trigger) -> None:
        super().__init__(pid, trigger)
        self._may_read = procfs.may_read_memory(pid)
        self._frames = b""  # those above the loop's place, as last read
        self._schedstat = procfs.Counters(f"/proc/{pid}/task/{pid}/schedstat")
        self._counts: tuple[int, ...] | None = None
        self._loop = self._place = 0  # the stack pointer at its wait, and at the last one seen
        self._rest = self._longest_rest = 0  # at the last place, and at the loop's
        self._kind = procfs.gecko_process_type(pid)
        self._stack = procfs.stack_start(pid)
        self._has_polled = False
        self._slept = 0.0  # nanoseconds, beyond what a busy thread sleeps
        stat = procfs.stat(pid, pid)
        age = (
            time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            - (stat.started if stat else 0) * procfs.TICK_NS
        )
        self._launched_at = time.monotonic_ns() + LAUNCH - age
        self._is_idle = False

    def look(self, before: int, now: int) -> None:
        earlier, self._counts = self._counts, procfs.parse_schedstat(self._schedstat.read())
        is_unchanged = self._is_idle and earlier and earlier == self._counts
        place = self._place if is_unchanged else self._waiting_place(now)
        self._rest = self._rest + now - before if place == self._place else 0
        self._place = place
        if place:
            self._learn(place, now)
        if is_unchanged:
            return
        self._is_idle = bool(place) and self._loop - place <= _LOOP_DEPTH
        loop = self._loop
        if not loop and (depth := _loop_depths.get(self._kind)):  # as in others of its type
            loop = self._stack - depth
        if loop and not self._is_idle:
            frames = procfs.memory(self._pid, loop, _OUTER_FRAMES)
            is_new_event = frames != self._frames or self.since is None
            self._frames = frames
            if is_new_event:
                self.since = (before + now) // 2
        elif self._is_idle or self._has_rested(earlier, now - before):
            self.since, self._is_idle = None, True
        elif self.since is None:
            self.since = (before + now) // 2

    def _waiting_place(self, now: int) -> int:
        """0 unless it is in a call that may wait for events."""
        call = procfs.system_call(self._pid, self._pid) if self._may_read else []
        if not call or call[0] < 0 or calls.family_of(call) not in _FOR_EVENTS:
            return 0
        if now < self._launched_at and calls.family_of(call) == "futex" and not self._loop:
            # A new process may have much to do before it first waits for work.
            depth = _loop_depths.get(self._kind)
            return call[-2] if depth and abs(self._stack - depth - call[-2]) <= _LOOP_DEPTH else 0
        return call[-2]

    def _learn(self, place: int, now: int) -> None:
        """Decides whether this place is the loop's wait for work.

        A shallower one usually is. But the loop itself takes locks further up, so the thread must
        also have rested there for longer than at the old place.
        """
        if 0 <= self._loop - place <= _LOOP_DEPTH:
            self._longest_rest = max(self._longest_rest, self._rest)
            return
        if place > self._loop:
            is_loop = not self._loop or self._rest > min(self._longest_rest, _TRUE_REST)
        else:  # unlike a hang, the loop handles events and is back at the same place
            has_handled = self.since is not None and self.since > now - self._rest
            is_loop = has_handled and self._longest_rest < _TRUE_REST / 4 < self._rest
        if is_loop:
            self._loop, self._longest_rest = place, self._rest
            if self._kind != "default":
                _loop_depths[self._kind] = self._stack - place

    def is_building_up(self, now: int) -> bool:
        return self.since is not None and now - self.since > self._trigger.period

    def close(self) -> None:
        self._schedstat.close()

    def _has_rested(self, earlier: tuple[int, ...] | None, elapsed: int) -> bool:
        stat = procfs.stat(self._pid, self._pid)
        if stat is None or self._is_held_up(stat):
            return stat is None
        if self.since is None or not (earlier and self._counts):
            self._slept = 0
            return stat.state != "R"
        active = sum(self._counts[:2]) - sum(earlier[:2])
        self._slept = max(0, self._slept + elapsed * _LEAST_BUSY - active)
        # Firefox's profiler puts a busy thread to sleep for a moment, and the counts come late.
        return self._slept > _MOST_SLEEP and stat.state != "R"

    def _is_held_up(self, stat: procfs.Stat) -> bool:
        """A loop that waits in `poll` has no business in a lock or a sleep."""
        place = procfs.read(f"/proc/{self._pid}/wchan", short=True) if stat.state == "S" else b""
        self._has_polled |= b"poll" in place
        is_locked = self._has_polled and (b"futex" in place or b"sleep" in place)
        return stat.state == "D" or is_locked


class Busy(Condition):
    """All of its threads together, on average over the trigger's time."""

    def __init__(self, pid: int, trigger: Trigger) -> None:
        super().__init__(pid, trigger)
        self._readings: deque[tuple[int, int]] = deque()

    def look(self, before: int, now: int) -> None:
        readings, cpu = self._readings, procfs.process_cpu_time(self._pid) or 0
        readings.append((now, cpu))
        while len(readings) > 1 and now - readings[1][0] >= self._trigger.lasts:
            readings.popleft()
        then, earlier = readings[0]
        self.value = (cpu - earlier) / max(now - then, 1)
        holds = now - then >= self._trigger.lasts and self.value >= self._trigger.level
        self.since = (self.since or then) if holds else None

    def is_building_up(self, now: int) -> bool:
        if len(self._readings) < 2:
            return False
        (then, earlier), (last, cpu) = self._readings[-2], self._readings[-1]
        return cpu - earlier >= self._trigger.level * (last - then) > 0


class Large(Condition):
    def look(self, before: int, now: int) -> None:
        self.value = procfs.resident_bytes(self._pid)
        self.since = (self.since or now) if self.value >= self._trigger.level else None


CONDITIONS: dict[str, type[Condition]] = {"stall": Stalled, "cpu": Busy, "memory": Large}
