"""Firefox records moments: a stack, and the CPU time since the last one. This fills in between.

Between two samples, the CPU time is `running`, at whichever of the two stacks is not a wait. The
rest belongs to whichever is a wait. If neither is, the thread was `runnable`.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from profctl.formats.gecko.display import IN_KERNEL, RUNNABLE, RUNNING
from profctl.profile import waits
from profctl.profile.model import Thread
from profctl.profile.samples import ASLEEP, STALL_MS, Samples, State, edges
from profctl.profile.stacks import (
    NO_SAMPLES,
    NO_STACK,
    PAUSED,
    UNSEEN_RUNNABLE,
    UNSEEN_RUNNING,
    UNSEEN_WAIT,
    Stacks,
)
from profctl.settings.threads import MAIN_THREAD

# A sample stands for the time since the last one, up to the greater of these.
_LONGEST_STEP_MS, _LONGEST_STEP_INTERVALS = 100, 10
_LONGEST_PREEMPTION_MS, _LONGEST_WITHOUT_NATIVE_MS = 250, 100
_ASLEEP, _WORKING, _SPINNING = 0.1, 0.7, 0.9  # shares of a CPU
_MOST_JIT_FRAMES = 16  # in a row
_FULL_SPEED = 0.99  # the quantile of cycles per millisecond that counts as a whole core
_OWN_CATEGORIES = {RUNNING, IN_KERNEL, RUNNABLE}
_LABELS = {"Idle": State.IDLE, "Off-CPU": State.IDLE, "Blocked": State.BLOCKED}
_LABELS |= {"Stalled": State.BLOCKED, RUNNABLE: State.RUNNABLE, "Waiting": State.WAITING}


class Snapshots(NamedTuple):
    time: np.ndarray
    stack: np.ndarray
    cpu: np.ndarray  # since the one before; NaN where it was not measured
    taken: np.ndarray  # how many rows of the file each stands for


class Method(NamedTuple):
    interval: float
    is_sparse: bool  # unlike Firefox, its recorder may take no samples of a thread without a CPU
    engine: str | None  # of profctl's sampler, in a file from 0.1.0
    pauses: np.ndarray  # each one's start and end, and last an empty one at infinity


class _Meaning(NamedTuple):
    """For each stack, or for each sample, what its stack says."""

    running: np.ndarray  # where CPU time goes; NO_STACK for a wait that uses next to none
    resting: np.ndarray  # where the other time goes
    state: np.ndarray  # of that other time
    may_be_stale: np.ndarray  # whether a repeat of it may hide a wait elsewhere
    in_io: np.ndarray  # Firefox's sampler waits for such a call to end, so its time comes after

    @property
    def is_wait(self) -> np.ndarray:
        is_wait: np.ndarray = np.isin(self.state, ASLEEP)
        return is_wait


def tile(found: Snapshots, thread: Thread, method: Method, beginnings: list[float]) -> Samples:
    """`beginnings` are times that the first sample cannot reach back beyond."""
    time, stack, cpu, count = found
    if not len(time):
        return Samples(thread.born or 0.0, time, None, stack, stack, count)
    stacks, has_cpu = thread.stacks, not np.isnan(cpu).all()
    # The viewer's copy of a thread of profctl's sampler has only its samples' categories left.
    is_copy = not _OWN_CATEGORIES.isdisjoint(frame.category for frame in stacks.frames)
    is_firefoxs = method.engine is None and not method.is_sparse and not is_copy
    if method.engine is None:
        cpu[0] = np.minimum(cpu[0], method.interval)  # it may count from the thread's birth
    start = time[0] - np.fmax(method.interval * (count[0] if method.is_sparse else 1), cpu[0])
    start = float(max([start, *(each for each in beginnings if each < time[0])]))
    stack = np.where(stack == NO_STACK, stacks.stackless(NO_SAMPLES), stack)
    found = Snapshots(time, _without_jit(stack, stacks), cpu, count)
    meaning = _meaning(found, start, thread, method, not is_copy)
    found, meaning = _with_gaps(found, start, meaning, thread, method, not is_copy)
    time, stack, cpu, count = found
    step, rows, measured = np.diff(time, prepend=start), np.arange(len(time)), ~np.isnan(cpu)
    is_gap = count == 0
    if has_cpu and not method.is_sparse and not is_copy:
        _find_unseen_waits(found, step, meaning, thread)
    if (cpu > step).any():
        cpu = _without_excess(cpu, time)

    before = np.where(is_gap | np.roll(is_gap, 1), rows, np.maximum(rows - 1, 0))
    is_wait, running = meaning.is_wait, meaning.running
    rested = np.where(measured & is_wait[before] & (~is_wait | meaning.in_io[before]), before, rows)
    ran_in = np.where((cpu >= _SPINNING * step) & (method.engine is None), stack, running[before])
    ran_in = np.where(running == NO_STACK, ran_in, running)
    ran_in = np.where(ran_in == NO_STACK, stacks.stackless(UNSEEN_RUNNING), ran_in)
    ran = np.where(measured, np.minimum(cpu, step), step * (meaning.state == State.RUNNABLE))
    rests_last = is_wait & (rested == rows)

    # Each step becomes: rest, run, rest, and no time at all where only its count is left.
    rest_before, rest_after = (step - ran) * ~rests_last, (step - ran) * rests_last
    none, state, rested_in = np.zeros(len(time)), meaning.state, meaning.resting[rested]
    seen_running = ~rests_last & (ran_in == stack) & (~is_wait | (ran > 0))
    counted = np.select([seen_running, rested_in == stack], [1, 2 * rests_last], 3)
    lengths, ends, cpus, states, in_stacks, counts = (
        np.column_stack(parts).ravel()
        for parts in (
            (rest_before, ran, rest_after, none),
            (time - ran - rest_after, time - rest_after, time, time),
            (none, np.where(measured, cpu, 0), none, none),
            (state[rested], np.full(len(time), State.RUNNING), state, state),
            (rested_in, ran_in, rested_in, stack),
            [count * (counted == part) for part in range(4)],
        )
    )
    kept = (lengths > 0) | (cpus > 0) | (counts > 0)
    ends = np.maximum.accumulate(np.maximum(ends[kept], start))
    samples = Samples(start, ends, None, states[kept], in_stacks[kept], counts[kept])
    samples.cpu = cpus[kept] if has_cpu else None
    if method.engine is not None:
        return waits.tell_waits_apart(samples, stacks)
    if is_firefoxs and count.sum() > 1:
        samples.spacing = step[~is_gap][1:].sum() / (count.sum() - 1)
    return samples


def cycles_per_ms(threads: Sequence[Snapshots]) -> float:
    """Windows counts cycles. About the highest rate in the file counts as a whole core."""
    times = np.concatenate([np.diff(each.time) for each in threads])
    cycles = np.concatenate([each.cpu[1:] for each in threads])
    busy = (cycles > 0) & (times > 0)
    return float(np.quantile(cycles[busy] / times[busy], _FULL_SPEED)) if busy.any() else 1.0


def usual_spacing(threads: Sequence[Snapshots]) -> float | None:
    """Of a sparse recorder's samples, as the interval that its file states may be made up."""
    steps = np.concatenate([np.diff(each.time) / np.maximum(each.taken[1:], 1) for each in threads])
    return float(np.median(steps)) if len(steps) else None


