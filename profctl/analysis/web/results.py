"""The findings about web pages. The fields are those of `profctl report --json`.

A `start_ms` counts from the start of the recording, as everywhere in a report.
"""

from dataclasses import dataclass

from profctl.analysis.findings import InThread


@dataclass
class HoldUp:
    """A request or a long task that a milestone of a page's load had to wait for."""

    kind: str  # "request" or "task"
    milestone: str  # the first one that it held up: "fcp", "lcp" or "load"
    start_ms: float
    duration_ms: float
    url: str | None  # of a request
    function: str | None  # that a task is blamed on
    origin: str | None


@dataclass
class PageLoad(InThread):
    """The milestones count from the navigation's start. One that was not recorded is None."""

    url: str | None
    start_ms: float  # of the navigation
    fcp_ms: float | None
    lcp_ms: float | None
    lcp_element: str | None
    lcp_url: str | None  # of its image
    load_ms: float | None
    blocking_ms: float  # what each long task after the first paint took beyond 50 ms, summed
    held_by: list[HoldUp]  # the longest first


@dataclass
class Interaction(InThread):
    """A click, a tap or a key, from the input to the next paint. Its three parts add up."""

    event: str  # the type of the event whose handlers took longest
    target: str | None
    page: str | None
    start_ms: float
    duration_ms: float
    whole: bool  # else the recording ended in it
    input_delay_ms: float
    handler_ms: float
    rendering_ms: float
    function: str | None  # that the handlers' time is blamed on
    origin: str | None
    # The same for the other two parts, if they were long.
    delay_function: str | None
    delay_origin: str | None
    rendering_function: str | None
    rendering_origin: str | None


@dataclass
class ScriptTime:
    """A function's own time, with that of the native and built-in code that it called."""

    name: str
    origin: str
    package: str | None
    ms: float


@dataclass
class PageTime(InThread):
    """Where the time of a page's main thread or of a worker went."""

    script: str | None  # that a worker runs
    total_ms: float
    kinds_ms: dict[str, float]  # script, wasm, style, layout, paint, gc and other: they add up
    packages_ms: dict[str, float]  # by npm package, the most first
    functions: list[ScriptTime]


@dataclass
class Allocator:
    """A function, and the JavaScript objects that it made itself."""

    function: str
    origin: str
    bytes: int  # of the allocations that Firefox sampled
    share: float  # of all those
    count: int
    classes: list[str]  # of the objects, the most bytes first
