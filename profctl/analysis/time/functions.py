"""The hottest functions, in each thread and over all of them."""

from collections import defaultdict
from typing import Any

import numpy as np

from profctl.analysis.results import HotFunction, UnnamedTime
from profctl.analysis.time.sums import Lines, Sums, add_lines
from profctl.analysis.time.tally import MS, SAMPLES, Tally
from profctl.profile.samples import State
from profctl.profile.stacks import ROOT, STACKLESS, Function

_PASSED_ON = 0.9  # a function that gives this much to one callee is only a way there
_EVERY_SCRIPT = Function("js::RunScript")


def by_self(sums: Sums, has_cpu: bool, limit: int | None) -> list[HotFunction]:
    found = np.flatnonzero(sums.own[MS] + sums.own[SAMPLES])
    ranked = found[np.lexsort((-sums.total[MS, found], -sums.own[MS, found].round(6)))]
    return [_row(sums, index, has_cpu) for index in ranked[:limit]]


def _row(sums: Sums, index: int, has_cpu: bool) -> HotFunction:
    ms, cpu, samples = np.array([sums.own[:, index], sums.total[:, index]]).T.round(3).tolist()
    function = sums.functions[index]
    figures: Any = (
        *ms,
        *map(round, samples),
        *(cpu if has_cpu else (None, None)),
        function in STACKLESS,
    )
    lines = sums.lines.get(function) or {(None, None, False): (0, 0)}
    row = HotFunction(*function, *figures)
    row.file, row.line, row.inlined = max(lines, key=lines.__getitem__)
    return row


class HotFunctions:
    """Adds up the threads."""

    def __init__(self) -> None:
        self._ids: dict[Function, int] = {ROOT: 0}
        none = np.zeros(0, int)
        self._threads: list[tuple[np.ndarray, ...]] = [(none, np.zeros((7, 0)), none, none, none)]
        self._has_cpu = False
        self._lines: Lines = {}
        self._on_every_path = {ROOT, _EVERY_SCRIPT, *STACKLESS}

    def add(self, sums: Sums, tally: Tally) -> None:
        used = np.flatnonzero(sums.total[MS] + sums.total[SAMPLES] + sums.unnamed_ms)
        ids = np.zeros(len(sums.functions), int)
        ids[used] = [self._ids.setdefault(sums.functions[i], len(self._ids)) for i in used.tolist()]
        callers, callees, ms = sums.calls
        figures = np.vstack((sums.own, sums.total, sums.unnamed_ms))[:, used]
        self._threads.append((ids[used], figures, ids[callers], ids[callees], ms))
        self._has_cpu |= tally.has_cpu
        add_lines(self._lines, sums.lines)
        if idle := tally.by_stack(State.IDLE):  # where a thread mostly idles is its event loop
            loop = tally.stacks.upward(max(idle, key=idle.__getitem__))
            self._on_every_path.update(function for function in loop if function.kind != "js")

    def sums(self) -> Sums:
        ids, figures, callers, callees, ms = map(np.hstack, zip(*self._threads, strict=True))
        added = np.array([np.bincount(ids, row, len(self._ids)) for row in figures], float)
        calls = callers, callees, ms
        return Sums(list(self._ids), added[:3], added[3:6], added[6], calls, self._lines)

    def by_self(self, sums: Sums, limit: int | None) -> list[HotFunction]:
        return by_self(sums, self._has_cpu, limit)

    def by_total(self, sums: Sums, limit: int | None) -> list[HotFunction]:
        """Without the native frames and labels that would fill the list and say nothing."""
        callers, callees, ms = sums.calls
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
        return [_row(sums, index, self._has_cpu) for index in ranked[:limit]]


def unnamed_by_caller(sums: Sums, limit: int | None) -> list[UnnamedTime]:
    ranked = np.argsort(-sums.unnamed_ms, kind="stable")[: np.count_nonzero(sums.unnamed_ms)]
    return [
        UnnamedTime(*sums.functions[i], round(float(sums.unnamed_ms[i]), 3))
        for i in map(int, ranked[:limit])
    ]


def unnamed_by_library(sums: Sums) -> dict[str, float]:
    by_library: dict[str, float] = defaultdict(float)
    for function, ms in zip(sums.functions, sums.own[MS].tolist(), strict=True):
        if function.kind == "address" and function.origin:
            by_library[function.origin] += ms
    return by_library
