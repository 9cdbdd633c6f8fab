"""The ptrace and procfs engines: CPU time from /proc, and with ptrace, stacks as well."""

import time

from profctl.formats.spool.records import BLOCKED, STILL_RUNNING
from profctl.sampler.discovery import Discovery
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedProcess, TrackedThread
from profctl.sampler.waits import WaitWatcher
from profctl.system import procfs

_SWEEP = 10_000_000
_SWEEP_WHEN_QUIET = 100_000_000
_STANDING_BY = 250_000_000
_QUIET_AFTER = 2_000_000_000
_HOT_FOR = 50_000_000
_DRIFT = 128  # one part in this many: stops in step with the kernel's tick would skew system time
_SWEEP_RATIO, _TICK_RATIO = 10, 3  # each takes one part in this many of a core, at most


class _Schedstat:
    """A thread's scheduler statistics, which change whenever it is given a CPU."""

    def __init__(self, thread: TrackedThread) -> None:
        self._ids = thread.process.pid, thread.tid
        self.file = procfs.Counters("/proc/{}/task/{}/schedstat".format(*self._ids))
        self.last: tuple[int, ...] = ()
        self.when_sampled: tuple[int, ...] = ()
        self.sleeps: int | None = None  # at the last stop
        self.time = thread.info.start  # of the last reading
        self.ran = 0  # when it was last seen to have run

    def read(self) -> tuple[int, ...]:
        """CPU time, run-queue time and timeslices; the first alone on a kernel that lacks them."""
        if counts := procfs.parse_schedstat(self.file.read()):
            return counts
        cpu = procfs.cpu_time(*self._ids)
        return () if cpu is None else (cpu,)


class PollingEngine:
    """Threads that ran lately are read at every interval, and the others in slower sweeps."""

    def __init__(self, recorder: Recorder) -> None:
        self.wakers: list[int] = []
        self._recorder = recorder
        self._tracks = tracks = recorder.tracks
        self._schedstats: dict[TrackedThread, _Schedstat] = {}
        self._hot: set[TrackedThread] = set()
        self._process_cpu: dict[TrackedProcess, int | None] = {}
        self._next_tick = self._next_sweep = self._swept = 0
        self._last_activity = self._launcher_seen = recorder.started
        self._own_cpu = 0
        self._waits = None
        if tracks.job.takes_stacks:
            self._waits = WaitWatcher(recorder)
        tracks.on_recorded, tracks.on_dropped = self._watch, self._forget
        tracks.on_sampled = self._attend
        self._discovery = Discovery(tracks)

    def advance(self) -> int:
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
        if self._waits and not self._tracks.awaits_exec:
            self._waits.look(everywhere=True)
        self._own_cpu = time.thread_time_ns()

    def let_go(self) -> bool:
        return True

    def _watch(self, thread: TrackedThread) -> None:
        self._schedstats[thread] = _Schedstat(thread)
        self._hot.add(thread)

    def _attend(self, thread: TrackedThread) -> None:
        self._hot.add(thread)
        self._next_tick = min(self._next_tick, time.monotonic_ns())

    def _forget(self, thread: TrackedThread) -> None:
        self._schedstats.pop(thread).file.close()
        self._hot.discard(thread)

    def _tick(self, now: int, settling: bool = False) -> None:
        tracks, interval = self._tracks, self._tracks.job.interval
        if tracks.awaits_exec:
            if "launcher_process.py" in procfs.command_line(tracks.job.pid):
                self._launcher_seen = now
            else:
                tracks.begin_program(self._launcher_seen)
        anything_ran = self._sweep(now) if settling or now >= self._next_sweep else True
        if anything_ran or self._hot:
            self._discovery.check(now)
        else:
            self._discovery.skip(now)
        for thread in list(self._hot):
            self._read(thread, now)
        if not tracks.threads:  # the last one may have left a child
            self._discovery.survey(now)
        if self._waits and not tracks.awaits_exec:
            self._waits.look()
        before, self._own_cpu = self._own_cpu, time.thread_time_ns()
        if tracks.job.mains_only and not any(each.info.sampled for each in self._hot):
            self._next_tick = self._next_sweep = now + _STANDING_BY
        elif self._hot or self._discovery.young:
            self._last_activity = now
            period = interval + interval // _DRIFT
            on_grid = now + period - (now - self._next_tick) % period  # lateness never adds up
            self._next_tick = max(
                on_grid, now + min((self._own_cpu - before) * _TICK_RATIO, _SWEEP)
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
                if thread not in self._hot and (counters := self._schedstats.get(thread)):
                    counters.time = max(counters.time, self._swept)
                    if counters.read() != counters.last:
                        self._hot.add(thread)
        self._swept = now
        pause = _SWEEP_WHEN_QUIET if now - self._last_activity > _QUIET_AFTER else _SWEEP
        work = time.thread_time_ns() - began
        self._next_sweep = now + max(pause, self._tracks.job.interval, work * _SWEEP_RATIO)
        return anything_ran

    def _read(self, thread: TrackedThread, now: int) -> None:
        """Note what it has done since the last reading."""
        counters = self._schedstats[thread]
        counts, before, since = counters.read(), counters.last, counters.time
        counters.time, counters.last, was_waiting = now, counts, thread.is_waiting
        if was_waiting and counts and counts == before:
            if now - counters.ran > _HOT_FOR:
                self._hot.discard(thread)
            return
        used = max(0, counts[0] - thread.cpu_before - thread.cpu) if counts else 0
        thread.queued_lately = counts[1] if len(counts) == 3 else thread.queued_lately
        stat = procfs.stat(thread.process.pid, thread.tid)
        running = stat is not None and stat.state in "Rt"
        thread.system = stat.system if stat else thread.system
        if used or running or not was_waiting:
            # If it woke more than once since the last poll, where it waited in between is unknown.
            woke_once = len(counts) == len(before) == 3 and counts[2] - before[2] == 1
            start = max(since, now - used) if was_waiting and running and woke_once else since
            ending = STILL_RUNNING if running else BLOCKED
            self._tracks.add_run(thread, (min(start, now), now, used, ending, 1))
            counters.ran = now
        if stat is None or stat.is_dead:
            self._discovery.end(thread, now)
        elif stat.name != thread.os_name:
            self._tracks.rename(thread, stat.name)
