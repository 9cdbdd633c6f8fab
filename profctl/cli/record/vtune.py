"""profctl vtune"""

import os
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import SettingFlags
from profctl.errors import BadInput
from profctl.system.waiting import DEFAULT_TIMEOUT

app = typer.Typer(
    help="""Put Firefox's markers on Intel VTune's timeline.

    \b
    Examples:
      vtune -collect hotspots -custom-collector="profctl vtune collector" \\
        -target-pid 1234 -duration 10
    """
)

_STEPS = ("start", "stop", "pause", "resume")


@app.command()
@options.expand_groups
def collector(
    *,
    pid: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The Firefox. [default: VTune's, or the only one]"),
    ] = None,
    markers: options.Markers = None,
    settings: SettingFlags,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Be VTune's custom collector.

    VTune runs this at the start and the end of its collection, and imports the CSV. Here
    `--sampler` is off by default.

    \b
    Examples:
      vtune -collect hotspots -target-pid 1234 -duration 10 \\
        -custom-collector="profctl vtune collector --markers GC,Reflow"
    """
    from profctl.workflows.vtune.collector import Collection

    step = os.environ.get("AMPLXE_COLLECT_CMD", "").strip().lower()
    if step not in _STEPS:
        raise BadInput(
            f"AMPLXE_COLLECT_CMD is '{step}', not one of {', '.join(_STEPS)}."
            if step
            else "VTune runs this command, and sets AMPLXE_COLLECT_CMD for it.",
            'Give vtune the option -custom-collector="profctl vtune collector".',
        )
    remarks = output.ShownRemarks()
    collection = Collection(os.environ, remarks, timeout)
    csv = profile = None
    if step == "start":
        collection.start(pid, settings.layer())
    elif step == "stop":
        csv, profile = collection.stop(markers)
    else:
        collection.set_paused(step == "pause")
    if as_json:
        output.print_json({"command": step, "file": csv, "profile": profile} | remarks.as_json())
    elif csv:
        output.print_line(f"Saved {csv} and {profile}.")
