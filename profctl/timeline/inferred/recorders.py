"""Tells which kind of recorder made a thread's samples, and applies that one's rules."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from profctl.profile.categories import IN_KERNEL, RUNNABLE, RUNNING
from profctl.profile.model import Thread
from profctl.profile.samples import Samples
from profctl.timeline.inferred import firefox, on_cpu, profctl_sampler, wall_clock
from profctl.timeline.inferred.division import Observed, divide
from profctl.timeline.inferred.steps import RawSamples, Steps, make_steps

_FULL_SPEED = 0.99  # the quantile of cycles per millisecond that counts as a whole core


class RecorderKind(Enum):
    FIREFOX = auto()
    ON_CPU = auto()
    WALL_CLOCK = auto()


_RULES = {
    RecorderKind.FIREFOX: firefox.observe,
    RecorderKind.ON_CPU: on_cpu.observe,
    RecorderKind.WALL_CLOCK: wall_clock.observe,
}


def kind_of_raw_file(meta: Mapping[str, Any]) -> RecorderKind:
    """The converters of perf and simpleperf write Firefox's raw format, with names in it."""
    has_firefox_fields = "configuration" in meta or "sampleUnits" in meta
    is_converted = meta.get("presymbolicated") and not has_firefox_fields
    return RecorderKind.ON_CPU if is_converted else RecorderKind.FIREFOX


def kind_of_processed_file(meta: Mapping[str, Any]) -> RecorderKind:
    """An unknown tool gets the rules that lend the least time to its samples."""
    is_pythons = meta.get("importedFrom") == "Tachyon Sampling Profiler"
    if is_pythons or meta.get("product") == "Ruby/Vernier":
        return RecorderKind.WALL_CLOCK
    if "configuration" in meta or "misc" in meta:
        return RecorderKind.FIREFOX
    return RecorderKind.ON_CPU


def infer_states(
    raw: RawSamples, thread: Thread, kind: RecorderKind, interval: float, began: float | None
) -> Samples:
    """`began` is when the recording did."""
    if not len(raw.time):
        return Samples(thread.born or 0.0, raw.time, None, raw.stack, raw.stack, raw.taken)
    observe: Callable[[Steps, Thread, float], Observed]
    if thread.engine is not None:
        observe = profctl_sampler.observe_first_release
    elif any(frame.category in (RUNNING, IN_KERNEL, RUNNABLE) for frame in thread.stacks.frames):
        observe = profctl_sampler.observe_copy
    else:
        observe = _RULES[kind]
    if thread.engine is None:  # the first sample's CPU time may count from the thread's birth
        raw = raw._replace(cpu=np.append(np.minimum(raw.cpu[0], interval), raw.cpu[1:]))
    steps = make_steps(raw, thread.stacks, _start(raw, thread, kind, interval, began))
    observed = observe(steps, thread, interval)
    samples = divide(observed, thread.stacks)
    if observe is firefox.observe:
        samples.spacing = _mean_spacing(observed.steps)
    return samples


def _start(
    raw: RawSamples, thread: Thread, kind: RecorderKind, interval: float, began: float | None
) -> float:
    """The first sample stands for one interval, but for no time before the thread was recorded."""
    first = float(raw.time[0])
    worth_ms = interval if kind == RecorderKind.FIREFOX else interval * raw.taken[0]
    limits = [time for time in (thread.born, began) if time is not None and time < first]
    return float(max([first - np.fmax(worth_ms, raw.cpu[0]), *limits]))


def _mean_spacing(steps: Steps) -> float | None:
    """The time between samples that Firefox achieved, apart from gaps."""
    intervals = steps.taken.sum() - 1
    return float(steps.length[steps.taken > 0][1:].sum() / intervals) if intervals > 0 else None


def cycles_per_ms(threads: Sequence[RawSamples]) -> float:
    """Windows counts cycles. About the highest rate in the file counts as a whole core."""
    lengths = np.concatenate([np.diff(each.time) for each in threads])
    cycles = np.concatenate([each.cpu[1:] for each in threads])
    is_busy = (cycles > 0) & (lengths > 0)
    if not is_busy.any():
        return 1.0
    return float(np.quantile(cycles[is_busy] / lengths[is_busy], _FULL_SPEED))
