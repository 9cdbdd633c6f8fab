"""The work that profctl itself gives Firefox, which is never a finding.

With the DevTools backend, each command connects to the parent's main thread, and Firefox's DevTools
server loads its code and answers there. A script that the server evaluates is left alone: profctl's
own scripts take next to no time, and a person's script is what they want to see.
"""

import numpy as np

from profctl.profile.model import Profile, Thread
from profctl.profile.samples import Samples
from profctl.profile.stacks import STACKLESS, Frame
from profctl.timeline.labels import Labels

_BACKENDS = {"devtools", "adb"}
_SERVER = ("resource://devtools/", "resource:///modules/DevToolsStartup.")
_EVALUATED = "debugger eval code"


def stacks(profile: Profile, thread: Thread) -> np.ndarray:
    """For each of the thread's stacks, whether it is profctl's own work."""
    backends = profile.provenance.backends if profile.provenance else ()
    if not thread.is_main or thread.process.kind != "default" or _BACKENDS.isdisjoint(backends):
        return np.zeros(len(thread.stacks), bool)
    labels = Labels(thread.stacks)
    is_own: np.ndarray = labels.has_frame(_is_in_server) & ~labels.has_frame(_is_evaluated)
    return is_own


def fills(is_own: np.ndarray, thread: Thread, samples: Samples) -> bool:
    """Whether it has most of the time of `samples` that has a stack. `is_own` is from `stacks`."""
    if not is_own.any():
        return False
    ms_by_stack = np.bincount(np.asarray(samples.stack, int), samples.lengths, len(is_own))
    used = np.flatnonzero(ms_by_stack).tolist()
    seen = [stack for stack in used if thread.stacks.top(stack).function not in STACKLESS]
    return bool(ms_by_stack[is_own].sum() > ms_by_stack[seen].sum() / 2)


def _is_in_server(frame: Frame) -> bool:
    return frame.function.kind == "js" and frame.function.origin.startswith(_SERVER)


def _is_evaluated(frame: Frame) -> bool:
    return frame.function.kind == "js" and frame.function.origin.startswith(_EVALUATED)