def _without_excess(cpu: np.ndarray, time: np.ndarray) -> np.ndarray:
    """CPU time that is too much for its step was used earlier, and only counted late."""
    ahead = np.maximum.accumulate((np.nancumsum(cpu) - time)[::-1])[::-1]
    return np.where(np.isnan(cpu), cpu, np.diff(ahead + time, prepend=0).round(6).clip(0))


def _without_jit(stack: np.ndarray, stacks: Stacks) -> np.ndarray:
    """An address in no library, called by a JS function, is that function's own compiled code."""
    distinct, places = np.unique(stack, return_inverse=True)
    for index, node in enumerate(distinct.tolist()):
        for function in islice(stacks.upward(node), _MOST_JIT_FRAMES):
            if function.kind != "address" or function.origin:
                distinct[index] = node if function.kind == "js" else distinct[index]
                break
            node = stacks.parent[node]
    return distinct[places]


def _meaning(
    found: Snapshots, start: float, thread: Thread, method: Method, guesses: bool
) -> _Meaning:
    stacks = thread.stacks
    labels = _labelled_states(stacks)
    labels_idle = (thread.name == MAIN_THREAD and not method.is_sparse) or State.IDLE in labels
    distinct, places = np.unique(found.stack, return_inverse=True)
    # The CPU that all of a function's samples had tells whether it really waits.
    tops: dict[object, int] = {}
    top = np.array([tops.setdefault(stacks.top(s).function, len(tops)) for s in distinct.tolist()])
    elapsed = np.bincount(top[places], np.diff(found.time, prepend=start))
    used = np.bincount(top[places], np.nan_to_num(found.cpu))
    shares = (used / np.maximum(elapsed, 1e-9))[top].tolist()
    has_cpu = not np.isnan(found.cpu).all()
    by_name = guesses and method.engine is None and (has_cpu or not method.is_sparse)

    def of(stack: int, cpu_share: float) -> tuple[int, int, State, bool, bool]:
        function = stacks.top(stack).function
        if function == NO_SAMPLES:
            return stacks.stackless(UNSEEN_RUNNING), stack, State.UNKNOWN, False, False
        if function == UNSEEN_RUNNING:
            return stack, stacks.stackless(UNSEEN_RUNNABLE), State.RUNNABLE, False, False
        if labels[stack]:
            return NO_STACK, stack, State(labels[stack]), False, False
        if by_name and method.is_sparse and cpu_share < _ASLEEP:
            return stack, stack, waits.wait_state(stacks, stack), False, False
        is_system = by_name and waits.in_system_library(function)
        call = waits.system_call(stacks, stack) if is_system else ""
        if call == "":
            return stack, stack, State.RUNNABLE, True, False
        if call is None and (cpu_share >= _ASLEEP or not has_cpu):
            return stack, stack, State.UNKNOWN, False, False
        is_blocked = labels_idle and call != "event"
        state = State.BLOCKED if is_blocked else waits.wait_state(stacks, stack)
        running = stack if call in ("io", "lock") or cpu_share >= _WORKING else NO_STACK
        return running, stack, state, bool(waits.SELDOM_WAITS.match(function.name)), call == "io"

    columns = np.array(list(map(of, distinct.tolist(), shares)), int)[places].T
    return _Meaning(columns[0], columns[1], columns[2], columns[3] > 0, columns[4] > 0)


