"""Compares a result with a saved one, and calls nothing a change that noise explains."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from profctl.analysis.comparison.permutation import are_enough
from profctl.analysis.comparison.verdicts import Change, Threshold, Verdict, judge, too_few_runs
from profctl.errors import BadInput
from profctl.remarks import Remarks
from profctl.settings.probes import END_OF_LAUNCH, QUIT
from profctl.system.text_files import read_text
from profctl.workflows.startup.result import FORMAT, FORMAT_VERSION, StartupResult

_SAVE_ONE = "Save one with `profctl startup --runs 5 --json -- firefox > FILE`."
_LARGEST_FILE = 256 << 20
_LEAST_THRESHOLD_MS = 5.0  # the first probes come within a few milliseconds

Runs = Mapping[str, Sequence[float | None]]  # by probe


class _FormatHeader(msgspec.Struct):
    format: object = None
    version: object = None


class _SavedProbe(msgspec.Struct):
    name: str
    times_ms: list[Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)] | None]


class Baseline(msgspec.Struct):
    runs: Annotated[int, msgspec.Meta(ge=1)]
    traced: bool
    probes: list[_SavedProbe]


class ProbeChange(msgspec.Struct):
    """The change in a probe's mean time."""

    name: str  # the probe's name
    verdict: Verdict  # what the runs show; see docs/startup.md
    since_quit: bool  # whether its times count from `quit-application`
    baseline_ms: float  # the mean in the baseline
    current_ms: float  # the mean now
    change_ms: float  # now, less the baseline
    noise_ms: float | None  # half the width of the change's interval; null with too few runs
    threshold_ms: float  # the smallest change that matters
    low_ms: float | None  # the low end of the interval; null with too few runs
    high_ms: float | None  # its high end; null with too few runs


def load_baseline(path: Path, traced: bool) -> Baseline:
    if path.is_file() and path.stat().st_size > _LARGEST_FILE:
        raise BadInput(f"{path} is too large to be a baseline.", _SAVE_ONE)
    try:
        text = read_text(path)
    except BadInput as error:
        raise BadInput(error.cause, _SAVE_ONE) from None
    try:
        header = msgspec.json.decode(text, type=_FormatHeader)
        if header.format != FORMAT:
            raise BadInput(f"{path} is not a result of `profctl startup --json`.", _SAVE_ONE)
        if header.version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
            raise BadInput(
                f"{path} has version {header.version}; this profctl reads {FORMAT_VERSION}.",
                "Upgrade profctl, or save the baseline again.",
            )
        baseline = msgspec.json.decode(text, type=Baseline, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        why = error if text.strip() else "it is empty"
        raise BadInput(f"{path} is not a baseline: {why}.", _SAVE_ONE) from None
    for probe in baseline.probes:
        if len(probe.times_ms) != baseline.runs:
            raise BadInput(f"{path}: '{probe.name}' lacks a time for each run.", _SAVE_ONE)
    if all(time is None for probe in baseline.probes for time in probe.times_ms):
        raise BadInput(f"{path}: no probe fired, so there is nothing to compare with.", _SAVE_ONE)
    if any(probe.name == END_OF_LAUNCH and None in probe.times_ms for probe in baseline.probes):
        raise BadInput(f"{path} holds a launch that never opened a window.", _SAVE_ONE)
    if baseline.traced != traced:
        raise BadInput(
            f"{path} was measured {'with' if baseline.traced else 'without'} --io, which slows a "
            "launch, so the times cannot be compared.",
            f"{'Add' if baseline.traced else 'Leave out'} --io.",
        )
    return baseline


def compare(
    baseline: Baseline, result: StartupResult, threshold: Threshold, remarks: Remarks
) -> list[ProbeChange]:
    """Warm runs with warm ones; the cold ones only if one side has no other."""
    chosen = slice(1, None) if min(baseline.runs, result.runs) > 1 else slice(1)
    old = {probe.name.strip(): probe.times_ms[chosen] for probe in baseline.probes}
    new = {probe.name: probe.times_ms[chosen] for probe in result.probes}
    times, since_quit = {}, {}
    for name in new:
        # profctl decides when to quit, so what follows counts from then.
        since_quit[name] = all(_follows_quit(runs, name) for runs in (old, new))
        before, after = (_samples(runs, name, since_quit[name]) for runs in (old, new))
        if before and not after:
            remarks.warn(f"{name} fired in the baseline, and is missing now.")
        if before and after and name != QUIT:
            times[name] = before, after
    if not times:
        raise BadInput("The baseline and this launch have no probe in common.", _SAVE_ONE)
    threshold = replace(threshold, milliseconds=max(threshold.milliseconds, _LEAST_THRESHOLD_MS))
    changes = _judged(times, threshold, remarks)
    return [
        ProbeChange(
            name,
            (change := changes[name]).verdict,
            since_quit[name],
            change.before_ms,
            change.after_ms,
            change.change_ms,
            change.detectable_ms,
            round(threshold.of(change.before_ms), 3),
            change.low_ms,
            change.high_ms,
        )
        for name in times
    ]


def lost_probes(baseline: Baseline, result: StartupResult) -> list[str]:
    """Those that always fired in the baseline, and did not always now: they may be very late."""
    reliable = {probe.name.strip() for probe in baseline.probes if None not in probe.times_ms}
    return [each.name for each in result.probes if each.name in reliable and None in each.times_ms]


def _pairs(runs: Runs, name: str) -> list[tuple[float, float]]:
    both = zip(runs.get(name, ()), runs.get(QUIT, ()), strict=False)
    return [(time, quit) for time, quit in both if time is not None and quit is not None]


def _follows_quit(runs: Runs, name: str) -> bool:
    return bool(pairs := _pairs(runs, name)) and all(time >= quit for time, quit in pairs)


def _samples(runs: Runs, name: str, since_quit: bool) -> list[float]:
    if since_quit:
        return [time - quit for time, quit in _pairs(runs, name)]
    return [time for time in runs.get(name, ()) if time is not None]


def _judged(
    times: dict[str, tuple[list[float], list[float]]], threshold: Threshold, remarks: Remarks
) -> dict[str, Change]:
    """All at once, but for a probe that is missing from some runs."""
    groups: dict[tuple[int, int], list[str]] = defaultdict(list)
    for name, (before, after) in times.items():
        groups[len(before), len(after)].append(name)
    if not are_enough(*max(groups)):
        remarks.warn(f"{too_few_runs(*max(groups))} The cold run does not count, so use --runs 5.")
    found: dict[str, Change] = {}
    for names in groups.values():
        old, new = (np.array([times[name][side] for name in names]).T for side in (0, 1))
        found |= zip(names, judge(old, new, np.ones(len(names)), threshold), strict=True)
    return found
