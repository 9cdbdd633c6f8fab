"""Turns what the tracks have gathered into chunks, and keeps the spool going."""

import os
import time
from pathlib import Path

import msgspec

from profctl.formats.spool.files import Writer
from profctl.formats.spool.records import Activity, Chunk, Header, Loss
from profctl.sampler.tracks import Tracks, Unwritten
from profctl.timeline.kernel.facts import Facts
from profctl.timeline.kernel.merging import merged

_ONE_LOSS = 10_000_000  # losses closer than this make one mark
_RUNS_PER_CHUNK = 1500  # of one thread
RUNS_IN_RESERVE = 32  # of a thread that may yet be renamed to match


class Recorder:
    def __init__(self, folder: Path, tracks: Tracks) -> None:
        self.tracks = tracks
        self.started = self._written_until = tracks.kernel.now()
        self.samples_kernel = False  # whether perf's timers also fire in the kernel
        self.unseen_cpu = 0  # see `unseen.py`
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
        """Of something that the recording lacks."""
        if text not in self._warnings:
            self._warnings.append(text)

    def flush(self, now: int, last: bool = False) -> None:
        """Write all that happened until `now`. A full disk loses that, and nothing earlier."""
        samples = sum(len(thread.facts.samples) for thread in self.tracks.unwritten.with_facts)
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

    def begin_file(self, now: int, last: bool) -> None:
        """The older files may be dropped, so the new one describes everything again."""
        tracks, unwritten = self.tracks, self.tracks.unwritten
        unwritten.changed.update(thread for thread in tracks.threads.values() if thread.recorded)
        unwritten.names = sorted(tracks.names)
        processes = tracks.processes.values()
        unwritten.libraries = [each for p in processes for each in p.libraries.values()]
        state = self._chunk(now)
        state.last = last
        try:
            self.writer.begin_file(state)
        except OSError:
            self._losses = state.losses

    def _chunk(self, now: int) -> Chunk:
        tracks, unwritten = self.tracks, self.tracks.unwritten
        tracks.unwritten = Unwritten()
        processes = {thread.process for thread in unwritten.changed}
        if tracks.job.pid in tracks.processes and (processes or unwritten.names):
            processes.add(tracks.processes[tracks.job.pid])
        activity = _take_facts(unwritten)
        chunk = Chunk(
            start=self._written_until,
            end=max(now, self._written_until),
            epoch_offset=_epoch_offset(),
            activity=msgspec.Raw(msgspec.msgpack.encode(Activity() if tracks.paused else activity)),
            processes=[process.info for process in processes],
            threads=[thread.info for thread in unwritten.changed],
            libraries=unwritten.libraries,
            names=unwritten.names,
            losses=self._losses,
            warnings=self._warnings,
            paused=tracks.paused,
            samples_kernel=self.samples_kernel,
            unseen_cpu=self.unseen_cpu,
        )
        self._written_until, self._losses = chunk.end, []
        return chunk


def _take_facts(unwritten: Unwritten) -> Activity:
    found = []
    for thread in unwritten.with_facts:
        facts = thread.facts
        thread.facts = Facts(facts.thread)
        if thread.recorded:
            reading_times = [reading.time for reading in facts.readings]
            facts.runs = merged(facts.runs, _RUNS_PER_CHUNK, reading_times)
            found.append(facts)
        else:  # enough to give it its CPU time so far, if it is renamed to match
            thread.facts.runs = merged(facts.runs, RUNS_IN_RESERVE)
            thread.facts.readings = facts.readings[:1] + facts.readings[1:][-1:]
            thread.facts.wake_count = facts.wake_count
    return Activity(list(unwritten.stacks), found)


def _epoch_offset() -> int:
    """The best of a few readings, in case one was preempted."""
    readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(3)]
    before, wall, _ = min(readings, key=lambda reading: reading[2] - reading[0])
    return wall - before
