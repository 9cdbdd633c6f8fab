"""`profctl threads`."""

import contextlib
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from profctl.cli import options, output
from profctl.errors import BadInput, ProfctlError
from profctl.system.waiting import DEFAULT_TIMEOUT
from profctl.text import plural

if TYPE_CHECKING:
    from profctl.profile.stacks import Function
    from profctl.recording.current_stacks import CurrentStack
    from profctl.workflows.thread_loads import ThreadLoad


def command(
    pid: options.Pid = None,
    threads: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Show only what this filter would record."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Update each second.")] = False,
    stacks: Annotated[bool, typer.Option("--stacks", help="Print where each one is now.")] = False,
    sudo: options.Sudo = False,
    as_json: options.Json = False,
) -> None:
    """List the threads of a process and its children, busiest first.

    \b
    Examples:
      profctl threads
      profctl threads 4242 --threads glean.dispatcher,glean.init
      profctl threads --watch
      profctl threads --stacks --threads GeckoMain
    """
    if sys.platform != "linux":
        raise ProfctlError("Listing threads needs Linux.", "Use this system's own process viewer.")
    from profctl.recording.targets import find_target
    from profctl.settings.values import PARSERS
    from profctl.workflows.thread_loads import thread_loads

    patterns = () if threads is None else PARSERS["threads"](threads, "--threads")
    remarks = output.ShownRemarks()
    if stacks and watch:
        raise BadInput("--stacks prints once, and --watch again and again.", "Keep one of the two.")
    if sudo and not stacks:
        raise BadInput("Only stacks need --sudo.", "Add --stacks.")
    target = find_target(pid, remarks)
    pid, periods = target.pid, thread_loads(target, patterns, remarks)
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(pid, periods, as_json, remarks)
            remarks.note(f"Process {pid} has ended.")
    elif (rows := next(periods, None)) is None:
        raise ProfctlError(f"Process {pid} has ended.", "`profctl ps` lists what runs.")
    elif stacks:
        from profctl.recording.current_stacks import current_stacks

        found = current_stacks(target, patterns, sudo, remarks, DEFAULT_TIMEOUT)
        _print_stacks(_result(pid, rows, remarks), found, as_json)
    elif as_json:
        output.print_json(_result(pid, rows, remarks))
    else:
        print(_text(rows, with_history=False), flush=True)


def _watch(
    pid: int, periods: "Iterator[list[ThreadLoad]]", as_json: bool, remarks: output.ShownRemarks
) -> None:
    from rich.live import Live
    from rich.text import Text

    console = output.console()
    if as_json or not console.is_terminal or console.is_dumb_terminal:
        for rows in periods:
            frame = json.dumps(_result(pid, rows, remarks)) if as_json else _text(rows, True) + "\n"
            print(frame, flush=True)
        return
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        for rows in periods:
            room = max(1, console.height - 3)
            footer = f"{min(room, len(rows))} of {plural(len(rows), 'thread')}. Ctrl-C quits."
            live.update(Text(f"{_text(rows[:room], True)}\n{footer}"), refresh=True)


def _result(pid: int, rows: "list[ThreadLoad]", remarks: output.ShownRemarks) -> dict[str, Any]:
    threads = [asdict(row.thread) | {"cpu_percent": round(row.percents[-1], 1)} for row in rows]
    return {"pid": pid, "threads": threads, **remarks.as_json()}


def _print_stacks(result: dict[str, Any], found: "dict[int, CurrentStack]", as_json: bool) -> None:
    """In text, threads that are at the same place share one stack."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for thread in result["threads"]:
        functions, waits_for = found.get(thread["tid"], ([], ""))
        waits_for = "" if thread["state"] in ("stopped", "traced") else waits_for
        thread["stack"] = [{"function": f.name, "library": f.origin} for f in functions]
        thread["waits_for"] = waits_for or None
        state = f"waiting for {waits_for}" if waits_for else thread["state"]
        alike.setdefault(tuple(map(_frame, functions)), []).append(
            f"{thread['name']} (tid {thread['tid']}, {thread['process_type']} {thread['pid']}): "
            f"{state}, {thread['cpu_percent']:g}% CPU"
        )
    lines = (
        line
        for frames, titles in alike.items()
        for line in (*titles, *(f"    {each}" for each in frames or ["(no stack was seen)"]), "")
    )
    output.print_result(as_json, result, *lines)


def _frame(function: "Function") -> str:
    return f"{function.name} ({function.origin})" if function.kind == "native" else function.name


def _text(rows: "list[ThreadLoad]", with_history: bool) -> str:
    from profctl.render.terminal.layout import duration

    layout = output.layout()
    header = [">TID", "*NAME", ">PID", "*PROCESS", "STATE", ">CPU%"]
    cells = [
        [
            *(str(thread.tid), thread.name, str(thread.pid), thread.process_type, thread.state),
            f"{percents[-1]:.1f}",
            layout.sparkline(percents) if with_history else duration(thread.cpu_ms),
        ]
        for thread, percents in rows
    ]
    return "\n".join(layout.table([*header, "RECENT" if with_history else ">TOTAL"], cells))
