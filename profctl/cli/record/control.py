"""The commands for a recording that is running: stop, status, pause, resume, capture and mark."""

from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import AndroidFlags, SaveFlags, TargetFlags
from profctl.cli.record import results
from profctl.errors import BadInput
from profctl.settings.units import parse_bytes

_CONDITIONS = {
    "recording": "recording",
    "paused": "paused",
    "ended": "ended; `profctl stop` saves it",
    "starting": "starting, or cut short while starting",
    "stopping": "being saved, or not saved yet; `profctl stop` finishes that",
    "damaged": "its state is damaged; `profctl stop` saves what there is",
}


@options.expand_groups
def stop(*, save: SaveFlags, which: TargetFlags, as_json: options.Json = False) -> None:
    """Stop recording, and save the profile.

    It also saves a recording that something else began. After a failure it can be run again.

    \b
    Examples:
      profctl stop
      profctl stop 4242 -o slow-tab.json.gz --open
    """
    from profctl.recording.stop import stop as stop_recording

    remarks = output.ShownRemarks()
    saved = stop_recording(which.wanted(), save.saving(remarks), remarks, which.timeout)
    results.print_saved(saved, save, remarks, as_json)


@options.expand_groups
def capture(
    *,
    save: SaveFlags,
    which: TargetFlags,
    max_leak: Annotated[
        str,
        typer.Option(metavar="SIZE", help="Refuse once saves have cost Firefox this much memory."),
    ] = "1GiB",
    as_json: options.Json = False,
) -> None:
    """Save what is recorded so far, and keep recording.

    \b
    Examples:
      profctl capture -o just-now.json.gz
    """
    from profctl.recording import control

    remarks = output.ShownRemarks()
    limit = parse_bytes(max_leak, "--max-leak")
    saved = control.capture(which.wanted(), save.saving(remarks), remarks, which.timeout, limit)
    results.print_saved(saved, save, remarks, as_json)


@options.expand_groups
def status(*, which: TargetFlags, as_json: options.Json = False) -> None:
    """Show what is being recorded, and how.

    \b
    Examples:
      profctl status
      profctl status 4242 --json
    """
    from profctl.recording.status import statuses

    remarks = output.ShownRemarks()
    wanted = which.wanted()
    found = statuses(wanted, remarks, which.timeout)
    if as_json:
        output.print_json({"recordings": found} | remarks.as_json())
        return
    if not found:
        output.print_line(
            f"{wanted} is not being recorded." if wanted else "Nothing is being recorded."
        )
    for each in found:
        since = f"for {each['seconds']:.0f} s" if each["seconds"] is not None else "not by profctl"
        backends = results.backends_text(each["backends"], each["sampler"])
        output.print_line(f"{each['target']}: {_CONDITIONS[each['state']]} ({since}; {backends})")
        results.print_settings(each)
        for name, active in each["active"].items():
            if active is False and each["state"] in ("recording", "paused"):
                remarks.warn(f"The {name} backend is no longer recording.")


@options.expand_groups
def pause(*, which: TargetFlags, as_json: options.Json = False) -> None:
    """Pause Firefox's profiler and the sampler.

    \b
    Examples:
      profctl pause
    """
    _set_paused(which, True, as_json)


@options.expand_groups
def resume(*, which: TargetFlags, as_json: options.Json = False) -> None:
    """Go on with a paused recording.

    \b
    Examples:
      profctl resume
    """
    _set_paused(which, False, as_json)


def _set_paused(which: TargetFlags, paused: bool, as_json: bool) -> None:
    from profctl.recording import control

    remarks = output.ShownRemarks()
    state = control.set_paused(which.wanted(), paused, remarks, which.timeout)
    results.print_step("Paused" if paused else "Resumed", state, remarks, as_json)


@options.expand_groups
def mark(
    *,
    words: Annotated[
        list[str],
        typer.Argument(metavar="[PID] TEXT", help="The PID is not needed with one recording."),
    ],
    android: AndroidFlags,
    as_json: options.Json = False,
) -> None:
    """Put a marker on the timeline, now.

    \b
    Examples:
      profctl mark "clicked login"
      profctl mark 4242 "page loaded"
    """
    from profctl.recording import control

    remarks = output.ShownRemarks()
    pid, text = _pid_and_text(words)
    state = control.mark(android.app(pid) or pid, text, remarks, android.timeout)
    results.print_step("Marked", state, remarks, as_json, text=text)


def _pid_and_text(words: list[str]) -> tuple[int | None, str]:
    if len(words) == 1:
        return None, words[0]
    if len(words) == 2:
        first, second = words
        for pid, text in ((first, second), (second, first)):
            if pid.isascii() and pid.isdigit() and len(pid) < 10:
                return int(pid), text
    raise BadInput("The mark is more than one word.", "Put quotes around it.")
