"""What a thread's samples add up to: by state, by stack, and over time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from profctl.analysis.time.forest import Forest, in_batches, slices
from profctl.profile.model import Thread
from profctl.profile.samples import ACTIVE, ASLEEP, LEFT_OUT, Samples, State, Window
from profctl.profile.stacks import STACKLESS, Frame, Function, Stacks
from profctl.profile.view import ProfileView

SLOTS = 20  # of the timeline
MS, CPU_MS, SAMPLES = range(3)  # the rows of an array of weights

_STACKLESS = frozenset(STACKLESS)


@dataclass
class Tally:
    thread: Thread
    rows: Samples
    samples: int  # the recorder's own
    cpu_ms: float
    states_ms: list[float]
    ms: np.ndarray  # with a row for each state, and a column for each stack
    weights: np.ndarray  # the rows MS, CPU_MS and SAMPLES of the counted states, likewise
    has_weight: bool  # whether any of those is above zero
    stackless: dict[Function, float]  # milliseconds, by the label that stands in for a stack
    timeline_ms: list[float]

    @property
    def stacks(self) -> Stacks:
        return self.thread.stacks

    @property
    def has_cpu(self) -> bool:
        return self.rows.cpu is not None

    @property
    def active_ms(self) -> float:
        return sum(self.states_ms[state] for state in ACTIVE)

    @property
    def waiting_ms(self) -> float:
        return sum(self.states_ms[state] for state in ASLEEP)

    def by_stack(self, state: State) -> dict[int, float]:
        if not self.states_ms[state]:
            return {}
        ms = self.ms[state]
        (stacks,) = ms.nonzero()
        return dict(zip(stacks.tolist(), ms[stacks].tolist(), strict=True))


def tally_threads(profile: ProfileView, threads: list[Thread]) -> Iterator[list[Tally]]:
    """In order, and in batches: see `forest.py`."""
    loaded = ((thread, profile.samples(thread)) for thread in threads)
    for batch in in_batches(loaded, lambda each: len(each[0].stacks) + len(each[1])):
        yield _tally_batch(profile, dict(batch))


def _tally_batch(profile: ProfileView, batch: dict[Thread, Samples]) -> list[Tally]:
    forest = Forest([thread.stacks for thread in batch])
    every = batch.values()
    sizes = [len(samples) for samples in every]
    first_stack = np.repeat([part.start for part in forest.stacks_of_tree], sizes)
    stack = np.concatenate([samples.stack for samples in every]).astype(int) + first_stack
    state = np.concatenate([samples.state for samples in every]).astype(int)
    length = np.concatenate([samples.lengths for samples in every])
    count = np.concatenate([samples.count for samples in every])
    cpu = np.concatenate([np.zeros(len(each)) if each.cpu is None else each.cpu for each in every])
    has_cpu = np.repeat([samples.cpu is not None for samples in every], sizes)
    running_ms = np.where(has_cpu, cpu, np.where(state == State.RUNNING, length, 0))

    shape = (LEFT_OUT + 1, len(forest))
    cells = np.bincount(state * len(forest) + stack, length, shape[0] * shape[1])
    ms = cells.reshape(shape)[:LEFT_OUT].astype(float, copy=False)
    ms_by_frame = np.bincount(forest.frame, ms.sum(axis=0), len(forest.frames)).tolist()

    is_counted = np.isin(np.arange(LEFT_OUT + 1), profile.counted)[state]
    counted = (np.where(is_counted, column, 0) for column in (length, cpu, count))
    weights = np.array([np.bincount(stack, each, len(forest)) for each in counted], float)

    parts = zip(batch, slices(sizes), forest.stacks_of_tree, forest.frames_of_tree, strict=True)
    return [
        Tally(
            thread=thread,
            rows=batch[thread],
            samples=int(count[rows].sum()),
            cpu_ms=float(cpu[rows].sum()),
            states_ms=ms[:, stacks].sum(axis=1).tolist(),
            ms=ms[:, stacks],
            weights=weights[:, stacks],
            has_weight=bool(weights[:, stacks].any()),
            stackless=_stackless(forest.frames[frames], ms_by_frame[frames]),
            timeline_ms=_by_slot(running_ms[rows], batch[thread], profile.window),
        )
        for thread, rows, stacks, frames in parts
    ]


def _stackless(frames: list[Frame], ms_by_frame: list[float]) -> dict[Function, float]:
    found: dict[Function, float] = {}
    for frame, ms in zip(frames, ms_by_frame, strict=True):
        if frame.function in _STACKLESS:
            found[frame.function] = found.get(frame.function, 0.0) + ms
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
