"""A profile: processes and their threads, on one timeline in milliseconds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import msgspec

from profctl.profile.counters import CounterSeries
from profctl.profile.kernel_record import Counts, KernelRecord
from profctl.profile.libraries import Library
from profctl.profile.provenance import Provenance
from profctl.profile.samples import Samples, Window
from profctl.profile.stacks import NO_STACK, Stacks
from profctl.settings.threads import MAIN_THREAD

PAST_ALL_IDS = 1 << 22  # no process or thread of Linux has an id this large
UNSEEN_THREADS = "(short-lived)"  # the track for threads and processes that the sampler missed
FROM_MARKERS = "markers"  # the engine of a track that is made of Firefox's markers about a thread
WAITED_FOR = "Waited for"  # the marker for another thread's wait that this one ended
_WORKER, _WORKER_LABEL = "DOM Worker", "WorkerThreadPrimaryRunnable::Run "

# Given a marker's name and whether it is an interval. Skipping one is much quicker than reading it.
MarkerFilter = Callable[[str, bool], bool]


@dataclass(frozen=True)
class Caveat:
    """A reason not to trust the profile."""

    # Data is missing: "incomplete", "buffer_wrapped", "sampler_wrapped", "missing_processes",
    # "process_ended", "lost_samples", "paused", "cut_short", "unseen_cpu" or "no_stacks". At least
    # 5% of the time has no stack: "kernel_time", "unsampled_cpu", "unsampled_runnable",
    # "unseen_waits" or "gaps". Other problems: "not_honoured" (a setting), "estimated_cpu",
    # "busy_machine", "unresolved_symbols", "minified_names" or "newer_format".
    kind: str
    text: str  # the reason, as a sentence


class Extension(NamedTuple):
    id: str
    name: str
    base_url: str  # of its pages and scripts


class MarkerSchema(NamedTuple):
    """How a type of payload is shown."""

    label: str  # such as "{marker.data.eventType} - {marker.data.target}"
    fields: dict[str, tuple[str, str]]  # each key's label and format


class Marker(msgspec.Struct, gc=False):
    thread: "Thread"
    name: str
    start: float
    end: float  # equal to `start` for an instant
    is_interval: bool
    category: str
    data: Any  # the payload, or what `decode` makes it from
    decode: Callable[[Any], dict[str, Any]] = dict
    is_whole: bool = True  # False if it began before the recording, or had not ended
    find_stack: Callable[[dict[str, Any]], int] | None = None  # in its payload

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def payload(self) -> dict[str, Any]:
        return self.decode(self.data)

    @property
    def stack(self) -> int:
        """One of its thread's stacks, or NO_STACK."""
        found = self.find_stack(self.payload) if self.find_stack else NO_STACK
        return found if 0 <= found < len(self.thread.stacks) else NO_STACK


class ThreadSource(Protocol):
    """A reader's way to load one thread's data when it is asked for."""

    def stacks(self) -> Stacks: ...

    def samples(self, thread: "Thread", window: Window) -> Samples:
        """All of them. It may join samples that are alike, but not across the window's edges."""

    def markers(self, thread: "Thread", wanted: MarkerFilter) -> Iterator[Marker]: ...

    def bounds(self, thread: "Thread") -> Window | None:
        """When its samples begin and end, without loading them. None if it has none."""

    def count(self, thread: "Thread") -> int:
        """Of the recorder's own samples."""

    def counts(self) -> Counts: ...


@dataclass(eq=False)
class ProfiledProcess:
    pid: int | None
    label: str  # such as "Parent Process" or "Isolated Web Content"
    kind: str = "default"  # Gecko's type of process
    threads: list["Thread"] = field(default_factory=list)
    # Threads that the sampler followed only because Firefox may have recorded them.
    unmatched: list["Thread"] = field(default_factory=list)
    libraries: dict[Library, range] = field(default_factory=dict)  # with their addresses
    pauses: list[Window] = field(default_factory=list)  # sorted, and apart
    os_ids: list[int] = field(default_factory=list)  # in each PID namespace, the outermost first
    origin: object = None  # what its reader kept for the writer of the same format
    site: str | None = None  # whose pages it runs, such as "https://mozilla.org"
    page_sites: list[str] = field(default_factory=list)  # the same, by its pages' URLs
    counters: Callable[[], list[CounterSeries]] = list
    exit_status: int | None = None  # as `subprocess` gives it, if the sampler saw that

    @property
    def names(self) -> tuple[str, ...]:
        """Its label, and its sites with and without the scheme."""
        sites = [self.site] if self.site else self.page_sites
        return (self.label, *sites, *(site.partition("://")[2] or site for site in sites))


