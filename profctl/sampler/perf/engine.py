"""Reads the rings, and plays their records back in order of time."""

import copy
import select
import time
from bisect import bisect_right
from operator import itemgetter

from profctl.formats.spool.records import BLOCKED, CUT_SHORT, PREEMPTED, STILL_RUNNING, Stack
from profctl.sampler import calls
from profctl.sampler.perf import events, parsing
from profctl.sampler.perf.alerts import Alerts
from profctl.sampler.perf.family import Family
from profctl.sampler.perf.parsing import SAMPLE, SWITCH, Event, Parser
from profctl.sampler.perf.rings import Rings
from profctl.sampler.perf.timers import Timers
from profctl.sampler.perf.wakers import Wakers, find_tracepoint
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.waits import WaitWatcher
from profctl.system import procfs

_TIME = itemgetter(0)
_REST, _REST_AMID_WAITS, _STANDING_BY = 100_000_000, 20_000_000, 500_000_000
_READ_EVERY = 4_000_000  # while there is much to unwind
_LARGEST_BACKLOG = 24 << 20


class PerfEngine:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tracks = tracks = recorder.tracks
        self._arrivals = select.epoll()
        self.wakers = [self._arrivals.fileno()]
        tracks.samples_kernel = bool(
            tracks.job.takes_stacks and tracks.architecture and events.may_sample_kernel()
        )
        self._rings = Rings(tracks.job.takes_stacks, tracks.samples_kernel)
        for ring in self._rings.all():
            self._arrivals.register(ring.descriptor, select.EPOLLIN)
        self._lives, self._switches = Parser(tasks=True), Parser()
        self._timers = Timers(recorder, self._rings.samples)
        self._family = Family(recorder, self._rings)
        self._waits = WaitWatcher(recorder)
        waking, self._switches.woken_at = find_tracepoint() if tracks.samples_kernel else (0, 0)
        self._alerts, self._wakers = Alerts(tracks, self._rings, waking), Wakers(tracks)
        self._at_switch = copy.copy(self._timers.parser)
        self._switch_samples: dict[TrackedThread, Event] = {}  # of those that are off their CPU
        self._backlog: list[Event] = []
        self._backlog_size = 0
        self._lost = 0
        self._reported_early = 0  # of those; the kernel's record of them may still come
        self._blind_since: int | None = None
        self._last_wait = 0
        tracks.on_recorded, tracks.on_dropped = self._record, self._drop
        tracks.on_sampled = self._restart_timer
        self._family.attach()
        self._timers.is_attaching = False
        self._recheck = time.monotonic_ns() + 2 * _REST

    def advance(self) -> int:
        listed = []
        if self._recheck and time.monotonic_ns() > self._recheck:
            # A thread that was half made during the attach inherited nothing, and was not listed.
            listed, self._recheck = self._family.listing(), 0
        now = time.monotonic_ns()
        was_alerted = self._read(now)
        if self._backlog:
            self._backlog.sort(key=_TIME)
            count = bisect_right(self._backlog, now, key=_TIME)
            due, self._backlog = self._backlog[:count], self._backlog[count:]
            self._play(due)
            self._backlog_size = sum(len(e[4]) for e in self._backlog if e[1] == SAMPLE and e[3])
        if listed:
            self._family.adopt(listed)
        if self._blind_since is not None:
            self._family.catch_up(self._blind_since)
            self._blind_since = None
        if any(thread.info.sampled for thread in self._tracks.new_waits):
            self._last_wait = now
        if self._waits.allowed or self._tracks.samples_kernel:
            self._alerts.update(was_alerted)
        self._waits.look()
        return now

    def rest(self) -> int:
        if self._backlog:
            return 0
        if time.monotonic_ns() - self._last_wait < _REST:
            return min(_REST_AMID_WAITS, self._alerts.unmute_in)
        return _STANDING_BY if self._tracks.job.mains_only else _REST

    def set_paused(self, paused: bool) -> None:
        self._timers.set_paused(paused)

    def settle(self) -> None:
        before = self.advance()
        self._waits.look(everywhere=True)
        unreported = self._timers.lost() - self._lost
        if unreported > 0:
            since = max(ring.last_time for ring in self._rings.samples)
            self._recorder.lose(min(since, before), before, unreported)
            self._lost += unreported
            self._reported_early += unreported

    def let_go(self) -> bool:
        return True

    def _record(self, thread: TrackedThread) -> None:
        self._family.follow_switches(thread)
        self._start_timer(thread)

    def _drop(self, thread: TrackedThread) -> None:
        self._family.forget_switches(thread)
        self._stop_timer(thread)

    def _start_timer(self, thread: TrackedThread) -> None:
        if thread.info.sampled:
            self._timers.add(thread)
            if self._tracks.samples_kernel:
                self._alerts.add(thread)

    def _stop_timer(self, thread: TrackedThread) -> None:
        self._timers.remove(thread)
        self._alerts.remove(thread)
        self._switch_samples.pop(thread, None)

    def _restart_timer(self, thread: TrackedThread) -> None:
        self._stop_timer(thread)
        self._start_timer(thread)

    def _read(self, now: int) -> bool:
        """Returns whether a recorded thread was switched."""
        backlog, alerts = self._backlog, 0
        for ring in self._rings.alerts:  # first, so that no switch is read without its alert
            has_samples = self._tracks.samples_kernel
            alerts += ring.read(self._at_switch, backlog) if has_samples else ring.skip()
        for parser, rings in (
            (self._lives, self._rings.lives),
            (self._switches, self._rings.switches),
        ):
            for ring in rings:
                if ring.read(parser, backlog) > ring.size - 512:
                    # It may have overflowed, which the kernel only reports with a later record.
                    backlog.append((ring.last_time, parsing.LOST, 0, 0, now, parser))
        for ring in self._rings.samples:
            if self._backlog_size < _LARGEST_BACKLOG:  # else the kernel counts what is lost
                self._backlog_size += ring.read(self._timers.parser, backlog)
        return alerts > 0

    def _play(self, due: list[Event]) -> None:
        tracks, threads = self._tracks, self._tracks.threads
        next_read = time.monotonic_ns() + _READ_EVERY
        for event in due:
            kind, thread = event[1], threads.get(event[2])
            if kind == SWITCH:
                if thread is None:
                    continue
                if not event[3] & parsing.SWITCHED_OUT:
                    if thread.is_waiting:
                        thread.wakes += 1
                        if thread.recorded and not tracks.job.mains_only:
                            self._wakers.woke(thread, event[0])
                    thread.running_since, thread.is_waiting = event[0], False
                elif thread.running_since is not None:
                    ending = PREEMPTED if event[3] & parsing.WAS_PREEMPTED else BLOCKED
                    tracks.stop_running(thread, event[0], ending)
                    if ending == PREEMPTED:
                        self._alerts.preempted(thread, event[0])
                    if (sample := self._switch_samples.pop(thread, None)) and ending == BLOCKED:
                        self._wait_sample(sample, thread, event[0])
                elif not event[3] & parsing.WAS_PREEMPTED and not thread.is_waiting:
                    tracks.found_in_state(thread, True, event[0])
            elif kind != SAMPLE:
                self._change(event, thread)
            elif thread and event[6] is self._at_switch:
                self._switch_samples[thread] = event
            elif thread and thread.info.sampled:
                self._sample(event, thread)
                if (now := time.monotonic_ns()) > next_read:
                    self._read(now)
                    next_read = now + _READ_EVERY

    def _stack(self, event: Event, thread: TrackedThread) -> Stack:
        space, walker, (registers, copy) = thread.process.space, thread.walker, event[3:5]
        if not (registers and (arch := space.architecture)):
            return (space.frame(copy),)
        if walker is None:
            return (space.frame(registers[arch.perf_layout[arch.pc]]),)
        stack = walker.walk(space, arch.perf_layout, registers, copy)
        self._timers.parser.tops[thread.tid] = 0 if walker.ran_out else walker.top
        return stack

    def _sample(self, event: Event, thread: TrackedThread) -> None:
        when, _, _, _, copy, asked, _ = event
        stack, walker, depth = self._stack(event, thread), thread.walker, 0
        if walker and stack[0] != CUT_SHORT:
            depth = walker.top - walker.base
        elif walker and walker.ran_out and len(copy) == asked:
            depth = 2 * asked
        # Until `execve` returns, the registers are still those of the program before.
        if not any(m.start <= stack[-1] < m.end for m in thread.process.before_exec):
            thread.process.before_exec = []
            self._tracks.add_sample(thread, when, stack)
        self._timers.sampled(thread, depth)

    def _wait_sample(self, event: Event, thread: TrackedThread, when: int) -> None:
        if self._tracks.paused:
            return
        stack, walker = self._stack(event, thread), thread.walker
        if walker and walker.ran_out and self._waits.allowed:
            return  # a look can copy more
        thread.wait_stack = stack
        thread.waits.append((when + 1, stack))
        # A sample has the call's arguments but not its number, which a look there has found.
        if walker and (known := thread.calls.get(stack)) and (arch := self._tracks.architecture):
            wanted = (*arch.call_arguments, arch.sp, arch.pc)
            call = [known[0], *(event[3][arch.perf_layout[number]] for number in wanted)]
            waited_on = calls.waited_on(thread, call, event[4])
            if waited_on == known[1] or calls.is_self_contained(call, event[4]):
                thread.wait_object = waited_on
                thread.objects.append((when + 1, waited_on))

    def _change(self, event: Event, thread: TrackedThread | None) -> None:
        match event:
            case when, parsing.FORK, tid, pid, creator:
                self._family.born(when, pid, tid, creator)
            case when, parsing.EXIT, *_ if thread:
                self._tracks.end_thread(thread, when)
            case when, parsing.NAME, tid, pid, name, by_exec:
                self._family.named(when, pid, tid, name, by_exec)
            case _, parsing.MAPPING, _, pid, mapping if pid in self._tracks.processes:
                self._tracks.processes[pid].space.add(mapping)
            case _, parsing.WAKING, tid, woken, flags:
                self._wakers.traced(tid, woken, flags)
            case _, parsing.LOST, *_, parser if parser is self._at_switch:
                pass  # those waits are unseen
            case since, parsing.LOST, _, count, until, parser if parser is self._timers.parser:
                known = min(count, self._reported_early)
                self._reported_early -= known
                if count > known:
                    self._lost += count - known
                    self._recorder.lose(since, until, count - known)
            case since, parsing.LOST, *_:
                self._lose_sight(since)

    def _lose_sight(self, since: int) -> None:
        self._recorder.warn(
            "The sampler fell behind the kernel's thread events: short threads may be "
            "missing, and some run intervals are estimates."
        )
        if self._blind_since is None:
            self._blind_since = since
        for thread in self._tracks.threads.values():
            if thread.running_since is not None:  # its switch out may be among the lost
                # If it is gone, its exit may be among those that another ring lost earlier.
                stat = procfs.stat(thread.process.pid, thread.tid)
                end = since if stat and not stat.is_dead else self._blind_since
                self._tracks.stop_running(thread, end, STILL_RUNNING)
