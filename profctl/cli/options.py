"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from profctl.errors import BadInput
from profctl.settings.units import parse_seconds


def _file_name(text: str) -> Path:
    if text == "-" or text.endswith(("/", os.sep)):
        raise BadInput(f"--output: '{text}' does not name a file.", "Give the name of a file.")
    return Path(text)


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]
Open = Annotated[bool, typer.Option("--open", help="Open the result in the Firefox Profiler.")]
Pid = Annotated[
    int | None,
    typer.Argument(
        metavar="[PID]",
        min=1,
        max=2**31 - 1,
        help="The process. Not needed with one Firefox running.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        parser=_file_name,
        help="Where to save; gzipped if it ends in .gz.",
    ),
]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="TIME",
        parser=lambda text: parse_seconds(str(text), "--timeout"),
        help="Give up a wait after this long without progress (seconds, or with a unit).",
    ),
]
Platform = Annotated[
    str | None,
    typer.Option(metavar="P", help="An architecture, an OS or both, such as android-arm64."),
]
Firefox = Annotated[
    str | None,
    typer.Option(metavar="VERSION|PATH", help="A version, or a binary whose own table is read."),
]
Duration = Annotated[
    float | None,
    typer.Option(
        metavar="TIME",
        parser=lambda text: parse_seconds(str(text), "--duration"),
        help="Stop and save after this long, such as 5s.",
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the settings and the plan, and change nothing.")
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Refuse to start if a setting cannot be honoured.")
]
Restart = Annotated[
    bool, typer.Option("--restart", help="Save a recording that is running, and start anew.")
]
Itt = Annotated[
    bool, typer.Option("--itt", help="Also send thread names and markers to VTune's collector.")
]
