"""How profctl made a profile, and every reason not to trust it."""

from typing import Any

import msgspec

FORMAT_VERSION = 1


class Provenance(msgspec.Struct, rename="camel"):
    version: int = FORMAT_VERSION
    target: str = ""  # a profile that Firefox saves as it quits does not name its product
    backends: list[str] = []
    settings: dict[str, Any] = {}
    not_honoured: list[str] = []
    missing_processes: list[int] = []
    lost_samples: int = 0
    unseen_cpu_ms: float = 0.0  # of short-lived threads and processes, and in no recorded one
    sampler_wrapped: bool = False
    sampler_privileged: bool = False
    incomplete: list[str] = []  # a sentence for each part that is missing or cut short
    left_running: bool = False  # whether a launched program had a process left at the end
    cut_short_ms: float | None = None  # when a launch's recording ended, if the program still ran
    endings: list[str] = []  # a sentence for each process that crashed or was killed
