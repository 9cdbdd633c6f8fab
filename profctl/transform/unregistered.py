"""Tracks for the threads that Firefox reports only in markers, on any platform.

With the feature `unregisteredthreads`, Firefox lists its process's threads after each sample. For
each thread that has not registered with its profiler, it puts markers on the main thread: one for
the thread's life, and one for the CPU time that it used between two listings. All are named
"tid ID NAME". The name is the first that Firefox saw, which can still be that of the creator.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from profctl.formats.gecko.document import number
from profctl.profile import stacks as labels
from profctl.profile.kernel_record import Counts
from profctl.profile.marker_text import is_about_unregistered_thread
from profctl.profile.model import (
    FROM_MARKERS,
    Marker,
    MarkerFilter,
    Profile,
    ProfiledProcess,
    Thread,
)
from profctl.profile.samples import Samples, Window
from profctl.profile.stacks import Stacks
from profctl.settings.threads import UNREGISTERED_FEATURE, ThreadFilter, known_threads
from profctl.timeline import cpu_only
from profctl.transform.merge import same_thread, unique_id

_REGISTERED = "Thread registered itself"  # one of Firefox's values for "End Event"


@dataclass
class _Life:
    tid: int
    name: str
    start: float
    end: float
    end_event: str | None = None  # None if it outlived the recording
    spans: list[cpu_only.CpuSpan] = field(default_factory=list)


@dataclass
class CpuOnlySource:
    life: Window
    runs: list[Window]

    def stacks(self) -> Stacks:
        stacks = Stacks()
        for label in (labels.UNSEEN_RUNNING, labels.UNSEEN_WAIT, labels.PAUSED):
            stacks.stackless(label)
        return stacks

    def samples(self, thread: Thread, window: Window) -> Samples:
        return cpu_only.states(self.life, self.runs, thread.process.pauses, thread.stacks)

    def markers(self, thread: Thread, wanted: MarkerFilter) -> Iterator[Marker]:
        return iter(())

    def bounds(self, thread: Thread) -> Window:
        return self.life

    def count(self, thread: Thread) -> int:
        return 0

    def counts(self) -> Counts:
        return Counts()


def add_missing_tracks(profile: Profile) -> None:
    """For a file. One that profctl saved has the tracks that were asked for, unless it is old."""
    if profile.provenance:
        has_them = any(thread.engine for thread in profile.threads)
        if has_them or not _has_feature(profile.provenance.settings):
            return
    add_tracks(profile)


def add_tracks(
    profile: Profile,
    wanted: ThreadFilter | None = None,
    last_names: Mapping[int, str] | None = None,
) -> set[str]:
    """A thread that has a track keeps it. Returns the names of all that the markers tell of.

    `last_names` has the threads that lived to the end, by id, with the names they had then.
    """
    if not _has_feature(profile.configuration):
        return set()
    names, tids = set(), Counter(thread.tid for thread in profile.threads)
    for process in profile.processes:
        known: dict[int, list[Thread]] = defaultdict(list)
        for thread in process.threads:
            known[thread.tid].append(thread)
        main = next((t for t in process.threads if t.is_main and not t.engine), None)
        for life in _lives(main) if main else ():
            if life.end_event is None and last_names:
                life.name = last_names.get(life.tid) or life.name
            os_name, life.name = life.name, (wanted or ThreadFilter(())).full_name(life.name)
            if not _is_worth_a_track(life):
                continue
            assert main is not None
            names.add(life.name)
            thread = _track(life, main.pid, process)
            is_wanted = wanted is None or wanted.matches_os_name(os_name, main.pid)
            if is_wanted and not same_thread(thread, known[life.tid]):
                thread.tid = unique_id(life.tid, tids)
                process.os_ids = process.os_ids or [main.pid]
                process.threads.append(thread)
    return names


def _has_feature(settings: object) -> bool:
    features = settings.get("features") if isinstance(settings, dict) else None
    return isinstance(features, list | tuple) and UNREGISTERED_FEATURE in features


def _lives(main: Thread) -> list[_Life]:
    lives: dict[str, list[_Life]] = defaultdict(list)  # by the name of their markers
    uses: list[tuple[Marker, int, float]] = []
    for marker in main.markers(lambda name, _: is_about_unregistered_thread(name)):
        match marker.payload:
            case {"type": "UnregisteredThreadLifetime", "Thread Id": int(tid)} as payload:
                life = _Life(tid, _thread_name(marker), marker.start, marker.end)
                life.end_event = payload.get("End Event")
                lives[marker.name].append(life)
            case {"type": "UnregisteredThreadCPU", "Thread Id": int(tid), "CPU Time": cpu}:
                uses.append((marker, tid, (number(cpu) or 0.0) / 1e6))
    recorded = main.source.bounds(main)
    for marker, tid, cpu in uses:
        if cpu <= 0:  # the id went to a new thread between two listings
            continue
        namesakes = lives[marker.name]
        if not namesakes:  # its start was lost when the buffer wrapped, or came in a pause
            end = recorded.end if recorded else marker.end
            namesakes.append(_Life(tid, _thread_name(marker), marker.start, end))
        begun = [life for life in namesakes if life.start <= marker.end] or namesakes
        max(begun, key=lambda life: life.start).spans.append(cpu_only.CpuSpan(marker.end, cpu))
    return sorted((life for some in lives.values() for life in some), key=lambda life: life.start)


def _thread_name(marker: Marker) -> str:
    """A marker of CPU time has it nowhere but in its own name."""
    _, _, *name = marker.name.split(" ", 2)
    return name[0] if name else "(unnamed)"


def _is_worth_a_track(life: _Life) -> bool:
    """Firefox also sees its own threads, just before they register and after they unregister."""
    if life.end_event == _REGISTERED:
        return False
    return life.end_event is None or bool(life.spans) or life.name in known_threads().unregistered


def _track(life: _Life, pid: int, process: ProfiledProcess) -> Thread:
    runs = cpu_only.place_runs(life.spans)
    span = Window(life.start, life.end)
    if runs:
        span = Window(min(span.start, runs[0].start), max(span.end, runs[-1].end))
    thread = Thread(life.name, pid, life.tid, process, CpuOnlySource(span, runs))
    thread.born, thread.died = span.start, span.end if life.end_event else None
    thread.engine, thread.os_ids = FROM_MARKERS, [life.tid]
    return thread
