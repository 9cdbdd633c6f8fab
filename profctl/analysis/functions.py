"""The hottest functions, in each thread and over all of them."""

from collections import defaultdict
from heapq import nlargest

from profctl.analysis.call_tree import CallTree
from profctl.analysis.results import HotFunction, UnnamedTime
from profctl.analysis.tally import Tally
from profctl.analysis.track import Track
from profctl.formats.gecko.locations import ROOT, Function

_PASSED_ON = 0.9  # a function that gives this much to one callee is only a way there
_EVERY_SCRIPT = Function("js::RunScript", "label")


class HotFunctions:
    def __init__(self) -> None:
        self.all_ms = 0.0
        self._all: dict[Function, HotFunction] = {}
        self._calls_ms: dict[tuple[Function, Function], float] = defaultdict(float)
        self._unnamed_ms: dict[Function, float] = defaultdict(float)
        self._on_every_path = {ROOT, _EVERY_SCRIPT}

    def add(
        self, track: Track, tally: Tally, calls: CallTree, limit: int | None
    ) -> list[HotFunction]:
        """Returns this thread's own ranking by self time."""
        sums, sample_ms = calls.by_function(), tally.sample_ms
        self.all_ms += sum(calls.weights.values()) * sample_ms
        for call, samples in sums.calls.items():
            self._calls_ms[call] += samples * sample_ms
        for caller, samples in sums.unnamed.items():
            self._unnamed_ms[caller] += samples * sample_ms
        if tally.waiting:  # the stack on which a thread idles is its event loop
            usual = max(tally.waiting, key=tally.waiting.__getitem__)
            if track.stacks.is_idle(usual):
                self._on_every_path.update(f for f in track.stacks.upward(usual) if f.kind != "js")

        def count(function: Function, figures: HotFunction) -> HotFunction:
            own, total = sums.own.get(function, 0), sums.total[function]
            figures.self_samples += int(own)
            figures.total_samples += int(total)
            figures.self_ms = round(figures.self_ms + own * sample_ms, 3)
            figures.total_ms = round(figures.total_ms + total * sample_ms, 3)
            return figures

        for function in sums.total:
            if function.kind != "address" or function in sums.own:
                self._all[function] = count(
                    function, self._all.get(function) or HotFunction(*function)
                )
        ranked = nlargest(limit or len(sums.own), sums.own, lambda f: (sums.own[f], sums.total[f]))
        return [count(function, HotFunction(*function)) for function in ranked]

    def by_self(self, limit: int | None) -> list[HotFunction]:
        with_self = [figures for figures in self._all.values() if figures.self_samples]
        return nlargest(limit or len(with_self), with_self, lambda f: (f.self_ms, f.total_ms))

    def by_total(self, limit: int | None) -> list[HotFunction]:
        """Without the native frames and labels that would fill the list and say nothing."""
        dull = self._on_every_path | {
            caller
            for (caller, _), ms in self._calls_ms.items()
            if caller.kind != "js" and caller in self._all
            if ms >= _PASSED_ON * self._all[caller].total_ms
        }
        telling = [f for key, f in self._all.items() if key.kind != "address" and key not in dull]
        return nlargest(limit or len(telling), telling, lambda figures: figures.total_ms)

    def unnamed_by_caller(self, limit: int | None) -> list[UnnamedTime]:
        ranked = sorted(self._unnamed_ms.items(), key=lambda entry: -entry[1])
        return [UnnamedTime(*caller, round(ms, 3)) for caller, ms in ranked[:limit]]

    def unnamed_by_library(self) -> dict[str, float]:
        by_library: dict[str, float] = defaultdict(float)
        for function, figures in self._all.items():
            if function.kind == "address" and function.origin:
                by_library[function.origin] += figures.self_ms
        return by_library
