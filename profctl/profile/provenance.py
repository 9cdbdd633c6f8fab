"""`meta.profctl`: how profctl made a profile, and every reason not to trust it."""

from typing import Any

import msgspec

from profctl.formats.gecko.document import Profile

FORMAT_VERSION = 1


class Provenance(msgspec.Struct, rename="camel"):
    version: int = FORMAT_VERSION
    backends: list[str] = []
    settings: dict[str, Any] = {}
    not_honoured: list[str] = []
    missing_processes: list[int] = []
    lost_samples: int = 0
    sampler_wrapped: bool = False
    incomplete: list[str] = []  # a sentence for each part that is missing or cut short


def read(profile: Profile) -> Provenance:
    """What profctl noted in `profile`; all empty for one that Firefox alone made."""
    try:
        return msgspec.convert(profile.meta.get("profctl", {}), Provenance)
    except msgspec.ValidationError as error:
        return Provenance(incomplete=[f"profctl's notes in this file are damaged: {error}."])


def write(profile: Profile, provenance: Provenance) -> None:
    profile.meta["profctl"] = msgspec.to_builtins(provenance)
