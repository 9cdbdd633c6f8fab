"""A Firefox on disk: proving that it is one, and finding it behind wrapper scripts."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from profctl.system.owner import Owner, read_small_file

_LIBRARIES = ("libxul.so", "XUL", "xul.dll")
_NATIVE_MAGIC = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_SCRIPT_DEPTH = 3


@dataclass(frozen=True)
class Install:
    binary: Path
    name: str
    version: str
    build_id: str


def ini_value(text: str, key: str) -> str:
    match = re.search(rf"^{key}=(.*?)\r?$", text, re.MULTILINE)
    return match[1] if match else ""


def describe_folder(folder: Path, binary: Path, owner: Owner | None = None) -> Install | None:
    """From the .ini files beside the Gecko library. On macOS they are in ../Resources."""
    for place in (folder, folder.parent / "Resources"):
        application = read_small_file(place / "application.ini", owner)
        version, build_id = ini_value(application, "Version"), ini_value(application, "BuildID")
        if version[:1].isdigit() and build_id.isdigit():
            return Install(binary, ini_value(application, "Name") or "Firefox", version, build_id)
    return None


def _begins(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError:
        return b""


def install_at(program: Path) -> Install | None:
    """Only for the application's own native binary, beside a Gecko library."""
    binary = program.resolve()
    if not binary.is_file() or not any((binary.parent / name).is_file() for name in _LIBRARIES):
        return None
    install = describe_folder(binary.parent, binary)
    if install is None or not _begins(binary).startswith(_NATIVE_MAGIC):
        return None
    own_name = (install.name.lower().partition(" ")[0], "firefox")
    return install if binary.name.lower().startswith(own_name) else None


def script_text(program: Path) -> str:
    """Its first line, and the rest without comments. Empty for anything but a script."""
    is_script = program.is_file() and _begins(program).startswith(b"#!")
    return re.sub(r"\s#.*", "", read_small_file(program).replace("\n", "\n ")) if is_script else ""


def install_behind(program: Path, depth: int = _SCRIPT_DEPTH) -> Install | None:
    """The Firefox that `program` is, or the only one that it passes its arguments to.

    A script is only read: running it to find out could do anything.
    """
    if install := install_at(program):
        return install
    lines = script_text(program).splitlines() if depth else []
    words = {
        word
        for line in lines
        if re.search(r"\$\{?[@*]", line)
        for quoted in re.findall(r"\"([^\"]*)\"|'([^']*)'|([^\s\"';&|]+)", line)
        for word in quoted
    }
    named = {
        Path(path) for word in words if word and "\0" not in word and (path := shutil.which(word))
    }
    found = {install for path in named if (install := install_behind(path, depth - 1))}
    return found.pop() if len(found) == 1 else None


def find_install(name: str) -> Install | None:
    """From a command, a binary, its folder or a macOS bundle."""
    path = Path(shutil.which(name) or os.path.expanduser(name))
    inside = ("firefox", "firefox-esr", "firefox.exe", "Contents/MacOS/firefox")
    candidates = [path / each for each in inside] if path.is_dir() else [path]
    return next(filter(None, map(install_behind, candidates)), None)