def _labelled_states(stacks: Stacks) -> bytearray:
    """For each stack, the state that its nearest frame with a category says; 0 if none."""
    labels = [_LABELS.get(each.category, 0) if each.category else None for each in stacks.frames]
    found = bytearray(len(stacks) + 1)  # NO_STACK indexes the extra last slot
    if any(labels):
        frame, parent = stacks.frame, stacks.parent
        for stack in stacks.in_order():
            found[stack] = (
                found[parent[stack]] if (label := labels[frame[stack]]) is None else label
            )
    return found


def _with_gaps(
    found: Snapshots,
    start: float,
    meaning: _Meaning,
    thread: Thread,
    method: Method,
    has_gaps: bool,
) -> tuple[Snapshots, _Meaning]:
    """After a gap a sample stands for one interval. The rest gets a row without a stack."""
    time, stack, cpu, count = found
    stacks, interval, step = thread.stacks, method.interval, np.diff(time, prepend=start)
    longest = max(_LONGEST_STEP_MS, _LONGEST_STEP_INTERVALS * interval)
    own = interval * (np.maximum(count, 1) if method.is_sparse else np.ones(len(count)))
    is_gap = has_gaps & (step > (2 * own if method.is_sparse else longest))
    is_gap &= (cpu != 0) | (stack != np.roll(stack, 1))  # without CPU it cannot have moved
    is_gap &= ~(np.roll(meaning.in_io, 1) & (cpu <= interval))
    if method.engine == "perf":  # its timer fires by CPU time, so more than that was not sampled
        is_gap |= cpu > 2 * interval
    next_pause = method.pauses[np.searchsorted(method.pauses, time - step, "right") & ~1]
    is_paused = (next_pause < time) & (count == 1)
    at = np.flatnonzero((is_gap | is_paused) & (step > own))
    if not len(at):
        return found, meaning
    labels = np.where(is_paused[at], stacks.stackless(PAUSED), stacks.stackless(NO_SAMPLES))
    own_cpu = np.minimum(cpu[at], own[at])
    gap_cpu = (cpu[at] - own_cpu) * ~is_paused[at]
    cpu[at] = own_cpu
    added: tuple[Any, ...] = (time[at] - own[at], labels, gap_cpu, 0)
    means: tuple[Any, ...] = (stacks.stackless(UNSEEN_RUNNING), labels, State.UNKNOWN, False, False)
    return (
        Snapshots(*(np.insert(old, at, new) for old, new in zip(found, added, strict=True))),
        _Meaning(*(np.insert(old, at, new) for old, new in zip(meaning, means, strict=True))),
    )


