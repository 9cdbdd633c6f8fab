"""The ptrace and procfs engines: CPU time from /proc, and with ptrace, stacks as well."""

import contextlib
import time
from dataclasses import dataclass

from profctl.sampler import procfs
from profctl.sampler.discovery import Discovery
from profctl.sampler.recorder import Recorder
from profctl.sampler.records import BLOCKED, STILL_RUNNING
from profctl.sampler.tracks import Process, Thread
from profctl.sampler.waits import WaitWatcher

_SWEEP = 10_000_000
_SWEEP_WHEN_QUIET = 40_000_000
_QUIET_AFTER = 2_000_000_000
_HOT_FOR = 50_000_000
_PAUSE_PER_WORK = 10


@dataclass
class _Reading:
    cpu: int | None = None
    time: int = 0
    ran: int = 0  # when it was last seen to have run


class PollingEngine:
    """Threads that ran lately are read at every interval, and the others in slower sweeps."""

    def __init__(self, recorder: Recorder) -> None:
        self.wakers: list[int] = []
        self._tracks = tracks = recorder.tracks
        self._readings: dict[Thread, _Reading] = {}
        self._hot: set[Thread] = set()
        self._process_cpu: dict[Process, int] = {}
        self._next_tick = self._next_sweep = self._swept = 0
        self._last_activity = recorder.started
        self._tracer = self._waits = None
        if tracks.job.takes_stacks:
            from profctl.sampler.ptrace import Tracer

            self._tracer, self._waits = Tracer(recorder), WaitWatcher(recorder)
        tracks.on_recorded, tracks.on_dropped = self._watch, self._forget
        self._discovery = Discovery(tracks)

    def advance(self) -> int:
        if self._tracer:
            self._tracer.collect()
        now = time.monotonic_ns()
        if now >= self._next_tick:
            self._tick(now)
        return now

    def rest(self) -> int:
        return self._next_tick - time.monotonic_ns()

    def set_paused(self, paused: bool) -> None:
        self._tick(time.monotonic_ns(), everything=True)

    def settle(self) -> None:
        now = time.monotonic_ns()
        self._tick(now, everything=True)
        self._discovery.survey(now)
        if self._waits:
            self._waits.look(everywhere=True)

    def close(self) -> None:
        if self._tracer:
            self._tracer.close()

    def _watch(self, thread: Thread) -> None:
        self._readings[thread] = _Reading(time=thread.info.start)
        self._hot.add(thread)

    def _forget(self, thread: Thread) -> None:
        self._readings.pop(thread, None)
        self._hot.discard(thread)

    def _tick(self, now: int, everything: bool = False) -> None:
        tracks = self._tracks
        self._discovery.check(now)
        if everything or now >= self._next_sweep:
            self._sweep(now)
        for thread in list(self._hot):
            self._read(thread, now)
        if not tracks.threads:  # the last one may have left a child
            self._discovery.survey(now)
        if self._tracer and self._waits:
            self._waits.look()
        interval = tracks.job.interval
        if self._hot or self._discovery.young:
            self._last_activity = now
            # Keep to the grid, so that lateness does not add up.
            self._next_tick = now + interval - (now - self._next_tick) % interval
        else:
            self._next_tick = self._next_sweep

    def _sweep(self, now: int) -> None:
        began = time.monotonic_ns()
        before, self._process_cpu = self._process_cpu, {}
        for process in self._tracks.processes.values():
            if not process.has_match:
                continue
            with contextlib.suppress(OSError):  # the clock that clock_getcpuclockid would give
                self._process_cpu[process] = time.clock_gettime_ns(~process.pid << 3 | 2)
            if self._process_cpu.get(process, -1) == before.get(process):
                continue
            for thread in process.threads.values():
                if thread not in self._hot and (reading := self._readings.get(thread)):
                    reading.time = max(reading.time, self._swept)
                    if procfs.cpu_time(process.pid, thread.tid) != reading.cpu:
                        self._hot.add(thread)
        self._swept = now
        pause = _SWEEP_WHEN_QUIET if now - self._last_activity > _QUIET_AFTER else _SWEEP
        work = time.monotonic_ns() - began
        self._next_sweep = now + max(pause, self._tracks.job.interval, work * _PAUSE_PER_WORK)

    def _read(self, thread: Thread, now: int) -> None:
        reading, pid = self._readings[thread], thread.process.pid
        stat, cpu = procfs.stat(pid, thread.tid), procfs.cpu_time(pid, thread.tid)
        if reading.cpu is None:
            reading.cpu = self._discovery.cpu_before.get(thread, 0) + thread.cpu
        used = max(0, (cpu or 0) - reading.cpu)
        running = stat is not None and stat.state == "R"
        if used or running or not thread.is_waiting:
            start = max(reading.time, now - used) if thread.is_waiting else reading.time
            ending = STILL_RUNNING if running else BLOCKED
            self._tracks.add_run(thread, (min(start, now), now, used, ending, 1))
            reading.ran = now
        reading.cpu, reading.time = reading.cpu + used, now
        if stat is None or stat.is_dead:
            self._discovery.end(thread, now)
        elif running and self._tracer and thread.info.sampled and not self._tracks.paused:
            self._tracer.interrupt(thread)
        elif now - reading.ran > _HOT_FOR:
            self._hot.discard(thread)
