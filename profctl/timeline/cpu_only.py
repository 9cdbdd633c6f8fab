"""States for a thread of which only the CPU time between some moments is known.

The CPU time of each span is placed at the span's end, as one run. The rest is WAITING: the thread
was off the CPU, and nothing tells whether it was idle, blocked or ready to run. A span can have
more CPU time than it is long, since the clock and the counter are not read at the same instant.
Such a run begins earlier and pushes the runs before it back, so that the total stays exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

from profctl.profile import stacks as labels
from profctl.profile.samples import Samples, State, Window
from profctl.profile.stacks import Stacks
from profctl.timeline.rows import Rows


class CpuSpan(NamedTuple):
    """In milliseconds."""

    end: float
    cpu: float


def place_runs(spans: Sequence[CpuSpan]) -> list[Window]:
    """In order, and apart."""
    runs: list[Window] = []
    for span in sorted(spans, reverse=True):
        end = min(span.end, runs[-1].start) if runs else span.end
        runs.append(Window(end - span.cpu, end))
    return runs[::-1]


def states(
    life: Window, runs: Sequence[Window], pauses: Sequence[Window], stacks: Stacks
) -> Samples:
    """`life` must cover the runs. Nothing is known of the time in a pause."""
    rows = Rows(_ns(life.start))

    def rest_until(time: float) -> None:
        waiting = stacks.stackless(labels.UNSEEN_WAIT)
        for pause in pauses:
            if pause.start < time and rows.now < _ns(min(pause.end, time)):
                rows.extend(_ns(pause.start), State.WAITING, waiting)
                paused = stacks.stackless(labels.PAUSED)
                rows.extend(_ns(min(pause.end, time)), State.UNKNOWN, paused)
        rows.extend(_ns(time), State.WAITING, waiting)

    for run in runs:
        rest_until(run.start)
        rows.extend(_ns(run.end), State.RUNNING, stacks.stackless(labels.UNSEEN_RUNNING))
    rest_until(life.end)
    return rows.as_samples(0, 0.0)


def _ns(ms: float) -> int:
    return round(ms * 1e6)
