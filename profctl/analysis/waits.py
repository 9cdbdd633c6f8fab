"""Sums up a waiting stack as the call that blocks and the code that wanted it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from profctl.analysis.call_tree import Stacks
from profctl.analysis.results import Wait
from profctl.analysis.tally import in_system_library
from profctl.formats.gecko.locations import Function

# Locks, channels and event loops: every wait passes through them, whatever it is for.
_PLUMBING = re.compile(
    r"\((root|stack cut short)\)"
    r"|<?(std|core|alloc|crossbeam\w*|parking_lot\w*|__gnu_cxx)::|_?PR_|pt_|g_main_|g_poll"
    r"|.*\b(ConditionVariableImpl|MutexImpl|(OffTheBooks)?CondVar|(Reentrant)?Monitor\w*)::"
)
_WAKING = re.compile(r"signal|broadcast|wake|unlock")
_NOTICEABLE_MS = 50


def summarize(stacks: Stacks, waiting: Mapping[int, float]) -> list[Wait]:
    """Longest first."""
    totals: dict[tuple[str, str, bool], float] = defaultdict(float)
    for stack, ms in waiting.items():
        totals[*_describe(stacks.upward(stack)), stacks.is_idle(stack)] += ms
    waits = [Wait(*key, round(ms, 3)) for key, ms in totals.items()]
    return sorted(waits, key=lambda wait: -wait.ms)


def is_blockage(wait: Wait) -> bool:
    """Whether a main thread that waits like this has work that it cannot get on with."""
    # What Firefox copies for a sleeping thread may be its last stack on the way to sleep.
    stale = not wait.call or wait.caller.startswith("XRE") or _WAKING.search(wait.call)
    return not wait.idle and not stale and wait.ms >= _NOTICEABLE_MS


def _describe(frames: Iterator[Function]) -> tuple[str, str]:
    call, fallback = "", ""
    for function in frames:
        if in_system_library(function):
            if fallback:  # the thread's root
                break
            if function.kind == "native" or not call:
                call = function.name
        elif function.kind == "address" or _PLUMBING.match(function.name):
            fallback = fallback or (function.name if function.origin else "")
        else:
            return call, function.name
    return call, fallback
