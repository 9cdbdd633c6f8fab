"""Following the target's threads and processes through events that their children inherit.

The kernel ends a thread's events when it runs a setuid program or one with file capabilities, as
every Snap's launcher does, and reports that as an exit. Such a thread is detached: it keeps its
track, its counters give its CPU time, and attaching is tried again until it has dropped its
privileges. The same holds for a thread that could not be attached to in the first place.
"""

import contextlib
import errno
import os
from typing import NamedTuple

from profctl.sampler.perf import events
from profctl.sampler.perf.rings import Rings, attach
from profctl.sampler.perf.switches import CpuState, Switches
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedProcess, TrackedThread
from profctl.system.procfs import Mapping
from profctl.timeline.kernel.facts import Reading

_FLAGS = events.INHERIT | events.EXCLUDE_KERNEL
_LIVES = events.attributes(events.DUMMY, _FLAGS | events.TASKS | events.NAMES)
_SWITCHES = events.attributes(events.DUMMY, _FLAGS | events.SWITCHES | events.MAPPINGS)
_MAPPINGS = events.attributes(events.DUMMY, _FLAGS | events.MAPPINGS)
_OWN_SWITCHES = events.attributes(events.DUMMY, events.EXCLUDE_KERNEL | events.SWITCHES)
_MOST_PASSES = 10
_RETRY_SOON, _RETRY_LATER, _LAUNCHER_LIFE = 2_000_000, 100_000_000, 2_000_000_000


class _Detached(NamedTuple):
    since: int
    noticed: int
    error: int  # why attaching failed


