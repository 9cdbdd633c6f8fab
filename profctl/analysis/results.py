"""A report's contents. The fields are those of `profctl report --json`."""

from dataclasses import dataclass, field

from profctl.analysis.critical_path.results import PathStep
from profctl.analysis.findings import Cost, CounterCourse, DroppedFrames, Request, Stall, WakeUp
from profctl.analysis.glean.results import GleanLedger
from profctl.analysis.web.results import Allocator, Interaction, PageLoad, PageTime
from profctl.profile.model import Caveat


@dataclass
class HotFunction:
    name: str  # the function's name
    kind: str  # "js", "native", "label" or "address"
    origin: str  # its script or library
    self_ms: float  # the time in the function itself; see docs/time.md
    total_ms: float  # the time in it and its callees
    self_samples: int  # the samples in the function itself
    total_samples: int  # the samples in it and its callees
    self_cpu_ms: float | None  # the CPU time in the function itself
    total_cpu_ms: float | None  # the CPU time in it and its callees
    stackless: bool  # true for a row that stands for time without a stack
    file: str | None = None  # its source file
    line: int | None = None  # its hottest line
    inlined: bool = False  # whether it was inlined at that line
    wasm: bool = False  # whether it is WebAssembly


@dataclass
class UnnamedTime:
    """Self time at addresses without a name, below one function that has one."""

    name: str  # the nearest caller that has a name
    kind: str  # that caller's kind, as in `HotFunction`
    origin: str  # that caller's script or library
    ms: float  # the self time at those addresses


@dataclass
class Wait:
    call: str  # the system function that blocks
    caller: str  # the nearest frame that says what for
    state: str  # "blocked", "idle" or "waiting"
    idle: bool  # whether the state is "idle"
    ms: float  # the time in such waits
    object: str | None  # the file, pipe, socket, lock or timer
    woken_by: str | None  # the thread that ended the wait, or "(interrupt)" for a timer or device
    # What it waited for, such as "file" or "mutex"; see docs/sampler.md#what-a-wait-was-for.
    kind: str


@dataclass
class FileTime:
    path: str  # the file
    ms: float  # the time spent waiting for it


@dataclass
class PrecedingCall:
    """The last Glean marker in the 5 ms before a stretch of work. It is often a coincidence."""

    name: str  # the marker's name
    metric: str  # the metric that it is about
    count: int  # how many stretches began just after it


@dataclass
class Waiter:
    thread: str  # the name of the thread that waited
    tid: int  # its id
    ms: float  # how long it waited in all
    count: int  # how often it waited


@dataclass
class ActivitySummary:
    wakes: int | None  # how often the thread woke; null unless the engine was `perf`
    # How many stretches of work it did. One lasts until the thread idles, sleeps, or waits on a
    # pipe or socket.
    busy_stretches: int
    longest_busy_ms: float  # the length of the longest stretch
    longest_busy_start_ms: float  # when that stretch began
    disk_ms: float  # its waits for files; a lower bound unless `unexplained_wait_ms` is 0
    # The time in waits whose call was not seen, which may be for the disk too.
    unexplained_wait_ms: float
    files: list[FileTime]  # the files that it waited for
    # The Glean calls just before its work. For causes, use the report's `glean`.
    preceded_by: list[PrecedingCall]
    waited_for_by: list[Waiter]  # the threads that were blocked waiting for it


@dataclass
class TreeNode:
    depth: int  # how deep it is in the tree
    name: str  # the function's name
    kind: str  # as in `HotFunction`
    origin: str  # its script or library
    self_ms: float  # the time in this node itself
    total_ms: float  # the time in this node and those below it


@dataclass
class ThreadReport:
    name: str  # the thread's name
    pid: int  # its process's id
    tid: int  # the thread's id
    process: str  # its process's name
    site: str | None  # the site that the process is for
    source: str  # what recorded it: "firefox", "sampler", or "markers" (only its CPU time is known)
    samples: int  # how many samples it has
    cpu_ms: float | None  # the CPU time that it used
    running_ms: float  # the time in which it was running or runnable
    waiting_ms: float  # the time in which it was blocked, idle or waiting
    span_ms: float  # the time for which it was recorded
    # The time in each state, which adds up to `span_ms`; see docs/time.md.
    states_ms: dict[str, float]
    counted_ms: float  # what its functions' self times add up to
    stackless_ms: dict[str, float]  # the counted time that has no stack, by the reason
    timeline_ms: list[float]  # its counted time in each of 20 equal slots
    bytes_read: int | None  # the bytes that it read, except by `recv`; null with `--between`
    bytes_written: int | None  # the bytes that it wrote, except by `send`; null with `--between`
    bytes_exact: bool  # false if the thread ended, so that both counts are lower bounds
    activity: ActivitySummary | None = None  # a summary, if profctl's sampler recorded the thread
    functions: list[HotFunction] = field(default_factory=list)  # its hottest functions
    waits: list[Wait] = field(default_factory=list)  # where it waited
    tree: list[TreeNode] | None = None  # its call tree, depth first, if one was asked for
    script: str | None = None  # the script that a web worker runs


