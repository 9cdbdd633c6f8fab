"""Waiting for a condition, with a limit."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEFAULT_TIMEOUT = 30.0


def wait_for(
    condition: Callable[[], T | None],
    timeout: float,
    progress: Callable[[], object] = lambda: None,
) -> T | None:
    """The first truthy result of `condition`, or None after `timeout` seconds.

    The clock starts again each time that `progress` returns something new.
    """
    seen = progress()
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if (now := progress()) != seen:
            seen, deadline = now, time.monotonic() + timeout
        elif time.monotonic() >= deadline:
            return None
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result
