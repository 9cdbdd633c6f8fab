"""What a command line launches, as far as can be told without running it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from profctl.errors import BadInput
from profctl.host.install import Install, install_behind, script_text

_MENTIONS_FIREFOX = re.compile(r"firefox|^mach$", re.IGNORECASE)


@dataclass(frozen=True)
class Program:
    path: str
    command: list[str]
    install: Install | None
    is_firefox: bool  # or may well launch one
    takes_flags: bool  # whether Firefox's flags, added at the end, reach Firefox
    is_snap: bool

    def __str__(self) -> str:
        install = self.install
        return f"{install.name} {install.version}" if install else Path(self.command[0]).name


def locate(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        cause = "is not executable" if os.path.isfile(name) and os.sep in name else "was not found"
        raise BadInput(f"The program '{name}' {cause}.", "Give its full path, after `--`.")
    return path


def identify(command: list[str], known_to_be_firefox: bool = False) -> Program:
    if not command:
        raise BadInput("There is no program to run.", "End the line with `-- firefox ARGS`.")
    path = locate(command[0])
    # Firefox may follow a prefix, such as `xvfb-run` or `env A=1`.
    named = [Path(found) for word in command if (found := shutil.which(word))]
    install = next(filter(None, map(install_behind, named)), None)
    script = script_text(Path(path))
    is_snap = any("/snap/bin/" in text for text in (path, script)) and not install
    by_name = any(_MENTIONS_FIREFOX.search(each.name) for each in named)
    passes_on = bool(re.search(r"\$\{?[@*]", script) and _MENTIONS_FIREFOX.search(script))
    takes_flags = known_to_be_firefox or bool(install) or passes_on or (is_snap and by_name)
    is_firefox = takes_flags or by_name or bool(_MENTIONS_FIREFOX.search(script))
    return Program(path, list(command), install, is_firefox, takes_flags, is_snap)
