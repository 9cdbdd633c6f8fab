"""A report's findings, worded for the page."""

from collections.abc import Sequence
from typing import Any

from profctl.analysis.caveats import gravest_first
from profctl.analysis.critical_path.results import PathStep
from profctl.analysis.findings import CounterCourse, InThread, Request
from profctl.analysis.glean.results import GleanCharge, GleanLedger
from profctl.analysis.results import Report
from profctl.profile.samples import STALL_MS
from profctl.render import glean_words, motion_words, path_words, wait_words, web_words, words
from profctl.render.page import targets
from profctl.render.page.document import shown
from profctl.render.terminal.layout import duration
from profctl.settings.units import format_bytes
from profctl.text import plural

_LONGEST_CAVEAT = 1000
_MOST_LINES = 12
_MOST_SCRIPTS = 3
_MOST_COUNTERS = 100


def of(report: Report, first_rows: int) -> dict[str, Any]:
    stalls = [
        _row(
            words.at_least(each.duration_ms, each.whole),
            words.stall(each),
            f"at {words.seconds(each.start_ms)} in {_where(each)}",
            *words.stall_details(each),
            target=targets.of_stall(each),
            stack=each.stack,
        )
        for each in report.stalls
    ]
    costs = [
        _row(
            duration(each.total_ms),
            ", caused by ".join(filter(None, (words.cost(each), words.cause(each)))),
            f"in {_where(each)}; the longest took {duration(each.longest_ms)}",
            stack=each.causes[0].stack if each.causes else (),
        )
        for each in words.notable_costs(report)
    ]
    requests = [
        _row(
            words.at_least(each.duration_ms, each.finished),
            each.url,
            f"at {words.seconds(each.start_ms)}" + f": {words.request(each)}".rstrip(": "),
            phases=_phases(each),
        )
        for each in words.notable_requests(report)
    ]
    counters = [
        _row(
            words.growth(each),
            f"{words.counter_name(each)} of {_where(each)}",
            f"peak {words.peak(each)} at {words.seconds(each.peak_ms)}, pid {each.pid}",
            course=each.course,
        )
        for each in report.counters[:_MOST_COUNTERS]
        if each.is_level or each.growth
    ]
    functions = [
        _row(
            duration(each.self_ms),
            words.function(each.name, each.origin),
            target=targets.of_function(each.name, each.origin),
        )
        for each in report.functions
    ]
    steps = report.critical_path or []
    sections = (
        ("Slow interactions", f"of {report.interaction_count:,}", _interactions(report)),
        ("Page loads", "", _page_loads(report)),
        ("Dropped frames", f"{report.dropped_frames:,} in all", _frames(report)),
        ("Wake-ups", f"{motion_words.rate(report.wakeups_per_second)} in all", _wakeups(report)),
        ("Stalls", words.stalls(report), stalls),
        ("Glean", "", _glean(report.glean) if report.glean else []),
        ("In many small pieces", "", costs),
        ("Where pages spent their time", "", _page_times(report)),
        ("Allocations", "of those that Firefox sampled", _allocations(report)),
        ("Slow requests", f"of {report.request_count:,}", requests),
        ("Critical path", path_words.by_state(steps), _critical_path(steps)),
        ("Memory and other counters", "", counters),
        ("What threads were blocked on", "", _blocked(report)),
        (words.hottest(report, "self"), "", functions),
    )
    return {
        "caveats": [
            shown(caveat.text, _LONGEST_CAVEAT) for caveat in gravest_first(report.caveats)
        ],
        "parts": [{"title": t, "note": note, "rows": rows} for t, note, rows in sections if rows],
        "first_rows": first_rows,
    }


def _glean(ledger: GleanLedger) -> list[dict[str, Any]]:
    if ledger.started is False:
        return [_row("", glean_words.NOT_STARTED)]
    rows = [
        _row(duration(each.duration_ms), glean_words.holdup(each))
        for each in ledger.held_up
        if each.duration_ms >= STALL_MS
    ]
    entries = glean_words.entries(ledger, _MOST_LINES)
    for entry in entries:
        details = [f"{duration(entry.disk_ms)} on the disk"] if entry.disk_ms else []
        if entry.bytes_written:
            details.append(f"{glean_words.written(entry)} written")
        if isinstance(entry, GleanCharge):
            details.insert(0, plural(entry.calls, "call"))
        rows.append(_row(duration(entry.cpu_ms), glean_words.name(entry), ", ".join(details)))
    facts = [*glean_words.suspects(entries, None), *glean_words.facts(ledger)]
    return rows + [_row("", fact) for fact in facts]


