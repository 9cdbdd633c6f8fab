"""What a person felt, and why. The fields are those of `profctl report --json`."""

from dataclasses import dataclass, field

from profctl.profile.model import Thread


@dataclass
class InThread:
    """The thread that a finding is in."""

    thread: str  # the thread's name
    pid: int  # its process's id
    tid: int  # the thread's id
    process: str  # its process's name
    site: str | None  # the site that the process is for


def thread_fields(thread: Thread) -> tuple[str, int, int, str, str | None]:
    """Those of `InThread`."""
    return thread.name, thread.pid, thread.tid, thread.process.label, thread.process.site


@dataclass
class WaitingFor:
    """One link in the chain from a blocked thread to the reason."""

    kind: str  # "ipc", "lock", "file", "sleep" or "other"
    object: str | None  # the message, the lock or the path
    ms: float  # how long the wait took
    thread: str | None = None  # the thread that answered or ended the wait, if it was recorded
    pid: int | None = None  # that thread's process id
    tid: int | None = None  # that thread's id
    process: str | None = None  # the name of that thread's process
    function: str | None = None  # what that thread ran meanwhile
    origin: str | None = None  # that function's script or library
    state: str | None = None  # that thread's state meanwhile
    waiting_for: "WaitingFor | None" = None  # what that thread waited for in turn
    # True if that thread was not seen to end the wait, only to work all through it.
    inferred: bool = False


@dataclass
class Stall(InThread):
    """50 ms or more in which a main thread did not return to its event loop."""

    start_ms: float  # when it began
    duration_ms: float  # how long it lasted
    whole: bool  # false if the recording began or ended in it
    one_event: bool  # false if the recording shows only that the thread never idled
    page: str | None  # the page's URL
    event: str | None  # the event that was being handled
    function: str | None  # the function that is blamed
    origin: str | None  # that function's script or library
    function_ms: float  # the time in that function and its callees
    stack: list[str]  # the frames from that function down to the root
    state: str  # the state that the thread was in for longest
    states_ms: dict[str, float]  # the time in each state; see docs/time.md
    waiting_for: WaitingFor | None  # what the thread was blocked on


@dataclass
class CostCause:
    function: str  # the function that is blamed
    origin: str  # its script or library
    ms: float  # its part of the cost
    stack: list[str]  # its frames, the innermost first


@dataclass
class Cost(InThread):
    """One kind of small pieces of work, summed for one thread."""

    kind: str  # "reflow", "style", "gc" or "cc"
    count: int  # how many pieces there were
    total_ms: float  # their sum
    longest_ms: float  # the longest piece
    markers: list[str]  # the names of the pieces, the most time first
    causes: list[CostCause] = field(default_factory=list)  # the code that caused them


@dataclass
class Request(InThread):
    """A network request, with its redirects."""

    url: str  # the URL that was asked for
    start_ms: float  # when it began
    duration_ms: float  # how long it took; so far, if it has not finished
    finished: bool  # whether it ended within the recording
    outcome: str  # "done", "redirected", "cancelled", "failed" or "open"
    error: str | None  # Firefox's name for why it failed
    status: int | None  # the HTTP status
    bytes: int | None  # the size of the response
    # Parts that add up to the duration, or none if Firefox gave none: `redirect` (until the request
    # for the final URL began), `dns`, `tcp`, `tls`, `ttfb` (the server's time), `download`,
    # `main_thread` (from the last byte until the page's thread took the response) and `queued` (all
    # the rest).
    phases_ms: dict[str, float]
    redirected_to: str | None = None  # the URL that answered in the end
    page: str | None = None  # the page that asked for it
    blocks_rendering: bool = False  # whether the page could not be drawn without it
    favicon: bool = False  # whether it is for a page's icon


@dataclass
class WakeUp(InThread):
    """One cause of a thread's wake-ups. For an extension, `site` is its name."""

    cause: str  # its name, such as "setInterval pollTabs" or "CSS animation spin"
    # "timer", "animation" or "worker" for pages and extensions. For Firefox itself, or what follows
    # from those: "extension_call", "rendering", "display", "firefox_timer" or "other". See
    # docs/wakeups.md#causes.
    kind: str
    page: str | None  # the page's URL
    origin: str | None  # a timer's script and line
    count: int  # how often it woke the thread
    per_second: float  # the rate, over the chosen time in which its process was recorded
    cpu_ms: float | None  # its CPU time, if Firefox gave any
    steady: bool  # whether it ran in at least seven eighths of a recording of 1 s or more

    @property
    def is_habit_of_content(self) -> bool:
        """Whether a page or an extension keeps doing it. A timer may be too slow to be steady."""
        if self.kind == "timer":
            return self.count > 1
        return self.steady and self.kind in ("animation", "worker")


@dataclass
class DroppedFrames(InThread):
    """A stretch in which an animation kept missing the display's refreshes."""

    start_ms: float  # when the stretch began
    duration_ms: float  # how long it lasted
    dropped: int  # refreshes without a new frame
    shown: int  # refreshes with a new frame
    frame_ms: float  # the time from one refresh to the next
    stage: str  # the longest of `stages_ms`
    # The mean time in a late frame of `script`, `layout`, `paint`, `renderer` and `other`.
    stages_ms: dict[str, float]
    function: str | None  # what mostly ran on the thread of that stage; null without stacks
    origin: str | None  # that function's script or library
    page: str | None  # the page's URL

    @property
    def is_in_script(self) -> bool:
        """A script's origin has a line, and a library's has none."""
        return ":" in (self.origin or "")


@dataclass
class CounterCourse:
    """A level, such as memory in use; or else an amount that adds up, such as bytes sent."""

    name: str  # Firefox's name for the counter
    category: str  # Firefox's category for it
    pid: int | None  # its process's id
    process: str  # its process's name
    site: str | None  # the site that the process is for
    unit: str  # "bytes", "ms", "pWh", or empty if it is not known
    is_level: bool  # true for a level, false for an amount
    growth: float  # how much a level rose, or an amount's total
    peak: float  # the highest level, or an amount's rate per second in its highest slot
    peak_ms: float  # when the peak was
    # For each of 20 equal slots of time: the level at its end, or the amount in it.
    course: list[float]
