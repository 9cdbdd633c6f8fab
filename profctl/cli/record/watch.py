"""`profctl watch`."""

import json
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import ContentFlags, SettingFlags
from profctl.cli.record import interruption, results
from profctl.errors import BadInput, ProfctlError
from profctl.settings.units import format_bytes, parse_bytes, parse_seconds
from profctl.system.files import check_output, make_output_folder
from profctl.system.waiting import DEFAULT_TIMEOUT
from profctl.text import plural

if TYPE_CHECKING:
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
    from profctl.recording import start as starting
    from profctl.recording.endings import how
    from profctl.recording.targets import find_target
    from profctl.sampler.triggers import parse_triggers
    from profctl.workflows.watch import setup
    from profctl.workflows.watch.schedule import Schedule
    from profctl.workflows.watch.watcher import Watcher

    remarks, triggers = output.ShownRemarks(), parse_triggers(on or ())
    sides = _nanoseconds(before, "--before"), _nanoseconds(after, "--after")
    times = *sides, _nanoseconds(cooldown, "--cooldown", float("inf"))
    saving, hook = content.saving(remarks), _Hook(program, remarks)
    saving.check_symbol_dirs()
    room = _Room(folder, parse_bytes(max_size, "--max-size"))
    most_leaked = parse_bytes(max_leak, "--max-leak")
    target = find_target(pid, remarks)
    flags = setup.settings_for(target, settings.layer(), remarks, timeout)
    if dry_run:
        plan = starting.prepare(target, flags, remarks, timeout, all_day=True)
        results.print_plan(plan, target.pid, strict, remarks, as_json)
        return
    room.make()
    count = 0
    with interruption.deferred() as interrupted:
        started = starting.start(
            target, flags, remarks, timeout, strict, restart and saving, all_day=True
        )
        schedule = Schedule(*times, began=time.monotonic_ns())
        watcher = Watcher(
            started.claim, target.pid, triggers, schedule, folder, saving, remarks, timeout
        )
        deadline = time.monotonic() + (duration or float("inf"))

        def is_over() -> bool:
            hook.reap()
            return interrupted() or time.monotonic() >= deadline or watcher.leaked > most_leaked

        if not (plan := started.plan).engine:
            watcher.end()
            setup.require_sampler(plan)
        if blind_spot := setup.blind_spot(plan, triggers):
            remarks.warn(blind_spot)
        backends = results.backends_text(plan.backends, plan.engine)
        wanted = ", ".join(each.text for each in triggers)
        ready = f"Watching {plan.facts.label} for {wanted}, with {backends}. Ctrl-C ends."
        with watcher, closing(watcher.captures(lambda: output.remark(ready), is_over)) as captures:
            for count, capture in enumerate(captures, 1):
                _print(capture, remarks, as_json)
                is_last = count == most or not room.fits_another(capture.path, remarks)
                hook.run(capture.path)
                if is_last:
                    break
    if not target.is_alive():
        remarks.note(f"{plan.facts.label} {how(watcher.exit_status)}.")
    elif watcher.leaked > most_leaked:
        remarks.warn(
            f"Watching has ended: Firefox keeps memory from each save, and is past --max-leak, "
            f"{format_bytes(most_leaked)}. Restart Firefox to free it."
        )
    skipped = f" {plural(schedule.skipped, 'event')} fell in a cooldown." * bool(schedule.skipped)
    output.remark(f"Saved {plural(count, 'capture')} in {folder}.{skipped}")
    hook.reap(wait=True)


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


class _Room:
    """No capture is ever deleted, so watching ends when the next one may not fit."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size, self._largest = folder, size, 0
        if folder.exists() and not folder.is_dir():
            raise BadInput(f"{folder} is not a folder.", "Give the name of a folder.")
        if self._used() >= size:
            cause = f"{folder} already holds {format_bytes(self._used())}."
            raise BadInput(cause, "Choose another folder, or a larger --max-size.")

    def _used(self) -> int:
        return sum(each.lstat().st_size for each in self._folder.glob("*.json.gz"))

    def make(self) -> None:
        make_output_folder(self._folder, mode=0o700)
        check_output(self._folder / "capture", force=True)

    def fits_another(self, newest: Path, remarks: output.ShownRemarks) -> bool:
        self._largest = max(self._largest, newest.stat().st_size)
        if not (fits := self._used() + self._largest <= self._size):
            remarks.note(f"Another capture may not fit in --max-size, {format_bytes(self._size)}.")
        return fits


class _Hook:
    """The user's program. Watching does not wait for it."""

    def __init__(self, command: str | None, remarks: output.ShownRemarks) -> None:
        self._remarks, self._running = remarks, list[subprocess.Popen[bytes]]()
        try:
            self._words = (
                [command] if command and shutil.which(command) else shlex.split(command or "")
            )
        except ValueError as error:
            raise BadInput(f"--exec: {error}.", "Quote it as for a shell.") from None
        if command is not None and not (self._words and shutil.which(self._words[0])):
            raise BadInput(f"--exec: '{command}' names no program.", "Check its name and path.")

    def run(self, path: Path) -> None:
        if self._words:
            try:
                words = [*self._words, str(path.absolute())]
                self._running.append(subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=2))
            except OSError as error:
                self._remarks.warn(f"--exec: {self._words[0]} did not start: {error.strerror}.")

    def reap(self, wait: bool = False) -> None:
        for child in self._running:
            if status := child.wait() if wait else child.poll():
                self._remarks.warn(f"--exec: {self._words[0]} failed with status {status}.")
        self._running = [each for each in self._running if each.returncode is None]
