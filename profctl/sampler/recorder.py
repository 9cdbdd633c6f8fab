"""Turns what the tracks have gathered into chunks, and keeps the spool going."""

import os
import time
from pathlib import Path

import msgspec

from profctl.formats.spool.files import Writer
from profctl.formats.spool.records import (
    STILL_RUNNING,
    Activity,
    Chunk,
    Header,
    Loss,
    Stack,
    ThreadActivity,
)
from profctl.formats.spool.runs import coalesce
from profctl.sampler.cpu_clock import correct_runs
from profctl.sampler.tracks import TrackedThread, Tracks

_ONE_LOSS = 10_000_000  # losses closer than this make one mark
_RUNS_PER_CHUNK = 1000  # of one thread
_RUNS_IN_RESERVE = 32  # of a thread that may yet be renamed to match


class Recorder:
    def __init__(self, folder: Path, tracks: Tracks) -> None:
        self.tracks = tracks
        self.started = self._written_until = time.monotonic_ns()
        self._losses: list[Loss] = []
        self._warnings: list[str] = []
        self.writer = Writer(folder, Header(tracks.job, self.started, os.uname().machine))
        self.writer.begin_file(self._chunk(self.started))

    @property
    def is_behind(self) -> bool:
        """Just after a flush, whether that failed."""
        return bool(self._losses)

    def lose(self, start: int, end: int, samples: int) -> None:
        if self.tracks.paused:
            return
        if self._losses and start - self._losses[-1].end < _ONE_LOSS:
            last = self._losses.pop()
            start, end, samples = min(start, last.start), max(end, last.end), samples + last.samples
        self._losses.append(Loss(start, end, samples))

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)

    def set_paused(self, paused: bool, now: int) -> None:
        if paused != self.tracks.paused:
            self.flush(now)
            self.tracks.paused = paused
            for thread in self.tracks.threads.values():
                self.tracks.note_state(thread, now)

    def flush(self, now: int, last: bool = False) -> None:
        """Write all that happened until `now`. A full disk loses that, and nothing earlier."""
        tracks = self.tracks
        for thread in tracks.threads.values():
            if thread.running_since is not None and thread.running_since < now:
                tracks.stop_running(thread, now, STILL_RUNNING)
                thread.running_since = now
        samples = sum(len(thread.samples) for thread in tracks.active)
        chunk = self._chunk(now)
        chunk.last = last
        try:
            self.writer.append(chunk)
        except OSError as error:
            if error.strerror:
                self.warn(f"Part of the sampler's recording was not written: {error.strerror}.")
            samples += sum(loss.samples for loss in chunk.losses)
            start = min([chunk.start, *(loss.start for loss in chunk.losses)])
            self._losses = [Loss(start, now, samples)]
        if self.writer.needs_new_file and (self._losses or not last):
            self._begin_file(now, last)

    def _begin_file(self, now: int, last: bool) -> None:
        tracks = self.tracks
        for thread in tracks.threads.values():
            if thread.recorded:
                tracks.changed.add(thread)
                tracks.note_state(thread, now)
        tracks.new_names = sorted(tracks.names)
        processes = tracks.processes.values()
        tracks.new_libraries = [each for p in processes for each in p.libraries.values()]
        state = self._chunk(now)
        state.last = last
        try:
            self.writer.begin_file(state)
        except OSError:
            self._losses = state.losses

    def _chunk(self, now: int) -> Chunk:
        tracks = self.tracks
        processes = {thread.process for thread in tracks.changed}
        if tracks.job.pid in tracks.processes and (processes or tracks.new_names):
            processes.add(tracks.processes[tracks.job.pid])
        chunk = Chunk(
            start=self._written_until,
            end=max(now, self._written_until),
            epoch_offset=_epoch_offset(),
            activity=msgspec.Raw(msgspec.msgpack.encode(_take_activity(tracks, now))),
            processes=[process.info for process in processes],
            threads=[thread.info for thread in tracks.changed],
            libraries=tracks.new_libraries,
            names=tracks.new_names,
            losses=self._losses,
            warnings=self._warnings,
            paused=tracks.paused,
            samples_kernel=tracks.samples_kernel,
        )
        self._written_until = chunk.end
        self._losses, tracks.new_libraries, tracks.new_names = [], [], []
        tracks.changed.clear()
        tracks.active.clear()
        return chunk


def _take_activity(tracks: Tracks, now: int) -> Activity:
    numbers: dict[Stack, int] = {}

    def numbered(stacks: list[tuple[int, Stack]]) -> list[tuple[int, int]]:
        return [(time, numbers.setdefault(stack, len(numbers))) for time, stack in stacks]

    found = []
    for thread in tracks.active:
        if thread.recorded:
            thread.read_counts()
            if tracks.job.engine == "perf":
                correct_runs(thread, now, tracks.paused)
            runs, queued = coalesce(thread.runs, _RUNS_PER_CHUNK), _take_queued(thread)
            samples, waits = numbered(thread.samples), numbered(thread.waits)
            found.append(activity := ThreadActivity(thread.info.key, runs, samples, waits, queued))
            activity.objects, activity.wakers = thread.objects, thread.wakers
            activity.waited_for = thread.waited_for
            _add_counts(activity, thread, tracks)
            thread.runs = []
        else:
            thread.runs = coalesce(thread.runs, _RUNS_IN_RESERVE)
        thread.samples, thread.waits = [], []
        thread.objects, thread.wakers, thread.waited_for = [], [], []
    return Activity(list(numbers), found)


def _add_counts(activity: ThreadActivity, thread: TrackedThread, tracks: Tracks) -> None:
    now = (thread.wakes, *(thread.counts or thread.reported[1:]))
    wakes, read, written = map(int.__sub__, now, thread.reported)
    thread.reported = now
    if not tracks.paused:
        activity.wakes = wakes if tracks.job.engine == "perf" else None
        activity.transferred = (read, written) if thread.counts else None


def _take_queued(thread: TrackedThread) -> int:
    """How long the thread has waited for a CPU since the last chunk."""
    waited = max(0, thread.queued_lately - thread.queued) + thread.held
    thread.queued, thread.held = thread.queued_lately, 0
    return waited


def _epoch_offset() -> int:
    """The best of a few readings, in case one was preempted."""
    readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(3)]
    before, wall, _ = min(readings, key=lambda reading: reading[2] - reading[0])
    return wall - before
