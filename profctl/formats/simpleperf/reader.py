"""From a trace to the model."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from profctl.formats.reading import Source
from profctl.formats.simpleperf.timeline import FrameMaker, TraceStates
from profctl.formats.simpleperf.trace import Event, Site, Trace, parse
from profctl.profile.kernel_record import Counts
from profctl.profile.libraries import Library, file_name
from profctl.profile.model import (
    Caveat,
    Marker,
    MarkerFilter,
    Profile,
    ProfiledProcess,
    Thread,
)
from profctl.profile.samples import Samples, State, Window
from profctl.profile.stacks import Frame, Function, Stacks


def read(source: Source) -> Profile:
    trace = parse(source)
    trace.threads = {tid: (tid, f"Thread {tid}") for tid in trace.events} | trace.threads
    source.check_thread_count(len(trace.threads))
    processes: dict[int, ProfiledProcess] = {}
    for tid, (pid, name) in sorted(trace.threads.items()):
        label = trace.threads.get(pid, (pid, trace.app))[1]
        process = processes.get(pid) or processes.setdefault(pid, ProfiledProcess(pid, label))
        events = TraceSource(trace, trace.events[tid], plain_frame)
        process.threads.append(Thread(name, pid, tid, process, events))
    profile = Profile(
        trace.app, trace.interval / 1e6, 0, [*processes.values()] or [ProfiledProcess(0, "")]
    )
    profile.platform, profile.format_name, profile.origin = "Android", "simpleperf", source
    if trace.lost:
        profile.caveats.append(Caveat("lost_samples", f"simpleperf lost {trace.lost:,} samples."))
    if not trace.has_clock:
        text = "simpleperf counted no clock, so each sample stands for the usual time between two."
        profile.caveats.append(Caveat("estimated_cpu", text))
    return profile


def write(profile: Profile) -> Iterator[bytes | memoryview]:
    """As it was read: it has no build ids, so it can get no more names."""
    yield memoryview(cast("Source", profile.origin).data)


def plain_frame(site: Site, is_caller: bool) -> Frame:
    library = None if site.path is None else Library(file_name(site.path))
    if library and site.symbol is not None:
        return Frame(Function(site.symbol, "native", library.name))
    return Frame(Function.unnamed(library, site.address))


@dataclass
class TraceSource:
    trace: Trace
    events: list[Event]
    make_frame: FrameMaker

    @cached_property
    def _states(self) -> TraceStates:
        return TraceStates(self.trace, self.events, self.make_frame)

    def stacks(self) -> Stacks:
        return self._states.stacks

    def samples(self, thread: Thread, window: Window) -> Samples:
        rows, offset = self._states.rows, thread.offset_ms
        ends = array("d", (end / 1e6 + offset for end in rows.end))
        running = (ns if state == State.RUNNING else 0 for ns, state in rows.lengths_and_states())
        cpu = array("d", (ns / 1e6 for ns in running))
        measured = cpu if self.trace.has_clock else None
        return Samples(
            rows.start / 1e6 + offset, ends, measured, rows.state, rows.stack, rows.count
        )

    def markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        return iter(())

    def bounds(self, thread: Thread) -> Window | None:
        rows, offset = self._states.rows, thread.offset_ms
        return Window(rows.start / 1e6 + offset, rows.now / 1e6 + offset) if rows.end else None

    def count(self, thread: Thread) -> int:
        return sum(self._states.rows.count)

    def counts(self) -> Counts:
        return Counts()
