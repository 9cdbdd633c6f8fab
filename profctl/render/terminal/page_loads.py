"""Page loads, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report
from profctl.analysis.web.results import PageLoad
from profctl.render import web_words
from profctl.render.terminal.layout import Layout
from profctl.render.terminal.parts import Importance, Invocation, Part

_GOOD_MS = 1000  # a load that is quicker in all its milestones is no finding


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    def write(limit: int | None) -> Iterator[str]:
        loads = report.page_loads[:limit]
        rows = [
            (*map(web_words.milestone, (each.fcp_ms, each.lcp_ms, each.load_ms)), _title(each))
            for each in loads
        ]
        # Only the slowest load is explained at length.
        details = [
            map(web_words.hold_up, each.held_by[: limit if number == 0 else 1])
            for number, each in enumerate(loads)
        ]
        header = (">FCP", ">LCP", ">Load", "*Page load")
        yield from layout.table_with_details(header, rows, details, below_column=1)

    times = [ms or 0 for e in report.page_loads[:1] for ms in (e.fcp_ms, e.lcp_ms, e.load_ms)]
    slowest = max(times, default=0)
    importance = Importance.FINDING if slowest >= _GOOD_MS else Importance.BACKGROUND
    yield Part("page loads", importance, write, slowest)


def _title(load: PageLoad) -> str:
    return ", ".join((load.url or "(unknown page)", *web_words.largest_element(load)))
