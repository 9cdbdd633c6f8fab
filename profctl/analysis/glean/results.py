"""The ledger's contents. The fields are those of `glean` in `profctl report --json`."""

from dataclasses import dataclass
from typing import Literal

from profctl.analysis.findings import InThread

Reason = Literal["cheap", "mixed", "init", "unmarked", "coarse"]


@dataclass
class GleanCharge:
    """The dispatcher's costs for one metric or ping."""

    name: str  # the metric's or ping's name
    calls: int  # how many calls Firefox marked for it
    cpu_ms: float  # the CPU time
    disk_ms: float  # the time spent waiting for the disk
    # Null if the recording has no counts over time, as in a file from 0.2.0.
    bytes_written: int | None


@dataclass
class GleanRest:
    """Costs of the dispatcher that no one metric or ping can be charged with."""

    reason: Reason  # why not; see docs/glean.md
    cpu_ms: float  # the CPU time
    disk_ms: float  # the time spent waiting for the disk
    bytes_written: int | None  # as in `GleanCharge`
    candidates: list[str]  # the metrics and pings that may have caused them, the most called first


@dataclass
class GleanThreads:
    """All threads of one name."""

    name: str  # the threads' name
    count: int  # how many had that name
    cpu_ms: float  # their CPU time
    disk_ms: float  # the time that they waited for the disk
    bytes_written: int | None  # as in `GleanCharge`


@dataclass
class GleanPhase:
    # The phase. Shutdown begins when Firefox begins to quit.
    name: Literal["waiting_for_init", "init", "steady", "shutdown"]
    start_ms: float  # when it began
    duration_ms: float  # how long it lasted
    calls: int  # how many calls Firefox marked in it
    cpu_ms: float  # the CPU time of all of Glean's threads


@dataclass
class GleanQueue:
    """From a call until the queue was next empty, which is the longest that its task can take.

    A call in the chosen time is timed in full, even if the queue emptied after that time.
    """

    tasks: int  # how many calls after init were timed
    median_ms: float  # the median of those times
    longest_ms: float  # the longest of them
    longest_start_ms: float  # when the longest began


@dataclass
class GleanHoldup(InThread):
    """Another thread waited for one of Glean's."""

    start_ms: float  # when the wait began
    duration_ms: float  # how long it lasted
    by: str  # the name of Glean's thread
    function: str | None  # the function that waited
    evidence: Literal["waker", "stack", "timing"]  # how that is known; see docs/glean.md


@dataclass
class GleanLedger:
    pid: int  # the process that Glean ran in
    started: bool | None  # whether Glean had been initialized; null if nothing tells
    calls: int  # how many calls Firefox marked in that process
    threads: list[GleanThreads]  # Glean's threads, by name
    metrics: list[GleanCharge]  # the metrics, the costliest first
    pings: list[GleanCharge]  # the pings, the costliest first
    # The rest. With all metrics and pings, it adds up to the dispatcher's totals.
    unattributed: list[GleanRest]
    # The dispatcher's unseen waits in batches that wrote, which may be for the disk.
    unexplained_wait_ms: float
    phases: list[GleanPhase]  # the stages of Glean's life
    queue: GleanQueue | None  # how long tasks can have taken
    held_up: list[GleanHoldup]  # other threads' waits for Glean, the longest first
    held_up_count: int  # how many such waits there were in all
    held_up_ms: float  # the sum of all such waits
