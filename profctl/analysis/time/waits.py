"""Sums up a waiting stack as the call that blocks and the code that wanted it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import dropwhile, islice

from profctl.analysis.results import Wait
from profctl.analysis.time.tally import Tally
from profctl.profile.causes import NO_CAUSE, Cause, Waker
from profctl.profile.samples import ASLEEP, State
from profctl.profile.stacks import Function
from profctl.profile.waits import KERNEL_IMAGE, in_system_library

# Locks, channels and event loops: every wait passes through them, whatever it is for.
_PLUMBING = re.compile(
    r"\((root|stack cut short)\)"
    r"|<?(std|core|alloc|crossbeam\w*|parking_lot\w*|__gnu_cxx)::|_?PR_|pt_|g_main_|g_poll"
    r"|.*\b(ConditionVariableImpl|MutexImpl|(OffTheBooks)?CondVar|(Reentrant)?Monitor\w*)::"
)
_FRAMES_READ, _LONGEST_NAME = 200, 500


def summarize(tally: Tally, limit: int | None) -> list[Wait]:
    """Longest first: up to `limit` places for each state of waiting.

    Each place has a row for each of its `limit` longest causes, and one for the rest.
    """
    found = []
    for state in ASLEEP:
        if not tally.states_ms[state]:
            continue
        places: dict[tuple[str, str], dict[Cause, float]] = defaultdict(dict)
        for stack, ms in tally.by_stack(state).items():
            causes = places[_describe(islice(tally.stacks.upward(stack), _FRAMES_READ))]
            cause = tally.stacks.cause(stack)
            if cause.waker:  # threads of one name are one row
                cause = cause._replace(waker=Waker(cause.waker.name))
            causes[cause] = causes.get(cause, 0.0) + ms
        longest = sorted(places.items(), key=lambda place: -sum(place[1].values()))
        for (call, caller), causes in longest[:limit]:
            for minor in sorted(causes, key=lambda each: -causes[each])[limit or len(causes) :]:
                ms = causes.pop(minor)
                causes[NO_CAUSE] = causes.get(NO_CAUSE, 0.0) + ms
            found += [
                Wait(
                    call,
                    caller,
                    state.name.lower(),
                    state == State.IDLE,
                    round(ms, 3),
                    cause.name or None,
                    cause.waker.name if cause.waker else None,
                    cause.kind.value,
                )
                for cause, ms in causes.items()
            ]
    return sorted(found, key=lambda wait: -wait.ms)


@lru_cache(4096)
def is_plumbing(function: Function) -> bool:
    is_unnamed = function.kind == "address" or function.origin == KERNEL_IMAGE
    return (
        is_unnamed
        or in_system_library(function)
        or bool(_PLUMBING.match(function.name[:_LONGEST_NAME]))
    )


def _describe(frames: Iterator[Function]) -> tuple[str, str]:
    call, fallback = "", ""
    for function in dropwhile(lambda each: each.origin == KERNEL_IMAGE, frames):
        if in_system_library(function):
            if fallback:  # the thread's root
                break
            if function.kind == "native" or not call:
                call = function.name
        elif is_plumbing(function):
            fallback = fallback or (function.name if function.origin else "")
        else:
            return call, function.name
    return call, fallback
