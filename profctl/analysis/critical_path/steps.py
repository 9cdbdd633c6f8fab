"""From the pieces of a walk to the steps of a critical path, each with a name."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import ceil, inf

from profctl.analysis.critical_path.links import Link
from profctl.analysis.critical_path.remedies import Remedies
from profctl.analysis.critical_path.results import PathStep
from profctl.analysis.critical_path.walk import Piece, Walk
from profctl.analysis.findings import thread_fields
from profctl.analysis.stalls import blame
from profctl.errors import BadInput
from profctl.profile.model import Thread
from profctl.profile.samples import State, Window
from profctl.profile.stacks import Function
from profctl.profile.view import ProfileView
from profctl.settings.threads import MAIN_THREAD

# Long work is named in parts of this share of the path, or the name would be that of an event loop.
_NAMED_SHARE = 0.01
_LEAST_SAMPLES = 10  # in such a part
_MAIN_MARKER = "main"
# Firefox takes no stacks while it loads its libraries, so that time has a name of its own.
BEFORE_MAIN = Function("(loading libraries, before main)")


def find_path(profile: ProfileView) -> list[PathStep]:
    """In order of time. The steps fill the chosen time, and none overlap."""
    if profile.during is not None:
        raise BadInput(
            "A critical path needs one stretch of time, and --during chooses many.",
            "Choose the time with --between.",
        )
    if not profile.threads:
        return []
    thread = _first_thread(profile)
    namer = _Namer(profile, thread)
    steps: list[PathStep] = []
    for piece in Walk(profile).pieces(thread):
        for step in namer.steps(piece):
            if steps and _is_alike(steps[-1], step):
                step = _joined(steps.pop(), step)
            steps.append(step)
    return steps


def _first_thread(profile: ProfileView) -> Thread:
    """Of the chosen threads: a main thread, the parent's if it is one; or else the busiest."""
    mains = [thread for thread in profile.threads if thread.is_main]
    if mains and mains[0].pid == profile.processes[0].pid:
        return mains[0]
    return max(mains or profile.threads, key=lambda thread: profile.samples(thread).cpu_ms)


class _Namer:
    def __init__(self, profile: ProfileView, first: Thread) -> None:
        self._profile, self._first = profile, first
        self._remedies = Remedies(profile)
        named_ms = profile.window.duration * _NAMED_SHARE
        self._longest_part = max(named_ms, _LEAST_SAMPLES * profile.interval_ms)
        markers = first.markers(lambda name, _: name == _MAIN_MARKER)
        is_firefoxs = first.name == MAIN_THREAD
        self._main = min((each.start for each in markers), default=-inf) if is_firefoxs else -inf

    def steps(self, piece: Piece) -> Iterator[PathStep]:
        is_work = piece.sleep is None and piece.link.missing is None
        count = ceil(piece.span.duration / self._longest_part) if is_work else 1
        start, length = piece.span.start, piece.span.duration / count
        for part in pairwise([*(start + n * length for n in range(count)), piece.span.end]):
            # Rounding the edges, and not the lengths, keeps the sum right.
            start_ms, end_ms = (round(edge - self._profile.zero, 3) for edge in part)
            if end_ms > start_ms:
                yield self._step(piece, Window(*part), start_ms, round(end_ms - start_ms, 3))

    def _step(self, piece: Piece, span: Window, start_ms: float, duration_ms: float) -> PathStep:
        thread, link = piece.track.thread, piece.link
        function = None
        if link.missing == "time":
            state, states_ms = "unknown", {"unknown": duration_ms}
        elif piece.sleep:
            state = piece.sleep.state.name.lower()
            states_ms = {state: duration_ms}
            if piece.sleep.state != State.IDLE:
                function = blame.nearest(thread.stacks, piece.sleep.stack)
        else:
            samples = piece.track.samples.within(span)
            all_states = blame.by_state(samples)
            state = blame.usual_state(all_states)
            states_ms = {name: ms for name, ms in all_states.items() if ms}
            if blamed := blame.blame(thread.stacks, samples):
                function = blamed.function
            elif thread is self._first and span.start < self._main:
                function = BEFORE_MAIN
            else:
                link = Link(missing="stack")
        needed_by = None
        if piece.explains and piece.explains.state != State.IDLE:
            needed_by = blame.nearest(self._first.stacks, piece.explains.stack)
        return PathStep(
            *thread_fields(thread),
            start_ms=start_ms,
            duration_ms=duration_ms,
            state=state,
            states_ms=states_ms,
            function=function.name if function else None,
            origin=function.origin if function else None,
            needed_by=needed_by.name if needed_by else None,
            waited_for=link.awaited,
            object=link.object,
            missing=link.missing,
            remedy=self._remedies.of(link),
        )


def _is_alike(first: PathStep, second: PathStep) -> bool:
    def facts(step: PathStep) -> tuple[object, ...]:
        state = "running" if step.state == "runnable" else step.state
        waited = step.waited_for, step.object, step.missing, step.needed_by
        return step.pid, step.tid, state, step.function, step.origin, waited

    return facts(first) == facts(second)


def _joined(first: PathStep, second: PathStep) -> PathStep:
    states_ms = dict(first.states_ms)
    for state, ms in second.states_ms.items():
        states_ms[state] = round(states_ms.get(state, 0) + ms, 3)
    duration_ms = round(first.duration_ms + second.duration_ms, 3)
    state = first.state
    if state != second.state:
        state = max(state, second.state, key=lambda each: states_ms[each])
    return replace(first, duration_ms=duration_ms, state=state, states_ms=states_ms)
