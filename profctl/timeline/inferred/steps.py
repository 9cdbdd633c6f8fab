"""From a file's samples to steps: each sample, with the time since the one before it.

A sample can speak only for the time near it. Where a step is too long for that, the sample keeps
the end of it, and the rest becomes a step of its own with no sample, which is called a gap.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from profctl.profile.model import Thread
from profctl.profile.samples import edges, is_one_of
from profctl.profile.stacks import NO_SAMPLES, NO_STACK, PAUSED, Stacks

# A recorder that samples by the clock is late if it takes longer than both of these.
_LATE_MS = 100
_LATE_INTERVALS = 10
_MOST_JIT_FRAMES = 16  # in a row


class RawSamples(NamedTuple):
    """A thread's samples as its file has them, in columns. Times are in milliseconds."""

    time: np.ndarray
    stack: np.ndarray
    cpu: np.ndarray  # since the sample before; NaN where it was not measured
    taken: np.ndarray  # how many like samples in a row it stands for


@dataclass
class Steps:
    """Each step begins where the one before it ends, and its sample is at its end."""

    start: float
    end: np.ndarray
    stack: np.ndarray
    cpu: np.ndarray  # NaN where it was not measured
    taken: np.ndarray  # the number of samples: 0 in a gap

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def length(self) -> np.ndarray:
        return np.diff(self.end, prepend=self.start)

    @cached_property
    def has_cpu(self) -> bool:
        return not np.isnan(self.cpu).all()

    @cached_property
    def repeats_stack(self) -> np.ndarray:
        """Whether each has the same stack as the step before."""
        return np.append(False, self.stack[1:] == self.stack[:-1])


def make_steps(raw: RawSamples, stacks: Stacks, start: float) -> Steps:
    stack = np.where(raw.stack == NO_STACK, stacks.stackless(NO_SAMPLES), raw.stack)
    return Steps(start, raw.time, _without_jit_code(stack, stacks), raw.cpu, raw.taken)


def previous(values: np.ndarray) -> np.ndarray:
    """For each step, the value of the step before. The first keeps its own."""
    return np.concatenate((values[:1], values[:-1]))


def has_stack_among(stack: np.ndarray, wanted: ArrayLike, stacks: Stacks) -> np.ndarray:
    """As `numpy.isin`, which takes many times as long."""
    is_wanted = np.zeros(len(stacks), bool)
    is_wanted[np.asarray(wanted, int)] = True
    found: np.ndarray = is_wanted[stack]
    return found


def is_gap(steps: Steps, stacks: Stacks) -> np.ndarray:
    """Also true of a sample that has no stack."""
    labels = stacks.stackless(NO_SAMPLES), stacks.stackless(PAUSED)
    found: np.ndarray = is_one_of(steps.stack, labels)
    return found


def is_late(steps: Steps, interval: float) -> np.ndarray:
    """For a recorder that samples by the clock. A thread that used no CPU cannot have moved."""
    has_stood_still = (steps.cpu == 0) & steps.repeats_stack
    longest = np.maximum(_LATE_MS, _LATE_INTERVALS * interval)
    return (steps.length > longest) & ~has_stood_still


def with_gaps(steps: Steps, thread: Thread, has_gap: np.ndarray, kept_ms: np.ndarray) -> Steps:
    """Where a step has a gap or a pause of the recording, its sample keeps only `kept_ms`."""
    is_paused = overlaps_pause(steps, thread) & (steps.taken == 1)
    rows = np.flatnonzero((has_gap | is_paused) & (steps.length > kept_ms))
    if not len(rows):
        return steps
    stackless = thread.stacks.stackless
    labels = np.where(is_paused[rows], stackless(PAUSED), stackless(NO_SAMPLES))
    # The sample's part gets as much CPU time as fits. That of a pause is not counted.
    cpu = steps.cpu.copy()
    cpu[rows] = np.minimum(cpu[rows], kept_ms[rows])
    gap_cpu = np.where(is_paused[rows], 0, steps.cpu[rows] - cpu[rows])
    gap_cpu[np.isnan(cpu[rows])] = np.nan
    return Steps(
        steps.start,
        end=np.insert(steps.end, rows, steps.end[rows] - kept_ms[rows]),
        stack=np.insert(steps.stack, rows, labels),
        cpu=np.insert(cpu, rows, gap_cpu),
        taken=np.insert(steps.taken, rows, 0),
    )


def overlaps_pause(steps: Steps, thread: Thread) -> np.ndarray:
    if not thread.process.pauses:
        return np.zeros(len(steps), bool)
    starts, ends = np.reshape(edges(thread.process.pauses), (-1, 2)).T
    # The first pause that ends after the step begins overlaps it, unless it starts too late.
    first = np.searchsorted(ends, steps.end - steps.length, "right")
    return np.append(starts, np.inf)[first] < steps.end


def _without_jit_code(stack: np.ndarray, stacks: Stacks) -> np.ndarray:
    """An address in no library, called by a JS function, is that function's own compiled code."""
    distinct, index = np.unique(stack, return_inverse=True)
    owners = [_owner_of_jit_code(each, stacks) for each in distinct.tolist()]
    return np.array(owners)[index]


def _owner_of_jit_code(stack: int, stacks: Stacks) -> int:
    caller = stack
    for function in islice(stacks.upward(stack), _MOST_JIT_FRAMES):
        if function.kind == "js":
            return caller
        if function.kind != "address" or function.origin:
            break
        caller = stacks.parent[caller]
    return stack
