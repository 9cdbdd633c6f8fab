"""The rules for a tool that samples every thread by the clock, and measures no CPU time.

These are Python's `profiling.sampling` and Ruby's Vernier. Both say when a thread is off the CPU
or waits for the interpreter's lock. Neither says whether any other wait is for work or for a reply.
"""

import numpy as np

from profctl.profile.model import Thread
from profctl.profile.samples import State
from profctl.timeline.inferred.division import Observed
from profctl.timeline.inferred.steps import Steps, is_late, with_gaps
from profctl.timeline.labels import Labels, MarkedTime

# Vernier calls a thread idle whenever it has given up the lock, also for a query or a file.
_VERNIER_CATEGORIES = {"Idle": State.WAITING, "Stalled": State.BLOCKED}
_PYTHON_OFF_CPU = ("Off CPU",)
_PYTHON_WANTS_LOCK = ("Waiting for GIL",)


def observe(steps: Steps, thread: Thread, interval: float) -> Observed:
    """Applies the rules in order."""
    # Rule 1: a sample stands for the time since the one before, unless it is very late.
    worth_ms = interval * np.maximum(steps.taken, 1)
    has_gap = is_late(steps, interval) & (steps.length > 2 * worth_ms)
    steps = with_gaps(steps, thread, has_gap, worth_ms)

    # Rule 2: the thread runs, unless Vernier's category or Python's markers say that it waits.
    state = Labels(thread.stacks).states(_VERNIER_CATEGORIES)[steps.stack]
    markers = MarkedTime(thread, (*_PYTHON_OFF_CPU, *_PYTHON_WANTS_LOCK))
    state[markers.covers(_PYTHON_OFF_CPU, steps.end)] = State.WAITING
    state[markers.covers(_PYTHON_WANTS_LOCK, steps.end)] = State.BLOCKED
    return Observed(steps, state)
