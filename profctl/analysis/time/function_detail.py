"""One function's callers, callees and lines."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from profctl.analysis.results import Call, FunctionDetail, LineTime
from profctl.analysis.stalls.blame import is_telling
from profctl.analysis.time.forest import Forest, in_batches
from profctl.analysis.time.sums import by_function
from profctl.analysis.time.tally import MS, tally_threads
from profctl.errors import BadInput
from profctl.profile.function_names import script_of, short_name, short_origin
from profctl.profile.stacks import NO_STACK, ROOT, Function, Stacks
from profctl.profile.view import ProfileView
from profctl.text import did_you_mean, holds, printable

_NAMES_OFFERED = 3
_MOST_ALIKE = 20  # functions of one name

_Line = tuple[str | None, int | None]  # a file, and a line in it


class _Sums:
    def __init__(self) -> None:
        self.callers: dict[Function, float] = defaultdict(float)
        self.callees: dict[Function, float] = defaultdict(float)
        self.own_by_line: dict[_Line, float] = defaultdict(float)
        self.total_by_line: dict[_Line, float] = defaultdict(float)


def details(profile: ProfileView, text: str, limit: int | None) -> list[FunctionDetail]:
    """Of each function that `text` means, the hottest first. Several scripts may share a name."""
    tallies = (tally for batch in tally_threads(profile, profile.threads) for tally in batch)
    weighed = [(tally.stacks, tally.weights) for tally in tallies if tally.weights[MS].any()]
    meant = _meant({frame.function for stacks, _ in weighed for frame in stacks.frames}, text)
    weighed = [each for each in weighed if any(f.function in meant for f in each[0].frames)]
    totals: dict[Function, float] = defaultdict(float)
    for batch in in_batches(weighed, lambda each: len(each[0])):
        trees, of_trees = zip(*batch, strict=True)
        summed = by_function(Forest(trees), np.concatenate(of_trees, axis=1))
        for function, ms in zip(summed.functions, summed.total[MS].tolist(), strict=True):
            totals[function] += ms
    ranked = sorted((each for each in meant if totals[each]), key=lambda f: (-totals[f], f))
    if not ranked:
        raise BadInput(
            f"--function: '{text}' did not run in this part of the profile.",
            "--waits also counts the time in which it waited.",
        )
    if len(names := dict.fromkeys(short_name(each.name, each.kind) for each in ranked)) > 1:
        hottest = ", ".join(f"'{name}'" for name in list(names)[:_NAMES_OFFERED])
        raise BadInput(
            f"--function: '{text}' is part of {len(names):,} names.", f"The hottest are {hottest}."
        )
    sums = {function: _Sums() for function in ranked[: min(limit or _MOST_ALIKE, _MOST_ALIKE)]}
    for stacks, weights in weighed:
        _add(stacks, weights[MS].tolist(), sums)
    return [_detail(*each, limit) for each in sums.items()]


def _meant(functions: set[Function], text: str) -> set[Function]:
    """By a whole name, with or without its script, or else by a part of one."""
    found = {each for each in functions if text in (each.name, printable(each.name))}
    if not found and text.strip():
        names = {each: short_name(each.name, each.kind) for each in functions}
        placed = {each: f"{name} @ {short_origin(each.origin)}" for each, name in names.items()}
        found = (
            {f for f, name in names.items() if text in (name, placed[f], f"{name} @ {f.origin}")}
            or {each for each, name in names.items() if holds(name, text)}
            or {each for each, name in placed.items() if "…" in text and holds(name, text)}
        )
    if not found:
        raise BadInput(
            f"--function: no function of the chosen threads is called '{text}'.",
            did_you_mean(
                text,
                (each.name for each in functions if each.kind in ("js", "label")),
                "`profctl report FILE --limit 0` lists those that ran.",
            ),
        )
    return found


class _Call(NamedTuple):
    """How a stack passes through a function.

    In recursion, the caller is the outermost call's, and the rest is the innermost's.
    """

    caller: Function
    stack: int  # the one that ends in the function
    callee: Function | None  # None until one that is worth showing has been met


def _add(stacks: Stacks, ms: list[float], sums: dict[Function, _Sums]) -> None:
    """Goes from the roots up. Each stack has its parent's calls, changed by its own top frame."""
    is_meant = [frame.function in sums for frame in stacks.frames]
    calls_of: dict[int, dict[Function, _Call]] = {}
    for stack in stacks.in_order():
        inherited = calls_of.get(stacks.parent[stack])
        if not inherited and not is_meant[stacks.frame[stack]]:
            continue
        top = stacks.top(stack).function
        calls = inherited or {}  # shared with the parent, so it is copied to be changed
        for function, call in list(calls.items()):
            if call.callee is None and _counts_beside(top, function):
                calls = calls | {function: call._replace(callee=top)}
        if is_meant[stacks.frame[stack]]:
            caller = calls[top].caller if top in calls else _caller(stacks, stack)
            calls = calls | {top: _Call(caller, stack, None)}
        calls_of[stack] = calls
        if not ms[stack]:
            continue
        for function, call in calls.items():
            found, frame = sums[function], stacks.top(call.stack)
            line = (frame.file, frame.line) if frame.line else (None, None)
            found.callers[call.caller] += ms[stack]
            found.total_by_line[line] += ms[stack]
            if call.stack == stack:
                found.own_by_line[line] += ms[stack]
            else:
                found.callees[call.callee or _grouped(top)] += ms[stack]


def _grouped(top: Function) -> Function:
    return top._replace(name="(unnamed)") if top.kind == "address" else top


def _counts_beside(other: Function, function: Function) -> bool:
    """Between two scripts' functions, native code is only the engine."""
    if function.kind == "js":
        return other.kind == "js" or (other.kind == "label" and is_telling(other))
    return other.kind != "address"


def _caller(stacks: Stacks, stack: int) -> Function:
    function, parent = stacks.top(stack).function, stacks.parent[stack]
    below = stacks.upward(parent) if parent != NO_STACK else ()
    return next((each for each in below if _counts_beside(each, function)), ROOT)


def _detail(function: Function, sums: _Sums, limit: int | None) -> FunctionDetail:
    def calls(ms: dict[Function, float]) -> list[Call]:
        return [
            Call(*each, round(ms[each], 3)) for each in sorted(ms, key=lambda f: -ms[f])[:limit]
        ]

    script = script_of(function.origin) if function.kind == "js" else None
    lines = []
    for (file, line), total in sums.total_by_line.items():
        own = sums.own_by_line[file, line]
        shown_file = file or (script if line else None)
        lines.append(LineTime(shown_file, line, round(own, 3), round(total, 3)))
    own = round(sum(sums.own_by_line.values()), 3)
    total = round(sum(sums.total_by_line.values()), 3)
    lines.sort(key=lambda each: -each.total_ms)
    return FunctionDetail(
        *function, own, total, calls(sums.callers), calls(sums.callees), lines[:limit]
    )
