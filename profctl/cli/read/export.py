"""`profctl export`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options, output
from profctl.cli.read import analysis_options
from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings.units import format_bytes
from profctl.system.files import check_output
from profctl.text import did_you_mean

if TYPE_CHECKING:
    from profctl.profile.view import ProfileView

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
    from profctl.analysis.markers.probes import find_probes
    from profctl.formats import files
    from profctl.settings.probes import probe_table
    from profctl.transform.narrowing import narrow
    from profctl.workflows.vtune import csv_export

    chosen = format_name.strip().lower()
    if chosen not in FORMATS:
        raise BadInput(
            f"--format: there is no format '{format_name}'.",
            did_you_mean(chosen, FORMATS, f"Choose from {', '.join(FORMATS)}."),
        )
    remarks = output.ShownRemarks()
    if chosen == "vtune":
        if waits:
            raise BadInput("--waits is about samples, and VTune has its own.", "Leave it out.")
        is_named = destination is not None and not destination.is_dir()
        wanted = destination if destination and is_named else (destination or Path()) / file.name
        destination = csv_export.csv_path(wanted, hostname)
        if is_named and destination != wanted:
            remarks.note(f"VTune requires a name with the host in it, so it is {destination}.")
    elif markers is not None or hostname is not None:
        raise BadInput("--markers and --hostname are for --format vtune.", "Leave them out.")
    if destination is None and chosen == "pprof" and sys.stdout.isatty():
        raise BadInput("pprof's format is binary, and this is a terminal.", "Add -o FILE.")
    if destination is None and json:
        raise BadInput("--json describes the file that was written.", "Add -o FILE.")
    if destination:
        if destination.exists() and file.exists() and destination.samefile(file):
            raise BadInput(f"{destination} is the profile itself.", "Choose another name.")
        check_output(destination, force)

    with ExitStack() as stack:
        if scrub or keep:
            copy = Path(stack.enter_context(TemporaryDirectory()), "Scrubbed profile")
            file = _scrubbed(file, copy, scrub, keep, symbol_dirs, no_symbols, remarks)
            no_symbols = True  # naming it again would bring back the paths of source files
        if chosen == "vtune":
            whole = files.load(file, remarks)
            part = narrow(whole, threads, between, waits, remarks, during)
            pieces = csv_export.write(part, find_probes(whole, probe_table()), markers, remarks)
        else:
            part = analysis_options.load_named(
                file, remarks, symbol_dirs, no_symbols, threads, between, waits, during
            )
            pieces = _page(part, file.name) if chosen == "html" else files.encode(part, chosen)
    output.clear_progress()
    if destination is None:
        size = sum(map(sys.stdout.buffer.write, pieces))
        sys.stdout.buffer.flush()
    else:
        size = files.write_file(destination, pieces, force)
    if not size or (chosen in ("pprof", "speedscope") and not _has_time(part)):
        remarks.warn("The result is empty: no chosen thread ran. --waits adds where they waited.")
    if json:
        result = {"file": destination, "format": chosen, "bytes": size}
        output.print_json(result | remarks.as_json())
    elif destination:
        output.print_line(f"Saved {destination} ({format_bytes(destination.stat().st_size)}).")


def _scrubbed(
    file: Path,
    copy: Path,
    scrub: bool,
    keep: list[str] | None,
    symbol_dirs: list[Path] | None,
    no_symbols: bool,
    remarks: Remarks,
) -> Path:
    """It is named first, while its libraries still have their paths."""
    from profctl.recording.assembly import Saving

    saving = Saving().scrubbing(scrub, keep or ())
    named = analysis_options.load_named(file, remarks, symbol_dirs, no_symbols, None, None, True)
    for sentence in saving.save(named, copy, False, remarks):
        remarks.note(sentence)
    return copy


def _page(profile: "ProfileView", title: str) -> Iterator[bytes | memoryview]:
    from profctl.render.page.summary import page

    return iter([page(profile, title)])


def _has_time(profile: "ProfileView") -> bool:
    rows = (row for thread in profile.threads for row in profile.samples(thread))
    return any(state in profile.counted for _, _, _, state, _, _ in rows)
