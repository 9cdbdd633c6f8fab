"""Holds a profile against budgets. One is kept only if the profile can show that it is."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from profctl.analysis import caveats
from profctl.analysis.comparison import keys
from profctl.analysis.cut_short import cut_short
from profctl.analysis.markers.time_inside import time_inside
from profctl.analysis.stalls import finding as stalls
from profctl.analysis.stalls import signs
from profctl.analysis.web import budgets as page_budgets
from profctl.errors import BadInput
from profctl.profile import marker_text
from profctl.profile.ancestors import Ancestors
from profctl.profile.function_names import short_name, short_origin
from profctl.profile.model import FROM_MARKERS, UNSEEN_THREADS, Thread
from profctl.profile.samples import ALL_TIME, STALL_MS, Samples, State
from profctl.profile.scripts import minified
from profctl.profile.stacks import STACKLESS, Function
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.settings.budgets import PAGE, STALL, Budget
from profctl.text import did_you_mean
from profctl.transform.thread_choice import choose_threads

_NO_CPU = "Its CPU time was not recorded."
_MINIFIED = (
    "A minifier chose that name, and may give it to another function in each build. "
    "Use the name in the source, with --symbol-dir for the source map."
)


@dataclass
class BudgetCheck:
    """One budget, held against one thing that has its name."""

    name: str  # the name in the budget
    kind: str | None  # what has that name, such as "function" or "marker"; null if nothing does
    # The outcome; see docs/compare.md#budgets.
    status: Literal["kept", "broken", "unsure", "unmatched"]
    limit_ms: float  # the time that the budget allows
    actual_ms: float | None  # the time that was measured
    reason: str | None  # why it is "unsure" or "unmatched"
    source: str  # where the budget was set


class _Time(NamedTuple):
    ms: float | None
    doubt: str | None = None  # why the true time may be above the limit
    has_unseen_cpu: bool = False  # whether it includes the threads that the sampler missed


def check(profile: ProfileView, budget: Budget) -> list[BudgetCheck]:
    """A bare name limits every function, marker and thread that has it."""
    kinds = [budget.kind] if budget.kind else ["function", "marker", "thread"]
    times = {kind: time for kind in kinds if (time := _MEASURES[kind](profile, budget))}
    name, limit, source = budget.name, budget.limit_ms, budget.source
    if not times:
        reason = _why_unmatched(profile, budget)
        return [BudgetCheck(name, None, "unmatched", limit, None, reason, source)]
    found, loss = [], next((each.text for each in caveats.losses(profile)), None)
    for kind, time in times.items():
        ms = None if time.ms is None else round(float(time.ms), 3)
        found.append(row := BudgetCheck(name, kind, "kept", limit, ms, None, source))
        if (ms or 0) > limit:
            row.status = "broken"
        elif doubt := time.doubt or loss or _missed_work(profile, kind, time, limit):
            row.status, row.reason = "unsure", doubt
    return found


def _missed_work(profile: ProfileView, kind: str, time: _Time, limit: float) -> str | None:
    """Why a total may be too low. A marker or a stall shows by itself whether it is whole."""
    if kind not in ("function", "self", "cpu", "thread"):
        return None
    if cut := cut_short(profile, profile.threads):
        return cut.text
    # Nothing says which thread or function this CPU time was of, so it may be the budget's.
    missed = 0 if time.has_unseen_cpu else caveats.unseen_cpu_ms(profile)
    if (time.ms or 0) + missed > limit:
        return f"The sampler missed {missed:,.0f} ms of CPU time, which may be its time too."
    return None


def _is_called(function: Function, text: str) -> bool:
    """With a compiler's copies of it. Never by a part of its name, which another could share."""
    if function.name[:1] != text[:1]:
        return False
    original = keys.of_function(function) if function.kind == "native" else function
    names = {function.name, original.name}
    short = {short_name(name, function.kind) for name in names}
    place = short_origin(function.origin)
    places = (place, place.partition(":")[0], function.origin)
    return text in {*names, *short, *(f"{name} @ {each}" for name in short for each in places)}


