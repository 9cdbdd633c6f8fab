"""`profctl watch`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import ContentFlags, SettingFlags
from profctl.cli.record import interruption, results
from profctl.errors import BadInput, ProfctlError
from profctl.settings.units import parse_bytes, parse_seconds
from profctl.system.waiting import DEFAULT_TIMEOUT
from profctl.text import plural

if TYPE_CHECKING:
    from profctl.recording.plan import Plan
    from profctl.workflows.watch.watcher import Capture


def _nanoseconds(text: str, flag: str, longest: float = 600) -> int:
    seconds = 0.0 if text.strip() in ("0", "0s", "0ms") else parse_seconds(text, flag)
    if seconds > longest:
        raise BadInput(f"{flag}: '{text}' is more than a buffer holds.", "Give 10m at most.")
    return round(seconds * 1e9)


@options.expand_groups
def command(
    *,
    pid: options.Pid = None,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to save the captures.")
    ],
    on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TRIGGER",
            help="stall:500ms, cpu:80%:5s, memory:2GiB or exit. Repeatable. [default: stall:500ms]",
        ),
    ] = None,
    before: Annotated[str, typer.Option(metavar="TIME", help="Keep this much before it.")] = "10s",
    after: Annotated[str, typer.Option(metavar="TIME", help="Keep this much after it.")] = "2s",
    cooldown: Annotated[
        str, typer.Option(metavar="TIME", help="After a capture, skip events of its kind.")
    ] = "30s",
    most: Annotated[
        int | None, typer.Option("--max", metavar="N", min=1, help="End after this many captures.")
    ] = None,
    max_size: Annotated[
        str, typer.Option(metavar="SIZE", help="End before the folder outgrows this.")
    ] = "1GiB",
    max_leak: Annotated[
        str, typer.Option(metavar="SIZE", help="End once saves have cost Firefox this much memory.")
    ] = "1GiB",
    program: Annotated[
        str | None,
        typer.Option(
            "--exec", metavar="COMMAND", help="Run this, with each file as its last word."
        ),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="TIME",
            parser=lambda text: parse_seconds(text, "--duration"),
            help="End after this long, such as 8h.",
        ),
    ] = None,
    settings: SettingFlags,
    content: ContentFlags,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
    restart: options.Restart = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Keep recording, and save the time around each stall or crash.

    \b
    Examples:
      profctl watch -o hangs
      profctl watch 4242 -o hangs --on stall:200ms --on exit --scrub
      profctl watch -o busy --on cpu:80%:5s --max 3 --exec notify-send
    """
    if sys.platform != "linux":
        raise ProfctlError("Watching needs Linux.", "Use `profctl start`, and `profctl capture`.")
    from profctl.sampler.triggers import parse_triggers
    from profctl.workflows.watch.session import WatchOptions, WatchSession

    remarks = output.ShownRemarks()
    chosen = WatchOptions(
        folder,
        parse_triggers(on or ()),
        before_ns=_nanoseconds(before, "--before"),
        after_ns=_nanoseconds(after, "--after"),
        cooldown_ns=_nanoseconds(cooldown, "--cooldown", longest=float("inf")),
        max_bytes=parse_bytes(max_size, "--max-size"),
        max_leaked_bytes=parse_bytes(max_leak, "--max-leak"),
        max_captures=most,
        duration=duration,
        command=program,
        strict=strict,
        restart=restart,
        timeout=timeout,
    )
    session = WatchSession(pid, settings.layer(), chosen, content.saving(remarks), remarks)
    if dry_run:
        results.print_plan(session.plan(), session.target.pid, strict, remarks, as_json)
        return

    def announce(plan: "Plan") -> None:
        backends = results.backends_text(plan.backends, plan.engine)
        wanted = ", ".join(each.text for each in chosen.triggers)
        output.remark(f"Watching {plan.facts.label} for {wanted}, with {backends}. Ctrl-C ends.")

    with interruption.deferred() as interrupted:
        totals = session.run(announce, lambda each: _print(each, remarks, as_json), interrupted)
    summary = f"Saved {plural(totals.captures, 'capture')} in {folder}."
    if totals.skipped:
        summary += f" {plural(totals.skipped, 'event')} fell in a cooldown."
    output.remark(summary)
    session.wait_for_commands()


def _print(capture: "Capture", remarks: output.ShownRemarks, as_json: bool) -> None:
    event = capture.event
    if as_json:
        result = {"path": str(capture.path.absolute()), "time": capture.time.isoformat()}
        more = {"complete": capture.complete, "warnings": capture.warnings}
        print(json.dumps(result | asdict(event) | more), flush=True)
    else:
        cause = f": {event.cause}" if event.cause else ""
        what = f"{event.process} (pid {event.pid}) {event.what}{cause}"
        output.print_line(f"{capture.time:%H:%M:%S}  {what}  {capture.path}")
    for warning in capture.warnings:
        remarks.warn(warning)
