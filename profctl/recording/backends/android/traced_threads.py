"""Puts simpleperf's threads, with their stacks, in place of those that /proc gave."""

from array import array
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

from profctl.formats.simpleperf.reader import TraceSource, plain_frame
from profctl.formats.simpleperf.trace import Event, Kind, Site, Trace
from profctl.profile.libraries import Library, file_name
from profctl.profile.model import Profile, ProfiledProcess, Thread
from profctl.profile.samples import ALL_TIME, Samples, State, Window
from profctl.profile.stacks import Frame
from profctl.settings.threads import ThreadFilter

ENGINE = "simpleperf"


class _TimedSource(TraceSource):
    """Counts only the timer's samples. simpleperf takes the others at context switches."""

    def samples(self, thread: Thread, window: Window) -> Samples:
        found = super().samples(thread, window)
        timed = [count if state == State.RUNNING else 0 for *_, state, _, count in found]
        return replace(found, count=array("i", timed))

    def count(self, thread: Thread) -> int:
        return sum(self.samples(thread, ALL_TIME).count)


def add_stacks(
    watched: Profile, trace: Trace, boot_ms: float, firefox: Profile | None, names: ThreadFilter
) -> None:
    """`boot_ms` is the zero of the trace's clock, on the device's wall clock."""
    libraries = {} if firefox is None else {k: v for p in firefox.processes for k, v in _libs(p)}
    make_frame = cache(partial(_frame, _by_path_and_name(libraries)))
    offset = boot_ms - watched.epoch_ms
    start, end = (each / 1e6 + offset for each in (trace.start, trace.end))
    seen = {thread.tid: thread for thread in watched.threads}
    processes = {process.pid: process for process in watched.processes}
    for tid, events in sorted(trace.events.items()):
        pid, name = trace.threads[tid]
        if pid not in processes:
            processes[pid] = ProfiledProcess(pid, trace.app, os_ids=[pid])
            watched.processes.append(processes[pid])
        process, twin = processes[pid], seen.get(tid)
        if twin and (twin.born or 0) <= start:  # simpleperf says nothing until it first runs
            events = [Event(trace.start, Kind.SWITCH_OUT), *events]
        # Without a later event, its last wait would go on to the end.
        if events and (twin.died is not None if twin else watched.thread_names):
            died = round((twin.died - offset) * 1e6) if twin and twin.died else 0
            if events[-1].kind >= Kind.WAIT:
                last = max(events[-1].time, min(died, trace.end))
                events = [*events, Event(last, Kind.SWITCH_IN)]
        source = _TimedSource(trace, events, make_frame)
        thread = Thread(names.full_name(name), pid, tid, process, source, offset)
        if life := source.bounds(thread):
            thread.born, thread.engine, thread.os_ids = life.start, ENGINE, [tid]
            thread.interval_ms = trace.interval / 1e6
            has_exited = life.end < end and (twin is None or twin.died is not None)
            thread.died = life.end if has_exited else None
            process.threads = [*(each for each in process.threads if each is not twin), thread]
            process.libraries = libraries


def _libs(process: ProfiledProcess) -> list[tuple[Library, range]]:
    return [each for each in process.libraries.items() if each[0].breakpad_id]


def _by_path_and_name(libraries: dict[Library, range]) -> dict[str, Library]:
    """A device has several builds of some libraries, so a name counts only if it has one."""
    builds: dict[str, set[Library]] = defaultdict(set)
    for library in libraries:
        for key in (library.name, *library.paths):
            builds[key].add(library)
    return {key: found.pop() for key, found in builds.items() if len(found) == 1}


def _frame(libraries: dict[str, Library], site: Site, is_caller: bool) -> Frame:
    """A trace has no build ids. With Firefox's, a frame can be named later."""
    frame, path = plain_frame(site, is_caller), site.path or ""
    if library := libraries.get(path) or libraries.get(file_name(path)):
        # simpleperf has moved a return address back into its call, and naming does so again.
        frame.library, frame.address = library, site.address + is_caller
    return frame
