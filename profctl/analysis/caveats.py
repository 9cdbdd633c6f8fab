"""Every reason not to trust a profile: what profctl noted in it, and what shows in any profile."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from profctl.analysis.results import ThreadReport
from profctl.profile import stacks
from profctl.profile.model import FROM_MARKERS, UNSEEN_THREADS, Caveat
from profctl.profile.provenance import Provenance
from profctl.profile.view import ProfileView
from profctl.settings.threads import MAIN_THREAD
from profctl.text import buffer_wrapped, plural

_LEAST_SHARE = 0.05  # of time without a stack or a name
_LEAST_MS = {"sampler": 10, "firefox": 100}  # without a stack, in one thread
_LEAST_BUSY_MS, _LEAST_SLOWDOWN = 1000, 2
_LOSSES = {
    "incomplete",
    "buffer_wrapped",
    "sampler_wrapped",
    "missing_processes",
    "process_ended",
    "paused",
}

# For each label: the caveat's kind, the states that its share is of, and what to say.
_STACKLESS = {
    stacks.KERNEL: (
        "kernel_time",
        ("running",),
        "the CPU time{} was in the kernel, where an ordinary user gets no stacks.",
    ),
    stacks.UNSEEN_RUNNING: (
        "unsampled_cpu",
        ("running",),
        "the CPU time{} has no stack: it fell between samples, or none were taken.",
    ),
    stacks.UNSEEN_RUNNABLE: (
        "unsampled_runnable",
        ("running", "runnable"),
        "the active time{} was spent waiting for a CPU, with no stack. "
        "Record on a quieter machine.",
    ),
    stacks.UNSEEN_WAIT: (
        "unseen_waits",
        ("running", "runnable", "blocked", "idle", "waiting"),
        "the time{} is waits that have no stack.",
    ),
    stacks.NO_SAMPLES: (
        "gaps",
        ("running", "runnable", "blocked", "idle", "waiting", "unknown"),
        "the time{} has no samples, so its state is unknown: the recorder was held up, or samples "
        "only running threads. Record with profctl, on a quiet machine.",
    ),
}
# These put only some parts of a report in doubt. Any other kind is about all of it.
OF_PARTS = (
    *("kernel_time", "unsampled_cpu", "unsampled_runnable", "unseen_waits"),
    *("unresolved_symbols", "busy_machine"),
)
_SEEN_WITH_SUDO = (stacks.KERNEL, stacks.UNSEEN_RUNNING, stacks.UNSEEN_WAIT)


def is_partial(caveat: Caveat) -> bool:
    """Whether it says that a part of the recording is missing."""
    return caveat.kind in _LOSSES


def gravest_first(found: Sequence[Caveat]) -> list[Caveat]:
    return sorted(found, key=lambda caveat: not is_partial(caveat))


def of_recording(profile: ProfileView) -> Iterator[Caveat]:
    noted, window = profile.provenance or Provenance(), profile.window
    for text in noted.incomplete:
        yield Caveat("incomplete", text)
    if profile.lost_ms:
        yield Caveat("buffer_wrapped", buffer_wrapped(profile.lost_ms))
    if noted.sampler_wrapped:
        yield Caveat(
            "sampler_wrapped",
            "The sampler's buffer wrapped: its oldest samples are gone. "
            "Record with a larger --buffer.",
        )
    if missing := sorted({*noted.missing_processes, *profile.unanswered}):
        yield Caveat(
            "missing_processes",
            f"{plural(len(missing), 'child process')} gave no profile: "
            f"pid {', '.join(map(str, missing))}.",
        )
    for text in noted.endings:
        yield Caveat("process_ended", text)
    if noted.lost_samples:
        yield Caveat("lost_samples", f"The sampler lost {plural(noted.lost_samples, 'sample')}.")
    if noted.unseen_cpu_ms:
        where = "No thread has it."
        if _has_unseen_track(profile):
            where = f"It is counted as {UNSEEN_THREADS}."
        yield Caveat(
            "unseen_cpu",
            f"The sampler missed {noted.unseen_cpu_ms:,.0f} ms of CPU time, in short-lived threads "
            f"and processes. {where}",
        )
    for text in noted.not_honoured:
        yield Caveat("not_honoured", f"Not honoured: {text}")
    # The last pause has no end: Firefox pauses to save.
    paused = sum(p.overlap(window) for p in profile.processes[0].pauses if p.end < float("inf"))
    if paused >= max(100, window.duration / 100):
        yield Caveat("paused", f"The recording was paused for {paused / 1000:.1f} s of this time.")
    yield from profile.caveats


def unseen_cpu_ms(profile: ProfileView) -> float:
    """What the sampler missed, in the whole recording."""
    return profile.provenance.unseen_cpu_ms if profile.provenance else 0.0


def lacks_unseen_cpu(profile: ProfileView, cpu_ms: float) -> bool:
    """Whether `cpu_ms`, the chosen threads' total, may be much too low."""
    is_sampler_alone = all(thread.engine for thread in profile.threads)
    is_much = unseen_cpu_ms(profile) > _LEAST_SHARE * float(cpu_ms)
    return is_sampler_alone and is_much and not _has_unseen_track(profile)


