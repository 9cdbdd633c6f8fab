"""Flags, variables, a preset and config files become one `Settings`."""

import os
from dataclasses import dataclass
from typing import Any

from profctl.errors import BadInput, BadInputs
from profctl.remarks import Remarks
from profctl.settings import config
from profctl.settings.catalogue import Build
from profctl.settings.features import FeatureList, select_features
from profctl.settings.layers import Layer, collecting_errors, variable_layer
from profctl.settings.settings import Settings
from profctl.settings.threads import known_threads
from profctl.settings.units import format_bytes
from profctl.settings.values import BackendChoice

DEFAULT = "default"
_FIELDS = {
    "threads": "threads",
    "interval": "interval_ms",
    "buffer": "buffer_bytes",
    "sampler": "sampler",
    "logs": "logs",
}


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    backend: BackendChoice
    origins: dict[str, str]  # for each key, where its value came from
    typed_features: frozenset[str] = frozenset()  # named by a flag or a variable
    threads_typed: bool = False
    refused_features: frozenset[str] = frozenset()  # taken out by name, in any layer


def resolve(flags: Layer, build: Build, remarks: Remarks, gecko: bool = True) -> Resolved:
    """Raises every problem together. Firefox's default threads mean nothing unless `gecko`."""
    problems: list[BadInput] = []
    layers = _parsed_layers(flags, problems)
    values: dict[str, Any] = {"threads": known_threads().default if gecko else ("*",)}
    origins = dict.fromkeys(config.PRESET_KEYS, DEFAULT)
    for layer, parsed in layers:
        values |= parsed
        origins |= {key: layer.where(key) for key in parsed}
    lists = [
        FeatureList(parsed["features"], layer.where("features"), layer.typed)
        for layer, parsed in layers
        if "features" in parsed
    ]
    with collecting_errors(problems):
        features = select_features(lists, build, remarks)
    if values.get("backend") == "sampler" and values.get("sampler") == "off":
        cause = f"{origins['backend']} asks for the sampler, and {origins['sampler']} turns it off."
        problems.append(BadInput(cause, "Keep one of the two."))
    if problems:
        raise BadInputs(problems)
    origins["features"] = _feature_origins(lists)
    if (size := values.get("buffer")) and size.bit_count() > 1:
        values["buffer"] = rounded = 1 << size.bit_length()
        remarks.note(f"The buffer is rounded up to a power of two: {format_bytes(rounded)}.")
    fields = {field: values[key] for key, field in _FIELDS.items() if key in values}
    typed = {item.lower().lstrip("+ ") for each in lists if each.typed for item in each.items}
    settings = Settings(features=features, **fields)
    threads_typed = any(layer.typed and "threads" in parsed for layer, parsed in layers)
    backend = values.get("backend", "auto")
    items = (item.strip().lower() for each in lists for item in each.items)
    refused = frozenset(item[1:].strip() for item in items if item.startswith("-")) - features
    return Resolved(settings, backend, origins, features & typed, threads_typed, refused)


def chosen_sampler(flags: Layer) -> str:
    """What `resolve` will give, for use before the build is known. It reports no problems."""
    choices = [parsed["sampler"] for _, parsed in _parsed_layers(flags, []) if "sampler" in parsed]
    return str(choices[-1]) if choices else "auto"


def _parsed_layers(flags: Layer, problems: list[BadInput]) -> list[tuple[Layer, dict[str, Any]]]:
    """The weakest first."""
    files = []
    with collecting_errors(problems):
        files = config.config_files()
    stored = [(file.defaults, file.defaults.parse(problems)) for file in files]
    typed = [(layer, layer.parse(problems)) for layer in (variable_layer(os.environ), flags)]
    naming = [(layer, parsed) for layer, parsed in stored + typed if "preset" in parsed]
    if naming:
        layer, parsed = naming[-1]
        with collecting_errors(problems):
            preset = config.find_preset(parsed["preset"], files, layer.where("preset")).layer()
            stored.append((preset, preset.parse(problems, config.PRESET_KEYS)))
    return stored + typed


def _feature_origins(lists: list[FeatureList]) -> str:
    origins = [DEFAULT]
    for each in lists:
        edits = all(item[0] in "+-" for item in each.items)
        origins = [*origins, each.origin] if edits else [each.origin]
    return ", then ".join(origins)
