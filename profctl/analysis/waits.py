"""Sums up a waiting stack as the call that blocks and the code that wanted it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from profctl.analysis.results import Wait
from profctl.analysis.tally import Tally
from profctl.profile.samples import WAITING, State
from profctl.profile.stacks import Function
from profctl.profile.waits import in_system_library

# Locks, channels and event loops: every wait passes through them, whatever it is for.
_PLUMBING = re.compile(
    r"\((root|stack cut short)\)"
    r"|<?(std|core|alloc|crossbeam\w*|parking_lot\w*|__gnu_cxx)::|_?PR_|pt_|g_main_|g_poll"
    r"|.*\b(ConditionVariableImpl|MutexImpl|(OffTheBooks)?CondVar|(Reentrant)?Monitor\w*)::"
)
_FRAMES_READ, _LONGEST_NAME = 200, 500


def summarize(tally: Tally, limit: int | None) -> list[Wait]:
    """Longest first: up to `limit` in which the thread was blocked, and as many idle."""
    found = []
    for state in WAITING:
        totals: dict[tuple[str, str], float] = defaultdict(float)
        for stack, ms in tally.by_stack(state).items():
            totals[_describe(islice(tally.stacks.upward(stack), _FRAMES_READ))] += ms
        ranked = sorted(totals.items(), key=lambda entry: -entry[1])[:limit]
        found += [Wait(*where, state == State.IDLE, round(ms, 3)) for where, ms in ranked]
    return sorted(found, key=lambda wait: -wait.ms)


def _describe(frames: Iterator[Function]) -> tuple[str, str]:
    call, fallback = "", ""
    for function in frames:
        if in_system_library(function):
            if fallback:  # the thread's root
                break
            if function.kind == "native" or not call:
                call = function.name
        elif function.kind == "address" or _PLUMBING.match(function.name[:_LONGEST_NAME]):
            fallback = fallback or (function.name if function.origin else "")
        else:
            return call, function.name
    return call, fallback
