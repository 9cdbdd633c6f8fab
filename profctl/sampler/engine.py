"""What the daemon needs of a way to record."""

from typing import Protocol

from profctl.sampler.recorder import Recorder


class Engine(Protocol):
    """Recording begins as it is made."""

    wakers: list[int]  # descriptors that become readable when there is work

    def advance(self) -> int:
        """Tell the tracks what has happened. Returns the time up to which they are complete."""

    def rest(self) -> int:
        """How many nanoseconds the next `advance` can wait."""

    def set_paused(self, paused: bool) -> None: ...

    def settle(self) -> None:
        """Catch up on what is only done now and then, because the spool is about to be read."""

    def let_go(self) -> bool:
        """Hold no thread, as what comes next may wait for a disk. False if one is still held."""


def create(recorder: Recorder) -> Engine:
    if recorder.tracks.job.engine == "perf":
        from profctl.sampler.perf.engine import PerfEngine

        return PerfEngine(recorder)
    from profctl.sampler.polling import PollingEngine

    return PollingEngine(recorder)
