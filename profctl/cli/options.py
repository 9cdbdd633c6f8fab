"""Options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from profctl.errors import BadInput
from profctl.settings.units import parse_seconds


def file_name(text: str) -> Path:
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
        parser=file_name,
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
Append = Annotated[
    bool, typer.Option("--append", help="With --runs, add to the runs that are in the folder.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the settings and the plan, and change nothing.")
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Refuse to start if a setting cannot be honoured.")
]
Sudo = Annotated[
    bool,
    typer.Option("--sudo", help="Give the sampler alone privilege, so that it gets all stacks."),
]
Restart = Annotated[
    bool, typer.Option("--restart", help="Save a recording that is running, and start anew.")
]
Itt = Annotated[
    bool, typer.Option("--itt", help="Also send thread names and markers to VTune's collector.")
]
Device = Annotated[
    str | None, typer.Option(metavar="SERIAL", help="Which Android device, if there are several.")
]
SymbolDirs = Annotated[
    list[Path] | None,
    typer.Option(
        "--symbol-dir",
        metavar="DIR",
        help="Also look for symbols and source maps here. Repeatable.",
    ),
]
SymbolServers = Annotated[
    list[str] | None,
    typer.Option(
        "--symbol-server",
        metavar="URL",
        help="A symbolication API or a Breakpad store. Repeatable. "
        "[default: $PROFCTL_SYMBOL_SERVERS, or Mozilla's]",
    ),
]
Debuginfod = Annotated[
    list[str] | None,
    typer.Option(
        metavar="URL", help="A debuginfod server. Repeatable. [default: $DEBUGINFOD_URLS]"
    ),
]
Scrub = Annotated[
    bool, typer.Option("--scrub", help="Save it without URLs, paths and other private text.")
]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST", help="When scrubbing, leave this site readable. Repeatable."),
]
NoSymbols = Annotated[
    bool, typer.Option("--no-symbols", help="Do not name addresses from local files.")
]
Markers = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="For VTune, only these markers and probes: parts of names."),
]


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of a dataclass parameter as an option of its own."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{key: values.pop(key) for key in group.__dataclass_fields__})
        command(**values)

    named = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    expanded.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in named}
    return expanded
