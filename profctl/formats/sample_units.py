"""What a Gecko file's `meta` says about its samples' CPU times, in raw and in processed files."""

from collections.abc import Callable

import numpy as np

from profctl.formats.gecko.document import NANOSECONDS_PER_CPU_UNIT


def cpu_in_ms(cpu: np.ndarray, unit: str, cycles_per_ms: Callable[[], float]) -> np.ndarray:
    """All NaN if the unit is not known."""
    if unit in NANOSECONDS_PER_CPU_UNIT:
        return np.maximum(cpu, 0) * (NANOSECONDS_PER_CPU_UNIT[unit] / 1e6)
    if "cycles" in unit:
        return np.maximum(cpu, 0) / cycles_per_ms()
    return np.full(len(cpu), np.nan)
