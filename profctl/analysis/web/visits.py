"""Gathers the findings about pages for a report, a thread at a time."""

import heapq
from collections.abc import Iterator, Sequence

from profctl.analysis.findings import Request
from profctl.analysis.results import Report
from profctl.analysis.time.tally import Tally
from profctl.analysis.web import allocations, interactions, page_loads, page_time
from profctl.analysis.web.page_thread import PageThread, shows_pages
from profctl.analysis.web.results import PageTime
from profctl.profile.function_names import script_of, short_origin
from profctl.profile.model import Caveat, Marker, Thread
from profctl.profile.scripts import minified
from profctl.profile.stacks import Function
from profctl.profile.view import ProfileView

NO_LCP_BY_SIGNAL = (
    "Not honoured: LCP. Firefox leaves it out of a recording by signal. `profctl setup` gets it."
)
_LEAST_MINIFIED_SHARE = 0.1  # of the time in pages' scripts


class Visits:
    def __init__(self, profile: ProfileView, limit: int | None) -> None:
        self._profile, self._limit = profile, limit
        self._pages: list[PageThread] = []
        self._times: list[PageTime] = []

    def add(self, thread: Thread, tally: Tally, markers: list[Marker]) -> None:
        """With its markers in the chosen part that `page_thread.MARKERS` names."""
        if shows_pages(thread):
            is_whole = self._profile.is_whole
            self._pages.append(PageThread(self._profile, thread, markers if is_whole else None))
        if time := page_time.of(thread, tally, None):
            self._times.append(time)

    def fill(self, report: Report, requests: Sequence[Request]) -> None:
        limit = self._limit
        loads = [load for page in self._pages for load in page_loads.of(page, requests)]
        loads.sort(key=lambda load: -max(load.fcp_ms or 0, load.lcp_ms or 0, load.load_ms or 0))
        report.page_loads = loads[:limit]
        every = [each for page in self._pages for each in interactions.timed(page)]
        slow = [each for each in every if each.duration >= interactions.SLOW_MS]
        slowest = heapq.nlargest(limit or len(slow), slow, lambda each: each.duration)
        report.interactions = list(map(interactions.explained, slowest))
        report.interaction_count = len(every)
        report.allocations = allocations.largest(self._profile, limit)
        caveats = list(self._of_minified_names())
        if lacks_lcp_by_signal(self._profile) and any(not load.lcp_ms for load in loads):
            caveats.append(Caveat("not_honoured", NO_LCP_BY_SIGNAL))
        report.caveats = [*caveats, *report.caveats]
        report.page_times = sorted(self._times, key=lambda time: -time.total_ms)[:limit]
        for time in report.page_times:
            time.functions = time.functions[:limit]

    def _of_minified_names(self) -> Iterator[Caveat]:
        ran = [(Function(f.name, "js", f.origin), f.ms) for t in self._times for f in t.functions]
        unmapped = minified(function for function, _ in ran)
        hidden = [(function, ms) for function, ms in ran if function in unmapped]
        if sum(ms for _, ms in hidden) > _LEAST_MINIFIED_SHARE * sum(ms for _, ms in ran):
            worst, _ = max(hidden, key=lambda each: each[1])
            yield Caveat(
                "minified_names",
                f"The names in {short_origin(script_of(worst.origin))} are minified. "
                "--symbol-dir with its build folder gives those of its source map.",
            )


def lacks_lcp_by_signal(profile: ProfileView) -> bool:
    return bool(profile.provenance and "signal" in profile.provenance.backends)
