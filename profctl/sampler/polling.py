"""The ptrace and procfs engines: CPU time from /proc, and with ptrace, stacks as well."""

import contextlib
import os
import time

from profctl.formats.spool.records import BLOCKED, STILL_RUNNING
from profctl.sampler.discovery import Discovery
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Process, Thread
from profctl.sampler.waits import WaitWatcher
from profctl.system import procfs

_SWEEP = 10_000_000
_SWEEP_WHEN_QUIET = 100_000_000
_QUIET_AFTER = 2_000_000_000
_HOT_FOR = 50_000_000
_SWEEP_THRIFT, _TICK_THRIFT = 10, 3  # each takes one part in this many of a core, at most


class _Gauge:
    """A thread's scheduler statistics, which change whenever it is given a CPU."""

    def __init__(self, thread: Thread) -> None:
        self._ids = thread.process.pid, thread.tid
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._file = os.open("/proc/{}/task/{}/schedstat".format(*self._ids), os.O_RDONLY)
        self.last = b""
        self.when_sampled = b""
        self.cpu: int | None = None
        self.time = thread.info.start  # of the last reading
        self.ran = 0  # when it was last seen to have run

    def read(self) -> bytes:
        """It begins with the CPU time; nothing once the thread has gone."""
        with contextlib.suppress(OSError):
            if self._file is not None and (text := os.pread(self._file, 80, 0)) != b"0 0 0\n":
                return text
        cpu = procfs.cpu_time(*self._ids)
        return b"" if cpu is None else b"%d" % cpu

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)


class PollingEngine:
    """Threads that ran lately are read at every interval, and the others in slower sweeps."""

    def __init__(self, recorder: Recorder) -> None:
        self.wakers: list[int] = []
        self._recorder = recorder
        self._tracks = tracks = recorder.tracks
        self._gauges: dict[Thread, _Gauge] = {}
        self._hot: set[Thread] = set()
        self._process_cpu: dict[Process, int | None] = {}
        self._next_tick = self._next_sweep = self._swept = 0
        self._last_activity = recorder.started
        self._own_cpu = 0
        self._tracer = self._waits = None
        if tracks.job.takes_stacks:
            from profctl.sampler.ptrace import Tracer

            self._tracer, self._waits = Tracer(recorder, self._stopped), WaitWatcher(recorder)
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
        """Each tick looks at the tracks."""

    def settle(self) -> None:
        now = time.monotonic_ns()
        self._discovery.survey(now)
        self._tick(now, settling=True)
        if self._waits:
            self._waits.look(everywhere=True)
        self._own_cpu = time.thread_time_ns()

    def let_go(self) -> None:
        if self._tracer:
            self._tracer.let_go()

    def _watch(self, thread: Thread) -> None:
        self._gauges[thread] = _Gauge(thread)
        self._hot.add(thread)

    def _forget(self, thread: Thread) -> None:
        self._gauges.pop(thread).close()
        self._hot.discard(thread)

    def _stopped(self, thread: Thread) -> None:
        if gauge := self._gauges.get(thread):
            gauge.when_sampled = gauge.read()

    def _tick(self, now: int, settling: bool = False) -> None:
        tracks, interval = self._tracks, self._tracks.job.interval
        anything_ran = self._sweep(now) if settling or now >= self._next_sweep else True
        if anything_ran or self._hot:
            self._discovery.check(now)
        else:
            self._discovery.skip(now)
        running = [thread for thread in list(self._hot) if self._read(thread, now)]
        if not tracks.threads:  # the last one may have left a child
            self._discovery.survey(now)
        if self._tracer and self._waits:
            self._waits.look()
            for thread in () if settling or tracks.paused else running:
                self._tracer.interrupt(thread)
        before, self._own_cpu = self._own_cpu, time.thread_time_ns()
        if self._hot or self._discovery.young:
            self._last_activity = now
            on_grid = now + interval - (now - self._next_tick) % interval  # lateness never adds up
            self._next_tick = max(
                on_grid, now + min((self._own_cpu - before) * _TICK_THRIFT, _SWEEP)
            )
        else:
            self._next_tick = self._next_sweep

    def _sweep(self, now: int) -> bool:
        """Find the threads that have woken. False if no process has run at all."""
        began, anything_ran = time.thread_time_ns(), bool(self._discovery.young)
        before, self._process_cpu = self._process_cpu, {}
        for process in self._tracks.processes.values():
            cpu = self._process_cpu[process] = procfs.process_cpu_time(process.pid)
            if cpu and cpu == before.get(process):
                continue
            anything_ran = True
            for thread in process.threads.values():
                if thread not in self._hot and (gauge := self._gauges.get(thread)):
                    gauge.time = max(gauge.time, self._swept)
                    if gauge.read() != gauge.last:
                        self._hot.add(thread)
        self._swept = now
        pause = _SWEEP_WHEN_QUIET if now - self._last_activity > _QUIET_AFTER else _SWEEP
        work = time.thread_time_ns() - began
        self._next_sweep = now + max(pause, self._tracks.job.interval, work * _SWEEP_THRIFT)
        return anything_ran

    def _read(self, thread: Thread, now: int) -> bool:
        """Note what it has done since the last reading. True if it is due a sample."""
        gauge = self._gauges[thread]
        text, since, was_waiting = gauge.read(), gauge.time, thread.is_waiting
        gauge.time = now
        if was_waiting and text and text == gauge.last:
            if now - gauge.ran > _HOT_FOR:
                self._hot.discard(thread)
            return False
        if gauge.cpu is None:
            gauge.cpu = self._discovery.cpu_before.get(thread, 0) + thread.cpu
        used = max(0, int(text.partition(b" ")[0] or 0) - gauge.cpu)
        gauge.last, gauge.cpu = text, gauge.cpu + used
        stat = procfs.stat(thread.process.pid, thread.tid)
        running = stat is not None and stat.state in "Rt"
        if used or running or not was_waiting:
            start = min(now, max(since, now - used) if was_waiting else since)
            ending = STILL_RUNNING if running else BLOCKED
            self._tracks.add_run(thread, (start, now, used, ending, 1))
            gauge.ran = now
        if stat is None or stat.is_dead:
            self._discovery.end(thread, now)
        missed = min(now - since, used) // self._tracks.job.interval - 1
        if missed > 0 and thread.info.sampled:
            self._recorder.lose(since, now, missed)
        if not (running and thread.info.sampled):
            return False
        # One that has had no CPU since its last sample would only be kept from getting it.
        return text != gauge.when_sampled or b" " not in text
