"""Operating systems and architectures, in the usual spellings."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from profctl.errors import BadInput
from profctl.resources import feature_data
from profctl.text import did_you_mean

_TRIPLE_FILLER = {"unknown", "pc", "apple", "gnu", "gnueabihf", "musl", "msvc"}


@cache
def _data() -> dict[str, Any]:
    return feature_data("platforms")


@dataclass(frozen=True)
class Platform:
    os: str
    architecture: str

    def __str__(self) -> str:
        return f"{self.os}-{self.architecture}"

    @property
    def has_unwinder(self) -> bool:
        return self.architecture in self._system.get("unwinder", ())

    @property
    def has_sampler(self) -> bool:
        return "sampler_walks" in self._system

    @property
    def sampler_walks(self) -> bool:
        return self.architecture in self._system.get("sampler_walks", ())

    @property
    def _system(self) -> dict[str, list[str]]:
        return dict(_data()["systems"].get(self.os, {}))


def _spellings() -> tuple[dict[str, str], dict[str, str]]:
    systems = {name: entry["spellings"] for name, entry in _data()["systems"].items()}
    by_system, by_architecture = (
        {spelling: name for name, others in table.items() for spelling in (name, *others)}
        for table in (systems, _data()["architectures"])
    )
    return by_system, by_architecture


def _architectures_of(system: str) -> list[str]:
    entry = _data()["systems"][system]
    return [*entry["unwinder"], *entry.get("no_unwinder", ())]


def platform_names() -> list[str]:
    """Every OS, architecture and pair, in its main spelling."""
    systems = _data()["systems"]
    pairs = [f"{system}-{each}" for system in systems for each in _architectures_of(system)]
    return [*systems, *_data()["architectures"], "aarch64", *pairs]


def host_platform() -> Platform:
    import platform

    systems, architectures = _spellings()
    system, machine = platform.system().lower(), platform.machine().lower()
    return Platform(systems.get(system, system), architectures.get(machine, machine))


def parse_platform(text: str) -> Platform:
    """An architecture (on Linux), an OS (on its usual architecture), or both."""
    systems, architectures = _spellings()
    hyphenated = "|".join(name for name in architectures if "-" in name)
    words = set(re.findall(f"{hyphenated}|[^-/ ]+", text.lower())) - _TRIPLE_FILLER
    named_systems = {systems[word] for word in words & systems.keys()}
    named_architectures = {architectures[word] for word in words & architectures.keys()}
    if "android" in named_systems:  # as in aarch64-linux-android
        named_systems.discard("linux")
    unknown = words - systems.keys() - architectures.keys()
    if unknown or not words or len(named_systems) > 1 or len(named_architectures) > 1:
        examples = "Name an architecture, an OS or both, such as arm, windows or android-arm64."
        raise BadInput(
            f"--platform: '{text}' is not a platform.",
            did_you_mean(text, platform_names(), examples),
        )
    system = next(iter(named_systems), "linux")
    possible = _architectures_of(system)
    architecture = next(iter(named_architectures), possible[0])
    if architecture not in possible:
        raise BadInput(
            f"--platform: there is no Firefox for {system} on {architecture}.",
            f"On {system}, choose from {', '.join(possible)}.",
        )
    return Platform(system, architecture)
