"""What a command line launches, as far as can be told without running it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from profctl.errors import BadInput
from profctl.firefox.install import Install, install_behind, script_text
from profctl.firefox.packages import Package

_FIREFOX_NAME = re.compile(r"firefox(?!.*\.py$)|mach$", re.IGNORECASE)
_APP_ID = re.compile(r"(?:app/)?((?:\w+\.){2,}firefox\w*)(/.*)?", re.IGNORECASE)  # as in Flatpak
_SNAP = re.compile(r"(?:/snap/bin/|\bsnap run )(firefox(?:_\w+)?)(?![\w.-])")
_ALL_ARGUMENTS = re.compile(r"\$\{?[@*]")  # "$@" and its kin
_SHELL = re.compile(r"(ba|da|k|z)?sh")


@dataclass(frozen=True)
class Program:
    path: str
    command: list[str]
    install: Install | None
    is_firefox: bool  # or may well launch one
    takes_flags: bool  # whether Firefox's flags, added at the end, reach Firefox
    package: Package | None = None

    def __str__(self) -> str:
        install = self.install
        if install:
            return f"{install.name} {install.version}"
        return self.package.name if self.package else Path(self.command[0]).name


def locate(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        cause = "is not executable" if os.path.isfile(name) and os.sep in name else "was not found"
        raise BadInput(f"The program '{name}' {cause}.", "Check its name, or give its full path.")
    return path


def identify(command: list[str], known_to_be_firefox: bool = False) -> Program:
    if not command:
        raise BadInput("There is no program to run.", "End the line with `-- firefox ARGS`.")
    path = locate(command[0])
    # Firefox may follow a prefix, such as `xvfb-run` or `env A=1`.
    programs = [Path(found) for word in command if (found := shutil.which(word))]
    install = next(filter(None, map(install_behind, programs)), None)
    is_named_firefox = any(_FIREFOX_NAME.match(each.name) for each in programs)
    code = _shell_code(Path(path), command)
    package = None if install else _package(command, programs)
    script_runs_firefox = "firefox" in code.lower()
    # After `sh -c CODE`, the first added argument would become $0, and be lost.
    script_passes_arguments = bool(_ALL_ARGUMENTS.search(code)) and command[1:2] != ["-c"]
    takes_flags = (
        known_to_be_firefox
        or bool(install or package)
        or (script_runs_firefox and script_passes_arguments)
    )
    is_firefox = takes_flags or is_named_firefox or script_runs_firefox
    return Program(path, list(command), install, is_firefox, takes_flags, package)


def _package(command: list[str], programs: list[Path]) -> Package | None:
    """Flatpak exports a script for each app, and Ubuntu's /usr/bin/firefox is one for its Snap."""
    home = Path(os.path.expanduser("~"))
    scripts = [_shell_code(each, command).split() for each in programs]
    for words in (command, *scripts):
        if app_id := _flatpak_app_id(words):
            return Package("Flatpak", app_id, home)
    for words in (command, list(map(str, programs)), *scripts):
        if match := _SNAP.search(" ".join(words)):
            return Package("Snap", match[1], home)
    return None


def _flatpak_app_id(command: list[str]) -> str:
    """As in `flatpak run org.mozilla.firefox`. Empty for any other command."""
    if "run" not in command[1:]:
        return ""
    for word in command[command.index("run") :]:
        match = _APP_ID.fullmatch(word)
        if match and not os.path.lexists(word):
            return match[1]
    return ""


def _shell_code(path: Path, command: list[str]) -> str:
    """What a shell would run, without comments. Other languages mention Firefox for any reason."""
    if _SHELL.fullmatch(path.name) and command[1:2] == ["-c"]:
        return "".join(command[2:3])
    first_line, _, rest = script_text(path).partition("\n")
    is_shell = any(_SHELL.fullmatch(Path(word).name) for word in first_line[2:].split())
    return rest if is_shell else ""
