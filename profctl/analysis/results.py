"""A report's contents. The fields are those of `profctl report --json`."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Caveat:
    """A reason not to trust the profile."""

    kind: str
    text: str


@dataclass
class HotFunction:
    name: str
    kind: str
    origin: str
    self_ms: float = 0
    total_ms: float = 0
    self_samples: int = 0
    total_samples: int = 0


@dataclass
class UnnamedTime:
    """Self time at addresses without a name, below one function that has one."""

    name: str
    kind: str
    origin: str
    ms: float


@dataclass
class Wait:
    call: str  # the system function that blocks
    caller: str  # the nearest frame that says what for
    idle: bool  # whether its category is Idle
    ms: float


@dataclass
class TreeNode:
    depth: int
    name: str
    kind: str
    origin: str
    self_ms: float
    total_ms: float


@dataclass
class ThreadReport:
    name: str
    pid: int
    tid: int
    process: str
    source: Literal["firefox", "sampler"]
    samples: int
    cpu_ms: float | None
    running_ms: float
    waiting_ms: float
    timeline_ms: list[float]
    functions: list[HotFunction] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    tree: list[TreeNode] | None = None


@dataclass
class LongMarker:
    """The longest marker of its name."""

    name: str
    detail: str
    category: str
    thread: str
    pid: int
    tid: int
    start_ms: float
    duration_ms: float
    whole: bool
    count: int


@dataclass
class Report:
    product: str
    start_ms: float
    end_ms: float
    interval_ms: float
    caveats: list[Caveat]
    threads: list[ThreadReport]
    functions: list[HotFunction]
    functions_by_total: list[HotFunction]
    unnamed: list[UnnamedTime]
    markers: list[LongMarker]
