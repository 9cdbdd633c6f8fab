"""Where a page's time went, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report
from profctl.analysis.web.results import PageTime
from profctl.render import web_words
from profctl.render.terminal.layout import Layout, duration
from profctl.render.terminal.parts import MOST_ROWS, Importance, Invocation, Part


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    times = web_words.notable_times(report)

    def write(limit: int | None) -> Iterator[str]:
        def details(time: PageTime) -> Iterator[str]:
            yield from web_words.packages(time)
            if limit is None or limit > MOST_ROWS:  # on one screen, the hottest functions must do
                yield from map(web_words.script_time, time.functions[:limit])

        shown = times[:limit]
        kinds = [kind for kind in web_words.KINDS if any(t.kinds_ms[kind] >= 1 for t in shown)]
        rows = [
            (*(duration(time.kinds_ms[kind]) for kind in kinds), web_words.thread_of(time))
            for time in shown
        ]
        header = (*(f">{web_words.KINDS[kind]}" for kind in kinds), "*Page's time")
        yield from layout.table_with_details(header, rows, map(details, shown), below_column=1)

    has_packages = any(time.packages_ms for time in times)
    is_felt = has_packages or report.interactions or report.page_loads
    yield Part("page time", Importance.FINDING if is_felt else Importance.BACKGROUND, write)
