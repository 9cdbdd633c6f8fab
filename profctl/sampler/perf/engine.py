"""Reads the rings, and plays their records back in order of time."""

import select
import time
from bisect import bisect_right
from operator import itemgetter

from profctl.formats.spool.records import BLOCKED, CUT_SHORT, PREEMPTED, STILL_RUNNING
from profctl.sampler.perf import parsing
from profctl.sampler.perf.alerts import Alerts
from profctl.sampler.perf.family import Family
from profctl.sampler.perf.parsing import SAMPLE, SWITCH, Event, Parser
from profctl.sampler.perf.rings import Rings
from profctl.sampler.perf.timers import Timers
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.sampler.waits import WaitWatcher

_TIME = itemgetter(0)
_REST, _REST_AMID_WAITS = 100_000_000, 20_000_000
_READ_EVERY = 4_000_000  # while there is much to unwind
_LARGEST_BACKLOG = 24 << 20


class PerfEngine:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tracks = tracks = recorder.tracks
        self._arrivals = select.epoll()
        self.wakers = [self._arrivals.fileno()]
        self._rings = Rings(tracks.job.takes_stacks)
        for ring in self._rings.all():
            self._arrivals.register(ring.descriptor, select.EPOLLIN)
        self._lives, self._switches = Parser(tasks=True), Parser()
        self._timers = Timers(recorder, self._rings.samples)
        self._family = Family(recorder, self._rings)
        self._waits = WaitWatcher(recorder)
        self._alerts = Alerts(tracks, self._rings.alerts, self._arrivals)
        self._backlog: list[Event] = []
        self._backlog_size = 0
        self._lost = 0
        self._reported_early = 0  # of those; the kernel's record of them may still come
        self._blind_since: int | None = None
        self._last_wait = 0
        self._attached = False
        tracks.on_recorded, tracks.on_dropped = self._start_timer, self._stop_timer
        self._family.attach()
        self._attached = True
        self._recheck = time.monotonic_ns() + 2 * _REST

    def advance(self) -> int:
        listed = []
        if self._recheck and time.monotonic_ns() > self._recheck:
            # A thread that was half made during the attach inherited nothing, and was not listed.
            listed, self._recheck = self._family.listing(), 0
        now = time.monotonic_ns()
        self._read(now)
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
        if self._tracks.new_waits:
            self._last_wait = now
        if self._waits.allowed:
            self._alerts.update()
        self._waits.look()
        return now

    def rest(self) -> int:
        if self._backlog:
            return 0
        return _REST_AMID_WAITS if time.monotonic_ns() - self._last_wait < _REST else _REST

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

    def let_go(self) -> None:
        """It never holds one."""

    def _start_timer(self, thread: TrackedThread) -> None:
        if thread.info.sampled:
            self._timers.add(thread, is_new=self._attached)

    def _stop_timer(self, thread: TrackedThread) -> None:
        self._timers.remove(thread)
        self._alerts.remove(thread)

    def _read(self, now: int) -> None:
        backlog = self._backlog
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

    def _play(self, due: list[Event]) -> None:
        tracks, threads = self._tracks, self._tracks.threads
        next_read = time.monotonic_ns() + _READ_EVERY
        for event in due:
            kind, thread = event[1], threads.get(event[2])
            if kind == SWITCH:
                if thread is None:
                    continue
                if not event[3] & parsing.SWITCHED_OUT:
                    thread.running_since = event[0]
                    thread.is_waiting = False
                elif thread.running_since is not None:
                    ending = PREEMPTED if event[3] & parsing.WAS_PREEMPTED else BLOCKED
                    tracks.stop_running(thread, event[0], ending)
                elif not event[3] & parsing.WAS_PREEMPTED and not thread.is_waiting:
                    tracks.found_in_state(thread, True, event[0])
            elif kind != SAMPLE:
                self._change(event, thread)
            elif thread and thread.info.sampled:
                self._sample(event, thread)
                if (now := time.monotonic_ns()) > next_read:
                    self._read(now)
                    next_read = now + _READ_EVERY

    def _sample(self, event: Event, thread: TrackedThread) -> None:
        when, _, tid, registers, copy, asked = event
        space, walker = thread.process.space, thread.walker
        depth = 0
        if walker and space.architecture:
            stack = walker.walk(space, space.architecture.perf_layout, registers, copy)
            self._timers.parser.tops[tid] = 0 if walker.ran_out else walker.top
            if stack[0] != CUT_SHORT:
                depth = walker.top - walker.base
            elif walker.ran_out and len(copy) == asked:
                depth = 2 * asked
        else:
            stack = (space.frame(copy),)
        self._tracks.add_sample(thread, when, stack)
        self._timers.sampled(thread, depth)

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
            case since, parsing.LOST, _, count, until, parser if parser is self._timers.parser:
                known = min(count, self._reported_early)
                self._reported_early -= known
                if count > known:
                    self._lost += count - known
                    self._recorder.lose(since, until, count - known)
            case since, parsing.LOST, _, count, *_:
                self._lose_sight(since, certain=count > 0)

    def _lose_sight(self, since: int, certain: bool) -> None:
        if certain:
            self._recorder.warn(
                "The sampler fell behind the kernel's thread events: short threads may be "
                "missing, and some run intervals are estimates."
            )
        if self._blind_since is None:
            self._blind_since = since
        for thread in self._tracks.threads.values():
            if thread.running_since is not None:  # its switch out may be among the lost
                self._tracks.stop_running(thread, since, STILL_RUNNING)
