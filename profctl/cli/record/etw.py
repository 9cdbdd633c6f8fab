"""profctl etw"""

import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.record import interruption
from profctl.system.waiting import DEFAULT_TIMEOUT

app = typer.Typer(
    help="""Trace Firefox's probes and file I/O on Windows.

    \b
    Examples:
      profctl etw start
      profctl env --features nostacksampling --shell powershell | Invoke-Expression
      firefox
      profctl etw stop -o launch.etl
      profctl probes launch.csv
    """
)

Keywords = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="The kinds of marker, such as Generic,Text. [default: all]"),
]
Program = Annotated[
    str | None, typer.Option("--xperf", metavar="PATH", help="Where xperf is, if not on PATH.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print xperf's commands, and run none.")]


@app.command()
def manifest(
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the two files.")
    ] = Path(),
    keywords: Keywords = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Write the probes as a MOF, and as a profile for WPR.

    \b
    Examples:
      profctl etw manifest
      profctl etw manifest -o tracing --keywords Generic,UserMarkers
    """
    from profctl.workflows.etw import manifests

    paths = manifests.write(folder, keywords, force)
    output.print_result(
        as_json,
        paths,
        f"Saved {paths['mof']}. As administrator, register it with mofcomp.",
        f"Saved {paths['wprp']}. Record with it through `wpr -start`.",
    )


@app.command()
def start(
    keywords: Keywords = None,
    program: Program = None,
    dry_run: DryRun = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Begin a trace. It needs administrator rights.

    \b
    Examples:
      profctl etw start
      profctl etw start --keywords Generic --dry-run
    """
    from profctl.workflows.etw.manifests import PROFILER_ON, keyword_mask
    from profctl.workflows.etw.xperf import Xperf

    mask, remarks = keyword_mask(keywords), output.ShownRemarks()
    xperf = Xperf(program, remarks, timeout)
    if dry_run:
        _print_commands(xperf.program, xperf.start_commands(mask).values(), as_json)
        return
    with interruption.deferred() as interrupted:
        xperf.start(mask, interrupted)
    output.print_result(
        as_json,
        {"tracing": True} | remarks.as_json(),
        f"Tracing. Some probes need Firefox's profiler on, so run `{PROFILER_ON}`.",
        "Then launch Firefox from this terminal, quit it, and run `profctl etw stop`.",
    )


@app.command()
def stop(
    trace: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.etl", help="Its dump goes in FILE.csv."),
    ] = None,
    force: options.Force = False,
    program: Program = None,
    dry_run: DryRun = False,
    timeout: options.Timeout = 300,
    as_json: options.Json = False,
) -> None:
    """End the trace, merge its two parts, and dump it as CSV.

    \b
    Examples:
      profctl etw stop -o launch.etl
      profctl etw stop --dry-run
    """
    from profctl.workflows.etw.xperf import Xperf, dump_of

    remarks = output.ShownRemarks()
    trace = trace or Path(time.strftime("trace-%Y%m%d-%H%M%S.etl"))
    xperf = Xperf(program, remarks, timeout)
    if dry_run:
        _print_commands(xperf.program, xperf.stop_commands(trace), as_json)
        return
    with interruption.deferred():
        xperf.stop(trace, force)
    line = f"Saved {trace} and {dump_of(trace)}, which `profctl probes` reads."
    output.print_result(as_json, {"trace": trace, "dump": dump_of(trace)} | remarks.as_json(), line)


def _print_commands(program: str, commands: Iterable[list[str]], as_json: bool) -> None:
    whole = [[program, *arguments] for arguments in commands]
    output.print_result(as_json, {"commands": whole}, *map(subprocess.list2cmdline, whole))
