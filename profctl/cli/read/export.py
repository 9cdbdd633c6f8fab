"""`profctl export`."""

import sys
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.read import analysis_options
from profctl.errors import BadInput
from profctl.settings.units import format_bytes
from profctl.text import did_you_mean

FORMATS = ("collapsed", "html", "pprof", "speedscope", "trace-event", "vtune")


def command(
    file: analysis_options.ProfileFile,
    format_name: Annotated[
        str, typer.Option("--format", metavar="|".join(FORMATS), help="What to write.")
    ],
    destination: options.Output = None,
    force: options.Force = False,
    threads: analysis_options.Threads = None,
    between: analysis_options.Between = None,
    during: analysis_options.During = None,
    waits: analysis_options.Waits = False,
    markers: options.Markers = None,
    hostname: Annotated[
        str | None,
        typer.Option(metavar="HOST", help="For VTune, where it was recorded. [default: here]"),
    ] = None,
    symbol_dirs: options.SymbolDirs = None,
    no_symbols: options.NoSymbols = False,
    scrub: options.Scrub = False,
    keep: options.Keep = None,
    json: options.Json = False,
) -> None:
    """Convert a profile for another tool, or to a page.

    `html` is one page that needs no network, with the findings, a timeline and a flame graph.
    `collapsed` is folded stacks for flame graphs. `pprof` and `speedscope` are for those tools.
    `trace-event` is JSON for Perfetto, with markers. Without -o, these go to standard output.
    `vtune` is interval markers and probes as CSV, always in a file with the name that VTune
    requires; -o may be a folder. With --scrub, the other flags see the scrubbed names.

    \b
    Examples:
      profctl export profile.json.gz --format html -o profile.html
      profctl export profile.json.gz --format collapsed | flamegraph.pl > out.svg
      profctl export profile.json.gz --format trace-event -o trace.json
      profctl export profile.json.gz --format pprof -o profile.pb.gz
      profctl export profile.json.gz --format vtune --markers GC,Reflow
    """
    from profctl.formats.files import write_file
    from profctl.symbols.folders import checked_folders
    from profctl.workflows.export import Export, choose_destination, convert

    chosen = format_name.strip().lower()
    if chosen not in FORMATS:
        raise BadInput(
            f"--format: there is no format '{format_name}'.",
            did_you_mean(chosen, FORMATS, f"Choose from {', '.join(FORMATS)}."),
        )
    remarks = output.ShownRemarks()
    folders = checked_folders(symbol_dirs)
    export = Export(
        file,
        chosen,
        threads=threads,
        between=between,
        during=during,
        waits=waits,
        markers=markers,
        hostname=hostname,
        symbol_dirs=None if no_symbols else folders,
        scrub=scrub,
        keep=keep or (),
    )
    destination = choose_destination(export, destination, force, remarks)
    if destination is None and chosen == "pprof" and sys.stdout.isatty():
        raise BadInput("pprof's format is binary, and this is a terminal.", "Add -o FILE.")
    if destination is None and json:
        raise BadInput("--json describes the file that was written.", "Add -o FILE.")
    chunks = convert(export, remarks)
    output.clear_progress()
    if destination is None:
        output.print_bytes(chunks)
        return
    size = write_file(destination, chunks, force)
    result = {"file": destination, "format": chosen, "bytes": size} | remarks.as_json()
    line = f"Saved {destination} ({format_bytes(destination.stat().st_size)})."
    output.print_result(json, result, line)
