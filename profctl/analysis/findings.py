"""What a person felt, and why. The fields are those of `profctl report --json`."""

from dataclasses import dataclass, field

from profctl.profile.model import Thread


@dataclass
class InThread:
    """The thread that a finding is in."""

    thread: str
    pid: int
    tid: int
    process: str
    site: str | None


def thread_fields(thread: Thread) -> tuple[str, int, int, str, str | None]:
    """Those of `InThread`."""
    return thread.name, thread.pid, thread.tid, thread.process.label, thread.process.site


@dataclass
class WaitingFor:
    """One link in the chain from a blocked thread to the reason."""

    kind: str  # "ipc", "lock", "file", "sleep" or "other"
    object: str | None  # the message, the lock or the path
    ms: float
    # The thread that answered or ended the wait, and what it did meanwhile, if it was recorded.
    thread: str | None = None
    pid: int | None = None
    tid: int | None = None
    process: str | None = None
    function: str | None = None
    origin: str | None = None
    state: str | None = None
    waiting_for: "WaitingFor | None" = None
    inferred: bool = False  # that thread was not seen to end the wait, only to work throughout it


@dataclass
class Stall(InThread):
    start_ms: float
    duration_ms: float
    whole: bool  # else the recording began or ended in it
    one_event: bool  # else the recording shows only that the thread never idled
    page: str | None
    event: str | None
    function: str | None
    origin: str | None
    function_ms: float  # with its callees
    stack: list[str]  # from that function down to the root
    state: str  # the one that it was in for longest
    states_ms: dict[str, float]
    waiting_for: WaitingFor | None


@dataclass
class CostCause:
    function: str
    origin: str
    ms: float
    stack: list[str]  # from the top down


@dataclass
class Cost(InThread):
    """One kind of small pieces of work, summed for one thread."""

    kind: str  # "reflow", "style", "gc" or "cc"
    count: int
    total_ms: float
    longest_ms: float
    markers: list[str]  # the names of the pieces, the most time first
    causes: list[CostCause] = field(default_factory=list)


@dataclass
class Request(InThread):
    url: str
    start_ms: float
    duration_ms: float  # so far, if it has not finished
    finished: bool
    outcome: str  # "done", "redirected", "cancelled", "failed" or "open"
    error: str | None  # Firefox's name for why it failed
    status: int | None  # of HTTP
    bytes: int | None
    phases_ms: dict[str, float]  # they add up to the duration; empty if Firefox gave none
    redirected_to: str | None = None  # the URL that answered in the end
    page: str | None = None  # that asked for it
    blocks_rendering: bool = False
    favicon: bool = False


@dataclass
class WakeUp(InThread):
    """One cause of a thread's wake-ups. For an extension, `site` is its name."""

    cause: str  # such as "setInterval pollTabs" or "CSS animation spin"
    # Of pages and extensions: "timer", "animation" or "worker". Of Firefox, or following from
    # those: "extension_call", "rendering", "display", "firefox_timer" or "other".
    kind: str
    page: str | None
    origin: str | None  # a timer's script and line
    count: int
    per_second: float
    cpu_ms: float | None
    steady: bool  # it went on all through the recording

    @property
    def is_of_content(self) -> bool:
        return self.kind in ("timer", "animation", "worker")


@dataclass
class DroppedFrames(InThread):
    """A stretch in which an animation kept missing the display's refreshes."""

    start_ms: float
    duration_ms: float
    dropped: int
    shown: int
    frame_ms: float  # from one refresh to the next
    stage: str  # the longest of `stages_ms`
    # In a late frame, on average: "script", "layout", "paint", "renderer" and "other".
    stages_ms: dict[str, float]
    function: str | None  # on the thread of that stage
    origin: str | None
    page: str | None

    @property
    def is_in_script(self) -> bool:
        """A script's origin has a line, and a library's has none."""
        return ":" in (self.origin or "")


@dataclass
class CounterCourse:
    """A level, such as memory in use; or else an amount that adds up, such as bytes sent."""

    name: str
    category: str
    pid: int | None
    process: str
    site: str | None
    unit: str  # "bytes", "ms", "pWh", or empty if it is not known
    is_level: bool
    growth: float  # of an amount, its total
    peak: float  # of an amount, the most in one slot of the course, for each second
    peak_ms: float
    course: list[float]  # for each slot of the timeline: the level at its end, or the amount in it
