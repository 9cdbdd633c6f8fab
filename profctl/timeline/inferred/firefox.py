"""The rules for a thread that Firefox recorded.

Firefox samples every thread by the clock, whether it runs or not, and notes its CPU time. So how
long a thread ran is known, and the rules only have to say why it did not. They go by Firefox's
labels and markers, and by the library at the top of the stack.

One habit of Firefox makes this hard. While a thread uses no CPU, Firefox does not look at it, and
repeats its last stack. If that stack was taken a moment before the thread went to sleep, it is
stale: it shows work for the whole of a wait.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from profctl.profile.model import Thread
from profctl.profile.samples import ASLEEP, STALL_MS, State, is_one_of
from profctl.profile.stacks import ROOT, Frame
from profctl.profile.waits import in_system_library, system_call
from profctl.settings.threads import MAIN_THREAD
from profctl.timeline.inferred.division import Observed, first_that_applies
from profctl.timeline.inferred.steps import (
    Steps,
    has_stack_among,
    is_gap,
    is_late,
    overlaps_pause,
    previous,
    with_gaps,
)
from profctl.timeline.labels import AWAKE, LONG_TASKS, Labels, MarkedTime

# A thread that gets no CPU for longer than this is taken to wait for something else.
_LONGEST_PREEMPTION_MS = 250
_LONGEST_PREEMPTION_WITHOUT_NATIVE_MS = 100  # with no native frames, any stack may be a wait
_BUSY_STEP = 0.75  # of a CPU
_OFTEN_BUSY = 0.2  # of the time at one address


def observe(steps: Steps, thread: Thread, interval: float) -> Observed:
    """Applies the rules in order."""
    calls = _system_calls(steps, thread)
    steps = _with_held_up_samples(steps, thread, calls, interval)
    steps = with_gaps(steps, thread, is_late(steps, interval), np.full(len(steps), interval))
    labels = Labels(thread.stacks)

    # Rule 1: a thread under one of Firefox's labels for a wait is in that wait.
    state = labels.firefox_states()[steps.stack]
    is_unlabelled = (state == State.RUNNING) & ~is_gap(steps, thread.stacks)
    marks_idling = thread.name == MAIN_THREAD or bool((state == State.IDLE).any())

    # Rule 2: a thread in a system call waits.
    in_call = is_unlabelled & has_stack_among(steps.stack, calls, thread.stacks)
    call_state = _state_of_unlabelled_wait(thread, labels, marks_idling)[steps.stack]
    state = np.where(in_call, call_state, state)
    if not steps.has_cpu:
        return Observed(steps, state)

    # Rule 3: a thread that stands still anywhere else was preempted, or its stack is stale.
    rows = np.flatnonzero(is_unlabelled & (steps.cpu == 0))
    is_stale = np.zeros(len(steps), bool)
    if len(rows):
        still = _Standstills(steps, rows, state, thread, labels)
        is_stale[rows] = still.has_stale_stack()
        state[rows] = first_that_applies(
            (is_stale[rows], still.state_behind_stale_stack(marks_idling)),
            (still.is_wait_without_native_frames, call_state[rows]),
            otherwise=state[rows],
        )
        is_stale[rows] |= still.is_named_as_no_call()
    return Observed(steps, state, is_stale)


def _system_calls(steps: Steps, thread: Thread) -> np.ndarray:
    """The stacks that are taken for system calls: those that end in the system's library.

    That library has ordinary code too, such as `memcpy`. So an address at which the thread is
    often busy is no call. Without CPU times, a call is where two samples in a row found it.
    """
    stacks, index = np.unique(steps.stack, return_inverse=True)
    tops = [thread.stacks.top(stack) for stack in stacks.tolist()]
    is_system = np.array([in_system_library(top.function) for top in tops])
    numbers: dict[object, int] = {}
    address = np.array([numbers.setdefault(_address(top), len(numbers)) for top in tops])
    if steps.has_cpu:
        is_busy = steps.cpu >= _BUSY_STEP * steps.length
    else:
        is_busy = ~steps.repeats_stack & ~np.append(steps.repeats_stack[1:], False)
    all_ms = np.bincount(address[index], steps.length)
    busy_ms = np.bincount(address[index], np.where(is_busy, steps.length, 0))
    is_code = busy_ms >= _OFTEN_BUSY * all_ms
    return stacks[is_system & ~is_code[address]]


def _address(frame: Frame) -> object:
    """Some files have names in place of addresses."""
    return frame.function if frame.address is None else (frame.library, frame.address)


def _with_held_up_samples(
    steps: Steps, thread: Thread, calls: np.ndarray, interval: float
) -> Steps:
    """Firefox cannot sample a thread that waits for the disk, and waits until it can.

    So if a sample is late after one in a system call, and the thread hardly ran, that call went
    on. It gets a step of its own, as if it had been sampled.
    """
    is_held_up = (steps.length > 2 * interval) & (steps.cpu <= interval) & (steps.taken == 1)
    is_held_up &= ~overlaps_pause(steps, thread)
    rows = np.flatnonzero(is_held_up & has_stack_among(previous(steps.stack), calls, thread.stacks))
    if not len(rows):
        return steps
    return Steps(
        steps.start,
        end=np.insert(steps.end, rows, steps.end[rows] - interval),
        stack=np.insert(steps.stack, rows, previous(steps.stack)[rows]),
        cpu=np.insert(steps.cpu, rows, 0),
        taken=np.insert(steps.taken, rows, 0),
    )


def _state_of_unlabelled_wait(thread: Thread, labels: Labels, marks_idling: bool) -> np.ndarray:
    """For each stack. Where Firefox labels the waits for work, any other wait is blocked.

    A main thread has all of them labelled. Another thread may also have a loop of its own, as the
    socket thread has, so it must be inside a label or a script. Otherwise, nothing tells.
    """
    if thread.name == MAIN_THREAD:
        return np.full(len(thread.stacks), State.BLOCKED)
    if not marks_idling:
        return np.full(len(thread.stacks), State.WAITING)
    return np.where(labels.has_frame(_is_label_or_script), State.BLOCKED, State.WAITING)


def _is_label_or_script(frame: Frame) -> bool:
    return frame.function.kind in ("label", "js") and frame.function != ROOT


@dataclass
class _Standstills:
    """A standstill is a sample, and the repeats of it in which the thread used no CPU.

    Each result has a value for each of `rows`, which says what holds for that step's standstill.
    """

    steps: Steps
    rows: np.ndarray  # the steps without CPU whose stack has no label for a wait
    state: np.ndarray  # of all steps, by the first two rules
    thread: Thread
    labels: Labels

    def __post_init__(self) -> None:
        steps = self.steps
        is_first = (steps.cpu != 0) | ~steps.repeats_stack
        firsts = np.flatnonzero(is_first)
        number = (np.cumsum(is_first) - 1)[self.rows]
        following = np.append(firsts[1:], len(steps))[number]
        self._stack = steps.stack[self.rows]
        self._sampled_at = steps.end[firsts[number]]
        self._length = np.bincount(number, steps.length[self.rows])[number]
        self._middle = (self._sampled_at + steps.end[following - 1]) / 2
        self._in_call = self.state[self.rows] != State.RUNNING
        self._next_state = np.append(self.state, State.UNKNOWN)[following]
        self._lasts_to_the_end = following == len(steps)

    def has_stale_stack(self) -> np.ndarray:
        # The stack shows a call, but the thread was done with it and went back to its event loop.
        left_call = self._fell_asleep & ~self._in_task
        # The stack shows ordinary code. A thread that was only preempted is soon seen at work.
        is_next_seen_waiting = is_one_of(self._next_state, ASLEEP) & ~self._is_awake
        is_too_long = self._length > _LONGEST_PREEMPTION_MS
        left_code = self._fell_asleep | is_next_seen_waiting | is_too_long
        return np.where(self._in_call | self.is_wait_without_native_frames, left_call, left_code)

    def is_named_as_no_call(self) -> np.ndarray:
        """A long wait is not blamed on a function that cannot wait, such as `clock_gettime`.

        This is the one use of a function's name. It hides a stack, and changes no state.
        """
        is_long_call = self._in_call & (self._length >= STALL_MS)
        stacks = np.unique(self._stack[is_long_call]).tolist()
        no_calls = [stack for stack in stacks if system_call(self.thread.stacks, stack) == ""]
        return is_long_call & has_stack_among(self._stack, no_calls, self.thread.stacks)

    def state_behind_stale_stack(self, marks_idling: bool) -> np.ndarray:
        is_main = self.thread.name == MAIN_THREAD
        in_script = self.labels.has_frame(lambda frame: frame.function.kind == "js")[self._stack]
        return first_that_applies(
            (self._in_task, State.BLOCKED),
            # A main thread is marked as asleep whenever it waits for work.
            (self._is_awake & is_main, State.BLOCKED),
            # A task that never ended has no marker.
            (self._lasts_to_the_end & in_script, State.WAITING),
            (self._fell_asleep & marks_idling, State.IDLE),
            # The next sample may have found it in the same wait.
            (is_one_of(self._next_state, ASLEEP), self._next_state),
            otherwise=State.WAITING,
        )

    @cached_property
    def is_wait_without_native_frames(self) -> np.ndarray:
        """A script or a label is on top, where a recording with native frames would have a call."""
        is_long = self._length > _LONGEST_PREEMPTION_WITHOUT_NATIVE_MS
        stacks = np.unique(self._stack[is_long]).tolist()
        ending_in_label = [s for s in stacks if _is_label_or_script(self.thread.stacks.top(s))]
        return is_long & has_stack_among(self._stack, ending_in_label, self.thread.stacks)

    @cached_property
    def _in_task(self) -> np.ndarray:
        in_long_task = self._markers.covers(LONG_TASKS, self._middle)
        in_long_task &= ~self.labels.in_nested_loop[self._stack]
        return in_long_task | self.labels.in_sync_request[self._stack]

    @cached_property
    def _markers(self) -> MarkedTime:
        return MarkedTime(self.thread, (*AWAKE, *LONG_TASKS))

    @cached_property
    def _is_awake(self) -> np.ndarray:
        return self._markers.covers(AWAKE, self._middle)

    @cached_property
    def _fell_asleep(self) -> np.ndarray:
        """Firefox marked the start of a wait only after it had taken the stack."""
        return self._markers.covers(AWAKE, self._sampled_at) & ~self._is_awake
