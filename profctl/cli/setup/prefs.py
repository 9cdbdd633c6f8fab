"""profctl setup"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.errors import BadInput, ProfctlError

_EXPOSURE = (
    "devtools.debugger.remote-enabled lets a command line make Firefox open a debugger server.",
    "devtools.chrome.enabled lets that debugger into the browser itself, not only into pages.",
    "devtools.debugger.prompt-connection=false stops Firefox asking before each connection.",
    "Together, any program that runs as you can take full control of this Firefox, with its",
    "cookies and passwords. profctl's own socket is in a folder that only you can enter;",
    "on Windows it is a loopback port, which other users of the machine can reach.",
)


def command(
    which: Annotated[
        str | None,
        typer.Argument(metavar="[PID|PROFILE]", help="A running Firefox, a folder or a name."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Put back what was there.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: options.Json = False,
) -> None:
    """Allow the DevTools backend in a Firefox profile.

    Sets three prefs. While the profile is in use, it gives the about:config steps instead.

    \b
    Examples:
      profctl setup
      profctl setup default-release --yes
      profctl setup ~/profiles/perf --undo
    """
    from profctl.firefox import pref_setup
    from profctl.firefox.prefs import DEVTOOLS_PREFS, unset_devtools_prefs
    from profctl.system.owner import owner_of
    from profctl.workflows.firefox_profile import find_profile

    folder = find_profile(which, output.ShownRemarks())
    in_use = pref_setup.is_in_use(folder)
    unset = unset_devtools_prefs(folder, owner_of(folder), running=in_use)
    steps: dict[str, str | None] = {name: json.dumps(DEVTOOLS_PREFS[name]) for name in unset}
    if undo:
        steps = pref_setup.values_before(folder)
        if not steps and (still_set := [name for name in DEVTOOLS_PREFS if name not in unset]):
            output.remark(f"note: profctl did not set {', '.join(still_set)}; see about:config.")
            steps = dict.fromkeys(still_set if in_use else ())
    elif unset:
        for line in _EXPOSURE:
            output.remark(line)
    changed = False
    if steps and not in_use:
        try:
            if undo:
                changed = pref_setup.undo(folder)
            else:
                _confirm(folder, yes)
                pref_setup.enable(folder)
                changed = True
        except pref_setup.InUse:
            in_use = True
    wording = [f"Reset {k}." if v is None else f"Set {k} to {v}." for k, v in steps.items()]
    by_hand = wording if in_use else []
    if by_hand:
        lines = ["Open about:config, and do this. No restart is needed."]
        lines += [f"  {step}" for step in by_hand]
    elif undo:
        lines = [f"Restored {folder}." if changed else f"Nothing to undo in {folder}."]
    else:
        lines = [f"Set up {folder}." if changed else f"{folder} is already set up."]
    result = {"profile": folder, "changed": changed, "in_use": in_use, "steps": by_hand}
    output.print_result(as_json, result, *lines)
    if by_hand:
        raise ProfctlError(
            f"Firefox is using {folder} and would overwrite a change, so nothing was written.",
            "Take the about:config steps"
            + ("." if undo else ", or quit Firefox and run this again."),
        )


def _confirm(folder: Path, yes: bool) -> None:
    if yes:
        return
    output.remark(f"Set them in {folder}? `profctl setup --undo` puts them back. [y/N]")
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        raise BadInput("There is no one to ask, so nothing was changed.", "Add --yes.")
    if answer.strip().lower() not in ("y", "yes"):
        raise ProfctlError("Nothing was changed.", "Signals still work without these prefs.")
