"""Shows when the probes fired, the I/O between them, and how that compares with a baseline."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from profctl.cli import output
from profctl.settings.units import format_bytes

if TYPE_CHECKING:
    from profctl.workflows.startup.baseline import ProbeChange
    from profctl.workflows.startup.io_log import IoLog, Totals
    from profctl.workflows.startup.result import StartupResult

Limit = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="Rows in each table of I/O totals; 0 for all."),
]
Log = Annotated[
    bool, typer.Option("--log", help="Also print each file operation, between the probes.")
]
DEFAULT_LIMIT = 5
_TOTALS = ("Reads", "Read", "Writes", "Written", "Syncs", "ms")


def show(
    result: "StartupResult",
    limit: int,
    with_log: bool,
    remarks: output.ShownRemarks,
    as_json: bool,
    **more: Any,
) -> None:
    """The long log comes first, so that the summaries are what stays on the screen."""
    import msgspec

    if as_json:
        output.print_json(
            msgspec.to_builtins(result) | msgspec.to_builtins(more) | remarks.as_json()
        )
        return
    if result.io:
        which = " in the last run" if result.runs > 1 else ""
        output.print_sentence(f"File I/O{which}, from {result.io.source}. * is a main thread.")
        if with_log:
            _print_log(result.io)
        else:
            output.print_line("--log lists each operation.")
        _print_totals(result.io, limit)
    _print_waterfall(result)
    if more.get("comparison"):
        _print_comparison(more["comparison"])


def _ms(time: float | None) -> str:
    return "missing" if time is None else f"{time:,.1f}"


def _print_waterfall(result: "StartupResult") -> None:
    several = result.runs > 1
    runs = f": the cold run, then the median of {result.runs - 1}" if several else ""
    output.print_line(f"{result.subject}, in ms since its start{runs}")
    headers = ["Probe", *((">Cold", ">Median", ">Spread") if several else (">Time", ">Step"))]
    rows, spans, previous = [], [], 0.0
    for probe in result.probes:
        time = probe.median_ms
        if several:
            spread = "" if probe.stdev_ms is None else _drawn("±", "+-") + _ms(probe.stdev_ms)
            rows.append([probe.name, _ms(probe.cold_ms), _ms(time), spread])
        else:
            rows.append([probe.name, _ms(time), "" if time is None else f"{time - previous:+,.1f}"])
        spans.append(None if time is None else (previous, time))
        previous = previous if time is None else time
    layout = output.layout()
    heading = next(layout.table(headers, rows))  # as wide as the table: it ends right-aligned
    width = min(60, layout.columns - len(heading) - 3)
    for row, span in zip(rows, spans, strict=True):
        row.append(_bar(*span, previous, width) if span and width > 4 else "")
    output.print_table([*headers, ""], rows)
    for probe in result.probes:
        if 0 < (absent := probe.times_ms.count(None)) < result.runs:
            output.print_line(f"{probe.name} is missing in {absent} of {result.runs} runs.")


def _drawn(symbol: str, plain: str) -> str:
    return symbol if output.layout().unicode else plain


def _bar(start: float, end: float, whole: float, width: int) -> str:
    first, last = (round(max(0, time) / max(whole, 1e-9) * width) for time in (start, end))
    first = min(first, width - 1)
    return _drawn("·", ".") * first + _drawn("█", "#") * max(1, last - first)


def _size(size: int | None) -> str:
    return "?" if size is None else format_bytes(size)


def _print_log(io: "IoLog") -> None:
    """A line for each entry, with the path whole and last, for grep."""
    from profctl.workflows.startup.io_log import ProbeEntry

    output.print_line(f"{'ms':>9} {'Thread':<16} {'Call':<10} {'Size':>9} File")
    for entry in io.log:
        if isinstance(entry, ProbeEntry):
            output.print_line(f"{_ms(entry.time_ms):>9} == {entry.probe} [{entry.stage}]")
            continue
        thread = f"*{entry.pid}" if entry.main_thread else f" {entry.thread or entry.tid}"
        call = f"{entry.operation} x{entry.count}" if entry.count > 1 else entry.operation
        size = "" if entry.operation == "sync" else _size(entry.bytes)
        output.print_line(
            f"{_ms(entry.time_ms):>9} {thread:<16.16} {call:<10} {size:>9} {entry.file}"
        )


def _figures(totals: "Totals") -> list[str]:
    read = [f"{totals.reads:,}", _size(totals.read_bytes)]
    written = [f"{totals.writes:,}", _size(totals.written_bytes)]
    return [*read, *written, f"{totals.syncs:,}", _ms(totals.duration_ms)]


def _print_totals(io: "IoLog", limit: int) -> None:
    by_stage = [
        (label, group.stage, totals)
        for group in io.stages
        for label, totals in (("all", group.total), ("main", group.main_thread))
    ]
    on_main = [(g.file, g.stage, g.main_thread) for g in io.files if g.main_thread.calls]
    on_main.sort(key=lambda row: -row[2].duration_ms)
    by_thread = [
        (f"{'*' if g.main_thread.calls else ''}{g.thread} {g.tid}".strip(), g.stage, g.total)
        for g in io.threads
    ]
    _print_table("I/O by stage", "Threads", by_stage, 0)
    _print_table("I/O by file", "File", [(g.file, g.stage, g.total) for g in io.files], limit)
    _print_table("I/O by thread", "Thread", by_thread, limit)
    _print_table("Main-thread I/O, which blocks the browser", "File", on_main, limit)
    output.print_line()


def _print_table(
    title: str, header: str, rows: Sequence[tuple[str, str, "Totals"]], limit: int
) -> None:
    shown = rows[: limit or None]
    if not rows:
        title += ": none"
    elif len(shown) < len(rows):
        title += f" (the longest {len(shown)} of {len(rows):,}; see --limit)"
    output.print_line()
    output.print_line(title)
    if cells := [[stage, *_figures(totals), name] for name, stage, totals in shown]:
        output.print_table(["Stage", *_TOTALS, f"*{header}"], cells, right=_TOTALS, gap=1)


def _print_comparison(changes: Sequence["ProbeChange"]) -> None:
    headers = ("Probe, mean time", "Baseline", "Now", "Change", _drawn("±", "+-"), "Verdict")
    rows = [
        (
            f"{change.name}*" if change.since_quit else change.name,
            _ms(change.baseline_ms),
            _ms(change.current_ms),
            f"{change.change_ms:+,.1f}",
            "" if change.noise_ms is None else _ms(change.noise_ms),
            change.verdict,
        )
        for change in changes
    ]
    output.print_line()
    output.print_table(headers, rows, right=headers[1:-1])
    if any(change.since_quit for change in changes):
        output.print_line("* counted from quit-application")
