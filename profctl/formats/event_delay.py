"""Long events, from how long the current event had run at each sample of a main thread.

Firefox's own `LongTask` marker leaves out the promises that an event resolves.
"""

import numpy as np

from profctl.profile.samples import STALL_MS, Window

_JITTER_MS = 1


def long_events(time: np.ndarray, delay: np.ndarray) -> list[Window] | None:
    """None if it was not measured. A sample of a sleeping thread has NaN."""
    is_known = np.isfinite(delay)
    time, delay = time[is_known], delay[is_known]
    if not len(time):
        return None
    # The delay is read a little after the time, so an event seems to begin early, but never late.
    began = np.maximum.accumulate(time - delay)
    # An event's last sample is the one after which that beginning moves on.
    last = np.append(np.flatnonzero(np.diff(began) > _JITTER_MS), len(time) - 1)
    # The delay of an urgent event includes its wait for the one before.
    ends = time[last]
    starts = np.maximum(began[last], np.append(-np.inf, ends[:-1]))
    is_long = ends - starts >= STALL_MS
    return list(map(Window, starts[is_long].tolist(), ends[is_long].tolist()))
