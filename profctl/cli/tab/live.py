"""Completions that depend on this machine now: Firefoxes, their threads, and the user's presets."""

import os
import sys

from profctl.system.thread_names import restore


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def firefoxes() -> dict[str, str]:
    """A description for each PID. Commands check a process properly before they touch it."""
    if sys.platform != "linux":
        from profctl.firefox.gecko import running_geckos

        return {str(gecko.process.pid): str(gecko) for gecko in running_geckos()}
    found = {}
    for pid in filter(str.isdigit, _listed("/proc")):
        try:
            folder, name = os.path.split(os.readlink(f"/proc/{pid}/exe"))
        except OSError:
            continue
        folder = f"/proc/{pid}/root{folder}"
        if not os.path.exists(f"{folder}/libxul.so"):
            continue
        lines = _read(f"{folder}/application.ini").splitlines()
        ini = dict(line.split("=", 1) for line in lines if "=" in line)
        arguments = _read(f"/proc/{pid}/cmdline").replace("\0", " ").partition(" ")[2].strip()
        is_application = name.startswith(("firefox", ini.get("Name", "firefox").lower()))
        if is_application and "-contentproc" not in arguments:
            found[pid] = (
                f"{ini.get('Name', name)} {ini.get('Version', '')} {arguments[:50]}".strip()
            )
    return found


def thread_names(pids: list[str], full_names: list[str]) -> set[str]:
    """Of these processes and all below them."""
    children: dict[str, list[str]] = {}
    for pid in filter(str.isdigit, _listed("/proc")):
        fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split(maxsplit=2)
        children.setdefault("".join(fields[1:2]), []).append(pid)
    family = list(pids)
    for pid in family:
        family += children.pop(pid, ())
    names = {
        _read(f"/proc/{pid}/task/{tid}/comm")[:-1]
        for pid in family
        for tid in _listed(f"/proc/{pid}/task")
    }
    return {restore(name, full_names) for name in names if name and "," not in name}


def own_presets() -> set[str]:
    """By file name and table header, since a TOML parser takes too long to import."""
    if sys.platform == "linux":
        base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        config = os.path.join(base, "profctl")
    else:
        from profctl.system.folders import config_folder

        config = str(config_folder())
    names = {
        name[:-5] for name in _listed(os.path.join(config, "presets")) if name.endswith(".toml")
    }
    folder = os.getcwd()
    while folder != os.path.dirname(folder) and not any(
        os.path.exists(os.path.join(folder, name)) for name in ("profctl.toml", ".git", ".hg")
    ):
        folder = os.path.dirname(folder)
    for path in (os.path.join(config, "config.toml"), os.path.join(folder, "profctl.toml")):
        headers = [line.strip("\ufeff \t").partition("]")[0] for line in _read(path).splitlines()]
        names |= {each[9:].strip("\"' ") for each in headers if each.startswith("[presets.")}
    return {name.lower() for name in names}