def _find_unseen_waits(
    found: Snapshots, step: np.ndarray, meaning: _Meaning, thread: Thread
) -> None:
    """Firefox repeats the stack of a thread without CPU, even one from just before it slept.

    A thread that was only preempted is soon seen running again.
    """
    stacks, is_still = thread.stacks, found.cpu == 0
    begins = ~is_still | (found.stack != np.roll(found.stack, 1))
    begins[0] = True
    run = np.cumsum(begins) - 1
    length = np.bincount(run, step * is_still)[run]
    following = np.append(np.flatnonzero(begins)[1:], len(run) - 1)[run]
    has_native = any(frame.function.kind in ("native", "address") for frame in stacks.frames)
    is_long = length > (_LONGEST_PREEMPTION_MS if has_native else _LONGEST_WITHOUT_NATIVE_MS)
    then_waits = meaning.is_wait[following]
    # In a call that can wait, only the repeats of a sample that found the thread running.
    was_running = (meaning.state == State.RUNNABLE) | (found.cpu[begins][run] > 0) & then_waits
    is_stale = is_still & meaning.may_be_stale & was_running & (is_long | then_waits)
    # Firefox marks where a thread goes to sleep. A call that was sampled before that had ended.
    is_brief = (meaning.running != NO_STACK) | (meaning.state[following] == State.IDLE)
    in_call = (meaning.state == State.BLOCKED) & is_brief
    stalled, since = is_still & (length >= STALL_MS), found.time[begins][run]
    rows, in_task = np.flatnonzero(stalled & (in_call | is_stale)), np.zeros_like(stalled)
    _, in_task[rows] = _leaves_or_stays(thread, "LongTask", since[rows], length[rows] / 2)
    rows = np.flatnonzero(stalled & in_call)
    has_slept, is_awake = _leaves_or_stays(thread, "Awake", since[rows], length[rows] / 2)
    # It also marks the sleep of a wait inside a task, and a sample may come just before that.
    has_slept &= ~in_task[rows] | (meaning.running[rows] != NO_STACK)
    slept, is_stale[rows[is_awake & thread.is_main]] = rows[has_slept], False
    meaning.running[slept], meaning.in_io[slept], is_stale[slept] = NO_STACK, False, False
    meaning.state[slept] = np.where(in_task[slept], State.BLOCKED, State.IDLE)
    meaning.in_io[np.maximum(slept - 1, 0)] = False
    if len(slept):
        meaning.resting[slept] = stacks.stackless(UNSEEN_WAIT)
    for row in np.flatnonzero(is_stale):
        meaning.running[row], meaning.in_io[row] = NO_STACK, False
        if is_long[row] and stacks.top(found.stack[row]).function.kind in ("js", "label"):
            meaning.state[row] = State.BLOCKED  # with no native frames, any stack may be a wait
            continue
        meaning.resting[row] = stacks.stackless(UNSEEN_WAIT)
        guess = waits.unseen_wait_state(length[row])
        meaning.state[row] = meaning.state[following[row]] if then_waits[row] else guess
    # In the middle of a task a thread is not idle, whatever comes next.
    meaning.state[is_stale & in_task & (meaning.state == State.IDLE)] = State.BLOCKED


def _leaves_or_stays(
    thread: Thread, marker: str, starts: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each of these spans, whether such a marker ends in it, and whether one covers it."""
    markers = thread.markers(lambda name, _: name == marker) if len(starts) else ()
    times = np.asarray(edges((each.start, each.end) for each in markers))
    before, after = np.searchsorted(times, starts), np.searchsorted(times, starts + lengths)
    return (after > before) & (after % 2 == 0), (after == before) & (after % 2 == 1)
