"""The ledger's contents. The fields are those of `glean` in `profctl report --json`."""

from dataclasses import dataclass
from typing import Literal

from profctl.analysis.findings import InThread

Reason = Literal["cheap", "mixed", "init", "unmarked", "coarse"]


@dataclass
class GleanCharge:
    """The dispatcher's costs for one metric or ping."""

    name: str
    calls: int
    cpu_ms: float
    disk_ms: float
    bytes_written: int | None  # None if the recording has no counts of bytes over time


@dataclass
class GleanRest:
    """Costs of the dispatcher that no one metric or ping can be charged with."""

    reason: Reason
    cpu_ms: float
    disk_ms: float
    bytes_written: int | None
    candidates: list[str]  # the metrics and pings that may have caused them, the most called first


@dataclass
class GleanThreads:
    """All threads of one name."""

    name: str
    count: int
    cpu_ms: float
    disk_ms: float
    bytes_written: int | None


@dataclass
class GleanPhase:
    name: Literal["waiting_for_init", "init", "steady", "shutdown"]
    start_ms: float
    duration_ms: float
    calls: int
    cpu_ms: float  # of all of Glean's threads


@dataclass
class GleanQueue:
    """From a call until the queue was next empty, which is the longest that its task can take."""

    tasks: int
    median_ms: float
    longest_ms: float
    longest_start_ms: float


@dataclass
class GleanHoldup(InThread):
    """Another thread waited for one of Glean's."""

    start_ms: float
    duration_ms: float
    by: str  # which of Glean's
    function: str | None  # that waited
    evidence: Literal["waker", "stack", "timing"]


@dataclass
class GleanLedger:
    pid: int
    started: bool | None  # whether Glean had been initialized; None if nothing tells
    calls: int
    threads: list[GleanThreads]
    metrics: list[GleanCharge]
    pings: list[GleanCharge]
    unattributed: list[GleanRest]
    unexplained_wait_ms: float  # the dispatcher's unseen waits at work, which may be for the disk
    phases: list[GleanPhase]
    queue: GleanQueue | None
    held_up: list[GleanHoldup]
    held_up_count: int
    held_up_ms: float
