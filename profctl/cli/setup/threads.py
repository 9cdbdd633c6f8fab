"""`profctl threads`."""

import contextlib
import json
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from profctl.cli import options, output
from profctl.errors import BadInput, ProfctlError
from profctl.settings.threads import ThreadFilter
from profctl.system.waiting import DEFAULT_TIMEOUT
from profctl.text import plural

if TYPE_CHECKING:
    from profctl.profile.stacks import Function
    from profctl.recording.current_stacks import CurrentStack
    from profctl.sampler.threads import OsThread

_FIRST_LOOK, _LATER_LOOKS = 0.25, 1.0  # seconds
_HISTORY = 12


class _Row(NamedTuple):
    thread: "OsThread"
    percents: Sequence[float]  # of one core, at each look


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

    patterns = () if threads is None else PARSERS["threads"](threads, "--threads")
    remarks = output.ShownRemarks()
    if stacks and watch:
        raise BadInput("--stacks looks once, and --watch again and again.", "Keep one of the two.")
    if sudo and not stacks:
        raise BadInput("Only stacks need --sudo.", "Add --stacks.")
    target = find_target(pid, remarks)
    pid, looks = target.pid, _looks(target.pid, patterns, remarks)
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(pid, looks, as_json, remarks)
            remarks.note(f"Process {pid} has ended.")
    elif (rows := next(looks, None)) is None:
        raise ProfctlError(f"Process {pid} has ended.", "`profctl ps` lists what runs.")
    elif stacks:
        from profctl.recording.current_stacks import current_stacks

        places = current_stacks(target, patterns, sudo, remarks, DEFAULT_TIMEOUT)
        _print_stacks(_result(pid, rows, remarks), places, as_json)
    elif as_json:
        output.print_json(_result(pid, rows, remarks))
    else:
        print(_text(rows, with_history=False), flush=True)


def _looks(
    pid: int, patterns: tuple[str, ...], remarks: output.ShownRemarks
) -> Iterator[list[_Row]]:
    """Until the process ends."""
    from profctl.recording.unmatched import remark_on_unmatched
    from profctl.sampler.threads import list_threads, recorded_with
    from profctl.settings.settings import Settings
    from profctl.system.process import OsProcess

    process = OsProcess.find(pid)
    then, threads = time.monotonic(), list_threads(pid, patterns)
    names = {(name, each.pid) for each in threads for name in (each.name, each.os_name)}
    remark_on_unmatched(
        Settings(features=frozenset(), threads=patterns), names, (), remarks, " now"
    )
    histories: dict[int, deque[float]] = {}
    pause = _FIRST_LOOK
    while True:
        before = {thread.tid: thread.cpu_ms for thread in threads}
        time.sleep(pause)
        now, threads = time.monotonic(), list_threads(pid, patterns)
        if process is None or not process.is_alive():
            return
        histories = {
            t.tid: histories.get(t.tid, deque([0.0] * _HISTORY, _HISTORY)) for t in threads
        }
        for thread in threads:
            used = max(0.0, thread.cpu_ms - before.get(thread.tid, 0.0))
            histories[thread.tid].append(min(100.0, used / (now - then) / 10))
        shown = recorded_with(threads, ThreadFilter(patterns)) if patterns else threads
        rows = [_Row(thread, histories[thread.tid]) for thread in shown]
        yield sorted(rows, key=lambda row: -round(row.percents[-1], 1))
        then, pause = now, _LATER_LOOKS


def _watch(
    pid: int, looks: Iterator[list[_Row]], as_json: bool, remarks: output.ShownRemarks
) -> None:
    from rich.live import Live
    from rich.text import Text

    console = output.console()
    if as_json or not console.is_terminal or console.is_dumb_terminal:
        for rows in looks:
            frame = json.dumps(_result(pid, rows, remarks)) if as_json else _text(rows, True) + "\n"
            print(frame, flush=True)
        return
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        for rows in looks:
            room = max(1, console.height - 3)
            footer = f"{min(room, len(rows))} of {plural(len(rows), 'thread')}. Ctrl-C quits."
            live.update(Text(f"{_text(rows[:room], True)}\n{footer}"), refresh=True)


def _result(pid: int, rows: list[_Row], remarks: output.ShownRemarks) -> dict[str, Any]:
    threads = [asdict(row.thread) | {"cpu_percent": round(row.percents[-1], 1)} for row in rows]
    return {"pid": pid, "threads": threads, **remarks.as_json()}


def _print_stacks(result: dict[str, Any], places: "dict[int, CurrentStack]", as_json: bool) -> None:
    """In text, threads that are at the same place share one stack."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for thread in result["threads"]:
        functions, waits_for = places.get(thread["tid"], ([], ""))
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


def _text(rows: list[_Row], with_history: bool) -> str:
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
