"""The user's config file, a team's profctl.toml, and the presets."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from profctl.errors import BadInput, BadInputs
from profctl.resources import feature_data
from profctl.settings.layers import Layer
from profctl.settings.values import PARSERS
from profctl.system.folders import config_folder
from profctl.system.text_files import read_toml
from profctl.text import did_you_mean, nearest

FORMAT_VERSION = 1
PROJECT_FILE = "profctl.toml"
PRESET_KEYS = tuple(key for key in PARSERS if key != "preset")
BUILT_IN = "built in"

_SECTIONS = ("version", "defaults", "presets", "probes", "budgets", "symbolicate")
_SWITCH = {"true": True, "false": False, "": None}


@dataclass(frozen=True)
class ConfigFile:
    """Settings only. No key names a program, so a cloned project cannot make profctl run one."""

    path: Path
    defaults: Layer
    presets: dict[str, Layer]
    probes: object  # checked by the code that uses probes
    budgets: object  # likewise
    symbolicate: bool | None


def config_paths() -> list[Path]:
    """Those that exist, the weakest first: the user's, then the nearest project's."""
    paths = [config_folder() / "config.toml", _project_file()]
    return [path for path in paths if path and path.is_file()]


def config_files() -> list[ConfigFile]:
    return [read_config(path) for path in config_paths()]


def symbolicates_by_default() -> bool:
    """Whether the commands that save ask symbol servers. A `false` in either file wins."""
    choices = [file.symbolicate for file in config_files()]
    return True in choices and False not in choices


def _project_file() -> Path | None:
    try:
        here = Path.cwd()
    except OSError:
        return None
    for folder in (here, *here.parents):
        if os.path.isfile(folder / PROJECT_FILE):  # false, too, in a folder that may not be read
            return folder / PROJECT_FILE
        if os.path.exists(folder / ".git") or os.path.exists(folder / ".hg"):
            break
    return None


def _read_versioned(path: Path) -> dict[str, Any]:
    data = _table(read_toml(path), str(path))
    version = data.pop("version", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise BadInput(
            f"{path}, version: this profctl reads version {FORMAT_VERSION}, not {version}.",
            "Upgrade profctl, or correct the line.",
        )
    return data


def _table(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadInput(f"{where}: this must be a table.", "Put its keys under a [header] line.")
    table = {key.strip().lower(): item for key, item in value.items()}
    if len(table) < len(value):
        raise BadInput(f"{where}: two keys differ only in case.", "Keep one of the two.")
    return table


def read_config(path: Path) -> ConfigFile:
    data = _read_versioned(path)
    known = (*_SECTIONS, *PARSERS)
    if unknown := [key for key in data if key not in known]:
        advice = f"The keys are {', '.join(known)}."
        raise BadInputs(
            [
                BadInput(f"{path}, {key}: there is no such key.", did_you_mean(key, known, advice))
                for key in unknown
            ]
        )
    loose = {key: value for key, value in data.items() if key in PARSERS}
    defaults = _table(data.get("defaults", {}), f"{path}, defaults")
    word = str(defaults.pop("symbolicate", data.get("symbolicate", ""))).strip().lower()
    if word not in _SWITCH:
        raise BadInput(f"{path}, symbolicate: '{word}' is not a choice.", "Write true or false.")
    if twice := sorted(data.keys() & defaults.keys() & {*PARSERS, "budgets"}):
        raise BadInput(f"{path}, {twice[0]}: it is also under [defaults].", "Keep one of the two.")
    budgets = defaults.pop("budgets", data.get("budgets", []))
    presets = {
        name: _preset(_table(values, f"{path}, presets.{name}"), f"preset {name} in {path}")
        for name, values in _table(data.get("presets", {}), f"{path}, presets").items()
    }
    tables = {"[defaults]": defaults} | {f"preset {name}": p.values for name, p in presets.items()}
    if isinstance(probes := data.get("probes"), dict):
        tables |= {f"probe {name}": p for name, p in probes.items() if isinstance(p, dict)}
    # TOML puts a key below the last [header], where nothing would check these budgets.
    for where, table in tables.items():
        if misplaced := nearest("budgets", table, cutoff=0.75):
            cause = f"{path}: '{misplaced[0]}' is inside {where}."
            raise BadInput(cause, "Put budgets under [budgets].")
    layer = Layer(loose | defaults, "{place}, {key}", place=str(path))
    return ConfigFile(path, layer, presets, probes, budgets, _SWITCH[word])


def _preset(values: dict[str, Any], place: str, pattern: str = "{place}, {key}") -> Layer:
    settings = {key: value for key, value in values.items() if key != "description"}
    return Layer(settings, pattern, place=place, description=str(values.get("description", "")))


@dataclass(frozen=True)
class Preset:
    name: str
    source: str  # a file, or BUILT_IN
    inline: Layer | None = None

    def layer(self) -> Layer:
        """A file of its own is read only now, so that a mistake in it spoils no other preset."""
        return self.inline or _preset(_read_versioned(Path(self.source)), self.source)


def presets(files: list[ConfigFile]) -> dict[str, Preset]:
    """By name. A project's hides the user's, which hides a built-in one."""
    found = {
        name: Preset(name, BUILT_IN, _preset(values, f"preset {name}", "{place}"))
        for name, values in feature_data("presets")["presets"].items()
    }
    users: list[Preset] = []
    projects: list[Preset] = []
    for file in files:
        owner = projects if file.path.name == PROJECT_FILE else users
        owner += [Preset(name, str(file.path), layer) for name, layer in file.presets.items()]
    users += [Preset(path.stem.lower(), str(path)) for path in presets_folder().glob("*.toml")]
    return found | {preset.name: preset for preset in (*users, *projects)}


def find_preset(name: str, files: list[ConfigFile], where: str = "") -> Preset:
    known = presets(files)
    if name.lower() not in known:
        raise BadInput(
            f"{where}: there is no preset '{name}'." if where else f"There is no preset '{name}'.",
            did_you_mean(name, known, "`profctl presets list` shows them."),
        )
    return known[name.lower()]


def presets_folder() -> Path:
    return config_folder() / "presets"
