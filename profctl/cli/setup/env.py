"""profctl env"""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.groups import FirefoxFlags
from profctl.errors import BadInput


# Each sets a variable in its shell, with the value as text whatever it holds.
def _posix(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def _fish(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"set -gx {name} '{escaped}';"


def _powershell(name: str, value: str) -> str:
    escaped = re.sub("['‘’‚‛]", r"\g<0>\g<0>", value)  # curly quotes end a string too
    return f"$env:{name} = '{escaped}'"


def _dotenv(name: str, value: str) -> str:
    if re.fullmatch(r"[\w.,:*+/-]*", value):
        return f"{name}={value}"
    # Readers agree on single quotes, but not on how to escape anything inside them.
    if re.search(r"['\\]|\$\{", value):
        raise BadInput(
            f"A dotenv file cannot hold {name}={value} safely.",
            "Leave out the quote, backslash or ${, or choose a shell.",
        )
    return f"{name}='{value}'"


SHELLS = {
    "bash": _posix,
    "zsh": _posix,
    "fish": _fish,
    "powershell": _powershell,
    "dotenv": _dotenv,
}


@options.expand_groups
def command(
    *,
    settings: FirefoxFlags,
    firefox: options.Firefox = None,
    platform: options.Platform = None,
    shell: Annotated[
        str | None, typer.Option(metavar="|".join(SHELLS), help="[default: the one you use]")
    ] = None,
    destination: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Have Firefox save here as it quits."),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Print the variables that make Firefox record its launch.

    For mach, geckodriver or CI. `profctl stop` saves such a recording.

    \b
    Examples:
      eval "$(profctl env --preset firefox-platform --firefox ./obj/dist/bin/firefox)"
      profctl env --threads GeckoMain -o startup.json --shell dotenv > .env
    """
    from profctl.recording.backends.startup import StartupBackend, variables
    from profctl.recording.plan import unregistered_wanted
    from profctl.settings.builds import named_build, unknown_build
    from profctl.settings.platforms import parse_platform
    from profctl.settings.resolve import resolve
    from profctl.settings.threads import UNREGISTERED_FEATURE
    from profctl.system.files import check_output

    remarks = output.ShownRemarks()
    assign = SHELLS.get((shell or _usual_shell()).lower())
    if assign is None:
        raise BadInput(f"--shell: '{shell}' is not a choice.", f"Choose from {', '.join(SHELLS)}.")
    where = None if platform is None else parse_platform(platform)
    build = unknown_build(where) if firefox is None else named_build(firefox, where, remarks)
    resolved = resolve(settings.layer(), build, remarks).settings
    values = variables(resolved, build)
    if destination:
        check_output(destination, force)
        if destination.suffix.lower() == ".gz":
            raise BadInput("Firefox writes that file as plain JSON.", "Leave out the .gz.")
        values["MOZ_PROFILER_SHUTDOWN"] = str(destination.absolute())
    for sentence in StartupBackend.limits(resolved, build):
        remarks.warn(sentence)
    if UNREGISTERED_FEATURE not in resolved.features and (unseen := unregistered_wanted(resolved)):
        remarks.warn(
            f"Firefox gives no track to {', '.join(unseen)}; `profctl run` does. "
            f"For their CPU time alone, add --features +{UNREGISTERED_FEATURE}."
        )
    if as_json:
        output.print_json({"variables": values} | remarks.as_json())
    else:
        print("\n".join(assign(name, value) for name, value in values.items()))


def _usual_shell() -> str:
    name = Path(os.environ.get("SHELL", "")).name
    if name in SHELLS:
        return name
    return "powershell" if sys.platform == "win32" else "bash"
