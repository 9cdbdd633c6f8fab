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


def sections(
    report: Report, layout: Layout, invocation: "Invocation", is_brief: bool
) -> list[list[str]]:
    """Only those that have something to say."""
    costs, requests = words.notable_costs(report), words.notable_requests(report)
    stalls = report.stalls
    counters = [each for each in report.counters if each.growth or len(set(each.course)) > 1]
    if is_brief:
        stalls, costs = stalls[:BRIEF_ROWS], costs[:BRIEF_ROWS]
        still_open = [each for each in requests if not each.finished][:1]
        requests = still_open + [each for each in requests if each.finished][:BRIEF_ROWS]
        requests.sort(key=lambda each: -each.duration_ms)
        levels = [each for each in counters if each.is_level][:BRIEF_ROWS]
        counters = levels[:1] + [each for each in levels[1:] if each.growth > levels[0].growth / 4]
    section = _Sections(report, layout, invocation)
    found = (
        list(section.stalls(stalls)),
        list(section.costs(costs)),
        list(section.requests(requests)),
        list(section.counters(counters)),
    )
    return [lines for lines in found if len(lines) > 1]  # more than a heading


class Invocation(NamedTuple):
    """The file, and the flags that chose a part of it."""

    file: str
    flags: dict[str, Sequence[str]]

    def more(self, layout: Layout, command: str, flags: dict[str, Sequence[str]]) -> str:
        """A command that goes deeper. With the file's name, unless only that makes it too long."""
        words = [word for flag, values in (self.flags | flags).items() for word in (flag, *values)]
        whole, short = (
            printable(f"More: {shlex.join(('profctl', command, name, *words))}")
            for name in (self.file, "FILE")
        )
        return short if len(short) <= layout.width < len(whole) else whole


class _Sections:
    def __init__(self, report: Report, layout: Layout, invocation: Invocation) -> None:
        self._report, self._layout, self._invocation = report, layout, invocation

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
        details = [words.stall_details(each) for each in stalls]
        yield from self._layout.table_with_details(header, rows, details, below_column=2)
        if stalls:
            first = stalls[0]
            span = (f"{max(0, first.start_ms + ms) / 1000:.3f}s" for ms in (0, first.duration_ms))
            flags = {"--threads": [f"tid:{first.tid}"], "--between": [*span], "--tree": []}
            if first.waiting_for:
                flags["--waits"] = []
            yield Invocation(self._invocation.file, {}).more(self._layout, "report", {**flags})

    def costs(self, costs: list[Cost]) -> Iterator[str]:
        rows = [(duration(c.total_ms), words.cost(c), words.cause(c), _where(c)) for c in costs]
        yield from self._layout.table((">Time", "In many pieces", "*Caused by", "*Where"), rows)
        if costs:
            first = costs[0]
            flags = {"--threads": [f"tid:{first.tid}"], "--during": first.markers[:1]}
            yield self._invocation.more(self._layout, "report", {**flags, "--tree": []})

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
            yield self._invocation.more(self._layout, "markers", {"--name": ["Load"], "--list": []})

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
        if counters:
            flags = {"--threads": [f"pid:{counters[0].pid}"], "--limit": ["10"]}
            yield self._invocation.more(self._layout, "report", {**flags})

    def _course(self, counter: CounterCourse) -> str:
        if counter.is_level:  # its lowest point is still something, so it must not be blank
            floor, lift = min(counter.course), 1e-9
        else:
            floor, lift = min(0, *counter.course), 0
        course = [value - floor + lift for value in counter.course]
        return self._layout.sparkline(course if self._layout.width >= 100 else course[1::2])


def _where(found: InThread) -> str:
    return words.process_name(found.process, found.site)
