"""A timeline from xperf's dump. One pass finds the browser, and a second keeps only its I/O."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings.config import BUILT_IN
from profctl.settings.probes import TOPIC_MARKER, TRACELOGGING, Probe, providers
from profctl.settings.threads import MAIN_THREAD
from profctl.workflows.etw.manifests import PROFILER_ON, class_name
from profctl.workflows.etw.xperf_rows import XperfDump, XperfRow
from profctl.workflows.startup.timeline import FileIo, LaunchTimeline, Operation

_OPERATIONS: dict[str, Operation] = {
    "fileioread": "read",
    "fileiowrite": "write",
    "fileioflush": "sync",
}
_PROCESS_STARTS, _THREAD_STARTS = ("p-start", "p-dcstart"), ("t-start", "t-dcstart")
_IO_KINDS = {*_OPERATIONS, *_PROCESS_STARTS, *_THREAD_STARTS, "fileioopend", "threadname"}
_FAILED = 0xC0000000  # an NTSTATUS from here up; Windows then repeats a refused "fast" call
_END_OF_FILE = 0xC0000011
_LOST = re.compile(r"(?:Events|Buffers) lost: *[1-9]\d*", re.IGNORECASE)


class _ProcessTable:
    """Every process, and the probes that each fired."""

    def __init__(self, dump: XperfDump, probes: Sequence[Probe]) -> None:
        self.processes: dict[int, tuple[str, int]] = {}  # name and parent
        self.started: dict[int, float] = {}
        self.fired: dict[int, dict[str, float]] = {}
        self.has_topics = False
        self._probes = probes
        self._markers = f"{providers()[TRACELOGGING].name.lower()}/"
        # Once the MOF is registered, xperf may call an event by its class.
        self._classes = {class_name(probe).lower(): probe for probe in probes}
        for row in dump.rows(self._is_wanted):
            if row.kind in _PROCESS_STARTS:
                name, pid = row.process()
                if pid not in self.fired:  # or its PID was reused
                    self.processes[pid] = (name, row.number("parentpid"))
                    if row.kind == "p-start":
                        self.started[pid] = row.time_ms
                continue
            for probe in self._fired_by(row):
                times = self.fired.setdefault(row.process()[1], {})
                times[probe.name] = min(row.time_ms, times.get(probe.name, row.time_ms))

    def _is_wanted(self, kind: str) -> bool:
        is_classic = kind.endswith("event/classic") or kind.partition("/")[0] in self._classes
        return is_classic or kind in _PROCESS_STARTS or kind.startswith(self._markers)

    def _fired_by(self, row: XperfRow) -> list[Probe]:
        if named := self._classes.get(row.kind.partition("/")[0]):
            return [named]
        if not row.kind.startswith(self._markers):
            guid = row.text("eventguid").strip("{}").lower()
            return [probe for probe in self._probes if probe.guid == guid]
        name = row.cells.get("markername")
        self.has_topics |= name == TOPIC_MARKER
        topics = row.cells.values() if name == TOPIC_MARKER else ()
        return [p for p in self._probes if (name and p.marker == name) or p.topic in topics]

    def ancestors(self, pid: int) -> list[int]:
        found: list[int] = []
        while pid in self.processes and (pid := self.processes[pid][1]) not in found:
            found.append(pid)
        return found

    def browsers(self) -> list[int]:
        """A browser's children fire some probes too, and its launcher none."""
        return [pid for pid in self.fired if self.fired.keys().isdisjoint(self.ancestors(pid))]


