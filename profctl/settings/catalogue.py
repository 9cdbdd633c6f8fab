"""What each feature is, and which of them a given Firefox build has."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from profctl.errors import BadInput
from profctl.resources import feature_data
from profctl.settings.platforms import Platform


@dataclass(frozen=True)
class Feature:
    name: str
    summary: str
    cost: str = "?"
    implies: list[str] = field(default_factory=list)
    cancels: list[str] = field(default_factory=list)
    os: list[str] = field(default_factory=list)
    sampler: bool = False
    nightly_only: bool = False
    gone: str = ""


@cache
def catalogue() -> dict[str, Feature]:
    entries = feature_data("features")["features"]
    return {name: Feature(name, **entry) for name, entry in entries.items()}


@cache
def _tables() -> dict[int, Any]:
    return {int(major): table for major, table in feature_data("bits")["firefox"].items()}


def catalogue_versions() -> list[int]:
    return sorted(_tables())


def major_of(version: str) -> int:
    return int(match[0]) if (match := re.match(r"[0-9]+", version)) else 0


@dataclass(frozen=True)
class Build:
    """A Firefox version on a platform, with its table of features."""

    platform: Platform
    version: str
    bits: Mapping[str, int]
    left_out: frozenset[str]
    # "assumed": the table of another version, so its bits must never reach a Firefox.
    source: Literal["binary", "catalogue", "assumed"]
    summaries: Mapping[str, str] = field(default_factory=dict)

    @property
    def major(self) -> int:
        return major_of(self.version)

    @property
    def is_nightly(self) -> bool:
        return self.version.endswith("a1")

    @property
    def features(self) -> dict[str, Feature]:
        """The catalogue's, and any newer ones that the binary has."""
        new = [name for name in self.bits if name not in catalogue()]
        return catalogue() | {name: Feature(name, self.summaries.get(name, "")) for name in new}

    @property
    def default_features(self) -> set[str]:
        wanted = ("js", "leaf" if self.lacks("stackwalk") else "stackwalk", "cpu", "java")
        return {name for name in wanted if not self.lacks(name)}

    def lacks(self, name: str) -> str | None:
        """Why this build cannot have the feature; None if it can."""
        feature = self.features[name]
        if name == "leaf":
            return None
        if name not in self.bits:
            return self._why_no_bit(feature)
        if self.source == "binary" and name not in self.left_out:
            return None
        if feature.os and self.platform.os not in feature.os:
            return f"only on {', '.join(feature.os)}"
        if name == "stackwalk" and not self.platform.has_unwinder:
            return f"no unwinder on {self.platform}"
        if name not in self.left_out:
            return None
        return "not in this build" if self.source == "binary" else "not in release builds"

    def _why_no_bit(self, feature: Feature) -> str:
        having = [major for major, table in _tables().items() if feature.name in table["bits"]]
        if self.major < min(having):
            return f"not in Firefox {self.major}; {min(having)} has it"
        return f"not in Firefox {self.major}" + (f": {feature.gone}" if feature.gone else "")

    def bitset(self, names: Iterable[str]) -> int:
        return sum(1 << self.bits[name] for name in set(names) if name in self.bits)


def catalogue_build(platform: Platform, version: str | None = None) -> Build:
    """From the catalogue: that version's table, or the closest older one. None is the newest."""
    versions = catalogue_versions()
    version = version or str(versions[-1])
    closest = max((each for each in versions if each <= major_of(version)), default=versions[0])
    table = _tables()[closest]
    return Build(
        platform,
        version,
        bits={name: bit for bit, name in enumerate(table["bits"])},
        left_out=frozenset(table["left_out"]),
        source="catalogue" if closest == major_of(version) else "assumed",
    )


def parse_version(text: str) -> str | None:
    """`text` as a Firefox version, such as 157, 140.9.0esr or 158.0a1; None if it is not one."""
    version = text.strip().lower().removeprefix("v")
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)*([ab][0-9]+)?(esr)?", version):
        return None
    if major_of(version) < (oldest := catalogue_versions()[0]):
        raise BadInput(
            f"--firefox: the catalogue begins at Firefox {oldest}.",
            "Give the path of that binary, and profctl reads its own table.",
        )
    return version