def _blocked(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            duration(wait.ms),
            wait_words.cause(wait),
            f"in {words.function(wait.caller, None)}",
            f"{thread.name} tid:{thread.tid}, of {words.process_name(thread.process, thread.site)}",
        )
        for thread, wait in wait_words.blocked(report.threads)[:_MOST_LINES]
    ]


def _frames(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            f"{each.dropped:,} of {each.dropped + each.shown:,}",
            motion_words.late_stage(each),
            f"at {words.seconds(each.start_ms)} for {duration(each.duration_ms)}, "
            f"in {each.page or _where(each)}",
            phases=list(each.stages_ms.items()),
        )
        for each in motion_words.notable_frames(report)
    ]


def _wakeups(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            motion_words.rate(each.per_second),
            f"{motion_words.cause(each)}, of {motion_words.owner(each)}",
            "" if each.cpu_ms is None else f"{duration(each.cpu_ms)} of CPU",
            each.page or "",
        )
        for each in (
            report.wakeups if report.measures_power else motion_words.notable_wakeups(report)
        )
    ]


def _interactions(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            words.at_least(each.duration_ms, each.whole),
            web_words.interaction(each),
            f"at {words.seconds(each.start_ms)} in {each.page or _where(each)}",
            *web_words.interaction_causes(each),
            phases=[(part, ms) for part, ms, _ in web_words.interaction_parts(each)],
            target=targets.of_interaction(each),
        )
        for each in report.interactions
    ]


def _page_loads(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            duration(max(each.fcp_ms or 0, each.lcp_ms or 0, each.load_ms or 0)),
            each.url or _where(each),
            ", ".join((*web_words.milestones(each), *web_words.largest_element(each))),
            *map(web_words.hold_up, each.held_by[:_MOST_LINES]),
            target=targets.of_load(each),
        )
        for each in report.page_loads
    ]


def _page_times(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            duration(each.total_ms),
            web_words.thread_of(each),
            web_words.kinds(each),
            *web_words.packages(each),
            *map(web_words.script_time, each.functions[:_MOST_SCRIPTS]),
        )
        for each in web_words.notable_times(report)
    ]


def _allocations(report: Report) -> list[dict[str, Any]]:
    return [
        _row(
            format_bytes(each.bytes),
            words.function(each.function, each.origin),
            f"{each.share:.0%}: {', '.join(each.classes)}",
        )
        for each in report.allocations
    ]


def _critical_path(steps: Sequence[PathStep]) -> list[dict[str, Any]]:
    """A path that stays on one thread, and waits for nothing known, repeats the hot functions."""
    threads = {(step.pid, step.tid) for step in steps}
    if len(threads) < 2 and not any(step.waited_for for step in steps):
        return []
    rows = [
        _row(
            duration(each.ms),
            each.what,
            f"in {each.where}, for longest at {words.seconds(each.start_ms)}",
        )
        for each in path_words.totals(steps)[:_MOST_LINES]
    ]
    return rows + [_row("", gap) for gap in path_words.gaps(steps)]


def _phases(request: Request) -> list[tuple[str, float]]:
    """All of them in order, or none if they were not recorded."""
    if not request.phases_ms:
        return []
    keys = [key for key in words.PHASES if key != "redirect" or request.redirected_to]
    return [(words.PHASES[key], request.phases_ms.get(key, 0)) for key in keys]


def _where(found: InThread | CounterCourse) -> str:
    return words.process_name(found.process, found.site)


def _row(
    figure: str,
    text: str,
    *details: str,
    target: targets.Target | None = None,
    phases: Sequence[tuple[str, float]] = (),
    course: Sequence[float] = (),
    stack: Sequence[str] = (),
) -> dict[str, Any]:
    return {
        "figure": figure,
        "text": shown(text),
        "details": [shown(line) for line in details if line],
        "target": target,
        "phases": phases,
        "course": course,
        "stack": [shown(name) for name in stack[:_MOST_LINES]],
    }
