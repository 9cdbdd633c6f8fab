"""What a person felt, as lines of text. Each part names the command that goes deeper."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profctl.analysis.findings import Cost, CounterCourse, InThread, Request, Stall
from profctl.analysis.results import Report
from profctl.render import words
from profctl.render.terminal.layout import Layout, duration
from profctl.text import plural, printable

BRIEF_ROWS = 3


def sections(report: Report, layout: Layout, asked: "Asked", is_brief: bool) -> list[list[str]]:
    """Only those that have something to say."""
    costs, requests = words.notable_costs(report), words.notable_requests(report)
    stalls, counters = (
        report.stalls,
        [c for c in report.counters if c.growth or len(set(c.course)) > 1],
    )
    if is_brief:
        stalls, costs = stalls[:BRIEF_ROWS], costs[:BRIEF_ROWS]
        still_open = [each for each in requests if not each.finished][:1]
        requests = still_open + [each for each in requests if each.finished][:BRIEF_ROWS]
        requests.sort(key=lambda each: -each.duration_ms)
        levels = [each for each in counters if each.is_level][:BRIEF_ROWS]
        counters = levels[:1] + [each for each in levels[1:] if each.growth > levels[0].growth / 4]
    parts = _Parts(report, layout, asked)
    found = (
        *(parts.stalls(stalls), parts.costs(costs)),
        *(parts.requests(requests), parts.counters(counters)),
    )
    return [lines for lines in map(list, found) if len(lines) > 1]


class Asked(NamedTuple):
    """The file, and the flags that chose a part of it."""

    file: str
    flags: dict[str, Sequence[str]]

    def more(self, layout: Layout, command: str, flags: dict[str, Sequence[str]]) -> str:
        """With the file's name, unless only that makes it too long."""
        words = [word for flag, values in (self.flags | flags).items() for word in (flag, *values)]
        whole, short = (
            printable(f"More: {shlex.join(('profctl', command, name, *words))}")
            for name in (self.file, "FILE")
        )
        return short if len(short) <= layout.width < len(whole) else whole


class _Parts:
    def __init__(self, report: Report, layout: Layout, asked: Asked) -> None:
        self._report, self._layout, self._asked = report, layout, asked

    def stalls(self, stalls: list[Stall]) -> Iterator[str]:
        rows = [
            (
                words.at_least(each.duration_ms, each.whole),
                words.seconds(each.start_ms),
                words.stall(each),
                _where(each),
            )
            for each in stalls
        ]
        header = (">Time", ">At", f"*{words.stalls(self._report)}", "*Where")
        table = self._layout.table(header, rows)
        yield (heading := next(table))
        margin = heading.index("At") + 4
        for stall, line in zip(stalls, table, strict=True):
            yield line
            for detail in words.stall_details(stall):
                yield " " * margin + self._layout.cut(
                    printable(detail), self._layout.width - margin
                )
        for first in stalls[:1]:
            span = (f"{max(0, first.start_ms + ms) / 1000:.3f}s" for ms in (0, first.duration_ms))
            flags = {"--threads": [f"tid:{first.tid}"], "--between": [*span], "--tree": []}
            flags |= {"--waits": []} if first.waiting_for else {}
            yield Asked(self._asked.file, {}).more(self._layout, "report", {**flags})

    def costs(self, costs: list[Cost]) -> Iterator[str]:
        rows = [(duration(c.total_ms), words.cost(c), words.cause(c), _where(c)) for c in costs]
        yield from self._layout.table((">Time", "In many pieces", "*Caused by", "*Where"), rows)
        for first in costs[:1]:
            flags = {"--threads": [f"tid:{first.tid}"], "--during": first.markers[:1]}
            yield self._asked.more(self._layout, "report", {**flags, "--tree": []})

    def requests(self, requests: list[Request]) -> Iterator[str]:
        rows = [
            (
                words.at_least(each.duration_ms, each.finished),
                words.seconds(each.start_ms),
                each.url,
                words.request(each),
            )
            for each in requests
        ]
        title = f"*Slowest of {plural(self._report.request_count, 'request')}"
        yield from self._layout.table((">Time", ">At", title, "Mostly"), rows)
        if requests:
            yield self._asked.more(self._layout, "markers", {"--name": ["Load"], "--list": []})

    def counters(self, counters: list[CounterCourse]) -> Iterator[str]:
        rows = [
            (
                words.growth(each),
                words.peak(each),
                words.seconds(each.peak_ms),
                f"{words.counter_name(each)} of {words.process_name(each.process, each.site)}",
                str(each.pid),
                self._course(each),
            )
            for each in counters
        ]
        yield from self._layout.table(
            (">Growth", ">Peak", ">At", "*Counter", ">PID", "Course"), rows
        )
        for first in counters[:1]:
            flags = {"--threads": [f"pid:{first.pid}"], "--limit": ["10"]}
            yield self._asked.more(self._layout, "report", {**flags})

    def _course(self, counter: CounterCourse) -> str:
        floor = min(0, *counter.course) if not counter.is_level else min(counter.course)
        course = [value - floor + 1e-9 * counter.is_level for value in counter.course]
        return self._layout.sparkline(course if self._layout.width >= 100 else course[1::2])


def _where(found: InThread) -> str:
    return words.process_name(found.process, found.site)
