"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from profctl.model.units import parse_seconds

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
        "--output", "-o", metavar="FILE", help="Where to save; gzipped if it ends in .gz."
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
