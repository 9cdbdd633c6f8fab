"""Work that comes in many small pieces, summed with the code that causes it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from profctl.analysis.findings import Cost, CostCause, thread_fields
from profctl.analysis.stalls import blame
from profctl.profile.model import Marker, Thread
from profctl.profile.samples import Samples, Window, joined
from profctl.profile.stacks import NO_STACK, Function
from profctl.profile.view import ProfileView

# Not GCMajor and CC, which also span the other work between their slices.
_PIECES = {
    "reflow": ("Reflow (sync)",),
    "style": ("Styles",),
    "gc": ("GCMinor", "GCSlice"),
    "cc": ("CCSlice", "ForgetSkippable"),
}
_FORCED_BY_SCRIPTS = ("reflow", "style")
_LEAST_SAMPLES = 5  # to share a cost out by
_FLUSH = "DoFlushPendingNotifications"  # has the stack that needed the answer
MARKERS = frozenset((_FLUSH, *(name for names in _PIECES.values() for name in names)))


def of_thread(
    profile: ProfileView, thread: Thread, samples: Samples, markers: list[Marker], limit: int | None
) -> Iterator[Cost]:
    flushes = _Flushes([marker for marker in markers if marker.name == _FLUSH])

    def chosen_ms(span: Window) -> float:
        window = profile.window
        recorded = Window(max(span.start, window.start), min(span.end, window.end))
        return profile.chosen_ms(thread, recorded)

    @cache
    def script_of(stack: int) -> Function | None:
        function = blame.nearest(thread.stacks, stack)
        return function if function and function.kind == "js" else None

    def is_forced(piece: Marker, kind: str) -> bool:
        """The others are part of drawing each frame. A synchronous reflow needs no stack."""
        stack = flushes.stack_of(piece)
        return kind == "reflow" if stack == NO_STACK else script_of(stack) is not None

    for kind, names in _PIECES.items():
        pieces = [marker for marker in markers if marker.name in names]
        count = len(pieces)
        if kind in _FORCED_BY_SCRIPTS:
            pieces = [piece for piece in pieces if is_forced(piece, kind)]
            count = len({flushes.around(each).start for each in pieces})  # a call may force several
        spans = joined((each.start, each.end) for each in pieces)
        total = sum(map(chosen_ms, spans))
        if not total:
            continue
        if kind in _FORCED_BY_SCRIPTS:
            by_stack = _by_forcer(pieces, flushes, chosen_ms)
        else:
            by_stack = _by_sample(spans, samples, total)
        by_name: dict[str, float] = defaultdict(float)
        for piece in pieces:
            by_name[piece.name] += piece.duration
        yield Cost(
            *thread_fields(thread),
            kind=kind,
            count=count,
            total_ms=round(total, 3),
            longest_ms=round(max(each.duration for each in pieces), 3),
            markers=sorted(by_name, key=lambda name: -by_name[name]),
            causes=_causes(thread, by_stack, script_of)[:limit],
        )


def _causes(
    thread: Thread, by_stack: dict[int, float], script_of: Callable[[int], Function | None]
) -> list[CostCause]:
    """The scripts with the most time first, each with its heaviest stack."""
    causes: dict[Function, CostCause] = {}
    for stack in sorted(by_stack, key=lambda stack: -by_stack[stack]):
        if function := script_of(stack):
            if function not in causes:
                stack_names = blame.names(thread.stacks, stack)
                causes[function] = CostCause(function.name, function.origin, 0, stack_names)
            causes[function].ms = round(causes[function].ms + by_stack[stack], 3)
    return sorted(causes.values(), key=lambda cause: -cause.ms)


class _Flushes:
    """The calls that made Firefox bring its layout up to date, apart from nested ones."""

    def __init__(self, markers: list[Marker]) -> None:
        self._markers: list[Marker] = []
        for marker in sorted(markers, key=lambda each: (each.start, -each.end)):
            if not self._markers or marker.start >= self._markers[-1].end:
                self._markers.append(marker)
        self._starts = [marker.start for marker in self._markers]
        self._stacks: dict[float, int] = {}

    def around(self, piece: Marker) -> Marker:
        """Its flush, or else itself."""
        index = bisect_right(self._starts, piece.start) - 1
        is_inside = index >= 0 and piece.end <= self._markers[index].end
        return self._markers[index] if is_inside else piece

    def stack_of(self, piece: Marker) -> int:
        """A piece's own stack is only that of the first change that it had to catch up with."""
        if (flush := self.around(piece)) is piece and self._markers:
            return NO_STACK
        if flush.start not in self._stacks:
            self._stacks[flush.start] = flush.stack
        return self._stacks[flush.start]


def _by_forcer(
    pieces: list[Marker], flushes: _Flushes, chosen_ms: Callable[[Window], float]
) -> dict[int, float]:
    """Milliseconds, by the stack that forced each piece. A nested piece adds none."""
    found: dict[int, float] = defaultdict(float)
    reached = float("-inf")
    for piece in sorted(pieces, key=lambda each: (each.start, -each.end)):
        if (ms := chosen_ms(Window(max(piece.start, reached), piece.end))) > 0:
            found[flushes.stack_of(piece)] += ms
            reached = piece.end
    return found


def _by_sample(spans: list[Window], samples: Samples, total: float) -> dict[int, float]:
    """`total`, shared out as the samples that were taken inside `spans` are."""
    is_inside = np.searchsorted(np.ravel(spans), samples.end) % 2 == 1
    stacks, count = (np.asarray(column)[is_inside] for column in (samples.stack, samples.count))
    counts = np.bincount(stacks.astype(int), count)
    if counts.sum() < _LEAST_SAMPLES:
        return {}
    shares = (counts / counts.sum()).tolist()
    return {stack: total * shares[stack] for stack in np.flatnonzero(counts).tolist()}
