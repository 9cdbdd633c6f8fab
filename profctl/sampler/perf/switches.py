"""Pairs the kernel's records of context switches into runs."""

from dataclasses import dataclass

from profctl.sampler.recorder import RUNS_IN_RESERVE
from profctl.sampler.tracks import TrackedThread, Tracks
from profctl.sampler.unseen import UnseenCpu
from profctl.timeline.kernel.facts import Ending, Reading, Run
from profctl.timeline.kernel.merging import joined


@dataclass(eq=False, slots=True)
class CpuState:
    """Where a thread stands with the scheduler, as far as the records have been played."""

    thread: TrackedThread
    running_since: int | None = None
    is_asleep: bool = False
    left_cpu: int = 0
    awake_since: int = 0
    wakes: int = 0
    read_at: int = 0  # when its counters last were
    cpu: int | None = None  # its clock at the last reading, and its runs since


class Switches:
    def __init__(self, tracks: Tracks, unseen: UnseenCpu | None = None) -> None:
        self._tracks, self._unseen = tracks, unseen
        self.states: dict[int, CpuState] = {}  # by thread id
        self.has_run: set[CpuState] = set()  # of recorded threads; the engine empties it

    def add(self, thread: TrackedThread) -> CpuState:
        self.states[thread.tid] = CpuState(thread, awake_since=thread.info.start)
        return self.states[thread.tid]

    def remove(self, thread: TrackedThread) -> CpuState:
        """It has ended."""
        state = self.states.pop(thread.tid)
        if state.running_since is not None and thread.info.end is not None:
            self.switched_out(state, thread.info.end, Ending.STILL_RUNNING)
        self.has_run.discard(state)
        return state

    def switched_in(self, state: CpuState, time: int) -> None:
        if state.is_asleep:
            facts = state.thread.facts
            facts.wake_count = (facts.wake_count or 0) + 1
            state.wakes += 1
            state.awake_since = time
        state.running_since, state.is_asleep = time, False

    def switched_out(self, state: CpuState, time: int, ending: Ending) -> None:
        """Where the switch in was not seen, this only notes the state."""
        if state.running_since is None:
            self._add(state, Run(time, time, 0, ending, 0))
        else:
            start = min(state.running_since, time)
            self._add(state, Run(start, time, time - start, ending))

    def found(self, state: CpuState, since: int, now: int, is_asleep: bool) -> None:
        """Nothing is known of its switches from `since` until `now`, when /proc was asked."""
        if state.running_since is not None:
            self.switched_out(state, max(since, state.running_since), Ending.STILL_RUNNING)
        since = min(now, max(since, state.left_cpu, state.thread.info.start))
        self._add(state, Run(since, now, 0, Ending.SLEPT if is_asleep else Ending.PREEMPTED, 0))
        # If it only waits for a CPU, its next switch in will say so.
        state.running_since = None if is_asleep else now

    def read_counters(self, state: CpuState) -> Reading | None:
        thread, kernel = state.thread, self._tracks.kernel
        self.has_run.discard(state)
        if reading := kernel.reading(thread.pid, thread.tid):
            kernel.add_transfers(reading, thread.pid, thread.tid)
            self._tracks.facts_of(thread).readings.append(reading)
            if self._unseen and state.cpu is not None:
                self._unseen.seen_in_thread(reading.cpu - state.cpu)
            state.cpu, state.read_at = reading.cpu, reading.time
        if not thread.recorded:
            kernel.forget(thread.tid)
        return reading

    def cut_runs(self, now: int) -> None:
        """A chunk ends."""
        for state in self.states.values():
            if state.running_since is not None and state.running_since < now:
                self.switched_out(state, now, Ending.STILL_RUNNING)
                state.running_since = now

    def restate(self, state: CpuState, now: int) -> None:
        ending = Ending.SLEPT if state.is_asleep else Ending.PREEMPTED
        self._tracks.facts_of(state.thread).runs.append(Run(now, now, 0, ending, 0))

    def _add(self, state: CpuState, run: Run) -> None:
        state.running_since, state.left_cpu = None, run.end
        state.is_asleep = run.ending == Ending.SLEPT
        if self._unseen and state.cpu is not None:
            since_reading = min(run.on_cpu, max(0, run.end - state.read_at))
            self._unseen.seen_in_thread(since_reading)
            state.cpu += since_reading
        thread = state.thread
        if thread.recorded:
            self._tracks.facts_of(thread).runs.append(run)
            self.has_run.add(state)
        elif len(thread.facts.runs) < RUNS_IN_RESERVE:
            thread.facts.runs.append(run)
        else:
            thread.facts.runs[-1] = joined(thread.facts.runs[-1], run)
