"""A layer is the settings that one place gives: the flags, the variables, a preset or a file."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from profctl.errors import BadInput
from profctl.settings.values import PARSERS
from profctl.text import did_you_mean


@contextmanager
def collecting_errors(problems: list[BadInput]) -> Iterator[None]:
    """Adds what the block raises to `problems`, so that all can be reported together."""
    try:
        yield
    except BadInput as problem:
        problems.append(problem)


@dataclass(frozen=True)
class Layer:
    values: Mapping[str, object]
    # Names a key for the user. "{key}" and "{KEY}" stand for it, as in "--{key}".
    pattern: str
    typed: bool = False
    place: str = ""  # kept apart from the pattern, since a path may hold braces
    sudo: bool = False  # no setting, so that no file or variable can ask for it
    description: str = field(default="", compare=False)

    def where(self, key: str) -> str:
        return self.pattern.format(key=key, KEY=key.upper(), place=self.place)

    def parse(self, problems: list[BadInput], keys: Collection[str] = PARSERS) -> dict[str, Any]:
        """The values that are valid. Each of the others adds to `problems`."""
        parsed = {}
        for key, value in self.values.items():
            with collecting_errors(problems):
                if key not in keys:
                    fix = did_you_mean(key, keys, f"The settings are {', '.join(keys)}.")
                    raise BadInput(f"{self.where(key)}: there is no such setting.", fix)
                parsed[key] = PARSERS[key](value, self.where(key))
        return parsed


def flag_layer(values: Mapping[str, object], pattern: str = "--{key}") -> Layer:
    given = {key: value for key, value in values.items() if value is not None}
    sudo = bool(given.pop("sudo", False))
    return Layer(given, pattern, typed=True, sudo=sudo)


def variable_layer(environment: Mapping[str, str]) -> Layer:
    values = {key: environment.get(f"PROFCTL_{key.upper()}", "").strip() for key in PARSERS}
    return flag_layer({key: value or None for key, value in values.items()}, "PROFCTL_{KEY}")
