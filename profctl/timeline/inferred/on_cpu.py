"""The rules for a tool that samples a thread only while it runs: perf, simpleperf and samply.

Such a tool takes a sample each time that a thread has used one period of CPU time. So a sample is
worth one period, however long ago the one before it was, and nothing is known of the time between.
"""

from collections.abc import Sequence

import numpy as np

from profctl.profile.model import Thread
from profctl.profile.samples import State
from profctl.timeline.inferred.division import Observed
from profctl.timeline.inferred.steps import RawSamples, Steps, with_gaps
from profctl.timeline.labels import Labels

_CATEGORIES = {"Idle": State.IDLE, "Off-CPU": State.WAITING}
_MOSTLY_RUNNING = 0.5  # of a CPU
_ALIKE = 1.2  # steps are alike if the longest is at most this many times the shortest
_COMMON = 0.1  # of all steps


def observe(steps: Steps, thread: Thread, period: float) -> Observed:
    """Applies the rules in order."""
    # Rule 1: a sample is worth one period. Samples come unevenly, so only over two leave a gap.
    worth_ms = period * np.maximum(steps.taken, 1)
    steps = with_gaps(steps, thread, steps.length > 2 * worth_ms, worth_ms)

    # Rule 2: the thread runs, unless the sample's category says that it is off the CPU.
    state = Labels(thread.stacks).states(_CATEGORIES)[steps.stack]

    # Rule 3: samply adds samples for the time off the CPU, which have next to no CPU time.
    is_off_cpu = (state == State.RUNNING) & (steps.cpu < _MOSTLY_RUNNING * steps.length)
    return Observed(steps, np.where(is_off_cpu, State.WAITING, state))


def find_period(threads: Sequence[RawSamples]) -> float | None:
    """The shortest step that is common. None if no thread has two samples.

    The interval in the file is no help: the converters of perf and simpleperf always write 1 ms.
    Longer steps can be more common than the period, if most threads seldom run. A few are shorter,
    since perf starts each thread at a high rate.
    """
    # A step beside several joined samples is longer, so those are left out.
    by_thread = [np.diff(raw.time)[(raw.taken[1:] <= 1) & (raw.taken[:-1] <= 1)] for raw in threads]
    lengths = np.sort(np.concatenate([np.zeros(0), *by_thread]))
    lengths = lengths[lengths > 0]
    if not len(lengths):
        return None
    # For each step, those from it up to `ends` are alike.
    ends = np.searchsorted(lengths, lengths * _ALIKE, "right")
    is_common = ends - np.arange(len(lengths)) >= _COMMON * len(lengths)
    if not is_common.any():
        return float(np.median(lengths))
    # The first common group is at the short edge of a cluster. The period is that one's middle.
    shortest = lengths[is_common.argmax()]
    return float(np.median(lengths[(lengths >= shortest) & (lengths < 2 * shortest)]))
