"""A report's findings in words, for the terminal and for the page."""

from collections.abc import Iterator

from profctl.analysis.findings import Cost, CounterCourse, Request, Stall, WaitingFor
from profctl.analysis.results import Report
from profctl.profile.function_names import short_origin, without_arguments
from profctl.profile.samples import STALL_MS
from profctl.render.terminal.layout import duration
from profctl.settings.threads import MAIN_THREAD
from profctl.settings.units import format_bytes
from profctl.text import plural

_SLOW_REQUEST_MS, _LONGEST_ERROR = 200, 30
_COSTS = {"reflow": "forced reflow", "style": "forced restyle", "gc": "GC pause"}
_COSTS |= {"cc": "cycle collector pause"}
PHASES = {
    "redirect": "redirect",
    "queued": "queued",
    "dns": "DNS",
    "tcp": "TCP",
    "tls": "TLS",
    "ttfb": "server",
}
PHASES |= {"download": "download", "main_thread": "main thread"}
_WAITS = {"ipc": "the reply to", "lock": "a lock", "file": "I/O", "sleep": "a timer"}


def notable_costs(report: Report) -> list[Cost]:
    return [cost for cost in report.costs if cost.total_ms >= STALL_MS]


def notable_requests(report: Report) -> list[Request]:
    return [
        request
        for request in report.requests
        if request.duration_ms >= _SLOW_REQUEST_MS and not request.favicon
    ]


def process_name(label: str, site: str | None) -> str:
    """A short name that `--threads` accepts."""
    if not site:
        return label.removesuffix(" Process")
    _, _, host = site.partition("://")
    return host or site


def thread_name(name: str, script: str | None) -> str:
    """A web worker goes by its script, which `--threads` accepts too."""
    return short_origin(script) if script else name


def seconds(ms: float) -> str:
    return f"{ms / 1000:z.2f} s"


def at_least(ms: float, is_whole: bool) -> str:
    return ("" if is_whole else ">") + duration(ms)


def function(name: str, origin: str | None) -> str:
    """With its script; a library would say little."""
    is_script = ":" in (origin or "")
    return f"{name} @ {short_origin(origin or '')}" if is_script else without_arguments(name)


def hottest(report: Report, measure: str) -> str:
    """`measure` is "self" or "total"."""
    return f"Hottest by {measure} {'CPU' if report.by_cpu else 'time'}"


def stalls(report: Report) -> str:
    return f"{plural(report.stall_count, 'stall')}, {duration(report.stalled_ms)} in all"


def stall(found: Stall) -> str:
    what = function(found.function, found.origin) if found.function else "(no stack)"
    return what + {"runnable": ", without a CPU", "blocked": ", blocked"}.get(found.state, "")


def stall_details(found: Stall) -> Iterator[str]:
    if found.event or found.page:
        event = f"in {found.event}" if found.event else ""
        yield ", ".join(filter(None, (event, found.page)))
    link = found.waiting_for
    while link:
        yield from _wait_lines(link)
        link = link.waiting_for


def _wait_lines(link: WaitingFor) -> Iterator[str]:
    """One link in the chain of threads that a stall waited for."""
    what = _WAITS.get(link.kind, "")
    if link.object and link.kind not in ("lock", "sleep"):
        preposition = " on" if link.kind == "file" else ""
        what = f"{what}{preposition} {link.object}".lstrip()
    if what:
        yield f"waited {duration(link.ms)} for {what}"
    if link.tid is not None:
        doing = f" in {without_arguments(link.function)}" if link.function else ""
        who = process_name(link.process or "", None) if link.thread == MAIN_THREAD else link.thread
        if link.inferred:
            yield f"probably for {who} tid:{link.tid}, which was {link.state}{doing}"
        else:
            yield f"{who} tid:{link.tid} was {link.state}{doing}"
    elif link.thread:
        yield f"woken by {link.thread}"


def cost(found: Cost) -> str:
    return plural(found.count, _COSTS[found.kind])


def cause(found: Cost) -> str:
    """If one function is behind a tenth of it or more."""
    for each in found.causes:
        share = each.ms / (found.total_ms or 1)
        if share >= 0.1:
            return f"{without_arguments(each.function)} {share:.0%}"
    return ""


def request(found: Request) -> str:
    """The phases that have a tenth of its time or more."""
    if not found.finished:
        return "not finished"
    phases = sorted(found.phases_ms.items(), key=lambda phase: -phase[1])
    long = [f"{PHASES[name]} {duration(ms)}" for name, ms in phases if ms >= found.duration_ms / 10]
    failure = [f"HTTP {found.status}"] if (found.status or 0) >= 400 else []
    if found.outcome != "done":
        failure.append((found.error or found.outcome).removeprefix("NS_ERROR_")[:_LONGEST_ERROR])
    return ", ".join([*failure, *long][:2])


def amount(value: float, counter: CounterCourse, signed: bool = False) -> str:
    plus = "+" if signed else ""
    sign = "-" if value < 0 else plus
    if counter.unit == "bytes":
        return sign + format_bytes(round(abs(value)))
    size = duration(abs(value)) if counter.unit == "ms" else f"{abs(value):,.0f} {counter.unit}"
    return sign + size.rstrip()


def growth(counter: CounterCourse) -> str:
    return amount(counter.growth, counter, signed=counter.is_level)


def peak(counter: CounterCourse) -> str:
    return amount(counter.peak, counter) + ("" if counter.is_level else "/s")


def counter_name(counter: CounterCourse) -> str:
    return "Memory" if counter.name == "malloc" else counter.name
