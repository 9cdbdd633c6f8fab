"""Every reason not to trust a profile: what profctl noted in it, and what shows in any profile."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from profctl.analysis.results import Caveat, ThreadReport
from profctl.analysis.window import Window, paused_ranges
from profctl.formats.gecko.clock import kept_since, offset_ms, recorded_span
from profctl.formats.gecko.document import Profile
from profctl.formats.gecko.files import NEWEST_VERSION
from profctl.formats.gecko.tables import first_and_last_sample
from profctl.profile import provenance
from profctl.text import plural

# Without a wrap, a process's oldest data is some milliseconds younger than its profiler.
_LEAST_LOSS_MS = 1000
_LEAST_STARVATION = 2
_LEAST_UNNAMED_SHARE = 0.05


class _GatheringLog(msgspec.Struct):
    events: list[list[Any]] = []


class _Buffer(msgspec.Struct):
    updates: list[tuple[Any, Any, int]] = []  # pid, time, chunks filled or (below zero) dropped


class _ProfilingLog(msgspec.Struct, rename="camel"):
    buffer_global_controller: _Buffer = msgspec.field(default_factory=_Buffer)


def of_recording(profile: Profile, window: Window) -> Iterator[Caveat]:
    noted = provenance.read(profile)
    for text in noted.incomplete:
        yield Caveat("incomplete", text)
    if lost := _lost_to_wrap(profile):
        yield Caveat(
            "buffer_wrapped",
            f"Firefox's buffer wrapped: up to {lost / 1000:.1f} s at the start are gone. "
            "Record with a larger --buffer, or fewer threads.",
        )
    if noted.sampler_wrapped:
        yield Caveat(
            "sampler_wrapped",
            "The sampler's buffer wrapped: its oldest samples are gone. "
            "Record with a larger --buffer.",
        )
    if missing := sorted({*noted.missing_processes, *_unanswered(profile)}):
        yield Caveat(
            "missing_processes",
            f"{plural(len(missing), 'child process')} gave no profile: "
            f"pid {', '.join(map(str, missing))}.",
        )
    elif _is_parent_alone(profile):
        yield Caveat(
            "missing_processes",
            "Only the parent process is here: Firefox saved it before gathering its children.",
        )
    if noted.lost_samples:
        yield Caveat("lost_samples", f"The sampler lost {plural(noted.lost_samples, 'sample')}.")
    for text in noted.not_honoured:
        yield Caveat("not_honoured", f"Not honoured: {text}")
    paused = sum(
        max(0, min(end, window.end) - max(start, window.start))
        for start, end in paused_ranges(profile)
        if end < window.end
    )
    if paused >= max(100, window.duration / 100):
        yield Caveat("paused", f"Firefox took no samples for {paused / 1000:.1f} s of this time.")
    if profile.meta.get("version", 0) > NEWEST_VERSION:
        yield Caveat("newer_format", "The format is newer than profctl, and may be misread.")


def of_sampling(interval_ms: float, achieved_ms: float) -> Iterator[Caveat]:
    if achieved_ms > interval_ms * _LEAST_STARVATION:
        yield Caveat(
            "lost_samples",
            f"Firefox took a sample every {achieved_ms:.1f} ms, not every {interval_ms:g} ms; "
            "short calls may be missed.",
        )


def of_load(threads: Sequence[ThreadReport]) -> Iterator[Caveat]:
    measured = [t for t in threads if t.cpu_ms is not None and t.source == "firefox"]
    running, cpu = sum(t.running_ms for t in measured), sum(t.cpu_ms or 0 for t in measured)
    if running > max(_LEAST_LOSS_MS, cpu * _LEAST_STARVATION):
        yield Caveat(
            "busy_machine",
            f"The machine was busy: running threads had a CPU {cpu / running:.0%} of the time, "
            "so functions look slower than they are.",
        )


def of_symbols(unnamed_ms: Mapping[str, float], running_ms: float) -> Iterator[Caveat]:
    """`unnamed_ms` is the self time without a function name, by library."""
    share = sum(unnamed_ms.values()) / (running_ms or 1)
    if share >= _LEAST_UNNAMED_SHARE:
        worst = max(unnamed_ms, key=unnamed_ms.__getitem__)
        yield Caveat(
            "unresolved_symbols",
            f"{share:.0%} of the time has no function name, most of it in {worst}. "
            "`profctl symbolicate` fetches names.",
        )


def _lost_to_wrap(profile: Profile) -> float:
    """Milliseconds, in the process that lost the most."""
    begun = recorded_span(profile)[0] or 0
    kept = [begun]
    for process in profile.walk():
        started, since = recorded_span(process)[0], kept_since(process)
        if started is not None and since is not None and since - started > _LEAST_LOSS_MS:
            kept.append(since + offset_ms(profile, process))
    # The sampler's threads may reach back further, and then only Firefox's log tells.
    logs = (profile.optional("profilingLog", dict[str, _ProfilingLog]) or {}).values()
    if any(chunks < 0 for log in logs for _, _, chunks in log.buffer_global_controller.updates):
        threads = (thread for thread in profile.threads if not thread.from_sampler)
        times = [row.time for thread in threads for row in first_and_last_sample(thread)]
        kept.append(min(times, default=begun))
    return max(kept) - begun


def _unanswered(profile: Profile) -> set[int]:
    """The children that Firefox's own log shows it asking, and not hearing from."""
    asked, answered = set(), set()
    for log in (profile.optional("profileGatheringLog", dict[str, _GatheringLog]) or {}).values():
        for event in log.events:
            match event:
                case [_, "Waiting for pending profile, pid:", int(pid)]:
                    asked.add(pid)
                case [_, "Got profile from pid, with size:", int(pid), size] if size:
                    answered.add(pid)
    return asked - answered - {thread.pid for thread in profile.all_threads()}


def _is_parent_alone(profile: Profile) -> bool:
    """profctl drops children on purpose, for --threads, and notes itself any that it missed."""
    gathered = profile.processes or "profileGatheringLog" in profile.other
    return not gathered and "profctl" not in profile.meta and profile.meta.get("processType") == 0
