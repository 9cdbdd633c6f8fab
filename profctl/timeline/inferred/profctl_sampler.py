"""The rules for a thread of profctl's own sampler, in a file that lacks the kernel's record.

That record is the table `profctlStates`. Version 0.1.0 did not write it, and the viewer leaves it
out of a copy. In both, the category of each sample is left.
"""

import numpy as np

from profctl.profile.categories import STATE_CATEGORIES
from profctl.profile.model import Thread
from profctl.profile.samples import ASLEEP, State
from profctl.timeline.inferred.division import Observed
from profctl.timeline.inferred.steps import Steps, is_late, with_gaps
from profctl.timeline.labels import Labels

_CATEGORIES = {STATE_CATEGORIES[state]: state for state in (State.RUNNABLE, *ASLEEP)}


def observe_copy(steps: Steps, thread: Thread, interval: float) -> Observed:
    """Each sample has its state as its category. A long wait has few samples, and is no gap."""
    no_gaps = np.zeros(len(steps), bool)
    steps = with_gaps(steps, thread, no_gaps, np.full(len(steps), interval))
    return Observed(steps, Labels(thread.stacks).states(_CATEGORIES)[steps.stack])


def observe_first_release(steps: Steps, thread: Thread, interval: float) -> Observed:
    """Version 0.1.0 gave every wait the category Idle, whatever it was for."""
    has_gap = is_late(steps, interval)
    if thread.engine == "perf":  # its timer fires by CPU time, so more than that was not sampled
        has_gap |= steps.cpu > 2 * interval
    steps = with_gaps(steps, thread, has_gap, np.full(len(steps), interval))
    return Observed(steps, Labels(thread.stacks).states({"Idle": State.WAITING})[steps.stack])
