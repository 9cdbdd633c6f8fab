"""profctl probes"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options, output
from profctl.cli.record import waterfall
from profctl.errors import BadInput

if TYPE_CHECKING:
    from profctl.settings.probes import Probe


def command(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A Gecko profile, or xperf's CSV dump.")
    ] = None,
    with_io: Annotated[
        bool | None,
        typer.Option("--io/--no-io", help="Show file I/O. [default: if the file has any]"),
    ] = None,
    pid: Annotated[
        int | None, typer.Option(metavar="N", help="Which Firefox, in a dump that has several.")
    ] = None,
    limit: waterfall.Limit = waterfall.DEFAULT_LIMIT,
    with_log: waterfall.Log = False,
    as_json: options.Json = False,
) -> None:
    """List the startup probes, or show when they fired in a file.

    \b
    Examples:
      profctl probes
      profctl probes profile.json.gz
      profctl probes launch.csv --no-io
    """
    from profctl.settings.probes import probe_table
    from profctl.workflows.startup.reading import read_timeline
    from profctl.workflows.startup.result import summarise

    probes = probe_table()
    if file is None:
        if with_io or pid is not None:
            raise BadInput("--io and --pid are about a file.", "Give a profile or a dump.")
        _list(probes, as_json)
        return
    remarks = output.ShownRemarks()
    timeline = read_timeline(file, probes, with_io is not False, pid, remarks)
    if not timeline.probes:
        remarks.warn("No probe fired. They need a recording of the launch: see `profctl startup`.")
    if with_io and not timeline.io:
        remarks.warn(f"{file} has no file I/O of Firefox's. `profctl startup --io` traces it.")
    waterfall.show(summarise(str(file), [timeline], probes), limit, with_log, remarks, as_json)


def _list(probes: "list[Probe]", as_json: bool) -> None:
    from profctl.settings.probes import providers

    if as_json:
        kinds = {kind: asdict(provider) for kind, provider in providers().items()}
        output.print_json({"providers": kinds, "probes": [asdict(probe) for probe in probes]})
        return
    rows = []
    for probe in probes:
        rule = f"marker {probe.marker}" if probe.marker else f"topic {probe.topic}"
        rows += [(probe.name, probe.description or probe.source), ("", rule)]
        rows.append(("", f"{probe.guid} {probe.provider}"))
    output.print_table(("Probe", "Meaning, match, GUID and provider"), rows, gap=1)
    output.print_line()
    for kind, provider in providers().items():
        output.print_line(f"{kind}: {provider.name}, {provider.guid}")