def read_dump(
    path: Path, probes: Sequence[Probe], with_io: bool, pid: int | None, remarks: Remarks
) -> LaunchTimeline:
    dump = XperfDump(path)
    remarks.progress("Reading the dump")
    table = _ProcessTable(dump, probes)
    pid = _choose(table, pid, path, remarks)
    if pid not in table.started:
        remarks.note("Firefox was running before the trace, so times count from the trace's start.")
    zero = table.started.get(pid, 0.0)
    own = {probe.name for probe in probes if probe.source != BUILT_IN}
    fired: dict[str, float] = {}
    for child, times in table.fired.items():
        if pid in table.ancestors(child):  # a user's own probe may fire in a child process
            for name in own & times.keys():
                fired[name] = min(times[name], fired.get(name, times[name]))
    fired |= table.fired.get(pid, {})
    io = _file_io(dump, pid, zero) if with_io else []
    topics = (each for each in probes if each.topic and each.provider == TRACELOGGING)
    if not table.has_topics and (absent := [p.name for p in topics if p.name not in fired]):
        remarks.note(
            f"{', '.join(absent)} can be seen only while Firefox's profiler is on, and with the "
            f"keyword Text. Before you launch it, run `{PROFILER_ON}`."
        )
    if lost := _LOST.findall(dump.summary):
        remarks.warn(f"The trace is incomplete ({', '.join(lost)}), so the totals may be low.")
    if dump.is_cut_short:
        remarks.warn(f"{path} breaks off in the middle of a line; what came after is missing.")
    since_zero = {name: time - zero for name, time in fired.items()}
    return LaunchTimeline(since_zero, zero, "xperf" if io else None, io)


def _choose(table: _ProcessTable, pid: int | None, path: Path, remarks: Remarks) -> int:
    """Of several Firefoxes, the first that was launched during the trace."""
    named = [each for each, (name, _) in table.processes.items() if name == "firefox.exe"]
    found = table.browsers() or [each for each in named if table.processes[each][1] not in named]
    listed = ", ".join(map(str, found))
    if pid is not None:
        if pid in table.processes or pid in table.fired:
            return pid
        raise BadInput(
            f"--pid: {path} has no process {pid}.", f"Its Firefoxes: {listed or 'none'}."
        )
    if not found:
        raise BadInput(
            f"{path} has no probe and no firefox.exe.",
            "Launch Firefox between `profctl etw start` and `profctl etw stop`.",
        )
    chosen = next((each for each in found if each in table.started), found[0])
    if len(found) > 1:
        remarks.note(f"The trace has several Firefoxes ({listed}). This is {chosen}; see --pid.")
    return chosen


def _file_io(dump: XperfDump, browser: int, zero: float) -> list[FileIo]:
    family = {browser}
    main_tids: dict[int, int] = {}  # the first thread of each process counts as its main thread
    names: dict[int, str] = {}
    events: list[FileIo] = []
    pending: dict[str | None, FileIo] = {}
    for row in dump.rows(_IO_KINDS.__contains__):
        if row.kind == "fileioopend":  # in whichever process completed the request
            if event := pending.pop(row.text("irpptr"), None):
                _complete(event, row)
            continue
        pid = row.process()[1]
        if row.kind in _PROCESS_STARTS:
            is_browser = pid == browser and (row.kind == "p-dcstart" or row.time_ms <= zero)
            is_ours = is_browser or row.number("parentpid") in family
            if is_ours:
                family.add(pid)
            else:  # the PID was reused
                family.discard(pid)
            main_tids.pop(pid, None)
        elif pid not in family or row.time_ms < zero:
            continue
        elif row.kind in _THREAD_STARTS:
            main_tids.setdefault(pid, row.number("threadid"))
        elif row.kind == "threadname":
            names[row.number("threadid")] = row.text("threadname")
        else:
            operation, tid = _OPERATIONS[row.kind], row.number("threadid")
            file = sys.intern(row.cells.get("filename") or "(unknown)")
            size = 0 if operation == "sync" else row.number("size")
            event = FileIo(row.time_ms - zero, operation, file, size, 0.0, pid, tid)
            event.main_thread = main_tids.get(pid) == tid
            events.append(event)
            pending[row.cells.get("irpptr")] = event
    for event in events:
        event.thread = MAIN_THREAD if event.main_thread else names.get(event.tid, "")
    return [event for event in events if event.count]


def _complete(event: FileIo, end: XperfRow) -> None:
    """The request said how much was asked for; its end says how much was moved."""
    status = end.number("status")
    event.duration_ms = end.number("elapsedtime") / 1000
    if status >= _FAILED and status != _END_OF_FILE:
        event.count = 0
    elif event.operation != "sync":
        event.bytes = end.number("extrainfo")