class Family:
    def __init__(self, recorder: Recorder, rings: Rings, switches: Switches) -> None:
        self._recorder, self._rings, self._switches = recorder, rings, switches
        self._tracks, self._kernel = recorder.tracks, recorder.tracks.kernel
        self._own_switches: dict[TrackedThread, list[int]] = {}
        self._detached: dict[TrackedThread, _Detached] = {}
        self._is_attaching = True
        self._next_listing = 0
        self.reattached: list[TrackedThread] = []  # they need new timers; the engine empties it
        # A process's mappings before its exec, until the new program is seen to run.
        self.before_exec: dict[TrackedProcess, list[Mapping]] = {}

    @property
    def retry_in(self) -> int | None:
        """Nanoseconds. A launcher drops its privileges soon, and the program must not be missed."""
        if not self._detached:
            return None
        newest = max(each.since for each in self._detached.values())
        return _RETRY_SOON if self._kernel.now() - newest < _LAUNCHER_LIFE else _RETRY_LATER

    def attach(self) -> None:
        self._follow_new([self._tracks.job.pid], None)
        self._is_attaching = False

    def listing(self, roots: list[int]) -> list[tuple[int, int]]:
        family = self._kernel.family(roots)
        return [(pid, tid) for pid in family for tid in self._kernel.thread_ids(pid)]

    def adopt(self, listed: list[tuple[int, int]], born_since: int | None = None) -> None:
        """Follow those that are not known yet."""
        unknown = [(pid, tid) for pid, tid in listed if tid not in self._tracks.threads]
        for pid, tid in unknown:
            self._follow(pid, tid, born_since)
        for pid in {pid for pid, _ in unknown} & self._tracks.processes.keys():
            self._tracks.processes[pid].space.refresh()

    def follow_switches(self, thread: TrackedThread) -> None:
        """Of a recorded thread, where not every thread has inherited that."""
        if self._tracks.job.mains_only and thread not in self._own_switches:
            with contextlib.suppress(OSError):
                self._own_switches[thread] = attach(_OWN_SWITCHES, thread.tid, self._rings.switches)
            if state := self._switches.states.get(thread.tid):
                self._ask_proc(state, thread.info.start)

    def forget_switches(self, thread: TrackedThread) -> None:
        for descriptor in self._own_switches.pop(thread, ()):
            os.close(descriptor)

    def born(self, time: int, pid: int, tid: int, creator_tid: int) -> None:
        if known := self._tracks.threads.get(tid):
            if known not in self._detached or time < self._detached[known].since:
                return  # found already, or reported twice
            # It did exit, and what was found alive is this new process with its id.
            self.end(known, self._detached.pop(known).since)
        creator = self._tracks.threads.get(creator_tid)
        thread = self._add_newborn(pid, tid, creator.os_name if creator else "", time).thread
        thread.info.creator = creator_tid
        if tid == pid and creator:
            thread.process.space.mappings = list(creator.process.space.mappings)

    def named(self, time: int, pid: int, tid: int, name: str, by_exec: bool) -> None:
        if by_exec and (process := self._tracks.processes.get(pid)):
            self._begin_program(process, name, time)
        if thread := self._tracks.threads.get(tid):
            self._tracks.rename(thread, name)

    def exited(self, time: int, pid: int, tid: int) -> None:
        thread, process = self._tracks.threads.get(tid), self._tracks.processes.get(pid)
        # When a thread other than the main one calls exec, the main one truly exits.
        is_alone = process is not None and (thread is None or len(process.threads) == 1)
        stat = self._kernel.stat(pid, pid) if tid == pid and is_alone else None
        if process and stat and not stat.is_exiting:
            state = self._begin_program(process, stat.name, time)
            if state.thread not in self._detached:
                self._detached[state.thread] = _Detached(time, self._kernel.now(), errno.EACCES)
                self._ask_proc(state, time)
        elif thread:
            self.end(thread, time)

    def end(self, thread: TrackedThread, time: int) -> None:
        self._warn_if_detached(thread)
        self._detached.pop(thread, None)
        self.forget_switches(thread)
        self._tracks.end_thread(thread, time)
        if not thread.process.threads:
            self.before_exec.pop(thread.process, None)

    def retry_detached(self, played_until: int) -> None:
        now, roots, is_back = self._kernel.now(), [], False
        for thread, detached in list(self._detached.items()):
            if detached.noticed > played_until:  # see `born`
                continue
            state = self._switches.states[thread.tid]
            stat = self._kernel.stat(thread.pid, thread.tid)
            if stat is None or stat.is_dead:
                self.end(thread, max(state.left_cpu, detached.since))
                continue
            roots.append(thread.pid)
            if not self._open_events(thread.tid):
                del self._detached[thread]
                thread.process.space = thread.process.new_space()
                thread.process.space.refresh()
                self.reattached.append(thread)
                is_back = True
            elif now - detached.since > _LAUNCHER_LIFE:
                self._warn_if_detached(thread)
            self._ask_proc(state, detached.since)
            if stat.name != thread.os_name:
                self._tracks.rename(thread, stat.name)
        if roots and (is_back or now >= self._next_listing):  # for what they have started
            since = max(self._next_listing - _RETRY_LATER, now - _RETRY_LATER)
            self._next_listing = now + _RETRY_LATER
            self._follow_new(roots, since)

    def catch_up(self, since: int) -> None:
        """Records were lost, so ask /proc what has become of everything."""
        tracks, live = self._tracks, set()
        for pid, tid in self.listing(list(tracks.processes)):
            stat = self._kernel.stat(pid, tid)
            if stat and not stat.is_dead:
                live.add(tid)
                state = self._switches.states.get(tid) or self._add_newborn(pid, tid, "", since)
                if state.thread.os_name != stat.name:
                    tracks.rename(state.thread, stat.name)
                self._ask_proc(state, since)
        for state in [state for tid, state in self._switches.states.items() if tid not in live]:
            # It ended at some time after it was last seen, and may not have run since.
            samples = state.thread.facts.samples
            seen = (
                since,
                state.left_cpu,
                state.running_since or 0,
                samples[-1][0] if samples else 0,
            )
            self.end(state.thread, max(seen))
        for process in tracks.processes.values():
            process.space.refresh()

    def _begin_program(self, process: TrackedProcess, name: str, time: int) -> CpuState:
        """Only the thread that called exec lives on, and it has the main thread's id."""
        tracks, pid = self._tracks, process.pid
        if pid not in tracks.threads:  # its clock goes on, so its next reading is its baseline
            heir = tracks.add_thread(pid, pid, name, time, False)
            state = self._switches.add(heir)
            self._switches.switched_in(state, time)
            self._switches.read_counters(state)
        for other in [thread for thread in process.threads.values() if thread.tid != pid]:
            self.end(other, time)
        self.before_exec[process], process.space = process.space.mappings, process.new_space()
        if tracks.awaits_exec and pid == tracks.job.pid:
            tracks.begin_program(time)
        return self._switches.states[pid]

    def _follow_new(self, roots: list[int], born_since: int | None) -> None:
        """Until no new thread turns up: one may be born of a thread that has no events yet."""
        tried: set[tuple[int, int]] = set()
        for _ in range(_MOST_PASSES):
            new = [ids for ids in self.listing(roots) if ids[1] not in self._tracks.threads]
            if tried.issuperset(new):
                break
            self.adopt([ids for ids in new if ids not in tried], born_since)
            tried.update(new)

    def _follow(self, pid: int, tid: int, born_since: int | None) -> None:
        error, now = self._open_events(tid), self._kernel.now()
        stat = self._kernel.stat(pid, tid)
        if stat is None or stat.is_exiting:
            return
        if self._is_attaching and error in (errno.EMFILE, errno.ENFILE):
            raise events.out_of_files()
        if self._is_attaching and error and tid == self._tracks.job.pid:
            raise OSError(error, os.strerror(error))
        if born_since is None:
            thread = self._tracks.add_thread(pid, tid, stat.name, now, self._tracks.job.launching)
            state = self._switches.add(thread)
        else:
            state = self._add_newborn(pid, tid, stat.name, born_since)
        # No counter covers the moments of attaching. An unknown span there would read as a sleep.
        was_at_work = born_since is None and stat.state == "R"
        self._ask_proc(state, None if was_at_work else born_since or now)
        if error:
            self._detached[state.thread] = _Detached(now, now, error)

    def _open_events(self, tid: int) -> int:
        """Returns the error's number, or 0."""
        switches = _MAPPINGS if self._tracks.job.mains_only else _SWITCHES
        opened: list[int] = []
        try:
            # They are never closed: that would also close the copies that its children have.
            opened = attach(_LIVES, tid, self._rings.lives)
            attach(switches, tid, self._rings.switches)
        except OSError as error:
            for descriptor in opened:
                os.close(descriptor)
            return error.errno or errno.EIO
        return 0

    def _add_newborn(self, pid: int, tid: int, name: str, time: int) -> CpuState:
        thread = self._tracks.add_thread(pid, tid, name, time, True)
        thread.facts.readings.append(Reading(time, 0, 0, 0, 0))
        state = self._switches.add(thread)
        state.cpu = 0
        return state

    def _ask_proc(self, state: CpuState, since: int | None) -> None:
        """For a thread whose switches are unknown from `since` on. None notes only its state."""
        if stat := self._kernel.stat(state.thread.pid, state.thread.tid):
            if state.thread in self._detached:  # no record will end the run that it was found in
                state.running_since = None
            now = self._kernel.now()
            self._switches.found(state, now if since is None else since, now, stat.state != "R")
            self._switches.read_counters(state)
            self._switches.has_run.add(state)

    def _warn_if_detached(self, thread: TrackedThread) -> None:
        if (detached := self._detached.get(thread)) is None:
            return
        if detached.error in (errno.EACCES, errno.EPERM):
            why = "it has privileges. Add --sudo"
        else:
            why = os.strerror(detached.error)
        self._recorder.warn(
            f"Process {thread.pid} ({thread.process.info.name}) has CPU time but no stacks, and "
            f"may lack short threads and children: {why}."
        )
