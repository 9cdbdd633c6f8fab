"""profctl run"""

import json
import signal
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import AndroidFlags, LaunchFlags, SaveFlags
from profctl.cli.record import interruption, results, series
from profctl.cli.record.start import record_until_told
from profctl.errors import BadInput
from profctl.system import caller

CONTEXT_SETTINGS = {"allow_interspersed_args": False}

Command = Annotated[
    list[str] | None, typer.Argument(metavar="-- PROGRAM [ARGS]", help="Firefox, or any program.")
]
Prefs = Annotated[
    list[str] | None,
    typer.Option("--pref", metavar="NAME=VALUE", help="Set in the throwaway profile. Repeatable."),
]
WrappedFirefox = Annotated[
    str | None, typer.Option(metavar="VERSION|PATH", help="The build behind a wrapper script.")
]
SharedDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder that Firefox's sandbox may write to.")
]
Warmup = Annotated[
    int | None,
    typer.Option(
        min=0, max=100, metavar="N", help="Runs to discard first. [default: 1; 0 for a single run]"
    ),
]
FreshProfile = Annotated[
    bool, typer.Option("--fresh-profile", help="Use a throwaway profile, and close it after.")
]


@dataclass
class _RunOutputFlags(SaveFlags):
    """-o stays text until it is known whether it names a file."""

    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to save; gzipped if it ends in .gz. With --runs, a folder.",
        ),
    ] = None  # type: ignore[assignment]


@options.expand_groups
def command(
    *,
    program: Command = None,
    duration: options.Duration = None,
    runs: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="N", help="Record it this often, for `compare`."),
    ] = None,
    warmup: Warmup = None,
    append: options.Append = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Wait for the program, and exit with its status.")
    ] = False,
    fresh_profile: FreshProfile = False,
    prefs: Prefs = None,
    firefox: WrappedFirefox = None,
    shared_dir: SharedDir = None,
    settings: LaunchFlags,
    where: _RunOutputFlags,
    itt: options.Itt = False,
    dry_run: options.DryRun = False,
    strict: options.Strict = False,
    android: AndroidFlags,
    as_json: options.Json = False,
) -> None:
    """Launch a program, and record it from its first instruction.

    The profile is saved when the program quits, on Ctrl-C, or after the duration. With
    --fresh-profile, a page can end its run with window.close().

    \b
    Examples:
      profctl run --preset glean --fresh-profile --duration 10s -- firefox
      profctl run --threads GeckoMain,glean.init -o launch.json.gz -- firefox -P work
      profctl run --exit-code -- python app.py
      profctl run --runs 10 -o before -- python app.py
      profctl run --android org.mozilla.firefox --preset glean --duration 10s
    """
    from profctl.recording import launch
    from profctl.recording.launch_plan import LaunchOptions
    from profctl.recording.symbolication import symbolicate

    remarks, timeout = output.ShownRemarks(), android.timeout
    save: SaveFlags = where
    named = where.output
    save.output = None if runs or named is None else options.file_name(named)
    saving = save.saving(remarks)
    if runs and (itt or save.open_viewer or android.android):
        raise BadInput("--runs goes with none of --android, --itt and --open.", "Leave those out.")
    if exit_code and android.android:
        raise BadInput("An Android app has no exit status.", "Leave out --exit-code.")
    if append and not runs:
        raise BadInput("--append adds to a folder of runs.", "Add --runs N.")
    if warmup is not None and not runs:
        raise BadInput("--warmup comes before a series of runs.", "Add --runs N.")
    if not runs:
        saving.check()
    itt_variables = results.check_itt(itt)
    how = LaunchOptions(
        duration,
        fresh_profile,
        prefs=parse_prefs(prefs),
        firefox=firefox,
        shared_dir=shared_dir,
        stdout_is_taken=as_json,
        hidden_from_firefox=itt_variables,
    )
    if app := android.app():
        from profctl.recording.backends.states import AppLaunch
        from profctl.recording.start import prepare, start

        if fresh_profile or prefs or firefox or shared_dir or itt or len(program or ()) > 1:
            raise BadInput(
                "With --android, only a URL can follow `--`, and the app keeps its own profile.",
                "Leave out --fresh-profile, --pref, --firefox, --shared-dir, --itt and the rest.",
            )
        anew = AppLaunch(program[0] if program else None)
        if dry_run:
            plan = prepare(app, settings.layer(), remarks, timeout, anew)
            results.print_plan(plan, None, strict, remarks, as_json)
            return
        begin = partial(start, app, settings.layer(), remarks, timeout, strict, launch=anew)
        saved = record_until_told(app, begin, duration, saving, remarks, timeout)
        results.print_saved(saved, save, remarks, as_json, pid=None, exit_code=None)
        return
    if dry_run:
        planned = launch.dry_run(program or [], settings.layer(), how, remarks)
        results.print_plan(
            planned.plan, None, strict, remarks, as_json, variables=planned.variables
        )
        return
    if runs:
        from profctl.workflows.series import Series, SeriesRecorder

        recorder = SeriesRecorder(settings.layer(), how, saving, remarks, timeout, strict, warmup)
        made = Series(program or [], series.folder(named, "runs"))
        was_interrupted = series.record(recorder, [made], runs, append)
        series.show(made, remarks, as_json)
        if exit_code and made.failures:
            raise typer.Exit(made.failures[0].status)
        if exit_code and was_interrupted:
            raise typer.Exit(launch.shell_status(-signal.SIGINT))
        return
    with interruption.deferred() as interrupted:
        launched = launch.launch(program or [], settings.layer(), how, remarks, timeout, strict)
        if not launched.program.is_firefox:  # which may have to be launched again
            caller.release_pipes(keep_stdout=as_json)
        results.announce_recording(launched.planned.plan, duration)
        launched.wait(duration, interrupted)
        saved = launched.finish(replace(saving, servers=None), interrupted())
        status = launched.exit_status(interrupted) if exit_code else 0
    saved = symbolicate(saved, saving, remarks)  # Ctrl-C may end this at once
    results.send_itt(itt, saved, remarks)
    pid = launched.recording.state.target.pid
    more = {"pid": pid, "exit_code": launched.child.poll()}
    # stdout is the program's, so the summary goes to stderr, as that of `time` does.
    if as_json:
        results.print_saved(saved, save, remarks, as_json, **more)
    else:  # and if nobody reads it, the profile and the status are good all the same
        with suppress(BrokenPipeError), redirect_stdout(sys.stderr):
            results.print_saved(saved, save, remarks, as_json, **more)
    if status:
        raise typer.Exit(status)


def parse_prefs(assignments: list[str] | None) -> dict[str, bool | int | str]:
    """true, false and whole numbers are what they look like; the rest is text."""
    prefs: dict[str, bool | int | str] = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals or not name.strip():
            raise BadInput(f"--pref: '{assignment}' is not NAME=VALUE.", "Add the value.")
        try:
            value = json.loads(text.lower() if text.lower() in ("true", "false") else text)
        except ValueError:
            value = text
        prefs[name.strip()] = value if isinstance(value, bool | int | str) else text
    return prefs
