"""One function's callers, callees and lines."""

from collections import defaultdict

from profctl.analysis.results import Call, FunctionDetail, LineTime
from profctl.analysis.stalls.blame import is_telling
from profctl.analysis.time.sums import by_function
from profctl.analysis.time.tally import MS, Tally
from profctl.errors import BadInput
from profctl.profile.function_names import script_of, short_name, short_origin
from profctl.profile.stacks import NO_STACK, ROOT, Function, Stacks
from profctl.profile.view import ProfileView
from profctl.text import did_you_mean, holds, printable

_NAMES_OFFERED, _MOST_ALIKE = 3, 20


class _Sums:
    def __init__(self) -> None:
        self.callers: dict[Function, float] = defaultdict(float)
        self.callees: dict[Function, float] = defaultdict(float)
        self.lines: dict[tuple[str | None, int | None], list[float]] = defaultdict(lambda: [0, 0])


def details(profile: ProfileView, text: str, limit: int | None) -> list[FunctionDetail]:
    """Of each function that `text` means, the hottest first. Several scripts may share a name."""
    tallies = ((thread.stacks, Tally(profile, thread).weights) for thread in profile.threads)
    weighed = [(stacks, weights) for stacks, weights in tallies if weights[MS].any()]
    meant = _meant({frame.function for stacks, _ in weighed for frame in stacks.frames}, text)
    weighed = [each for each in weighed if any(f.function in meant for f in each[0].frames)]
    totals: dict[Function, float] = defaultdict(float)
    for each in (by_function(*each) for each in weighed):
        for function, ms in zip(each.functions, each.total[MS].tolist(), strict=True):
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


def _add(stacks: Stacks, ms: list[float], sums: dict[Function, _Sums]) -> None:
    """In recursion, the caller is the outermost call's, and the callee the innermost's."""
    is_meant = [frame.function in sums for frame in stacks.frames]
    # For each stack: the meant functions in it, each with its caller, innermost call and callee.
    calls: list[dict[Function, tuple[Function, int, Function | None]]] = [{}] * (len(stacks) + 1)
    for stack in stacks.in_order():
        here = calls[stacks.parent[stack]]
        if not here and not is_meant[stacks.frame[stack]]:
            continue
        frame = stacks.top(stack)
        function = frame.function
        for each, (caller, call, callee) in list(here.items()):
            if callee is None and _counts_beside(function, each):
                here = here | {each: (caller, call, function)}
        if is_meant[stacks.frame[stack]]:
            caller = here[function][0] if function in here else _caller(stacks, stack)
            here = here | {function: (caller, stack, None)}
        calls[stack] = here
        for each, (caller, call, callee) in here.items() if ms[stack] else ():
            found, place = sums[each], stacks.top(call)
            line = found.lines[(place.file, place.line) if place.line else (None, None)]
            found.callers[caller] += ms[stack]
            line[1] += ms[stack]
            if call == stack:
                line[0] += ms[stack]
            else:
                found.callees[callee or _grouped(function)] += ms[stack]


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
    lines = [
        LineTime(file or (script if line else None), line, round(own, 3), round(total, 3))
        for (file, line), (own, total) in sums.lines.items()
    ]
    own, total = (round(sum(column), 3) for column in zip(*sums.lines.values(), strict=True))
    lines.sort(key=lambda each: -each.total_ms)
    return FunctionDetail(
        *function, own, total, calls(sums.callers), calls(sums.callees), lines[:limit]
    )
