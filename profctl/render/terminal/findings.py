"""What a person felt, as lines of text. Each part names the command that goes deeper."""

from collections.abc import Iterator

from profctl.analysis.findings import CounterCourse, InThread
from profctl.analysis.results import Report
from profctl.render import web_words, words
from profctl.render.terminal.layout import Layout, duration
from profctl.render.terminal.parts import OF_ELAPSED_TIME, Importance, Invocation, Part
from profctl.text import plural

_NOTABLE_GROWTH, _LEAST_GROWTH = 50 * 2**20, 2**20  # bytes


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    section = _Sections(report, layout, invocation)
    yield Part("stalls", Importance.FINDING, section.stalls, report.stalled_ms, OF_ELAPSED_TIME)
    costs_ms = sum(cost.total_ms for cost in words.notable_costs(report))
    yield Part("costs", Importance.FINDING, section.costs, costs_ms)
    # A request's time is not a thread's, so requests come after the parts that explain some.
    yield Part("requests", Importance.FINDING, section.requests)
    growth = max((each.growth for each in report.counters if each.is_level), default=0)
    if growth >= _NOTABLE_GROWTH:
        importance = Importance.FINDING
    else:
        importance = Importance.BACKGROUND if growth >= _LEAST_GROWTH else Importance.ON_REQUEST
    yield Part("counters", importance, section.counters)


class _Sections:
    def __init__(self, report: Report, layout: Layout, invocation: Invocation) -> None:
        self._report, self._layout, self._invocation = report, layout, invocation

    def stalls(self, limit: int | None) -> Iterator[str]:
        shown = self._report.interactions[:limit]
        stalls = [s for s in self._report.stalls if not web_words.is_in_an_interaction(s, shown)]
        stalls = stalls[:limit]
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

    def costs(self, limit: int | None) -> Iterator[str]:
        costs = words.notable_costs(self._report)[:limit]
        rows = [(duration(c.total_ms), words.cost(c), words.cause(c), _where(c)) for c in costs]
        yield from self._layout.table((">Time", "In many pieces", "*Caused by", "*Where"), rows)
        if costs:
            first = costs[0]
            flags = {"--threads": [f"tid:{first.tid}"], "--during": first.markers[:1]}
            yield self._invocation.more(self._layout, "report", {**flags, "--tree": []})

    def requests(self, limit: int | None) -> Iterator[str]:
        requests = words.notable_requests(self._report)
        if limit is not None and len(requests) > limit:
            # Connections that stay open would otherwise take every row.
            still_open = [each for each in requests if not each.finished][:1]
            requests = still_open + [each for each in requests if each.finished][:limit]
            requests.sort(key=lambda each: -each.duration_ms)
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

    def counters(self, limit: int | None) -> Iterator[str]:
        changed = [c for c in self._report.counters if c.growth or len(set(c.course)) > 1]
        counters = changed[:limit]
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
