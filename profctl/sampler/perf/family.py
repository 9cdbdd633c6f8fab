"""Following the target's threads and processes through events that their children inherit."""

import contextlib
import errno
import os
import sys
import time

from profctl.formats.spool.records import STILL_RUNNING
from profctl.sampler.perf import events
from profctl.sampler.perf.rings import Rings, attach
from profctl.sampler.recorder import Recorder
from profctl.sampler.tracks import TrackedThread
from profctl.system import procfs

_FLAGS = events.INHERIT | events.EXCLUDE_KERNEL
_LIVES = events.attributes(events.DUMMY, _FLAGS | events.TASKS | events.NAMES)
_SWITCHES = events.attributes(events.DUMMY, _FLAGS | events.SWITCHES | events.MAPPINGS)
_MAPPINGS = events.attributes(events.DUMMY, _FLAGS | events.MAPPINGS)
_OWN_SWITCHES = events.attributes(events.DUMMY, events.EXCLUDE_KERNEL | events.SWITCHES)
_MOST_PASSES = 10


class Family:
    def __init__(self, recorder: Recorder, rings: Rings) -> None:
        self._recorder, self._tracks, self._rings = recorder, recorder.tracks, rings
        self._switches: dict[TrackedThread, list[int]] = {}

    def follow_switches(self, thread: TrackedThread) -> None:
        """Of a recorded thread, where not every thread has inherited that."""
        if self._tracks.job.mains_only and thread not in self._switches:
            with contextlib.suppress(OSError):
                self._switches[thread] = attach(_OWN_SWITCHES, thread.tid, self._rings.switches)
            if (stat := procfs.stat(thread.process.pid, thread.tid)) and stat.state == "R":
                thread.running_since = time.monotonic_ns()

    def forget_switches(self, thread: TrackedThread) -> None:
        for descriptor in self._switches.pop(thread, ()):
            os.close(descriptor)

    def attach(self) -> None:
        """Until no new thread turns up: one may be born of a thread that has no events yet."""
        tried: set[tuple[int, int]] = set()
        for _ in range(_MOST_PASSES):
            if not (new := [ids for ids in self.listing() if ids not in tried]):
                break
            tried.update(new)
            self.adopt(new)

    def listing(self) -> list[tuple[int, int]]:
        family = procfs.family([self._tracks.job.pid])
        return [(pid, tid) for pid in family for tid in procfs.thread_ids(pid)]

    def adopt(self, listed: list[tuple[int, int]]) -> None:
        """Follow those that are not known yet."""
        unknown = [(pid, tid) for pid, tid in listed if tid not in self._tracks.threads]
        for pid, tid in unknown:
            self._follow(pid, tid)
        for pid in {pid for pid, _ in unknown} & self._tracks.processes.keys():
            self._tracks.processes[pid].space.refresh()

    def born(self, now: int, pid: int, tid: int, creator_tid: int) -> None:
        tracks = self._tracks
        if tid in tracks.threads:  # found already, or reported twice
            return
        creator = tracks.threads.get(creator_tid)
        process = tracks.add_thread(pid, tid, creator.os_name if creator else "", now, True).process
        if tid == pid and creator:
            process.space.mappings = list(creator.process.space.mappings)

    def named(self, now: int, pid: int, tid: int, name: str, by_exec: bool) -> None:
        tracks = self._tracks
        if by_exec and (process := tracks.processes.get(pid)):
            if tid not in tracks.threads:  # another thread called exec, and took the first's id
                if main := process.main:  # its last counts may be the caller's
                    main.reading, main.counts, main.queued_lately = None, (), main.queued
                heir = tracks.add_thread(pid, tid, name, now, False)
                tracks.found_alive(heir, False, now)
                heir.running_since, heir.baseline_error = now, sys.maxsize  # it has run on since
            for other in [thread for thread in process.threads.values() if thread.tid != tid]:
                tracks.end_thread(other, now)
            process.before_exec, process.space = process.space.mappings, process.new_space()
            if tracks.awaits_exec and pid == tracks.job.pid:
                tracks.begin_program(now)
        if thread := tracks.threads.get(tid):
            tracks.rename(thread, name)

    def catch_up(self, since: int) -> None:
        """Records were lost, so ask /proc what has become of everything."""
        tracks, now = self._tracks, time.monotonic_ns()
        family = procfs.family(tracks.processes)
        live = {tid: (pid, stat) for pid in family for tid, stat in procfs.live_threads(pid)}
        for tid, (pid, stat) in live.items():
            thread = tracks.threads.get(tid) or tracks.add_thread(pid, tid, stat.name, since, False)
            if thread.os_name != stat.name:
                tracks.rename(thread, stat.name)
            cpu = (procfs.cpu_time(pid, tid) or 0) - thread.cpu_before - thread.cpu
            start = max(since, thread.info.start, thread.runs[-1][1] if thread.runs else 0)
            if cpu > 0 and start < now:
                tracks.add_run(thread, (start, now, min(cpu, now - start), STILL_RUNNING, 1))
                thread.reading = None  # that run holds what the last one found missing
            thread.running_since = now if stat.state == "R" else None
            tracks.found_in_state(thread, stat.state != "R", now)
        for thread in [thread for tid, thread in tracks.threads.items() if tid not in live]:
            # It ended at some time after it was last seen, and may not have run since.
            last_sample = thread.samples[-1][0] if thread.samples else 0
            seen = (since, thread.last_ran, thread.running_since or 0, last_sample)
            tracks.end_thread(thread, max(seen))
        for process in tracks.processes.values():
            process.space.refresh()

    def _follow(self, pid: int, tid: int) -> None:
        tracks = self._tracks
        try:
            # Never closed: that would also close the copies that the thread's children have.
            attach(_LIVES, tid, self._rings.lives)
            attach(_MAPPINGS if tracks.job.mains_only else _SWITCHES, tid, self._rings.switches)
        except ProcessLookupError:
            return
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise events.out_of_files() from None
            if (stat := procfs.stat(pid, tid)) and not stat.is_dead:
                if tid == tracks.job.pid:
                    raise
                self._recorder.warn(f"Process {pid} could not be recorded: {error.strerror}.")
            return
        now = time.monotonic_ns()
        if (stat := procfs.stat(pid, tid)) and not stat.is_dead:
            thread = tracks.add_thread(pid, tid, stat.name, now, tracks.job.launching)
            # If it only waits for a CPU, its next switch in will say so.
            thread.running_since = now if stat.state == "R" else None
            tracks.found_alive(thread, stat.state != "R", now)
