"""Who keeps Firefox awake, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report
from profctl.render import motion_words
from profctl.render.terminal.layout import Layout, duration
from profctl.render.terminal.parts import MOST_ROWS, Importance, Invocation, Part


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    notable = motion_words.notable_wakeups(report)

    def write(limit: int | None) -> Iterator[str]:
        rest = [each for each in report.wakeups if each not in notable]
        is_longer = limit is None or limit > MOST_ROWS
        shown = (notable + rest if is_longer or not notable else notable)[:limit]
        rows = [
            (
                motion_words.rate(each.per_second),
                "?" if each.cpu_ms is None else duration(each.cpu_ms),
                motion_words.cause(each),
                motion_words.owner(each),
            )
            for each in shown
        ]
        yield from layout.table((">Rate", ">CPU", f"*{motion_words.wakeups(report)}", "*Of"), rows)
        left_out = report.wakeups_per_second - sum(each.per_second for each in shown)
        if shown and left_out >= 0.05:  # less would be written as 0.0/s
            yield f"And {motion_words.rate(left_out)} of other causes; see --limit"

    if report.measures_power:
        importance = Importance.ASKED
    else:
        importance = Importance.FINDING if notable else Importance.ON_REQUEST
    yield Part("wake-ups", importance, write, sum(each.cpu_ms or 0 for each in notable))
