"""What a thread's samples add up to: by state, by stack, and over time."""

import numpy as np

from profctl.profile.model import Thread
from profctl.profile.samples import ACTIVE, ASLEEP, LEFT_OUT, State
from profctl.profile.stacks import STACKLESS, Function
from profctl.profile.view import ProfileView

SLOTS = 20  # of the timeline
MS, CPU_MS, SAMPLES = range(3)  # the rows of an array of weights


class Tally:
    def __init__(self, profile: ProfileView, thread: Thread) -> None:
        samples, self.stacks = profile.samples(thread), thread.stacks
        self.rows = samples
        self.spacing, self.has_cpu = samples.spacing, samples.cpu is not None
        edges = np.concatenate(([samples.start], samples.end))
        length, state, size = np.diff(edges), np.asarray(samples.state), len(self.stacks)
        stack, count = np.asarray(samples.stack, int), np.asarray(samples.count)
        cpu = np.asarray(samples.cpu) if self.has_cpu else np.zeros(len(samples))
        self.samples, self.cpu_ms = int(count.sum()), float(cpu.sum())
        # Milliseconds, by state and stack.
        self._ms = np.bincount(state.astype(int) * size + stack, length, (LEFT_OUT + 1) * size)
        self._ms = self._ms.reshape(LEFT_OUT + 1, size)[:LEFT_OUT]
        self.states_ms: list[float] = self._ms.sum(axis=1).tolist()
        counted = np.array([each in profile.counted for each in range(LEFT_OUT + 1)])
        is_counted = counted[state.astype(int)]
        self.weights = np.array(
            [np.bincount(stack, each * is_counted, size) for each in (length, cpu, count)], float
        )
        drawn = cpu if self.has_cpu else length * (state == State.RUNNING)
        slots = np.linspace(*profile.window, SLOTS + 1)
        slots[0] = -np.inf
        so_far = np.interp(slots, edges, np.concatenate(([0], np.cumsum(drawn))), left=0)
        self.timeline_ms: list[float] = np.diff(so_far).tolist()

    @property
    def active_ms(self) -> float:
        return sum(self.states_ms[state] for state in ACTIVE)

    @property
    def waiting_ms(self) -> float:
        return sum(self.states_ms[state] for state in ASLEEP)

    def by_stack(self, state: State) -> dict[int, float]:
        stacks = np.flatnonzero(self._ms[state])
        return dict(zip(stacks.tolist(), self._ms[state, stacks].tolist(), strict=True))

    def stackless(self) -> dict[Function, float]:
        """Milliseconds, by the label that stands in for a stack."""
        frames = [i for i, frame in enumerate(self.stacks.frames) if frame.function in _LABELS]
        by_frame = np.bincount(self.stacks.frame, self._ms.sum(axis=0), len(self.stacks.frames))
        found: dict[Function, float] = {}
        for frame in frames:
            label = self.stacks.frames[frame].function
            found[label] = found.get(label, 0.0) + float(by_frame[frame])
        return {label: ms for label, ms in found.items() if ms}


_LABELS = frozenset(STACKLESS)
