"""The polling engines: each thread's counters from /proc, and with ptrace rights, its waits.

Reading every thread at every interval would cost too much, so there are three speeds:

- A thread that needs stacks and has run lately is read at every interval, to catch short waits.
- The other threads that need stacks are checked in a sweep every 10 ms, to see if they have woken.
- Firefox's own threads are read every 50 ms, and those that are not recorded every 200 ms.

A sweep skips each process whose CPU clock has not moved.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from profctl.sampler.poll.discovery import Discovery
from profctl.sampler.poll.escapes import Escapes
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Observer, TrackedProcess, TrackedThread
from profctl.sampler.unseen import UnseenCpu
from profctl.sampler.waits import CpuBudget, WaitReader
from profctl.settings.threads import known_threads
from profctl.timeline.kernel.facts import Reading
from profctl.timeline.kernel.switches import LONGEST_TICK

_SWEEP, _SLOW_SWEEP, _SWEEP_WHEN_QUIET = 10_000_000, 50_000_000, 100_000_000
_STANDING_BY = 250_000_000
_COUNT_EVERY = 200_000_000
_QUIET_AFTER = 2_000_000_000
_HOT_FOR = 50_000_000
_LONGEST_STEP = 20_000_000  # between two readings that are kept of a thread that does not sleep
# Each takes one part in this many of a core, at most.
_SLOW_SWEEP_RATIO, _SWEEP_RATIO, _TICK_RATIO = 25, 10, 3


@dataclass
class _Polled:
    last: Reading  # its time is that of the last poll, even if nothing had changed
    kept: int  # the time of the last reading that went into the facts
    counts: bytes = b""  # see `Kernel.scheduler_counts`
    ran: int = 0  # when it was last seen to have run
    is_wait_seen: bool = False


class PollingEngine(Observer):
    def __init__(self, recorder: Recorder) -> None:
        self.descriptors: list[int] = []
        self._recorder = recorder
        self._tracks = tracks = recorder.tracks
        self._kernel = kernel = tracks.kernel
        self._polled: dict[TrackedThread, _Polled] = {}
        self._hot: set[TrackedThread] = set()
        # Each process's CPU clock at the last sweep of each kind.
        self._swept_clocks: dict[TrackedProcess, int | None] = {}
        self._slowly_swept_clocks: dict[TrackedProcess, int | None] = {}
        self._counted_clocks: dict[TrackedProcess, int | None] = {}
        self._next_tick = self._next_sweep = self._next_slow_sweep = 0
        self._swept = self._slowly_swept = 0
        self._last_activity = self._launcher_seen = recorder.started
        self._launcher = kernel.program_watch(tracks.job.pid) if tracks.awaits_exec else None
        self._waits = WaitReader(recorder, False) if tracks.job.takes_stacks else None
        self._wait_budget = CpuBudget(1 / 4, kernel)
        self._unseen = UnseenCpu(kernel)
        job = tracks.job
        # Where Firefox has all the threads that were asked for, no short one can be missed.
        is_default = job.beside_firefox and set(job.threads) <= set(known_threads().default)
        self._wants_short_threads = not job.mains_only and (not is_default or job.wants_all)
        self._next_count = 0
        self._is_attached = False
        if job.reaper:  # it collects the program, so it has the last of the program's total
            self._unseen.found(job.reaper, is_newborn=False)
        self._escapes = Escapes(recorder)
        self._discovery = Discovery(tracks, self._escapes, self._found)
        tracks.observers.append(self)
        self._discovery.find_existing()
        self._is_attached = True

    def advance(self) -> None:
        now = self._kernel.now()
        if now < self._next_tick:
            return
        began = self._kernel.own_cpu_time()
        self._tick(now)
        self._plan_next_tick(now, self._kernel.own_cpu_time() - began)

    def rest(self) -> int:
        return self._next_tick - self._kernel.now()

    def end_chunk(self, thoroughly: bool) -> int:
        now = self._kernel.now()
        if thoroughly:
            self._discovery.survey(now)
        if thoroughly or not self._tracks.job.mains_only:
            self._next_sweep = self._next_slow_sweep = self._next_count = now
            self._tick(now)
        for thread, polled in self._polled.items():
            if thread.recorded and not polled.last.is_asleep:
                self._keep_last(thread, polled)
            elif thoroughly and thread.recorded:
                self._read_wait(thread, polled)
        if reaper := self._tracks.job.reaper:
            self._unseen.read(reaper, self._kernel.process_cpu_time(reaper))
        self._unseen.tidy()
        if self._wants_short_threads:
            self._recorder.unseen_cpu = self._unseen.so_far
        return self._kernel.now()

    def restate(self, now: int) -> None:
        for thread, polled in list(self._polled.items()):
            if thread.recorded:
                polled.last, polled.is_wait_seen = replace(polled.last, time=now), False
                polled.kept = 0
                self._keep_last(thread, polled)
                self._read_wait(thread, polled)

    def set_paused(self, paused: bool) -> None:
        """Polling goes on, so that threads are still found."""

    def process_found(self, process: TrackedProcess) -> None:
        self._unseen.found(process.pid, self._is_attached)

    def recording_changed(self, thread: TrackedThread) -> None:
        if polled := self._polled.get(thread):
            polled.is_wait_seen, polled.counts = False, b""
            if thread.recorded:
                self._hot.add(thread)
                self._next_tick = 0

    def thread_ended(self, thread: TrackedThread) -> None:
        self._hot.discard(thread)
        self._discovery.forget(thread)
        polled = self._polled.pop(thread, None)
        if polled:
            self._keep_last(thread, polled)
        if not thread.process.threads:
            self._unseen.ended(thread.pid)

    def _found(self, thread: TrackedThread, is_newborn: bool) -> None:
        """A newborn's counters began at 0. Another's first reading is its baseline."""
        first = self._take_reading(thread) or Reading(thread.info.start, 0, 0)
        if is_newborn:
            if not first.sleeps:  # so it has wanted a CPU ever since its birth
                thread.info.start = max(thread.info.start, first.time - first.cpu - first.queued)
            transfers = None if first.bytes_read is None else 0
            first = Reading(thread.info.start, 0, 0, transfers, transfers, False, 0)
        polled = self._polled[thread] = _Polled(first, 0)
        self._keep_last(thread, polled)
        self._poll(thread)
        if thread in self._polled and self._tracks.needs_every_wait(thread):
            self._hot.add(thread)

    def _tick(self, now: int) -> None:
        tracks = self._tracks
        if self._launcher and self._launcher.read():
            self._launcher_seen = now
        elif self._launcher:
            self._launcher.close()
            self._launcher = None
            self._begin_program()
        anything_ran = self._sweep(now) if now >= self._next_sweep else True
        if anything_ran or self._hot:
            self._discovery.check(now)
        else:
            self._discovery.skip(now)
        for thread in list(self._hot):
            self._poll(thread)
            polled = self._polled.get(thread)
            if not polled or now - polled.ran > _HOT_FOR or not tracks.needs_every_wait(thread):
                self._hot.discard(thread)
        if now >= self._next_slow_sweep:
            self._sweep_slowly(now)
        if not tracks.threads:  # the last one may have left a child
            self._discovery.survey(now)

    def _begin_program(self) -> None:
        """The launcher's last reading is the program's baseline."""
        self._tracks.begin_program(self._launcher_seen)
        if thread := self._tracks.threads.get(self._tracks.job.pid):
            polled = self._polled[thread]
            polled.last = replace(polled.last, time=self._launcher_seen)
            thread.facts.readings.clear()
            polled.kept = 0
            self._keep_last(thread, polled)
            self._discovery.refresh(thread, self._kernel.now())

    def _plan_next_tick(self, now: int, cost: int) -> None:
        job = self._tracks.job
        if job.mains_only and not any(each.info.sampled for each in self._polled):
            self._next_tick = self._next_sweep = self._next_slow_sweep = now + _STANDING_BY
        elif (
            self._hot
            or self._launcher
            or (self._discovery.has_young_threads and self._wants_short_threads)
        ):
            self._last_activity = now
            self._next_tick = now + max(job.interval, min(cost * _TICK_RATIO, _SLOW_SWEEP))
        elif not self._wants_short_threads:
            self._next_tick = self._next_slow_sweep
        elif job.beside_firefox:
            self._next_tick = min(self._next_sweep, self._next_slow_sweep)
        else:
            self._next_tick = self._next_sweep

    def _sweep(self, now: int) -> bool:
        """Find the threads that need stacks and have woken. False if no process has run at all."""
        began = self._kernel.own_cpu_time()
        moved = self._with_moved_clock(self._swept_clocks)
        for process in moved:
            threads = [each for each in process.threads.values() if each.info.sampled]
            for thread in threads:
                if thread not in self._hot and self._tracks.needs_every_wait(thread):
                    self._poll(thread, unchanged_until=self._swept)
            if threads and not self._tracks.job.beside_firefox:  # it may end at any moment
                self._unseen.read(process.pid, self._swept_clocks[process])
        self._swept = now
        pause = _SWEEP_WHEN_QUIET if now - self._last_activity > _QUIET_AFTER else _SWEEP
        cost = self._kernel.own_cpu_time() - began
        self._next_sweep = now + max(pause, self._tracks.job.interval, cost * _SWEEP_RATIO)
        return bool(moved) or self._discovery.has_young_threads

    def _sweep_slowly(self, now: int) -> None:
        began, tracks = self._kernel.own_cpu_time(), self._tracks
        for process in self._with_moved_clock(self._slowly_swept_clocks):
            for thread in [each for each in process.threads.values() if each.recorded]:
                if not tracks.needs_every_wait(thread):
                    self._poll(thread, unchanged_until=self._slowly_swept)
        if now >= self._next_count and self._wants_short_threads:
            self._next_count = now + _COUNT_EVERY
            self._escapes.check(now)
            for process in self._with_moved_clock(self._counted_clocks):
                for thread in [each for each in process.threads.values() if not each.recorded]:
                    self._count_only(thread)
                self._unseen.read(process.pid, self._counted_clocks[process])
        self._slowly_swept = now
        cost = self._kernel.own_cpu_time() - began
        self._next_slow_sweep = now + min(max(_SLOW_SWEEP, cost * _SLOW_SWEEP_RATIO), _STANDING_BY)

    def _with_moved_clock(self, clocks: dict[TrackedProcess, int | None]) -> list[TrackedProcess]:
        """Also brings `clocks` up to date."""
        before = clocks.copy()
        clocks.clear()
        for process in self._tracks.processes.values():
            clocks[process] = self._kernel.process_cpu_time(process.pid)
        return [each for each, cpu in clocks.items() if not cpu or cpu != before.get(each)]

    def _count_only(self, thread: TrackedThread) -> None:
        """The CPU time of a thread that is not recorded must not pass for unseen."""
        polled = self._polled[thread]
        counts = self._kernel.scheduler_counts(thread.pid, thread.tid)
        if counts != polled.counts and (reading := self._kernel.reading(thread.pid, thread.tid)):
            self._unseen.seen_in_thread(max(0, reading.cpu - polled.last.cpu))
            polled.counts, polled.last = counts, reading

    def _poll(self, thread: TrackedThread, unchanged_until: int = 0) -> None:
        """`unchanged_until`: its process's clock shows that it had not run by then."""
        if (polled := self._polled.get(thread)) is None:
            return
        before = polled.last
        if before.is_asleep:
            before.time = max(before.time, unchanged_until)
        now, counts = self._kernel.now(), self._kernel.scheduler_counts(thread.pid, thread.tid)
        if before.is_asleep and counts and counts == polled.counts:
            before.time = now
            self._read_wait(thread, polled)
            return
        if (reading := self._take_reading(thread)) is None:
            self._discovery.refresh(thread, now)
            return
        if thread.tid == thread.pid and not _can_follow(before, reading):
            self._discovery.replace(thread)
            return
        self._unseen.seen_in_thread(max(0, reading.cpu - before.cpu))
        is_same_run = (
            not (before.is_asleep or reading.is_asleep) and reading.sleeps == before.sleeps
        )
        if not is_same_run or reading.time - polled.kept > _LONGEST_STEP:
            self._keep_last(thread, polled)
        polled.last, polled.counts, polled.is_wait_seen = reading, counts, False
        polled.ran = now
        if not is_same_run:
            self._keep_last(thread, polled)
            self._count_wakes(thread, before, reading)
        if self._tracks.needs_every_wait(thread):
            self._hot.add(thread)
        self._read_wait(thread, polled)

    def _take_reading(self, thread: TrackedThread) -> Reading | None:
        """The state comes first: the counters of a thread that is asleep are exact."""
        status = self._kernel.status(thread.pid, thread.tid)
        if status is None or status.state in "ZX":
            return None
        if reading := self._kernel.reading(thread.pid, thread.tid):
            reading.is_asleep, reading.sleeps = status.state != "R", status.sleeps
            self._kernel.add_transfers(reading, thread.pid, thread.tid)
        return reading

    def _keep_last(self, thread: TrackedThread, polled: _Polled) -> None:
        if polled.last.time > polled.kept:
            self._tracks.facts_of(thread).readings.append(replace(polled.last))
            polled.kept = polled.last.time

    def _count_wakes(self, thread: TrackedThread, before: Reading, after: Reading) -> None:
        if before.sleeps is not None and after.sleeps is not None:
            wakes = after.sleeps - before.sleeps + before.is_asleep - after.is_asleep
            facts = self._tracks.facts_of(thread)
            facts.wake_count = (facts.wake_count or 0) + max(0, wakes)

    def _read_wait(self, thread: TrackedThread, polled: _Polled) -> None:
        tracks, waits = self._tracks, self._waits
        if polled.is_wait_seen or not polled.last.is_asleep or not thread.recorded:
            return
        if not (waits and waits.is_allowed) or tracks.paused or tracks.awaits_exec:
            return
        if tracks.job.mains_only and not thread.info.sampled:
            return
        if self._wait_budget.is_spent and self._is_attached and polled.ran > self._swept:
            return  # a wait that lasts is read at a later poll
        began = self._kernel.own_cpu_time()
        seen = waits.read(thread, with_stack=thread.info.sampled)
        now = self._kernel.now()
        # Unless it has run since, this is the very sleep that the last reading found.
        if self._kernel.scheduler_counts(thread.pid, thread.tid) == polled.counts:
            polled.is_wait_seen, polled.last.time = True, now
            if seen:
                tracks.facts_of(thread).waits.append(seen.fact)
        self._wait_budget.charge(self._kernel.own_cpu_time() - began)


def _can_follow(before: Reading, after: Reading) -> bool:
    """Whether both can be of the same thread."""
    used, elapsed = after.cpu - before.cpu, after.time - before.time
    return used >= 0 and not (before.is_asleep and used > elapsed + 2 * LONGEST_TICK)
