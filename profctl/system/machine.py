"""The machine that profctl runs on."""

import contextlib


def processor_model() -> str:
    """Empty where /proc/cpuinfo does not name it, as on most ARM machines."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        for line in lines:
            key, _, value = line.partition(":")
            if key.strip() == "model name":
                return value.strip()
    return ""
