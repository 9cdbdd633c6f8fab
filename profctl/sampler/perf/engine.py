"""The perf engine: reads the kernel's rings, and plays their records back in order of time.

Each CPU has its own rings, so a thread's records arrive out of order. They wait in a backlog, and
only those from before the moment when the rings were read are played.
"""

import copy
import select
from bisect import bisect_right
from operator import attrgetter

from profctl.formats.spool.records import CUT_SHORT, Stack
from profctl.sampler.perf import events, records
from profctl.sampler.perf.alerts import Alerts
from profctl.sampler.perf.family import Family
from profctl.sampler.perf.parsing import Parser
from profctl.sampler.perf.records import Purpose, Record, Sample, Switch
from profctl.sampler.perf.rings import Rings
from profctl.sampler.perf.sleepers import Sleepers
from profctl.sampler.perf.switches import CpuState, Switches
from profctl.sampler.perf.timers import Timers
from profctl.sampler.perf.wakers import Wakers, find_tracepoint
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import Observer, TrackedProcess, TrackedThread
from profctl.sampler.unseen import UnseenCpu
from profctl.settings.threads import known_threads
from profctl.timeline.kernel.facts import Ending

_TIME = attrgetter("time")
_REST, _REST_AMID_WAITS, _STANDING_BY = 50_000_000, 20_000_000, 500_000_000
_REST_WHEN_QUIET = 100_000_000
_READ_EVERY = 4_000_000  # while there is much to unwind
_READ_TOTALS_EVERY = 100_000_000
_LARGEST_BACKLOG = 24 << 20


