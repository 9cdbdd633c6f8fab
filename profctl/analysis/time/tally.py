"""What a thread's samples add up to: by state, by stack, and over time."""

from functools import cache, cached_property, lru_cache

import numpy as np

from profctl.profile.model import Thread
from profctl.profile.samples import ACTIVE, ASLEEP, LEFT_OUT, Samples, State, Window
from profctl.profile.stacks import STACKLESS, Function
from profctl.profile.view import ProfileView

SLOTS = 20  # of the timeline
MS, CPU_MS, SAMPLES = range(3)  # the rows of an array of weights


class Tally:
    def __init__(self, profile: ProfileView, thread: Thread) -> None:
        self.rows = samples = profile.samples(thread)
        self.stacks = thread.stacks
        self.spacing = samples.spacing
        self.has_cpu = samples.cpu is not None
        length = samples.lengths
        state = np.asarray(samples.state, int)
        stack = np.asarray(samples.stack, int)
        count = np.asarray(samples.count)
        cpu = np.asarray(samples.cpu) if self.has_cpu else np.zeros(len(samples))
        self.samples = int(count.sum())
        self.cpu_ms = float(cpu.sum())

        # Milliseconds, with a row for each state and a column for each stack.
        shape = (LEFT_OUT + 1, len(self.stacks))
        cells = np.bincount(state * shape[1] + stack, length, shape[0] * shape[1])
        self._ms = cells.reshape(shape)[:LEFT_OUT]
        self.states_ms: list[float] = self._ms.sum(axis=1).tolist()

        # The rows MS, CPU_MS and SAMPLES, of the counted states, with a column for each stack.
        is_counted = _is_among(profile.counted)[state]
        counted = (np.where(is_counted, column, 0) for column in (length, cpu, count))
        self.weights = np.array([np.bincount(stack, each, shape[1]) for each in counted], float)

        self._running_ms = cpu if self.has_cpu else np.where(state == State.RUNNING, length, 0)
        self._window = profile.window

    @cached_property
    def timeline_ms(self) -> list[float]:
        return _by_slot(self._running_ms, self.rows, self._window)

    @property
    def active_ms(self) -> float:
        return sum(self.states_ms[state] for state in ACTIVE)

    @property
    def waiting_ms(self) -> float:
        return sum(self.states_ms[state] for state in ASLEEP)

    def by_stack(self, state: State) -> dict[int, float]:
        if not self.states_ms[state]:
            return {}
        stacks = np.flatnonzero(self._ms[state])
        return dict(zip(stacks.tolist(), self._ms[state, stacks].tolist(), strict=True))

    def stackless(self) -> dict[Function, float]:
        """Milliseconds, by the label that stands in for a stack."""
        frames = [i for i, frame in enumerate(self.stacks.frames) if frame.function in STACKLESS]
        by_frame = np.bincount(self.stacks.frame, self._ms.sum(axis=0), len(self.stacks.frames))
        found: dict[Function, float] = {}
        for frame in frames:
            label = self.stacks.frames[frame].function
            found[label] = found.get(label, 0.0) + float(by_frame[frame])
        return {label: ms for label, ms in found.items() if ms}


def _by_slot(ms: np.ndarray, samples: Samples, window: Window) -> list[float]:
    """Shares out an amount for each sample among the timeline's slots."""
    sample_edges = np.concatenate(([samples.start], samples.end))
    at_sample_edges = np.concatenate(([0], ms.cumsum()))
    so_far = np.interp(_slot_edges(window), sample_edges, at_sample_edges, left=0)
    by_slot: list[float] = (so_far[1:] - so_far[:-1]).tolist()
    return by_slot


@lru_cache(1)
def _slot_edges(window: Window) -> np.ndarray:
    edges = np.linspace(*window, SLOTS + 1)
    edges[0] = -np.inf  # the very first sample begins before the window
    return edges


@cache
def _is_among(states: tuple[State, ...]) -> np.ndarray:
    """For each state."""
    return np.isin(np.arange(LEFT_OUT + 1), states)
