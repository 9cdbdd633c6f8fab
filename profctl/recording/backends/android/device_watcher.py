"""Reads an app's threads from the device's /proc into a sampler spool, in the background.

Its times are the device's wall clock, the one clock that both a shell and Firefox can tell.
"""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec

from profctl.android import apps as android
from profctl.android.adb import Device
from profctl.errors import ProfctlError
from profctl.formats.spool import records
from profctl.formats.spool.files import Writer
from profctl.settings.threads import ThreadFilter
from profctl.system import procfs
from profctl.system.worker_process import JOB, report_ready, serve
from profctl.timeline.kernel.facts import Facts, Reading

SCAN_SECONDS = 0.2
PAUSED = "paused"
_LIST_PROCESSES_EVERY = 5  # scans; `ps` costs the device more than a scan does
_GIVE_UP_AFTER = 600.0  # seconds without the device or the app
_NEXT_PROCESS = "the next process follows"  # too long to be a thread's name
_log = logging.getLogger(__name__)


class WatcherJob(msgspec.Struct):
    app: android.App
    sampling: records.Job


@dataclass(frozen=True)
class DeviceThread:
    pid: int
    tid: int
    name: str
    born: int  # since boot
    cpu: int
    queued: int


def scan(device: Device, pids: list[int]) -> tuple[int, int, list[DeviceThread]]:
    """The device's wall clock, its uptime, and the threads that it lets the shell see."""
    parts = [
        f"echo {_NEXT_PROCESS}; cat /proc/{pid}/task/*/stat; grep -H . /proc/{pid}/task/*/schedstat"
        for pid in pids
    ]
    text = device.script(
        f"exec 2>/dev/null; date +%s%N; cat /proc/uptime; {'; '.join(parts)}\ntrue"
    )
    clocks, *sections = text.split(f"{_NEXT_PROCESS}\n")
    if not (match := re.match(r"(\d{19})\s+([\d.]+)", clocks)):
        raise ProfctlError("The device's shell does not tell the time.", "Use Android 8 or later.")
    readings = [
        reading
        for pid, section in zip(pids, sections, strict=False)
        for reading in _readings(pid, section.encode())
    ]
    return int(match[1]), round(float(match[2]) * 1e9), readings


def _readings(pid: int, listing: bytes) -> Iterator[DeviceThread]:
    """`listing` has each thread's stat, then each thread's schedstat after its path."""
    stats, exact, record = {}, {}, b""
    for line in listing.splitlines(keepends=True):
        record += line  # a thread's name may hold a line break
        if record.startswith(b"/proc/"):
            path, _, numbers = record.partition(b":")
            exact[int(path.split(b"/")[4])], record = procfs.parse_schedstat(numbers), b""
        elif stat := procfs.parse_stat(record):
            stats[int(record.split()[0])], record = stat, b""
    for tid, stat in stats.items():
        cpu, queued, _ = exact.get(tid) or (stat.cpu, 0, 0)
        yield DeviceThread(pid, tid, stat.name, stat.started * procfs.TICK_NS, cpu, queued)


class DevicePoller:
    def __init__(self, folder: Path, job: WatcherJob) -> None:
        self._folder, self._job = folder, job
        self._filter = ThreadFilter(job.sampling.threads)
        self._keys = count(1)
        self._writer: Writer | None = None
        self._threads: dict[tuple[int, int], records.ThreadInfo] = {}
        self._known: set[tuple[int, int]] = set()  # by id and birth, as `_threads` is
        self._started = self._until = 0
        self._was_paused = False
        self._warnings: list[str] = []

    def run(self) -> None:
        device, last_seen = self._job.app.device(10), time.monotonic()
        names: dict[int, str] = {}
        for number in count():
            last = not (self._folder / JOB).exists()
            paused = (self._folder / PAUSED).exists()
            try:
                if not names or number % _LIST_PROCESSES_EVERY == 0:
                    names = android.app_processes(device, self._job.app.package)
                self._record(device, names, paused, last)
                last_seen = time.monotonic() if names else last_seen
            except ProfctlError as error:
                _log.debug("The scan failed: %s", error.cause)
                self._warnings = [f"For a while, the device's threads were not read. {error.cause}"]
            if last or time.monotonic() - last_seen > _GIVE_UP_AFTER:
                return
            time.sleep(SCAN_SECONDS)

    def _record(self, device: Device, names: dict[int, str], paused: bool, last: bool) -> None:
        now, uptime, readings = scan(device, list(names))
        paused |= (self._folder / PAUSED).exists()
        self._started = self._started or now
        since, now = self._until or now, max(now, self._until)
        # A scan that straddles a pause counts as paused.
        skipped, self._was_paused = paused or self._was_paused, paused
        earlier, self._threads = self._threads, {}
        known, self._known = self._known, {(each.tid, each.born) for each in readings}
        activity = records.Activity()
        for reading in filter(self._is_wanted, readings):
            identity, born = (reading.tid, reading.born), now - uptime + reading.born
            info = earlier.pop(identity, None) or self._new_thread(reading, born)
            info.name = self._filter.full_name(reading.name)
            self._threads[identity] = info
            facts = Facts(info.key)
            if identity not in known and born >= self._started:  # its counters began at 0
                facts.readings.append(Reading(max(born, since), 0, 0, is_asleep=True))
            # /proc is read too seldom for a thread's state at that moment to mean much.
            facts.readings.append(Reading(now, reading.cpu, reading.queued, is_asleep=True))
            activity.threads.append(facts)
        for info in earlier.values():
            info.end = now
        chunk = records.Chunk(since, now, 0, msgspec.Raw(msgspec.msgpack.encode(activity)))
        chunk.processes = [self._process(pid, name) for pid, name in names.items()]
        chunk.threads = [*self._threads.values(), *earlier.values()]
        chunk.names = sorted({self._filter.full_name(each.name) for each in readings})
        chunk.warnings, chunk.paused, chunk.last = self._warnings, skipped, last
        self._write(chunk)

    def _is_wanted(self, reading: DeviceThread) -> bool:
        everything = "unregisteredthreads" in self._job.sampling.features
        return everything or self._filter.matches_os_name(reading.name, reading.pid)

    def _new_thread(self, reading: DeviceThread, born: int) -> records.ThreadInfo:
        start = born if self._job.sampling.launching else max(born, self._started)
        key = next(self._keys)
        return records.ThreadInfo(key, reading.pid, [reading.tid], "", start, matched=True)

    def _process(self, pid: int, name: str) -> records.ProcessInfo:
        role = re.match("[a-z]+", name.partition(":")[2])  # as in "org.mozilla.firefox:tab3"
        return records.ProcessInfo(pid, [pid], name, role[0] if role else "default")

    def _write(self, chunk: records.Chunk) -> None:
        if self._writer is None:
            header = records.Header(self._job.sampling, self._started, "android")
            self._writer = Writer(self._folder, header)
        if self._writer.needs_new_file:
            self._writer.begin_file(chunk)  # each chunk describes all that it refers to
        else:
            self._writer.append(chunk)
        if not self._until:
            report_ready()
        self._until = chunk.end


if __name__ == "__main__":
    serve(WatcherJob, lambda folder, job: DevicePoller(folder, job).run())
