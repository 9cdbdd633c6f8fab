"""A timeline's probes and I/O as one log, with totals. These are also the JSON's fields."""

from collections.abc import Sequence

import msgspec

from profctl.settings.probes import Probe
from profctl.workflows.startup.timeline import FileIo, IoSource, LaunchTimeline

FIRST_STAGE = "startup"
_JOINED_WITHIN_MS = 5.0


class ProbeEntry(msgspec.Struct, tag="probe", tag_field="kind"):
    time_ms: float  # when the probe fired
    probe: str  # its name
    stage: str  # the stage of the launch


class IoEntry(FileIo, tag="io", tag_field="kind"):
    """One call, or `count` alike that a thread made in a row."""

    stage: str = FIRST_STAGE  # the stage of the launch


class Totals(msgspec.Struct):
    reads: int = 0  # how many reads there were
    read_bytes: int | None = 0  # the bytes read; null where the source does not say
    writes: int = 0  # how many writes there were
    written_bytes: int | None = 0  # the bytes written; null where the source does not say
    syncs: int = 0  # how many syncs there were
    duration_ms: float = 0.0  # the time in all those calls

    @property
    def calls(self) -> int:
        return self.reads + self.writes + self.syncs

    def add(self, io: FileIo) -> None:
        self.duration_ms = round(self.duration_ms + io.duration_ms, 3)
        if io.operation == "read":
            self.reads += io.count
            self.read_bytes = _sum(self.read_bytes, io.bytes)
        elif io.operation == "write":
            self.writes += io.count
            self.written_bytes = _sum(self.written_bytes, io.bytes)
        else:
            self.syncs += io.count


class IoGroup(msgspec.Struct, kw_only=True):
    stage: str  # the stage of the launch
    total: Totals = msgspec.field(default_factory=Totals)  # the I/O of all threads
    main_thread: Totals = msgspec.field(default_factory=Totals)  # the part that main threads did


class FileGroup(IoGroup):
    file: str  # the file's path


class ThreadGroup(IoGroup):
    pid: int  # the process's id
    tid: int  # the thread's id
    thread: str  # the thread's name


class IoLog(msgspec.Struct):
    """Files and threads have a group for each stage, the longest first."""

    source: IoSource  # what recorded the I/O
    stages: list[IoGroup]  # the I/O of each stage
    files: list[FileGroup]  # the I/O of each file
    threads: list[ThreadGroup]  # the I/O of each thread
    log: list[ProbeEntry | IoEntry]  # every probe and call, in order of time


def make_log(timeline: LaunchTimeline, probes: Sequence[Probe]) -> IoLog | None:
    if timeline.io_source is None:
        return None
    order = [FIRST_STAGE, *(probe.begins for probe in probes if probe.begins)]
    log = _entries(timeline, probes, order)
    stages = {stage: IoGroup(stage=stage) for stage in order}
    files: dict[tuple[str, str], FileGroup] = {}
    threads: dict[tuple[str, int], ThreadGroup] = {}
    for io in log:
        if isinstance(io, IoEntry):
            file = files.setdefault((io.stage, io.file), FileGroup(io.file, stage=io.stage))
            thread = threads.setdefault(
                (io.stage, io.tid), ThreadGroup(io.pid, io.tid, "", stage=io.stage)
            )
            thread.thread = io.thread  # a thread has its creator's name at first
            for group in (stages[io.stage], file, thread):
                group.total.add(io)
                if io.main_thread:
                    group.main_thread.add(io)
    by_file = sorted(files.values(), key=_longest_first)
    by_thread = sorted(threads.values(), key=_longest_first)
    return IoLog(timeline.io_source, list(stages.values()), by_file, by_thread, log)


def _entries(
    timeline: LaunchTimeline, probes: Sequence[Probe], order: list[str]
) -> list[ProbeEntry | IoEntry]:
    """A thread's like calls in quick succession become one entry, but never across a probe."""
    moments: list[tuple[float, Probe | FileIo]] = [
        *((timeline.probes[each.name], each) for each in probes if each.name in timeline.probes),
        *((each.time_ms, each) for each in timeline.io),
    ]
    log: list[ProbeEntry | IoEntry] = []
    stage = FIRST_STAGE
    latest: dict[int, tuple[IoEntry, float]] = {}  # by thread: its entry, and when that ended
    for time, event in sorted(moments, key=lambda moment: moment[0]):
        if isinstance(event, Probe):
            stage = max(stage, event.begins or stage, key=order.index)
            log.append(ProbeEntry(round(time, 3), event.name, stage))
            latest.clear()
            continue
        entry, ended = latest.get(event.tid, (None, 0.0))
        is_alike = entry and (entry.file, entry.operation) == (event.file, event.operation)
        if entry and is_alike and time - ended <= _JOINED_WITHIN_MS:
            entry.count += 1
            entry.bytes = _sum(entry.bytes, event.bytes)
            entry.duration_ms += event.duration_ms
        else:
            entry = IoEntry(**msgspec.structs.asdict(event), stage=stage)
            log.append(entry)
        entry.time_ms, entry.duration_ms = round(entry.time_ms, 3), round(entry.duration_ms, 3)
        latest[event.tid] = (entry, time + event.duration_ms)
    return log


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second


def _longest_first(group: IoGroup) -> float:
    return -group.total.duration_ms