def _function(profile: ProfileView, budget: Budget) -> _Time | None:
    """Time without a stack may be the function's too, but how much of it depends on the recorder.

    Firefox samples by the clock, so what it misses is like the samples beside it. The sampler can
    miss a whole kind of time, such as all that is spent in the kernel, in any native function.
    """
    ms, beside_ms, unsampled_ms = 0.0, 0.0, 0.0
    found: set[Function] = set()
    name_doubt = None
    for thread in profile.threads:
        samples, stacks = profile.samples(thread), thread.stacks
        functions = {frame.function for frame in stacks.frames}
        called = {each for each in functions if _is_called(each, budget.name)}
        found |= called
        if not (called or thread.engine) or not len(samples):
            continue
        if not called.isdisjoint(minified(functions)):
            name_doubt = _MINIFIED
        by_stack = np.array([frame.function in called for frame in stacks.frames])[stacks.frame]
        if budget.kind != "self":
            by_stack = Ancestors(stacks.parent).inherited(by_stack)
        is_in = by_stack[samples.stack]
        is_counted = np.isin(samples.state, profile.counted)
        if budget.kind == "cpu" and samples.cpu is None:
            return _Time(None, _NO_CPU)
        lengths = np.asarray(samples.cpu) if budget.kind == "cpu" else samples.lengths
        ms += lengths[is_in & is_counted].sum()
        has_no_stack = _is_stackless(thread, samples) & ~is_in
        may_count = has_no_stack & (is_counted | (np.asarray(samples.state) == State.UNKNOWN))
        if thread.engine:
            unsampled_ms += lengths[may_count].sum()
        else:
            beside_ms += lengths[may_count & _is_beside(is_in, ~has_no_stack)].sum()
    is_native = any(function.kind in ("native", "address") for function in found)
    hidden = beside_ms + (unsampled_ms if is_native else 0)
    doubt = f"{hidden:,.0f} ms have no stack, and may be its time too."
    return _Time(ms, doubt if ms + hidden > budget.limit_ms else name_doubt) if found else None


def _is_stackless(thread: Thread, samples: Samples) -> np.ndarray:
    by_frame = np.array([frame.function in STACKLESS for frame in thread.stacks.frames], bool)
    return np.asarray(by_frame[thread.stacks.frame][samples.stack])


