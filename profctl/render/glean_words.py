"""Glean's ledger in words, for the terminal and for the page."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from profctl.analysis.glean.results import GleanCharge, GleanHoldup, GleanLedger, GleanRest
from profctl.profile.function_names import without_arguments
from profctl.render.terminal.layout import duration
from profctl.render.words import seconds
from profctl.settings.units import format_bytes
from profctl.text import plural

NOT_STARTED = (
    "Glean has not started yet, so its tasks only queue up. Firefox starts it once it is idle "
    "after a launch, and only if the terms of use have been shown."
)
_REASONS = {
    "cheap": "cheap calls, several at once",
    "init": "tasks held back until init",
    "unmarked": "calls without a marker",
    "coarse": "too coarse to attribute",
}
_LEAST_SHARE = 0.005
_MOST_SUSPECTS = 12
_PHASES = {"waiting_for_init": "before init"}

Entry = GleanCharge | GleanRest


def entries(ledger: GleanLedger, limit: int | None) -> list[Entry]:
    """The costliest first. A limit leaves out trifles, but keeps one row of the unattributed."""
    pings = [replace(each, name=f"ping {each.name}") for each in ledger.pings]
    named = sorted([*ledger.metrics, *pings], key=lambda each: (-cost_ms(each), -each.calls))
    rest = sorted(filter(cost_ms, ledger.unattributed), key=lambda each: -cost_ms(each))
    if not any(map(cost_ms, named)):  # then the most called are the only lead
        return [*rest[:limit], *named[:limit]]
    found: list[Entry] = sorted([*named, *rest], key=lambda each: -cost_ms(each))
    if limit is None:
        return found
    least = sum(map(cost_ms, found)) * _LEAST_SHARE
    found = [each for each in found[:limit] if cost_ms(each) >= least or each.bytes_written]
    return found + [each for each in rest[:1] if each not in found]


def cost_ms(entry: Entry) -> float:
    return entry.cpu_ms + entry.disk_ms


def name(entry: Entry) -> str:
    if isinstance(entry, GleanCharge):
        return entry.name
    if entry.reason != "mixed":
        return f"({_REASONS[entry.reason]})"
    if len(entry.candidates) == 1:
        return f"({entry.candidates[0]} or an unmarked call)"
    return f"({len(entry.candidates)} suspects, not seen apart)"


def suspects(shown: Iterable[Entry], limit: int | None) -> Iterator[str]:
    """All of them or none, since the recording does not say which is the likeliest."""
    for entry in shown:
        if isinstance(entry, GleanRest) and entry.reason == "mixed" and len(entry.candidates) > 1:
            if limit is None or len(entry.candidates) <= _MOST_SUSPECTS:
                yield f"Suspects: {', '.join(sorted(entry.candidates))}"
            else:
                yield "With `--limit 0`, `profctl report` names the suspects"


def written(entry: Entry) -> str:
    if entry.bytes_written is None:
        return "?"
    return format_bytes(entry.bytes_written) if entry.bytes_written else "-"


def holdup(found: GleanHoldup) -> str:
    surely = "seems to have " if found.evidence == "timing" else ""
    where = f" in {without_arguments(found.function)}" if found.function else ""
    waited = f"{found.thread} {surely}waited {duration(found.duration_ms)}"
    return f"At {seconds(found.start_ms)}, {waited} for {found.by}{where}"


def facts(ledger: GleanLedger) -> Iterator[str]:
    """A line for each, the most telling first."""
    if len(ledger.phases) > 1:
        phases = (f"{_PHASES.get(p.name, p.name)} {duration(p.duration_ms)}" for p in ledger.phases)
        yield f"Phases: {', '.join(phases)}"
    if queue := ledger.queue:
        worst = f"{duration(queue.longest_ms)} at {seconds(queue.longest_start_ms)}"
        yield f"From a call to an empty queue: median {duration(queue.median_ms)}, longest {worst}"
    used = [
        f"{f'{each.count} ' if each.count > 1 else ''}{each.name} {duration(each.cpu_ms)}"
        for each in ledger.threads
        if each.cpu_ms >= 0.5
    ]
    if len(used) > 1:
        yield f"CPU: {', '.join(used)}"
    disk_ms = sum(each.disk_ms for each in ledger.threads)
    if ledger.unexplained_wait_ms > max(1, disk_ms / 10):
        yield f"{duration(ledger.unexplained_wait_ms)} of unseen waits may be for the disk too"


def title(ledger: GleanLedger) -> str:
    return f"Glean's dispatcher, for {plural(ledger.calls, 'marked call')}"
