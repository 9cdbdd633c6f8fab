"""A critical path's contents. The fields are those of `profctl report --critical-path --json`."""

from dataclasses import dataclass
from typing import Literal

from profctl.analysis.findings import InThread

Awaited = Literal["file", "timer", "frame", "request", "message", "thread", "program", "other"]
# What the recording lacks: who ended a wait, that thread's track, a stack, or the time itself.
Missing = Literal["waker", "thread", "stack", "time"]


@dataclass
class PathStep(InThread):
    start_ms: float
    duration_ms: float
    state: str  # the one that it was in for longest
    states_ms: dict[str, float]
    function: str | None
    origin: str | None
    needed_by: str | None = None  # the function in which the first thread was blocked meanwhile
    waited_for: Awaited | None = None  # None for work, and for a wait that nothing explains
    object: str | None = None  # a path, a URL, a message, or the name of a thread or a program
    missing: Missing | None = None
    remedy: str | None = None  # how to record what is missing