@dataclass
class LongMarker:
    """The longest marker of its name."""

    name: str  # the marker's name
    detail: str  # a short text from its fields
    category: str  # Firefox's category for it
    thread: str  # its thread's name
    pid: int  # its process's id
    tid: int  # its thread's id
    start_ms: float  # when it began
    duration_ms: float  # how long it lasted
    whole: bool  # false if its start or end was not recorded
    count: int  # how many markers have that name


@dataclass
class Call:
    name: str  # the caller's or callee's name
    kind: str  # as in `HotFunction`
    origin: str  # its script or library
    ms: float  # the time in those calls


@dataclass
class LineTime:
    file: str | None  # the source file
    line: int | None  # the line; null for the time at which it is not known
    self_ms: float  # the time in the line itself
    total_ms: float  # the time in it and what it called


@dataclass
class FunctionDetail:
    """Its callers add up to its total time, and so do its lines, and its callees with itself."""

    name: str  # the function's name
    kind: str  # as in `HotFunction`
    origin: str  # its script or library
    self_ms: float  # the time in the function itself
    total_ms: float  # the time in it and its callees
    callers: list[Call]  # the functions that called it
    callees: list[Call]  # the functions that it called
    lines: list[LineTime]  # its time by source line


@dataclass
class Report:
    product: str  # the program that was recorded
    start_ms: float  # the start of the chosen time
    end_ms: float  # the end of the chosen time
    interval_ms: float  # the time between samples
    counted_ms: float  # what the self times of all functions add up to
    caveats: list[Caveat]  # the reasons to distrust the profile
    threads: list[ThreadReport]  # the chosen threads, the busiest first
    functions: list[HotFunction]  # the hottest functions, by self time
    functions_by_total: list[HotFunction]  # the hottest functions, by total time
    unnamed: list[UnnamedTime]  # the time at addresses without a name
    markers: list[LongMarker]  # the longest marker of each name
    stalls: list[Stall] = field(default_factory=list)  # the longest stalls
    stall_count: int = 0  # how many stalls there were in all
    stalled_ms: float = 0.0  # the sum of all stalls
    # Forced reflows, forced restyles and collections, however short.
    costs: list[Cost] = field(default_factory=list)
    # Network requests, however short, with favicons last.
    requests: list[Request] = field(default_factory=list)
    request_count: int = 0  # how many requests there were in all
    # Memory, bandwidth, power and CPU; empty with `--during`.
    counters: list[CounterCourse] = field(default_factory=list)
    # What Glean cost; null if none of its threads is chosen, and with `--during`.
    glean: GleanLedger | None = None
    page_loads: list[PageLoad] = field(default_factory=list)  # the pages that were loaded
    interactions: list[Interaction] = field(default_factory=list)  # the slow clicks, taps and keys
    interaction_count: int = 0  # how many interactions there were, slow or not
    # Where each page's and each worker's time went.
    page_times: list[PageTime] = field(default_factory=list)
    allocations: list[Allocator] = field(default_factory=list)  # the functions that allocated most
    # Repeated timers and steady animations and workers by CPU time, then the rest by rate.
    wakeups: list[WakeUp] = field(default_factory=list)
    wakeups_per_second: float = 0.0  # the rate of all wake-ups
    measures_power: bool = False  # whether the recording has the features of the `power` preset
    # The stretches of dropped frames, the worst first.
    frames: list[DroppedFrames] = field(default_factory=list)
    dropped_frames: int = 0  # how many frames were dropped in all
    by_cpu: bool = False  # the functions' times are CPU times, as in text; not a field of the JSON
    # With `--critical-path`: all steps in order, whatever the `--limit`. They add up to the chosen
    # time.
    critical_path: list[PathStep] | None = None
    # With `--function`: the functions of that name.
    function_details: list[FunctionDetail] | None = None
