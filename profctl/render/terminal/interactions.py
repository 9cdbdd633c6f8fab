"""Slow interactions, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report
from profctl.render import web_words, words
from profctl.render.terminal.layout import Layout, duration
from profctl.render.terminal.parts import Importance, Invocation, Part
from profctl.text import plural


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    def write(limit: int | None) -> Iterator[str]:
        found = report.interactions[:limit]
        rows = [
            (
                words.at_least(each.duration_ms, each.whole),
                words.seconds(each.start_ms),
                web_words.interaction(each),
                *(duration(ms) for _, ms, _ in web_words.interaction_parts(each)),
            )
            for each in found
        ]
        title = f"*Slowest of {plural(report.interaction_count, 'interaction')}"
        header = (">Time", ">At", title, ">Delay", ">Handler", ">Render")
        details = map(web_words.interaction_causes, found)
        yield from layout.table_with_details(header, rows, details, below_column=2)
        for first in found[:1]:
            span = [f"{max(0, first.start_ms + ms) / 1000:.3f}s" for ms in (0, first.duration_ms)]
            flags = {"--threads": [f"tid:{first.tid}"], "--between": span, "--tree": []}
            yield Invocation(invocation.file, {}).more(layout, "report", {**flags})

    # Stalls that belong to an interaction are shown here, so this part must come before theirs.
    ms = max(report.stalled_ms + 1, sum(each.duration_ms for each in report.interactions))
    yield Part("interactions", Importance.FINDING, write, ms)
