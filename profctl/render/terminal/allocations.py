"""The functions that allocate most, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report
from profctl.render import words
from profctl.render.terminal.layout import Layout, share
from profctl.render.terminal.parts import Importance, Invocation, Part
from profctl.settings.units import format_bytes


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    def write(limit: int | None) -> Iterator[str]:
        rows = [
            (
                format_bytes(each.bytes),
                share(each.share, 1),
                words.function(each.function, each.origin),
                ", ".join(each.classes),
            )
            for each in report.allocations[:limit]
        ]
        return layout.table((">Sampled", ">", "*Allocated by", "*Of"), rows)

    yield Part("allocations", Importance.ASKED, write)
