"""A report's contents. The fields are those of `profctl report --json`."""

from dataclasses import dataclass, field

from profctl.analysis.critical_path.results import PathStep
from profctl.analysis.findings import Cost, CounterCourse, DroppedFrames, Request, Stall, WakeUp
from profctl.analysis.glean.results import GleanLedger
from profctl.analysis.web.results import Allocator, Interaction, PageLoad, PageTime
from profctl.profile.model import Caveat


@dataclass
class HotFunction:
    name: str
    kind: str
    origin: str
    self_ms: float
    total_ms: float
    self_samples: int
    total_samples: int
    self_cpu_ms: float | None
    total_cpu_ms: float | None
    stackless: bool  # a row for time that has no stack
    file: str | None = None
    line: int | None = None  # the hottest
    inlined: bool = False  # there
    wasm: bool = False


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
    state: str  # "blocked", "idle" or "waiting"
    idle: bool  # whether the state is "idle"
    ms: float
    object: str | None  # a file, a pipe, a socket, a lock or a timer
    woken_by: str | None
    kind: str  # of what it waited for: a `WaitKind`


@dataclass
class FileTime:
    path: str
    ms: float


@dataclass
class PrecedingCall:
    """One of Firefox's Glean markers, and how many stretches of work began just after it."""

    name: str
    metric: str
    count: int


@dataclass
class Waiter:
    thread: str
    tid: int
    ms: float
    count: int


@dataclass
class ActivitySummary:
    wakes: int | None
    busy_stretches: int
    longest_busy_ms: float
    longest_busy_start_ms: float
    disk_ms: float  # a lower bound, unless the next is 0
    unexplained_wait_ms: float  # in waits whose call was not seen, which may be for the disk too
    files: list[FileTime]
    preceded_by: list[PrecedingCall]
    waited_for_by: list[Waiter]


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
    site: str | None
    source: str  # "firefox", "sampler" or "markers"
    samples: int
    cpu_ms: float | None
    running_ms: float  # running or runnable
    waiting_ms: float  # blocked, idle or waiting
    span_ms: float
    states_ms: dict[str, float]
    counted_ms: float  # what its functions' self times add up to
    stackless_ms: dict[str, float]
    timeline_ms: list[float]
    bytes_read: int | None
    bytes_written: int | None
    bytes_exact: bool  # else it ended, and what it moved after the last reading is missing
    activity: ActivitySummary | None = None
    functions: list[HotFunction] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    tree: list[TreeNode] | None = None
    script: str | None = None  # that a web worker runs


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
class Call:
    name: str
    kind: str
    origin: str
    ms: float


@dataclass
class LineTime:
    file: str | None
    line: int | None  # None for the time at which it is not known
    self_ms: float
    total_ms: float


@dataclass
class FunctionDetail:
    """Its callers add up to its total time, and so do its lines, and its callees with itself."""

    name: str
    kind: str
    origin: str
    self_ms: float
    total_ms: float
    callers: list[Call]
    callees: list[Call]
    lines: list[LineTime]


@dataclass
class Report:
    product: str
    start_ms: float
    end_ms: float
    interval_ms: float
    counted_ms: float  # what the self times of all functions add up to
    caveats: list[Caveat]
    threads: list[ThreadReport]
    functions: list[HotFunction]
    functions_by_total: list[HotFunction]
    unnamed: list[UnnamedTime]
    markers: list[LongMarker]
    stalls: list[Stall] = field(default_factory=list)
    stall_count: int = 0
    stalled_ms: float = 0.0
    costs: list[Cost] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    request_count: int = 0
    counters: list[CounterCourse] = field(default_factory=list)
    glean: GleanLedger | None = None
    page_loads: list[PageLoad] = field(default_factory=list)
    interactions: list[Interaction] = field(default_factory=list)  # the slow ones
    interaction_count: int = 0  # of all
    page_times: list[PageTime] = field(default_factory=list)
    allocations: list[Allocator] = field(default_factory=list)
    wakeups: list[WakeUp] = field(default_factory=list)
    wakeups_per_second: float = 0.0  # of all
    measures_power: bool = False  # it was recorded as the `power` preset does
    frames: list[DroppedFrames] = field(default_factory=list)
    dropped_frames: int = 0  # in all runs
    by_cpu: bool = False  # the functions' times are CPU times, as in text; not a field of the JSON
    critical_path: list[PathStep] | None = None  # of `--critical-path`
    function_details: list[FunctionDetail] | None = None  # of `--function`
