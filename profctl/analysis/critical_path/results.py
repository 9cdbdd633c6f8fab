"""A critical path's contents. The fields are those of `profctl report --critical-path --json`."""

from dataclasses import dataclass
from typing import Literal

from profctl.analysis.findings import InThread

Awaited = Literal["file", "timer", "request", "message", "thread", "program", "other"]
# What the recording lacks: who ended a wait, that thread's track, a stack, the time itself, or what
# a thread was idle for when nothing that it had asked for woke it.
Missing = Literal["waker", "thread", "stack", "time", "dependency"]


@dataclass
class PathStep(InThread):
    start_ms: float  # when the step began
    duration_ms: float  # how long it lasted
    state: str  # the state that the thread was in for longest
    states_ms: dict[str, float]  # the time in each state; see docs/time.md
    function: str | None  # the function that worked or waited
    origin: str | None  # that function's script or library
    # For another thread's step: the function in which the first thread was blocked.
    needed_by: str | None = None
    waited_for: Awaited | None = None  # null for work, and for a wait that nothing explains
    # The path, the URL, the message, or the name of the thread or program.
    object: str | None = None
    # What the recording lacks: who ended the wait, that thread, a named stack, the time itself,
    # or what the thread was idle for when nothing that it had asked for woke it.
    missing: Missing | None = None
    remedy: str | None = None  # how to record what is missing
