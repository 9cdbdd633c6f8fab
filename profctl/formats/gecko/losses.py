"""What a profile lacks: paused time, the start of a buffer that wrapped, and silent children."""

from math import inf
from typing import Any

import msgspec

from profctl.formats.gecko import tables
from profctl.formats.gecko.document import GeckoProcess
from profctl.profile.samples import Window, joined

PAUSE_REASON = "profiler-paused"
# Without a wrap, a process's oldest data is some milliseconds younger than its profiler.
_LEAST_LOSS_MS = 1000


class _PausedRange(msgspec.Struct, rename="camel"):
    start_time: float | None = None
    end_time: float | None = None
    reason: str = PAUSE_REASON


class _GatheringLog(msgspec.Struct):
    events: list[list[Any]] = []


class _Buffer(msgspec.Struct):
    updates: list[tuple[Any, Any, int]] = []  # pid, time, chunks filled or (below zero) dropped


class _ProfilingLog(msgspec.Struct, rename="camel"):
    buffer_global_controller: _Buffer = msgspec.field(default_factory=_Buffer)


def _ranges(process: GeckoProcess) -> list[_PausedRange]:
    """One has no start if the buffer has wrapped since, or the process missed it."""
    ranges = process.optional("pausedRanges", list[_PausedRange]) or []
    return [each for each in ranges if each.reason == PAUSE_REASON]


def pauses(process: GeckoProcess, offset: float) -> list[Window]:
    """When this process's profiler was paused, `offset` later; sorted and apart."""
    return joined(
        (each.start_time + offset, (each.end_time or inf) + offset)
        for each in _ranges(process)
        if each.start_time is not None
    )


def drop_paused_samples(root: GeckoProcess) -> None:
    """A child that connects to its parent during a pause is not paused, however old it is."""
    pauses_by_child = [pauses(child, child.offset_ms(root)) for child in root.processes]
    # To save on a signal, the parent pauses only itself. So its last pause, which has no end, was
    # for the children only if one of them began such a pause after the parent last resumed.
    resumed = max((each.end_time for each in _ranges(root) if each.end_time), default=-inf)
    last_pauses = [own[-1] for own in pauses_by_child if own]
    is_last_for_all = any(pause.end == inf and pause.start > resumed for pause in last_pauses)
    asked = [pause for pause in pauses(root, 0) if pause.end < inf or is_last_for_all]
    for child, own in zip(root.processes, pauses_by_child, strict=True):
        offset = child.offset_ms(root)
        life = Window(offset, (child.number("shutdownTime") or inf) + offset)
        missed = [p for p in asked if p.overlap(life) and not any(map(p.overlap, own))]
        if missed:
            _pause(child, [Window(start - offset, end - offset) for start, end in missed])


def _pause(process: GeckoProcess, spans: list[Window]) -> None:
    """Without the ranges, a reader would lend their time to the stack on both sides."""
    added = [_PausedRange(start, end if end < inf else None) for start, end in spans]
    ranges = process.optional("pausedRanges", list[Any]) or []
    process.other["pausedRanges"] = ranges + msgspec.to_builtins(added)
    for thread in process.threads:
        samples = thread.get("samples")
        time = samples["schema"]["time"]
        samples["data"] = [
            row for row in samples["data"] if not any(a < row[time] < b for a, b in spans)
        ]
        thread.set("samples", samples)


def kept_since(process: GeckoProcess) -> float | None:
    """The time of this process's oldest data: later than its start once the buffer has wrapped."""
    earliest = process.number("contentEarliestTime")
    return process.number("profilingStartTime") if earliest is None else earliest


def lost_to_wrap(root: GeckoProcess) -> float:
    """Milliseconds from the profiler's start, in the process that lost the most."""
    begun = root.number("profilingStartTime") or 0
    kept = [begun]
    for process in root.walk():
        started, since = process.number("profilingStartTime"), kept_since(process)
        if started is not None and since is not None and since - started > _LEAST_LOSS_MS:
            kept.append(since + process.offset_ms(root))
    # The sampler's threads may reach back further, and then only Firefox's log tells.
    if has_dropped_chunks(root):
        threads = (thread for thread in root.threads if "profctl" not in thread.fields)
        times = [row.time for thread in threads for row in tables.first_and_last_sample(thread)]
        kept.append(min(times, default=kept_since(root) or begun))
    # A child that goes on while the parent saves may overwrite all that it had from before.
    ends = [root.number("profilingEndTime"), *(p.start for p in pauses(root, 0) if p.end == inf)]
    return max(0, min([max(kept), *filter(None, ends)]) - begun)


def has_dropped_chunks(root: GeckoProcess) -> bool:
    logs = (root.optional("profilingLog", dict[str, _ProfilingLog]) or {}).values()
    return any(chunks < 0 for log in logs for _, _, chunks in log.buffer_global_controller.updates)


def unanswered(root: GeckoProcess) -> set[int]:
    """The children that Firefox's own log shows it asking, and not hearing from."""
    asked, answered = set(), set()
    for log in (root.optional("profileGatheringLog", dict[str, _GatheringLog]) or {}).values():
        for event in log.events:
            match event:
                case [_, "Waiting for pending profile, pid:", int(pid)]:
                    asked.add(pid)
                case [_, "Got profile from pid, with size:", int(pid), size] if size:
                    answered.add(pid)
    return asked - answered


def is_parent_alone(root: GeckoProcess) -> bool:
    """Whether Firefox saved this before it gathered its children."""
    # profctl drops children on purpose, for --threads. Other tools' files come with names.
    if "profctl" in root.meta or root.meta.get("presymbolicated"):
        return False
    gathered = root.processes or "profileGatheringLog" in root.other
    return not gathered and root.meta.get("processType") == 0
