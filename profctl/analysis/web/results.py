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
    start_ms: float  # when it began
    duration_ms: float  # how long it lasted
    url: str | None  # a request's URL
    function: str | None  # the function that a task is blamed on
    origin: str | None  # that function's script or library


@dataclass
class PageLoad(InThread):
    """The milestones count from the navigation's start. One that was not recorded is null."""

    url: str | None  # the page's URL
    start_ms: float  # when the navigation began
    fcp_ms: float | None  # First Contentful Paint
    lcp_ms: float | None  # Largest Contentful Paint
    lcp_element: str | None  # the element of that paint
    lcp_url: str | None  # the URL of its image
    load_ms: float | None  # the end of the load event
    blocking_ms: float  # what each long task after the first paint took beyond 50 ms, summed
    held_by: list[HoldUp]  # what the milestones waited for, the longest first


@dataclass
class Interaction(InThread):
    """A click, a tap or a key, from the input to the next paint. Its three parts add up."""

    event: str  # the type of the event whose handlers took longest
    target: str | None  # the element that got the event
    page: str | None  # the page's URL
    start_ms: float  # when the input came
    duration_ms: float  # the time from the input to the end of the next frame
    whole: bool  # false if the recording ended in it
    input_delay_ms: float  # the first part, in which the thread was busy with something else
    handler_ms: float  # the second part, in which the page's handlers ran
    rendering_ms: float  # the third part, until the frame was drawn
    function: str | None  # the function that the handlers' time is blamed on
    origin: str | None  # that function's script or library
    delay_function: str | None  # the function that the delay is blamed on, if it was long
    delay_origin: str | None  # that function's script or library
    rendering_function: str | None  # the function that the rendering is blamed on, if it was long
    rendering_origin: str | None  # that function's script or library


@dataclass
class ScriptTime:
    """A function's own time, with that of the native and built-in code that it called."""

    name: str  # the function's name
    origin: str  # its script
    package: str | None  # its npm package
    ms: float  # its time


@dataclass
class PageTime(InThread):
    """Where the time of a page's main thread or of a worker went."""

    script: str | None  # the script that a worker runs
    total_ms: float  # the thread's time
    # Its parts: `script`, `wasm`, `style`, `layout`, `paint`, `gc` and `other`.
    kinds_ms: dict[str, float]
    packages_ms: dict[str, float]  # the time by npm package, the most first
    functions: list[ScriptTime]  # the time by function


@dataclass
class Allocator:
    """A function, and the JavaScript objects that it made itself."""

    function: str  # the function's name
    origin: str  # its script
    bytes: int  # the size of its allocations that Firefox sampled
    share: float  # its fraction of all sampled bytes
    count: int  # how many of its allocations Firefox sampled
    classes: list[str]  # the objects' classes, the most bytes first