def _is_beside(is_in: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """For each sample, whether the seen one before it or after it is in."""
    seen, earlier = np.concatenate(([False], is_in[is_seen], [False])), np.cumsum(is_seen)
    return np.asarray(seen[earlier] | seen[earlier + 1])


def _marker(profile: ProfileView, budget: Budget) -> _Time | None:
    # One of Firefox's markers must not hide a page's measure of the same name.
    texts = (budget.name, f"{marker_text.USER_TIMING}: {budget.name}")
    meant = (marker for text in texts for marker in marker_text.meant(profile.threads, text))
    if not (markers := [marker for marker in meant if marker.is_interval]):
        return None
    ms = sum(
        time_inside(profile, thread)((m.start, m.end) for m in markers if m.thread is thread)
        for thread in {marker.thread for marker in markers}
    )
    is_cut = any(not each.is_whole and profile.touches(each.thread, each) for each in markers)
    return _Time(
        ms, "One of them began before the recording, or had not ended." if is_cut else None
    )


def _thread(profile: ProfileView, budget: Budget) -> _Time | None:
    threads, remarks = {each for each in profile.threads if each.name == budget.name}, Remarks()
    if budget.kind:
        with suppress(BadInput):
            threads = choose_threads(profile.threads, budget.name, remarks)
    if not threads or remarks.warnings:
        return None
    samples = [profile.samples(thread) for thread in threads]
    if any(each.cpu is None and len(each) for each in samples) or not any(map(len, samples)):
        return _Time(None, _NO_CPU)
    has_unseen_cpu = any(thread.name == UNSEEN_THREADS for thread in threads)
    ms = sum(each.cpu_ms for each in samples)
    listed = [thread for thread in threads if thread.engine == FROM_MARKERS]
    doubt = _missed_by_listings(profile, listed, budget.limit_ms - ms) if listed else None
    return _Time(ms, doubt, has_unseen_cpu)


def _missed_by_listings(profile: ProfileView, listed: list[Thread], room: float) -> str | None:
    """Firefox knows an unregistered thread's CPU time only between two of its listings."""
    if not profile.is_whole:
        return "Firefox's markers do not tell exactly when that thread ran."
    if any(thread.died is not None for thread in listed):
        return "Firefox's markers miss the end of such a thread, and all of a short one."
    # A listing follows each sample, unless that took long.
    if room < 2 * profile.interval_ms * len(listed):
        return "Firefox's markers miss the time before it first saw that thread."
    return None


def _stall(profile: ProfileView, budget: Budget) -> _Time | None:
    found, gap = stalls.Stalls(profile, 1), 0.0
    unclear = 0.0  # the longest wait that may have been a stall
    for thread in (each for each in profile.threads if each.is_main):
        markers = profile.markers(thread, lambda name, _: name in stalls.MARKERS)
        found.add(thread, thread.samples(ALL_TIME), list(filter(stalls.is_sign, markers)))
        samples = profile.samples(thread)
        lengths = samples.lengths
        # Every thread has a gap before its first sample, and after its last.
        is_gap = np.asarray(samples.state)[1:-1] == State.UNKNOWN
        gap = max(gap, lengths[1:-1][is_gap].max(initial=0))
        waits = signs.blocked(samples, (State.BLOCKED, State.WAITING))
        unclear = max([unclear, *(wait.duration for wait in waits)])
    doubts = {
        f"A stall shows only from {STALL_MS} ms on.": budget.limit_ms < STALL_MS,
        f"A main thread has no samples for {gap:,.0f} ms.": gap > budget.limit_ms,
        f"A main thread waited for {unclear:,.0f} ms, and may have been blocked or idle.": (
            unclear > budget.limit_ms
        ),
        "It began before the recording, or had not ended.": not all(
            s.whole for s in found.longest()
        ),
    }
    doubt = next((text for text, holds in doubts.items() if holds), None)
    return _Time(found.longest_ms, doubt) if found.threads_watched else None


def _page(profile: ProfileView, budget: Budget) -> _Time | None:
    worst = page_budgets.worst(profile, budget.name)
    return worst and _Time(worst.ms, worst.doubt)


_MEASURES: dict[str, Callable[[ProfileView, Budget], _Time | None]] = {
    "function": _function,
    "self": _function,
    "cpu": _function,
    "marker": _marker,
    "thread": _thread,
    STALL: _stall,
    PAGE: _page,
}


def _why_unmatched(profile: ProfileView, budget: Budget) -> str:
    if budget.kind == PAGE:
        return page_budgets.MISSING[budget.name]
    if budget.kind == STALL:
        return "No chosen thread is a main thread with samples and events."
    functions = {frame.function for thread in profile.threads for frame in thread.stacks.frames}
    names = {
        "function": {short_name(f.name, f.kind) for f in functions if f.kind != "address"},
        "marker": marker_text.names(profile.threads, with_marks=True),
        "thread": {thread.name for thread in profile.threads},
    }
    kinds = [budget.kind if budget.kind in names else "function"] if budget.kind else list(names)
    known = {name for kind in kinds for name in names[kind]}
    if budget.name in known:
        return "That marker marks moments, which have no length."
    what = kinds[0] if budget.kind else "function, marker or thread"
    otherwise = "A function that was never sampled, or has no symbol, is not in a profile."
    fix = did_you_mean(budget.name, known, otherwise if "function" in kinds else "")
    where = " among the chosen threads" if profile.unchosen else ""
    return f"No {what}{where} has that name. {fix}".strip()
