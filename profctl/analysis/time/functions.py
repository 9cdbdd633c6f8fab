"""The hottest functions, in each thread and over all of them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from profctl.analysis.results import HotFunction, UnnamedTime
from profctl.analysis.time.forest import Forest
from profctl.analysis.time.sums import Places, Sums, add_line
from profctl.analysis.time.tally import CPU_MS, MS, SAMPLES, Tally
from profctl.profile.samples import State
from profctl.profile.scripts import is_wasm
from profctl.profile.stacks import ROOT, STACKLESS, Function

_PASSED_ON = 0.9  # a function that gives this much to one callee is only a way there
_EVERY_SCRIPT = Function("js::RunScript")


def by_self(sums: Sums, tree: int, has_cpu: bool, limit: int | None) -> list[HotFunction]:
    """Of one of the trees that were summed."""
    part = sums.of_tree[tree]
    found = part.start + np.flatnonzero(sums.own[MS, part] + sums.own[SAMPLES, part])
    ranked = found[np.lexsort((-sums.total[MS, found], -sums.own[MS, found].round(6)))]
    return _rows(sums, ranked[:limit].tolist(), has_cpu)


def _rows(sums: Sums, indexes: list[int], has_cpu: bool) -> list[HotFunction]:
    own, total = (each[:, indexes].T.round(3).tolist() for each in (sums.own, sums.total))
    return [_row(sums, *each, has_cpu) for each in zip(indexes, own, total, strict=True)]


def _row(
    sums: Sums, index: int, own: list[float], total: list[float], has_cpu: bool
) -> HotFunction:
    function = sums.functions[index]
    row = HotFunction(
        *function,
        self_ms=own[MS],
        total_ms=total[MS],
        self_samples=round(own[SAMPLES]),
        total_samples=round(total[SAMPLES]),
        self_cpu_ms=own[CPU_MS] if has_cpu else None,
        total_cpu_ms=total[CPU_MS] if has_cpu else None,
        stackless=function in STACKLESS,
        wasm=is_wasm(function),
    )
    if lines := sums.lines.get(index):
        row.file, row.line, row.inlined = max(lines, key=lines.__getitem__)
    return row


class _BatchSums(NamedTuple):
    """A batch's `Sums` for the functions that it used, which have ids for all threads here."""

    ids: np.ndarray
    own: np.ndarray
    total: np.ndarray
    unnamed_ms: np.ndarray
    callers: np.ndarray
    callees: np.ndarray
    call_ms: np.ndarray


class HotFunctions:
    """Adds up the threads."""

    def __init__(self) -> None:
        self._ids: dict[Function, int] = {ROOT: 0}
        # An empty batch gives the columns their shapes, should no other be added.
        empty, no_weights = np.zeros(0, int), np.zeros((3, 0))
        self._batches = [_BatchSums(empty, no_weights, no_weights, empty, empty, empty, empty)]
        self._has_cpu = False
        self._lines: dict[Function, Places] = defaultdict(dict)
        self._on_every_path = {ROOT, _EVERY_SCRIPT, *STACKLESS}

    def add(self, sums: Sums, tallies: list[Tally]) -> None:
        used = np.flatnonzero(sums.total[MS] + sums.total[SAMPLES] + sums.unnamed_ms)
        ids = np.zeros(len(sums.functions), int)
        ids[used] = [self._ids.setdefault(sums.functions[i], len(self._ids)) for i in used.tolist()]
        callers, callees, ms = sums.calls
        own, total, unnamed_ms = sums.own[:, used], sums.total[:, used], sums.unnamed_ms[used]
        self._batches.append(
            _BatchSums(ids[used], own, total, unnamed_ms, ids[callers], ids[callees], ms)
        )
        for index, places in sums.lines.items():
            known = self._lines[sums.functions[index]]
            for place, (own_ms, total_ms) in places.items():
                add_line(known, place, own_ms, total_ms)
        for tally in tallies:
            self._has_cpu |= tally.has_cpu
            if idle := tally.by_stack(State.IDLE):  # where a thread mostly idles is its event loop
                loop = tally.stacks.upward(max(idle, key=idle.__getitem__))
                self._on_every_path.update(function for function in loop if function.kind != "js")

    def sums(self) -> Sums:
        """As of one tree."""
        every = _BatchSums(*map(np.hstack, zip(*self._batches, strict=True)))

        def by_id(values: np.ndarray) -> np.ndarray:
            return np.bincount(every.ids, values, len(self._ids)).astype(float)

        return Sums(
            functions=list(self._ids),
            of_tree=[slice(0, len(self._ids))],
            own=np.array([by_id(row) for row in every.own]),
            total=np.array([by_id(row) for row in every.total]),
            unnamed_ms=by_id(every.unnamed_ms),
            calls=(every.callers, every.callees, every.call_ms),
            lines={self._ids[f]: places for f, places in self._lines.items() if f in self._ids},
        )

    def by_self(self, sums: Sums, limit: int | None) -> list[HotFunction]:
        return by_self(sums, 0, self._has_cpu, limit)

    def by_total(self, sums: Sums, limit: int | None) -> list[HotFunction]:
        """Without the native frames and labels that would fill the list and say nothing."""
        callers, callees, ms = sums.calls
        # For each function, the most time that it gave to any one callee.
        calls, which = np.unique(callers * len(sums.functions) + callees, return_inverse=True)
        to_one_callee = np.zeros(len(sums.functions))
        np.maximum.at(to_one_callee, calls // len(sums.functions), np.bincount(which, ms))
        passes_on = (to_one_callee >= _PASSED_ON * sums.total[MS]).tolist()
        ranked = [
            index
            for index in np.argsort(-sums.total[MS].round(6), kind="stable").tolist()
            if (function := sums.functions[index]).kind != "address"
            if function not in self._on_every_path
            if function.kind == "js" or not passes_on[index]
        ]
        return _rows(sums, ranked[:limit], self._has_cpu)


def unnamed_by_caller(sums: Sums, limit: int | None) -> list[UnnamedTime]:
    ranked = np.argsort(-sums.unnamed_ms, kind="stable")[: np.count_nonzero(sums.unnamed_ms)]
    return [
        UnnamedTime(*sums.functions[i], round(float(sums.unnamed_ms[i]), 3))
        for i in map(int, ranked[:limit])
    ]


class SelfTime:
    """All the time that is counted, and the part of it that ends in a bare address."""

    def __init__(self) -> None:
        self.ms = 0.0
        self.unnamed_by_library: dict[str, float] = defaultdict(float)

    def add(self, forest: Forest, ms_by_stack: np.ndarray) -> None:
        self.ms += float(ms_by_stack.sum())
        ms_by_frame = np.bincount(forest.frame, ms_by_stack, len(forest.frames)).tolist()
        for frame, ms in zip(forest.frames, ms_by_frame, strict=True):
            if ms and frame.function.kind == "address" and frame.function.origin:
                self.unnamed_by_library[frame.function.origin] += ms
