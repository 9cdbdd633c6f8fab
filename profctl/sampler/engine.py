"""What the daemon needs of a way to record."""

from typing import Protocol

from profctl.sampler.recorder import Recorder


class Engine(Protocol):
    """Recording begins as it is made."""

    descriptors: list[int]  # they become readable when there is work

    def advance(self) -> None:
        """Tell the tracks what has happened."""

    def rest(self) -> int:
        """How many nanoseconds the next `advance` can wait."""

    def end_chunk(self, thoroughly: bool) -> int:
        """Complete every thread's facts, and return the time up to which they are complete.

        `thoroughly` also does what is only done now and then, as the spool is about to be read.
        """

    def restate(self, now: int) -> None:
        """Note each thread's state again, for a reader that has nothing from before `now`."""

    def set_paused(self, paused: bool) -> None: ...


def create(recorder: Recorder) -> Engine:
    if recorder.tracks.job.engine == "perf":
        from profctl.sampler.perf.engine import PerfEngine

        return PerfEngine(recorder)
    from profctl.sampler.poll.engine import PollingEngine

    return PollingEngine(recorder)
