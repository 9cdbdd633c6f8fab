"""Glean's ledger as lines of text."""

from collections.abc import Iterator
from functools import partial

from profctl.analysis.glean.results import GleanCharge, GleanLedger
from profctl.analysis.results import Report
from profctl.profile.model import FROM_MARKERS
from profctl.profile.samples import STALL_MS
from profctl.render import glean_words
from profctl.render.terminal.layout import Heading, Layout, duration
from profctl.render.terminal.parts import BRIEF_ROWS, Importance, Invocation, Part
from profctl.settings.threads import MAIN_THREAD
from profctl.text import plural

_NOTABLE_BYTES = 5 * 2**20


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    if (ledger := report.glean) is None:
        return
    costliest = max(map(glean_words.cost_ms, [*ledger.metrics, *ledger.pings]), default=0)
    longest_holdup = max((each.duration_ms for each in ledger.held_up), default=0)
    most_written = max((each.bytes_written or 0 for each in ledger.metrics), default=0)
    if _was_asked_for(report, ledger):
        importance = Importance.ASKED
    elif max(costliest, longest_holdup) >= STALL_MS or most_written >= _NOTABLE_BYTES:
        importance = Importance.FINDING
    else:
        importance = Importance.BACKGROUND
    write = partial(_lines, ledger, layout)
    yield Part("Glean", importance, write, max(costliest, ledger.held_up_ms))


def _was_asked_for(report: Report, ledger: GleanLedger) -> bool:
    """Main threads, and the tracks from Firefox's markers, come whatever was asked for."""
    gleans = {each.name for each in ledger.threads}
    asked = {each.name for each in report.threads if each.source != FROM_MARKERS} - {MAIN_THREAD}
    return len(asked - gleans) <= len(gleans)


def _lines(ledger: GleanLedger, layout: Layout, limit: int | None) -> Iterator[str]:
    if ledger.started is False:
        yield Heading(f"Glean, after {plural(ledger.calls, 'marked call')}")
        yield from layout.wrap(glean_words.NOT_STARTED, margin=0)
        return
    entries = glean_words.entries(ledger, limit)
    rows = [
        (
            duration(entry.cpu_ms) if entry.cpu_ms else "-",
            duration(entry.disk_ms) if entry.disk_ms else "-",
            glean_words.written(entry),
            f"{entry.calls:,}" if isinstance(entry, GleanCharge) else "",
            glean_words.name(entry),
        )
        for entry in entries
    ]
    header = (">CPU", ">Disk", ">Written", ">Calls", f"*{glean_words.title(ledger)}")
    yield from layout.table(header, rows) if rows else [Heading("Glean")]
    is_brief = limit is not None and limit < BRIEF_ROWS
    held_up = ledger.held_up[: 1 if is_brief else limit and limit // 2]
    lines = [*glean_words.suspects(entries, limit), *map(glean_words.holdup, held_up)]
    if ledger.held_up_count > len(held_up):
        waits = plural(ledger.held_up_count, "wait")
        lines.append(f"In all, {waits} for Glean took {duration(ledger.held_up_ms)}")
    if not is_brief:
        lines += glean_words.facts(ledger)
    for line in lines:
        first, *rest = layout.wrap(line, margin=0 if len(line) <= layout.width else 2)
        yield first
        yield from (f"  {each}" for each in rest)