class PerfEngine(Observer):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tracks = tracks = recorder.tracks
        self._kernel = tracks.kernel
        self._arrivals = select.epoll()
        self.descriptors = [self._arrivals.fileno()]
        recorder.samples_kernel = self._has_privilege = bool(
            tracks.job.takes_stacks and tracks.architecture and events.may_sample_kernel()
        )
        self._rings = Rings(tracks.job.takes_stacks, self._has_privilege)
        for ring in self._rings.all():
            self._arrivals.register(ring.descriptor, select.EPOLLIN)
        self._lives_parser, self._switches_parser = Parser(Purpose.LIVES), Parser(Purpose.SWITCHES)
        waking, self._switches_parser.woken_at = (
            find_tracepoint() if self._has_privilege else (0, 0)
        )
        # Every thread's clock is read only if all are recorded, and Firefox's are read too seldom.
        counts_exits = tracks.job.wants_all and not tracks.job.beside_firefox
        self._unseen = UnseenCpu(self._kernel) if counts_exits else None
        self._totals_read = 0
        self._switches = Switches(tracks, self._unseen)
        self._timers = Timers(recorder, self._rings.samples)
        self._family = Family(recorder, self._rings, self._switches)
        self._wakers = Wakers(tracks, self._switches)
        self._sleepers = Sleepers(recorder, self._switches, self._wakers)
        self._alerts = Alerts(recorder, self._rings, waking)
        self._at_switch_parser = copy.copy(self._timers.parser)
        self._at_switch_parser.purpose = Purpose.ALERTS
        self._switch_samples: dict[CpuState, Sample] = {}  # of those that are leaving their CPU
        self._backlog: list[Record] = []
        self._backlog_size = 0
        self._lost = 0
        self._reported_early = 0  # of those; the kernel's record of them may still come
        self._blind_since: int | None = None
        self._last_switch = self._last_wait = self._played_until = 0
        tracks.observers.append(self)
        self._family.attach()
        self._timers.is_attaching = False
        self._note_sleepers()
        self._recheck = self._kernel.now() + 200_000_000

    def advance(self) -> None:
        listed = []
        if self._recheck and self._kernel.now() > self._recheck:
            # A thread that was half made during the attach inherited nothing, and was not listed.
            listed, self._recheck = self._family.listing([self._tracks.job.pid]), 0
        self._played_until = now = self._kernel.now()
        was_alerted = self._read_rings(now)
        if self._backlog:
            self._backlog.sort(key=_TIME)
            count = bisect_right(self._backlog, now, key=_TIME)
            due, self._backlog = self._backlog[:count], self._backlog[count:]
            self._play(due)
            self._backlog_size = sum(len(r.stack) for r in self._backlog if isinstance(r, Sample))
            self._last_switch = now
        if listed or self._blind_since is not None or self._family.retry_in:
            self._ask_proc(listed)
        if any(self._tracks.needs_every_wait(state.thread) for state in self._sleepers.unread):
            self._last_wait = now
        if self._sleepers.may_read or self._has_privilege:
            self._alerts.update(self._sleepers.unread, was_alerted)
        self._sleepers.read_waits(thoroughly=False)
        self._sleepers.read_counters(of_all=False)
        if now - self._totals_read >= _READ_TOTALS_EVERY:
            self._read_totals()

    def rest(self) -> int:
        now = self._kernel.now()
        if self._backlog:
            return 0
        if now - self._last_wait < _REST_WHEN_QUIET:
            rest = min(_REST_AMID_WAITS, self._alerts.unmute_in)
        elif self._tracks.job.mains_only:
            rest = _STANDING_BY
        else:
            rest = _REST if now - self._last_switch < _REST_WHEN_QUIET else _REST_WHEN_QUIET
        return min(rest, self._family.retry_in or rest)

    def end_chunk(self, thoroughly: bool) -> int:
        if thoroughly:
            self.advance()
            self._sleepers.read_waits(thoroughly=True)
            self._report_unreported_losses()
        self._sleepers.read_counters(of_all=True)
        self.advance()  # after the readings, so that the chunk has every run that they count
        self._switches.cut_runs(self._played_until)
        if self._unseen:
            self._sleepers.read_counters(of_all=True)
            self._read_totals()
            self._unseen.tidy()
            self._recorder.unseen_cpu = self._unseen.so_far
        # The threads of Firefox's own profiler switch more often than all the others together.
        if self._tracks.job.beside_firefox:
            threads, names = self._tracks.threads.values(), known_threads().profiler
            ignored = {t.tid for t in threads if not t.recorded and t.info.name in names}
            self._switches_parser.ignored = ignored
        return self._played_until

    def restate(self, now: int) -> None:
        for state in self._switches.states.values():
            if state.thread.recorded:
                self._switches.restate(state, now)
                self._switches.read_counters(state)
        self._note_sleepers()

    def set_paused(self, paused: bool) -> None:
        self._timers.set_paused(paused)

    def process_found(self, process: TrackedProcess) -> None:
        if self._unseen:
            self._unseen.found(process.pid, is_newborn=not self._timers.is_attaching)

    def recording_changed(self, thread: TrackedThread) -> None:
        self._timers.remove(thread)
        self._alerts.remove(thread)
        if thread.recorded:
            self._family.follow_switches(thread)
        else:
            self._family.forget_switches(thread)
        if thread.info.sampled:
            self._timers.add(thread)
        is_followed = thread.info.sampled if self._tracks.job.mains_only else thread.recorded
        if is_followed and self._has_privilege:
            self._alerts.add(thread)
        if state := self._switches.states.get(thread.tid):
            self._sleepers.remove(state)
            self._sleepers.add(state)

    def thread_ended(self, thread: TrackedThread) -> None:
        self._timers.remove(thread)
        self._alerts.remove(thread)
        self._switches_parser.ignored.discard(thread.tid)
        state = self._switches.remove(thread)
        self._switch_samples.pop(state, None)
        self._sleepers.remove(state)
        self._wakers.ended(state)
        if self._unseen and not thread.process.threads:
            self._unseen.ended(thread.pid)

    def _read_totals(self) -> None:
        """Often, since a process's totals go with it when it ends."""
        self._totals_read = self._kernel.now()
        if self._unseen:
            for pid in self._tracks.processes:
                self._unseen.read(pid, self._kernel.process_cpu_time(pid))

    def _note_sleepers(self) -> None:
        for state in self._switches.states.values():
            self._sleepers.add(state)

    def _ask_proc(self, listed: list[tuple[int, int]]) -> None:
        """For what the kernel's records do not tell."""
        self._family.adopt(listed)
        if self._blind_since is not None:
            self._family.catch_up(self._blind_since)
            self._blind_since = None
        self._family.retry_detached(self._played_until)
        while self._family.reattached:
            thread = self._family.reattached.pop()
            self._family.forget_switches(thread)
            self.recording_changed(thread)
            thread.info.sampled_since = self._kernel.now()
            if thread.recorded:
                self._tracks.unwritten.changed.add(thread)
        for state in self._switches.has_run:
            self._sleepers.add(state)

    def _report_unreported_losses(self) -> None:
        """The kernel reports lost samples only with the next one that it has room for."""
        unreported = self._timers.lost() - self._lost
        if unreported > 0:
            since, until = max(ring.last_time for ring in self._rings.samples), self._played_until
            self._recorder.lose(min(since, until), until, unreported)
            self._lost += unreported
            self._reported_early += unreported

    def _read_rings(self, now: int) -> bool:
        """Returns whether a sampled thread was switched."""
        backlog, alerts = self._backlog, 0
        for ring in self._rings.alerts:  # first, so that no switch is read without its alert
            if self._has_privilege:
                alerts += ring.read(self._at_switch_parser, backlog)
            else:
                alerts += ring.skip()
        for parser, rings in (
            (self._lives_parser, self._rings.lives),
            (self._switches_parser, self._rings.switches),
        ):
            for ring in rings:
                if ring.read(parser, backlog) > ring.size - 512:
                    # It may have overflowed, which the kernel only reports with a later record.
                    backlog.append(records.Lost(ring.last_time, 0, parser.purpose, 0, now))
        for ring in self._rings.samples:
            if self._backlog_size < _LARGEST_BACKLOG:  # else the kernel counts what is lost
                self._backlog_size += ring.read(self._timers.parser, backlog)
        return alerts > 0

    def _play(self, due: list[Record]) -> None:
        states = self._switches.states
        next_read = self._kernel.now() + _READ_EVERY
        for record in due:
            state = states.get(record.tid)
            if isinstance(record, Switch):
                if state:
                    self._switch(state, record)
            elif not isinstance(record, Sample):
                self._change(record)
            elif state and record.purpose == Purpose.ALERTS:
                self._switch_samples[state] = record
            elif state and state.thread.info.sampled:
                self._sample(record, state.thread)
                if (now := self._kernel.now()) > next_read:
                    self._read_rings(now)
                    next_read = now + _READ_EVERY

    def _switch(self, state: CpuState, switch: Switch) -> None:
        time, is_recorded = switch.time, state.thread.recorded
        if not switch.is_out:
            if state.is_asleep and is_recorded and not self._tracks.job.mains_only:
                self._wakers.woke(state, time)
            self._switches.switched_in(state, time)
        elif switch.was_preempted:
            if state.running_since is not None:
                self._switches.switched_out(state, time, Ending.PREEMPTED)
                self._alerts.preempted(state, time)
                self._switch_samples.pop(state, None)
        elif not state.is_asleep:
            self._switches.switched_out(state, time, Ending.SLEPT)
            if is_recorded:
                self._sleepers.add(state)
                if sample := self._switch_samples.pop(state, None):
                    self._wait_sample(sample, state, time)

    def _stack(self, sample: Sample, thread: TrackedThread) -> Stack:
        space, walker = thread.process.space, thread.walker
        if not (sample.registers and (arch := space.architecture)):
            return (space.frame(sample.address),)
        if walker is None:
            return (space.frame(sample.registers[arch.perf_layout[arch.pc]]),)
        stack = walker.walk(space, arch.perf_layout, sample.registers, sample.stack)
        self._timers.parser.tops[thread.tid] = 0 if walker.ran_out else walker.top
        return stack

    def _sample(self, sample: Sample, thread: TrackedThread) -> None:
        stack, walker = self._stack(sample, thread), thread.walker
        needed_size = 0
        if walker and stack[0] != CUT_SHORT:
            needed_size = walker.top - walker.base
        elif walker and walker.ran_out and len(sample.stack) == sample.asked_size:
            needed_size = 2 * sample.asked_size
        self._timers.sampled(thread, needed_size)
        # Until `execve` returns, the registers are still those of the program before.
        if old_code := self._family.before_exec.get(thread.process):
            if any(mapping.start <= stack[-1] < mapping.end for mapping in old_code):
                return
            del self._family.before_exec[thread.process]
        index = self._tracks.unwritten.stack_index(stack)
        self._tracks.facts_of(thread).samples.append((sample.time, index))

    def _wait_sample(self, sample: Sample, state: CpuState, time: int) -> None:
        arch = self._tracks.architecture
        if self._tracks.paused or not (arch and sample.registers and state.thread.info.sampled):
            return
        stack, walker = self._stack(sample, state.thread), state.thread.walker
        if walker and walker.ran_out and self._sleepers.may_read:
            return  # reading it from /proc can copy more
        wanted = (*arch.call_arguments, arch.sp, arch.pc)
        registers = [sample.registers[arch.perf_layout[number]] for number in wanted]
        self._sleepers.sampled_at_switch(state, time, stack, registers, sample.stack)

    def _change(self, record: Record) -> None:
        match record:
            case records.Birth(time, tid, pid, creator_tid):
                self._family.born(time, pid, tid, creator_tid)
            case records.Exit(time, tid, pid):
                self._family.exited(time, pid, tid)
            case records.Name(time, tid, pid, name, by_exec):
                self._family.named(time, pid, tid, name, by_exec)
            case records.NewMapping(pid=pid, mapping=mapping) if pid in self._tracks.processes:
                self._tracks.processes[pid].space.add(mapping)
            case records.Waking(time, tid, woken_tid, in_interrupt):
                self._wakers.traced(time, tid, woken_tid, in_interrupt)
            case records.Lost(purpose=Purpose.ALERTS):
                pass  # those waits are unseen
            case records.Lost(since, _, Purpose.TIMERS, count, until):
                known = min(count, self._reported_early)
                self._reported_early -= known
                if count > known:
                    self._lost += count - known
                    self._recorder.lose(since, until, count - known)
            case records.Lost(since):
                self._lose_sight(since)

    def _lose_sight(self, since: int) -> None:
        self._recorder.warn(
            "The sampler fell behind the kernel's thread events: short threads may be "
            "missing, and some run intervals are estimates."
        )
        if self._blind_since is None:
            self._blind_since = since
        # A running thread's switch out may be among the lost, so its run is known only until then.
        for state in self._switches.states.values():
            if state.running_since is not None:
                end = max(self._blind_since, state.running_since)
                self._switches.switched_out(state, end, Ending.STILL_RUNNING)
