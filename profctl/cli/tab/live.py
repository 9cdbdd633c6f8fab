"""Completions that depend on this machine now: Firefoxes, their threads, and the user's presets."""

import os
import sys

from profctl.system import procfs
from profctl.system.thread_names import restore


def _lines(path: str) -> list[str]:
    return procfs.read(path).decode(errors="replace").splitlines()


def firefoxes() -> dict[str, str]:
    """A description for each PID. Commands check a process properly before they touch it."""
    if sys.platform != "linux":
        from profctl.firefox.gecko import running_geckos

        return {str(gecko.process.pid): str(gecko) for gecko in running_geckos()}
    found = {}
    for pid in procfs.process_ids():
        folder, name = os.path.split(procfs.program(pid))
        if not folder or not os.path.exists(f"{folder}/libxul.so"):
            continue
        lines = _lines(f"{folder}/application.ini")
        ini = dict(line.split("=", 1) for line in lines if "=" in line)
        arguments = procfs.command_line(pid).partition(" ")[2].strip()
        is_application = name.startswith(("firefox", ini.get("Name", "firefox").lower()))
        if is_application and "-contentproc" not in arguments:
            found[str(pid)] = (
                f"{ini.get('Name', name)} {ini.get('Version', '')} {arguments[:50]}".strip()
            )
    return found


def thread_names(pids: list[str], full_names: list[str]) -> set[str]:
    """Of these processes and all below them."""
    family = procfs.family(int(pid) for pid in pids if pid.isdecimal())
    names = {name for pid in family for name in procfs.thread_names(pid).values()}
    return {restore(name, full_names) for name in names if name and "," not in name}


def own_presets() -> set[str]:
    """By file name and table header, since a TOML parser takes too long to import."""
    if sys.platform == "linux":
        base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        config = os.path.join(base, "profctl")
    else:
        from profctl.system.folders import config_folder

        config = str(config_folder())
    try:
        files = os.listdir(os.path.join(config, "presets"))
    except OSError:
        files = []
    names = {name[:-5] for name in files if name.endswith(".toml")}
    folder = os.getcwd()
    while folder != os.path.dirname(folder) and not any(
        os.path.exists(os.path.join(folder, name)) for name in ("profctl.toml", ".git", ".hg")
    ):
        folder = os.path.dirname(folder)
    for path in (os.path.join(config, "config.toml"), os.path.join(folder, "profctl.toml")):
        if os.path.isfile(path):  # tomllib takes half as long to import as Python does to start
            names |= _presets_in(path)
    return {name.lower() for name in names}


def _presets_in(path: str) -> set[str]:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return set(tomllib.loads(file.read()).get("presets", ()))
    except (OSError, ValueError, TypeError, RecursionError):  # the command will say what is wrong
        return set()