@dataclass(eq=False)
class Thread:
    name: str
    pid: int
    tid: int
    process: ProfiledProcess
    source: ThreadSource
    offset_ms: float = 0.0  # from its source's times to the timeline
    born: float | None = None
    died: float | None = None
    engine: str | None = None  # of profctl's sampler if that recorded it, or FROM_MARKERS
    os_ids: list[int] = field(default_factory=list)
    added_markers: list[Marker] = field(default_factory=list)
    added_kernel_record: KernelRecord | None = None  # for one of Firefox's, until it is saved
    interval_ms: float | None = None  # of the sampler, until it is saved

    def __str__(self) -> str:
        return f"{self.name} (tid {self.tid})"

    @property
    def is_main(self) -> bool:
        return self.name == MAIN_THREAD or self.tid == self.pid

    @property
    def is_worker(self) -> bool:
        return self.name == _WORKER

    @cached_property
    def worker_script(self) -> str | None:
        """The URL that a web worker was started with. Firefox gives all their threads one name."""
        names = (f.function.name for f in self.stacks.frames) if self.is_worker else ()
        labels = (name for name in names if name.startswith(_WORKER_LABEL))
        return next(labels, "").removeprefix(_WORKER_LABEL) or None

    @property
    def recorder(self) -> str:
        if self.engine == FROM_MARKERS:
            return FROM_MARKERS
        return "firefox" if self.engine is None else "sampler"

    @cached_property
    def stacks(self) -> Stacks:
        return self.source.stacks()

    def samples(self, window: Window) -> Samples:
        """Name the frames first: a wait is known by the functions in its stack."""
        return self.source.samples(self, window).within(window)

    def markers(self, wanted: MarkerFilter = lambda name, is_interval: True) -> Iterator[Marker]:
        """As recorded, which is roughly in the order of their ends."""
        yield from self.source.markers(self, wanted)
        yield from (each for each in self.added_markers if wanted(each.name, each.is_interval))


@dataclass(eq=False)
class Profile:
    product: str
    interval_ms: float
    epoch_ms: float  # the timeline's zero, in milliseconds since 1970 UTC
    processes: list[ProfiledProcess]  # the parent first
    monotonic_ns: int | None = None  # the same moment on Linux's CLOCK_MONOTONIC
    platform: str = ""  # such as "Linux x86_64"
    processor: str = ""  # its model, and how many cores it has
    build_id: str = ""  # as the product gives it, with "debug" for such a build
    started: float | None = None
    stopped: float | None = None
    lost_ms: float = 0.0  # after `started`, overwritten when Firefox's buffer wrapped
    kept_since: float | None = None  # the time of the parent's oldest data
    configuration: dict[str, Any] | None = None  # as Firefox spells it
    provenance: Provenance | None = None  # if profctl recorded it
    unanswered: list[int] = field(default_factory=list)  # child processes that gave no profile
    caveats: list[Caveat] = field(default_factory=list)  # others that only its reader can see
    thread_names: set[str] = field(default_factory=set)  # all that were seen, recorded or not
    breaks_off: bool = False  # its recorder had not ended it
    is_scrubbed: bool = False  # so naming its frames must bring no path back
    format_name: str = "gecko"  # what it is saved as
    origin: object = None  # what its reader kept for the writer of that format
    pages: dict[int, str] = field(default_factory=dict)  # URLs, by the `innerWindowID` of markers
    # By a script's URL, that of its map, or "" for none. Older versions of Firefox do not tell.
    source_maps: dict[str, str] = field(default_factory=dict)
    extensions: list[Extension] = field(default_factory=list)
    marker_schemas: dict[str, MarkerSchema] = field(default_factory=dict)  # by a payload's `type`

    @property
    def threads(self) -> list[Thread]:
        return [thread for process in self.processes for thread in process.threads]

    def has_feature(self, name: str) -> bool:
        """Whether Firefox says that it recorded with it."""
        features = (self.configuration or {}).get("features")
        return isinstance(features, list) and name in features

    @cached_property
    def extent(self) -> tuple[float, Window]:
        """The moment that times are shown from, and all the time that was recorded."""
        spans = [span for thread in self.threads if (span := thread.source.bounds(thread))]
        if not spans and self.stopped is None:
            spans = [Window(m.end, m.end) for thread in self.threads for m in thread.markers()]
        spans = spans or [Window(self.stopped or 0.0, self.stopped or 0.0)]
        first, last = min(span.start for span in spans), max(span.end for span in spans)
        zero = first if self.started is None else min(self.started, first)
        start = zero if self.kept_since is None else max(zero, min(self.kept_since, first))
        # Children go on sampling while the parent saves. The viewer leaves that out too.
        end = last if self.stopped is None else min(last, self.stopped)
        return zero, Window(start, max(start, end))

    @property
    def zero(self) -> float:
        return self.extent[0]

    @property
    def window(self) -> Window:
        """The time that was recorded."""
        return self.extent[1]
