"""profctl startup"""

from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.record import interruption, run, waterfall
from profctl.errors import BadInput, ProfctlError
from profctl.settings.units import parse_seconds
from profctl.system.files import check_output
from profctl.system.waiting import DEFAULT_TIMEOUT

CONTEXT_SETTINGS = run.CONTEXT_SETTINGS
_DEFAULT_THRESHOLD = "5%"


def command(
    program: run.Command = None,
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, metavar="N", help="Launch this often. [default: 1, or the baseline's]"
        ),
    ] = None,
    with_io: Annotated[bool, typer.Option("--io", help="Add file I/O; slows the launch.")] = False,
    profile: Annotated[
        str | None,
        typer.Option(metavar="DIR|NAME", help="Launch with a throwaway copy of this profile."),
    ] = None,
    prefs: run.Prefs = None,
    linger: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Let Firefox run this long after its launch has ended."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare with a saved --json; exit 1 if slower."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="N%|TIME", help=f"A smaller change passes. [default: {_DEFAULT_THRESHOLD}]"
        ),
    ] = None,
    firefox: run.WrappedFirefox = None,
    destination: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Keep the last run's Gecko profile."),
    ] = None,
    force: options.Force = False,
    scrub: options.Scrub = False,
    keep: options.Keep = None,
    limit: waterfall.Limit = waterfall.DEFAULT_LIMIT,
    with_log: waterfall.Log = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Time Firefox's launch and shutdown, probe by probe.

    Each run has a throwaway profile. The first of several is shown apart, as the cold one.

    \b
    Examples:
      profctl startup --io -- firefox --headless
      profctl startup --runs 6 --json -- firefox > before.json
      profctl startup --baseline before.json --threshold 5% -- ./new/firefox
    """
    from profctl.analysis.comparison.verdicts import Threshold
    from profctl.recording.assembly import Saving
    from profctl.settings.probes import probe_table
    from profctl.workflows.startup.baseline import compare, load_baseline, lost_probes
    from profctl.workflows.startup.measure import Experiment, find_template, measure

    remarks = output.ShownRemarks()
    probes, saving = probe_table(), Saving().scrubbing(scrub, keep or ())
    if threshold is not None and baseline is None:
        raise BadInput("--threshold has nothing to compare with.", "Add --baseline FILE.")
    if with_log and not with_io:
        raise BadInput("--log lists file I/O, which is not traced.", "Add --io.")
    allowed = Threshold.parse(_DEFAULT_THRESHOLD if threshold is None else threshold)
    saved = load_baseline(baseline, with_io) if baseline else None
    if destination:
        check_output(destination, force)
    experiment = Experiment(
        program or [],
        runs or (saved.runs if saved else 1),
        with_io,
        None if profile is None else find_template(profile, remarks),
        run.parse_prefs(prefs),
        firefox,
        0.0 if linger is None else parse_seconds(linger, "--linger"),
        timeout,
        stdout_is_taken=as_json,
    )
    with interruption.deferred() as interrupted:
        result, last_profile = measure(experiment, probes, remarks, interrupted)
    changes = None
    try:
        changes = compare(saved, result, allowed, remarks) if saved else None
        if destination:
            for sentence in saving.save(last_profile, destination, force, remarks):
                remarks.note(sentence)
            remarks.note(f"The Gecko profile is saved as {destination}.")
    finally:  # the launches took long, so they are shown whatever failed
        waterfall.show(result, limit, with_log, remarks, as_json, comparison=changes)
    if slower := [change for change in changes or () if change.verdict == "slower"]:
        listed = ", ".join(f"{change.name} (+{change.change_ms:,.0f} ms)" for change in slower)
        raise ProfctlError(
            f"Slower than {baseline}, beyond the noise and the threshold: {listed}.",
            "`profctl run --preset startup` shows where the time goes.",
        )
    if saved and (lost := lost_probes(saved, result)):
        raise ProfctlError(
            f"These probes fired in every run of {baseline}, but not now: {', '.join(lost)}.",
            "Launch as the baseline did. For a probe that fires late, add --linger.",
        )
