"""Makes one row of the sampler's short-lived threads of one name, such as Glean's uploaders."""

from collections import defaultdict
from dataclasses import replace

from profctl.analysis.results import Report, ThreadReport

SEVERAL = -1  # in place of a tid
_LONGEST_SHARE = 0.1  # of the report's time


def with_short_lived_joined(report: Report) -> list[ThreadReport]:
    """In the report's order. A joined row is where its busiest thread was."""
    longest_ms = (report.end_ms - report.start_ms) * _LONGEST_SHARE
    groups: dict[object, list[ThreadReport]] = defaultdict(list)
    for index, thread in enumerate(report.threads):
        is_short_lived = thread.source != "firefox" and thread.span_ms <= longest_ms
        groups[(thread.pid, thread.name) if is_short_lived else index].append(thread)
    return [_joined(group) if len(group) > 1 else group[0] for group in groups.values()]


def _joined(threads: list[ThreadReport]) -> ThreadReport:
    """Only the fields that the table of threads shows are summed."""
    first = threads[0]
    return replace(
        first,
        name=f"{len(threads)} {first.name}",
        tid=SEVERAL,
        cpu_ms=sum(each.cpu_ms or 0 for each in threads),
        span_ms=sum(each.span_ms for each in threads),
        states_ms={key: sum(each.states_ms[key] for each in threads) for key in first.states_ms},
        timeline_ms=list(map(sum, zip(*(each.timeline_ms for each in threads), strict=True))),
    )
