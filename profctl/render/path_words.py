"""A critical path in words, for the terminal and for the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profctl.analysis.critical_path.results import PathStep
from profctl.render import words
from profctl.render.terminal.layout import duration, share
from profctl.settings.threads import MAIN_THREAD, pool_name

_STATES = {
    "running": "running",
    "runnable": "waiting for a CPU",
    "blocked": "blocked",
    "idle": "idle",
    "waiting": "waiting",
    "unknown": "not recorded",
}
_AWAITED = {
    "file": "the disk",
    "timer": "a timer",
    "message": "a message",
    "other": "something else",
}
_GAPS = {
    "waker": "in waits whose end nothing explains",
    "dependency": "in waits that were ended by nothing the thread had asked for",
    "thread": "in waits that were ended by an unrecorded thread",
    "stack": "of work without a named function",
}
_LEAST_GAP_SHARE = 0.02


class Total(NamedTuple):
    """All steps that read the same."""

    where: str
    what: str
    ms: float
    start_ms: float  # of the longest


def what(step: PathStep) -> str:
    function = words.function(step.function, step.origin) if step.function else None
    if step.missing == "time":
        return "(not recorded)"
    if step.waited_for:
        awaited = step.object or _AWAITED.get(step.waited_for, step.waited_for)
        if step.waited_for == "timer" and step.object:
            awaited = f"a timer: {step.object}"
        return f"waited for {awaited}"
    if step.missing == "waker":
        return f"{step.state}{f' in {function}' if function else ''}, until (unknown)"
    if step.missing in ("dependency", "thread"):
        return f"{step.state}{f' in {function}' if function else ''}, for (unknown)"
    if step.missing == "stack" and step.needed_by:
        return f"(unnamed work) for {words.function(step.needed_by, None)}"
    return function or ("(unnamed work)" if step.missing else step.state)


def where(step: PathStep) -> str:
    """The threads of a pool are numbered, and count as one."""
    if step.thread == MAIN_THREAD:
        return words.process_name(step.process, step.site)
    return pool_name(step.thread)


def totals(steps: Sequence[PathStep]) -> list[Total]:
    """The most time first."""
    ms, longest = Counter[tuple[str, str]](), dict[tuple[str, str], PathStep]()
    for step in steps:
        key = where(step), what(step)
        ms.update({key: step.duration_ms})
        longest[key] = max(longest.get(key, step), step, key=lambda each: each.duration_ms)
    return [Total(*key, total, longest[key].start_ms) for key, total in ms.most_common()]


def length(steps: Sequence[PathStep]) -> float:
    return sum(step.duration_ms for step in steps)


def by_state(steps: Sequence[PathStep]) -> str:
    ms = Counter[str]()
    for step in steps:
        ms.update({_STATES[state]: time for state, time in step.states_ms.items()})
    return _shares(ms)


def by_thread(steps: Sequence[PathStep]) -> str:
    ms = Counter[str]()
    for step in steps:
        ms.update({where(step): step.duration_ms})
    return _shares(ms)


def _shares(ms: Counter[str]) -> str:
    whole = ms.total()
    large = (item for item in ms.most_common(5) if item[1] >= whole / 100)
    return ", ".join(f"{name} {share(time, whole)}" for name, time in large)


def gaps(steps: Sequence[PathStep]) -> Iterator[str]:
    """What is not known of the path, and how to record the largest part of that."""
    for missing, text in _GAPS.items():
        remedies = Counter[str | None]()
        for step in steps:
            if step.missing == missing:
                remedies.update({step.remedy: step.duration_ms})
        if remedies and remedies.total() >= length(steps) * _LEAST_GAP_SHARE:
            [(remedy, _)] = remedies.most_common(1)
            unknown = f"Unknown: {duration(remedies.total())} {text}."
            yield f"{unknown} {remedy}" if remedy else unknown
