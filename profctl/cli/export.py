"""`profctl export`."""

import importlib
import sys
from typing import Annotated

import typer

from profctl.cli import analysis_options, options, output
from profctl.errors import BadInput
from profctl.host.files import check_output
from profctl.model.units import format_bytes
from profctl.text import did_you_mean

# Each format's module in profctl.export has `render(Request) -> Iterator[str]`.
FORMATS = {
    "collapsed": "collapsed",
    "trace-event": "trace_event",
}


def command(
    file: analysis_options.ProfileFile,
    format_name: Annotated[
        str, typer.Option("--format", metavar="|".join(FORMATS), help="What to write.")
    ],
    destination: options.Output = None,
    force: options.Force = False,
    threads: analysis_options.Threads = None,
    between: analysis_options.Between = None,
    waits: analysis_options.Waits = False,
    symbol_dirs: analysis_options.SymbolDirs = None,
    no_symbols: analysis_options.NoSymbols = False,
    json: options.Json = False,
) -> None:
    """Convert a profile for another tool.

    `collapsed` is folded stacks for flame graphs. `trace-event` is JSON for Perfetto, with
    markers. Without -o, it goes to standard output.

    \b
    Examples:
      profctl export profile.json.gz --format collapsed | flamegraph.pl > out.svg
      profctl export profile.json.gz --format trace-event -o trace.json
    """
    from profctl.export.request import Request
    from profctl.profile import files, window
    from profctl.profile.track import choose_threads

    chosen = format_name.strip().lower()
    if chosen not in FORMATS:
        raise BadInput(
            f"--format: there is no format '{format_name}'.",
            did_you_mean(chosen, FORMATS, f"Choose from {', '.join(FORMATS)}."),
        )
    if destination is None and json:
        raise BadInput("--json describes the file that was written.", "Add -o FILE.")
    if destination:
        if destination.exists() and file.exists() and destination.samefile(file):
            raise BadInput(f"{destination} is the profile itself.", "Choose another name.")
        check_output(destination, force)

    remarks = output.ShownRemarks()
    profile = analysis_options.load_named(file, remarks, symbol_dirs, no_symbols)
    request = Request(
        profile, choose_threads(profile, threads, remarks), window.select(profile, between), waits
    )
    render = importlib.import_module(f"profctl.export.{FORMATS[chosen]}").render
    pieces = map(str.encode, render(request))

    output.clear_progress()
    if destination is None:
        size = sum(map(sys.stdout.buffer.write, pieces))
        sys.stdout.buffer.flush()
    else:
        size = files.write(destination, pieces, force)
    if not size:
        remarks.warn("The result is empty: no chosen thread ran. --waits adds where they waited.")
    if json:
        result = {"file": destination, "format": chosen, "bytes": size}
        output.print_json(result | remarks.as_json())
    elif destination:
        output.print_line(f"Saved {destination} ({format_bytes(destination.stat().st_size)}).")