def _has_unseen_track(profile: ProfileView) -> bool:
    return any(thread.name == UNSEEN_THREADS for thread in profile.threads)


def losses(profile: ProfileView) -> list[Caveat]:
    """Those which say that time may be missing from the part that is looked at."""
    whole_from = max(profile.extent[1].start, profile.zero + profile.lost_ms)
    outside = ["buffer_wrapped"] if profile.window.start > whole_from else []
    return [each for each in of_recording(profile) if each.kind in _LOSSES - {*outside}]


def of_spacing(interval_ms: float, spacings: Sequence[tuple[float, int]]) -> Iterator[Caveat]:
    """`spacings` has each thread's mean time between samples, and how many it has."""
    achieved = sum(ms * count for ms, count in spacings) / (sum(n for _, n in spacings) or 1)
    if achieved > interval_ms * _LEAST_SLOWDOWN:
        yield Caveat(
            "lost_samples",
            f"Firefox took a sample every {achieved:.1f} ms, not every {interval_ms:g} ms; "
            "short calls may be missed.",
        )


def of_load(threads: Sequence[ThreadReport]) -> Iterator[Caveat]:
    active, cpu = sum(t.running_ms for t in threads), sum(t.states_ms["running"] for t in threads)
    if active > max(_LEAST_BUSY_MS, cpu * _LEAST_SLOWDOWN):
        yield Caveat(
            "busy_machine",
            f"The machine was busy: running threads had a CPU {cpu / active:.0%} of the time, "
            "which made their work take longer.",
        )


class _Totals:
    """Of a group of threads, from one pass over them."""

    def __init__(self, threads: Sequence[ThreadReport]) -> None:
        self.states_ms: dict[str, float] = defaultdict(float)
        self.stackless_ms: dict[str, float] = defaultdict(float)
        self.samplers_stackless_ms: dict[str, float] = defaultdict(float)
        for thread in threads:
            for state, ms in thread.states_ms.items():
                self.states_ms[state] += ms
            for label, ms in thread.stackless_ms.items():
                self.stackless_ms[label] += ms
                if thread.source == "sampler":
                    self.samplers_stackless_ms[label] += ms


def of_stackless_time(profile: ProfileView, threads: Sequence[ThreadReport]) -> Iterator[Caveat]:
    """Over all threads; or else in a main thread, or in those that were asked for by name."""
    if names := sorted({each.name for each in threads if each.source == FROM_MARKERS}):
        listed = ", ".join(names) if len(names) <= 4 else "the unregistered threads"
        yield Caveat(
            "no_stacks",
            f"No stacks for {listed}: Firefox reports only their CPU time, from when it first "
            "saw them.",
        )
        threads = [each for each in threads if each.source != FROM_MARKERS]
    noted = profile.provenance or Provenance()
    lacks_sudo = "sampler" in noted.backends and not noted.sampler_privileged  # Android has none
    groups: dict[str, list[ThreadReport]] = defaultdict(list, {"": list(threads)})
    for thread in threads:
        if thread.source == "sampler":
            groups[f" of {thread.name}"].append(thread)
        elif thread.name == MAIN_THREAD:
            groups[f" of {thread.name} tid:{thread.tid}"].append(thread)
    totals = {name: _Totals(group) for name, group in groups.items()}
    for label, (kind, states, text) in _STACKLESS.items():
        if label == stacks.NO_SAMPLES and profile.has_feature("nostacksampling"):
            text = "the time{} is in an unknown state: awake, but not on a CPU."
        found = defaultdict(list)  # by advice, so that one with a fix is not hidden by one without
        for name, group in groups.items():
            ms = totals[name].stackless_ms[label.name]
            whole = sum(totals[name].states_ms[state] for state in states)
            if ms >= _LEAST_SHARE * whole > 0 and (not name or ms >= _LEAST_MS[group[0].source]):
                # Privilege changes nothing in the threads that Firefox samples.
                sampled = totals[name].samplers_stackless_ms[label.name]
                helps = lacks_sudo and label in _SEEN_WITH_SUDO and sampled > ms / 2
                advice = " Record with --sudo." if helps else ""
                if label == stacks.UNSEEN_RUNNING and any(thread.samples for thread in group):
                    advice = f" A shorter --interval may help.{advice}"
                is_of_all_threads = not name  # which is preferred, and then the most time
                found[advice].append((is_of_all_threads, ms, min(1, ms / whole), name))
        for advice, candidates in found.items():
            *_, share, name = max(candidates)
            yield Caveat(kind, f"{label.name}: {share:.0%} of {text.format(name)}{advice}")


def of_symbols(
    unnamed_ms: Mapping[str, float], counted_ms: float, has_ids: bool
) -> Iterator[Caveat]:
    """`unnamed_ms` is the self time without a function name, by library."""
    share = sum(unnamed_ms.values()) / (counted_ms or 1)
    if share >= _LEAST_SHARE:
        worst = max(unnamed_ms, key=unnamed_ms.__getitem__)
        text = f"{share:.0%} of the time has no function name, most of it in {worst}."
        if has_ids:
            text += " `profctl symbolicate` fetches names."
        yield Caveat("unresolved_symbols", text)
