"""The one function that best explains some of a thread's time.

Every stall passes through `main` and the event loop, so the function with the most time says
nothing. The innermost one that still has half of the time does. An app's own function comes before
a framework's, through which all of its events pass. Where too little of the time has useful stacks,
no function is blamed, since a wrong name is worse than none.
"""

import re
from collections import defaultdict
from itertools import compress, dropwhile, islice
from typing import NamedTuple

import numpy as np

from profctl.analysis.time.waits import is_plumbing
from profctl.profile.samples import Samples, State
from profctl.profile.scripts import TOP_LEVEL, is_page_script, package_of
from profctl.profile.stacks import STACKLESS, UNSEEN_RUNNABLE, UNSEEN_RUNNING, Function, Stacks

_FRAMES_READ = 500
_FRAMES_SHOWN = 30
_LONGEST_NAME = 300
_LEAST_SHARE = 0.1  # of the time must have a telling function
_LEAST_APP_SHARE = 0.2  # of the time, to blame the app's function and not its framework
_ENOUGH_MS = 50  # of samples, to blame a function for the unsampled time before them
# Every script and every event passes through these.
_DISPATCH = re.compile(
    r"(js::RunScript|promise callback|_start|main)$|XREMain::|XRE_|Task |nsThread::"
    r"|NS_ProcessNextEvent|MessageLoop::|EventDispatcher::|EventHandlerNonNull"
    r"|(mozilla::)?(ipc::MessagePump|TaskController|detail::Runnable|RunnableTask)"
)


class Blame(NamedTuple):
    function: Function
    ms: float
    stack: list[str]  # from it down to the root


def is_script(function: Function) -> bool:
    """Not JavaScript's own built-in functions, which nobody can change."""
    return function.kind == "js" and not function.origin.startswith("self-hosted")


def is_telling(function: Function) -> bool:
    """Whether a person can learn something from its name."""
    if function.kind == "js":
        return is_script(function)
    return not (is_plumbing(function) or _DISPATCH.match(function.name) or function in STACKLESS)


def blame(stacks: Stacks, samples: Samples, state: State | None = None) -> Blame | None:
    """The innermost function that has half of the time. A script's comes before Firefox's own."""
    ms_by_stack = by_stack(samples, state)
    unseen: set[int] = set()  # the stacks that stand in for unsampled work
    totals: dict[Function, float] = defaultdict(float)  # of the telling functions
    heaviest: dict[Function, int] = {}  # each function's stack with the most time
    telling: dict[Function, bool] = {}
    counted = 0.0  # all the time that was seen
    explained = 0.0  # the part of it that has a telling function
    for stack in sorted(ms_by_stack, key=lambda stack: -ms_by_stack[stack]):
        functions = dict.fromkeys(islice(stacks.upward(stack), _FRAMES_READ))
        if UNSEEN_RUNNING in functions or UNSEEN_RUNNABLE in functions:
            unseen.add(stack)
            continue
        for function in functions:
            if function not in telling:
                telling[function], heaviest[function] = is_telling(function), stack
            if telling[function]:
                totals[function] += ms_by_stack[stack]
        counted += ms_by_stack[stack]
        if any(telling[function] for function in functions):
            explained += ms_by_stack[stack]
    if explained < sum(ms_by_stack.values()) * _LEAST_SHARE:
        # A long spin is sampled only at its end, which stands for what came before, but not after.
        late = _after_gaps(stacks, samples, unseen, state)
        totals = {f: ms for f, ms in totals.items() if f in late and ms >= _ENOUGH_MS}
    if not totals or explained < counted * _LEAST_SHARE:
        return None  # the real cause is in the rest
    large = {function for function, ms in totals.items() if ms >= counted / 2}
    apps = {f for f, ms in totals.items() if _is_apps(f) and ms >= counted * _LEAST_APP_SHARE}
    if not large & apps and any(map(_is_framework, large)):
        large = apps or large  # a framework shares its time out among many of the app's functions
    if large:
        preferred = large & apps or set(filter(is_script, large)) or large
        found = _innermost(stacks, ms_by_stack, preferred)
    else:
        found = max(totals, key=lambda f: round(totals[f], 6))
    return Blame(found, totals[found], names(stacks, heaviest[found], found))


def _is_apps(function: Function) -> bool:
    """A bundle's top level is also that of its packages."""
    return is_page_script(function) and not package_of(function) and function.name != TOP_LEVEL


def _is_framework(function: Function) -> bool:
    """A package's function, or one of Firefox's, through which WebDriver sends its input."""
    return is_script(function) and (not is_page_script(function) or bool(package_of(function)))


def _innermost(stacks: Stacks, ms_by_stack: dict[int, float], functions: set[Function]) -> Function:
    """The heaviest of those that call none of the others.

    Their times cannot tell that: a few samples lack their outer frames, so a callee may have more
    time than its caller.
    """
    on_top: dict[Function, float] = defaultdict(float)  # no other was nearer to the top
    below: dict[Function, float] = defaultdict(float)
    for stack, ms in ms_by_stack.items():
        upward = islice(stacks.upward(stack), _FRAMES_READ)
        for depth, function in enumerate(dict.fromkeys(f for f in upward if f in functions)):
            sums = below if depth else on_top
            sums[function] += ms
    return max(on_top, key=lambda f: (on_top[f] > below[f], round(on_top[f], 6)))


def _after_gaps(
    stacks: Stacks, samples: Samples, unseen: set[int], state: State | None
) -> set[Function]:
    """The functions that were sampled once nearly all of the unseen time had passed."""
    passed = np.cumsum(np.where(np.isin(samples.stack, list(unseen)), samples.lengths, 0))
    rows = compress(samples, passed > passed[-1] * (1 - _LEAST_SHARE))
    late = {stack for *_, its_state, stack, _ in rows if state in (None, its_state)}
    return {f for stack in late for f in islice(stacks.upward(stack), _FRAMES_READ)}


def nearest(stacks: Stacks, stack: int) -> Function | None:
    """The script nearest to the top, or else the function that is."""
    functions = list(islice(stacks.upward(stack), _FRAMES_READ))
    return next(filter(is_script, functions), None) or next(filter(is_telling, functions), None)


def names(stacks: Stacks, stack: int, top: Function | None = None) -> list[str]:
    """From the top down. Below a script, native code is only the engine."""
    functions = dropwhile(lambda each: top not in (None, each), stacks.upward(stack))
    found: list[str] = []
    in_script = False
    for function in islice(functions, _FRAMES_READ):
        in_script |= function.kind == "js"
        if is_telling(function) and not (in_script and function.kind == "native"):
            found.append(function.name[:_LONGEST_NAME])
    return found[:_FRAMES_SHOWN]


def by_stack(samples: Samples, state: State | None = None) -> dict[int, float]:
    """Milliseconds: in one state, or in all."""
    found: dict[int, float] = defaultdict(float)
    for start, end, _, its_state, stack, _ in samples:
        if state in (None, its_state):
            found[stack] += end - start
    return {stack: ms for stack, ms in found.items() if ms}


def by_state(samples: Samples) -> dict[str, float]:
    totals = np.bincount(np.asarray(samples.state, int), samples.lengths, len(State)).tolist()
    return {state.name.lower(): round(totals[state], 3) for state in State}


def usual_state(states_ms: dict[str, float]) -> str:
    """A thread that lacks a CPU is at work all the same."""
    running, runnable = states_ms["running"], states_ms["runnable"]
    summed = states_ms | {"running" if running >= runnable else "runnable": running + runnable}
    return max(summed, key=summed.__getitem__) if any(summed.values()) else "unknown"
