"""Compares a result with a saved one, and calls nothing a change that noise explains."""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from profctl.errors import BadInput
from profctl.integrations.startup.result import FORMAT, FORMAT_VERSION, Result
from profctl.remarks import Remarks
from profctl.settings.probes import QUIT
from profctl.settings.units import parse_seconds
from profctl.system.text_files import read_text

_SAVE_ONE = "Save one with `profctl startup --runs 5 --json -- firefox > FILE`."
_LARGEST_FILE = 256 << 20
_LEAST_NOISE_MS = 5.0
_ASSUMED_NOISE = 0.3  # of the baseline, where there are too few runs to measure it
_MEDIAN_ERROR = 1.25  # a median's standard error, over a mean's
# Student's t at 99%, one-sided, from each number of degrees of freedom upwards.
_T = {2: 6.96, 3: 4.54, 4: 3.75, 5: 3.36, 6: 3.14, 8: 2.9, 10: 2.76, 15: 2.6, 30: 2.46}

Runs = Mapping[str, Sequence[float | None]]  # by probe


class _Heading(msgspec.Struct):
    format: object = None
    version: object = None


class _SavedProbe(msgspec.Struct):
    name: str
    times_ms: list[Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)] | None]


class Baseline(msgspec.Struct):
    runs: Annotated[int, msgspec.Meta(ge=1)]
    traced: bool
    probes: list[_SavedProbe]


@dataclass(frozen=True)
class Threshold:
    fraction: float = 0.0
    milliseconds: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        if match := re.fullmatch(r"\s*([0-9]{1,6}(?:\.[0-9]*)?)\s*%\s*|\s*0\s*(?:m?s)?", text):
            return cls(fraction=float(match[1] or 0) / 100)
        try:  # a bare number could mean either, so it has no unit
            return cls(milliseconds=parse_seconds(text, "--threshold", bare_unit="") * 1000)
        except BadInput:
            raise BadInput(
                f"--threshold: '{text}' is neither a percentage nor a time.",
                "Write it with its unit, such as 5% or 50ms.",
            ) from None


class Change(msgspec.Struct):
    name: str
    verdict: Literal["slower", "faster", "same"]
    since_quit: bool
    baseline_ms: float
    current_ms: float
    change_ms: float
    noise_ms: float
    threshold_ms: float


def load_baseline(path: Path, traced: bool) -> Baseline:
    if path.is_file() and path.stat().st_size > _LARGEST_FILE:
        raise BadInput(f"{path} is too large to be a baseline.", _SAVE_ONE)
    try:
        text = read_text(path)
    except BadInput as error:
        raise BadInput(error.cause, _SAVE_ONE) from None
    try:
        heading = msgspec.json.decode(text, type=_Heading)
        if heading.format != FORMAT:
            raise BadInput(f"{path} is not a result of `profctl startup --json`.", _SAVE_ONE)
        if heading.version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
            raise BadInput(
                f"{path} has version {heading.version}; this profctl reads {FORMAT_VERSION}.",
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
    if baseline.traced != traced:
        raise BadInput(
            f"{path} was measured {'with' if baseline.traced else 'without'} --io, which slows a "
            "launch, so the times cannot be compared.",
            f"{'Add' if baseline.traced else 'Leave out'} --io.",
        )
    return baseline


def compare(
    baseline: Baseline, result: Result, threshold: Threshold, remarks: Remarks
) -> list[Change]:
    """Warm runs with warm ones; the cold ones only if one side has no other."""
    chosen = slice(1, None) if min(baseline.runs, result.runs) > 1 else slice(1)
    old = {probe.name.strip(): probe.times_ms[chosen] for probe in baseline.probes}
    new = {probe.name: probe.times_ms[chosen] for probe in result.probes}
    changes = []
    for name in new:
        # profctl decides when to quit, so what follows counts from then.
        since_quit = all(_follows_quit(runs, name) for runs in (old, new))
        before, after = (_samples(runs, name, since_quit) for runs in (old, new))
        if before and not after:
            remarks.warn(f"{name} fired in the baseline, and is missing now.")
        if before and after and name != QUIT:
            changes.append(_change(name, since_quit, before, after, threshold, remarks))
    if not changes:
        raise BadInput("The baseline and this launch have no probe in common.", _SAVE_ONE)
    return changes


def _pairs(runs: Runs, name: str) -> list[tuple[float, float]]:
    both = zip(runs.get(name, ()), runs.get(QUIT, ()), strict=False)
    return [(time, quit) for time, quit in both if time is not None and quit is not None]


def _follows_quit(runs: Runs, name: str) -> bool:
    return bool(pairs := _pairs(runs, name)) and all(time >= quit for time, quit in pairs)


def _samples(runs: Runs, name: str, since_quit: bool) -> list[float]:
    if since_quit:
        return [time - quit for time, quit in _pairs(runs, name)]
    return [time for time in runs.get(name, ()) if time is not None]


def _change(
    name: str,
    since_quit: bool,
    before: list[float],
    after: list[float],
    threshold: Threshold,
    remarks: Remarks,
) -> Change:
    old, new = statistics.median(before), statistics.median(after)
    freedom = len(before) + len(after) - 2
    if freedom < min(_T):
        noise = abs(old) * _ASSUMED_NOISE
        remarks.warn(
            f"There are too few runs to measure the noise, so it is taken as {_ASSUMED_NOISE:.0%}. "
            "Use --runs 5 or more on both sides."
        )
    else:
        squares = sum(statistics.pvariance(each) * len(each) for each in (before, after))
        error = math.sqrt(squares / freedom * (1 / len(before) + 1 / len(after)))
        noise = _MEDIAN_ERROR * error * _T[max(known for known in _T if known <= freedom)]
    noise = max(noise, _LEAST_NOISE_MS)
    allowed = threshold.milliseconds + threshold.fraction * abs(old)
    figures = [round(each, 3) for each in (old, new, new - old, noise, allowed)]
    if abs(new - old) <= max(noise, allowed):
        return Change(name, "same", since_quit, *figures)
    return Change(name, "slower" if new > old else "faster", since_quit, *figures)
