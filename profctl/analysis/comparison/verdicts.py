"""The four verdicts, which `compare` and `startup --baseline` share."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from profctl.analysis.comparison import permutation
from profctl.errors import BadInput
from profctl.settings.units import parse_seconds

Verdict = Literal["slower", "faster", "same", "inconclusive"]
CHANGED = ("slower", "faster")


@dataclass(frozen=True)
class Threshold:
    """The smallest change that matters."""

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

    def __str__(self) -> str:
        return f"{self.milliseconds:g} ms" if self.milliseconds else f"{self.fraction * 100:g}%"

    def of(self, ms: float) -> float:
        return max(self.milliseconds, self.fraction * abs(ms))


@dataclass
class Change:
    """The change in one figure's mean."""

    verdict: Verdict  # what the runs show; see docs/compare.md
    before_ms: float  # the mean before
    after_ms: float  # the mean after
    change_ms: float  # after, less before
    low_ms: float | None  # the low end of the change's interval; null with too few runs
    high_ms: float | None  # its high end; null with too few runs
    # A smaller change would be lost in the noise; null with too few runs.
    detectable_ms: float | None


def judge(
    before: np.ndarray,
    after: np.ndarray,
    weights: np.ndarray,
    threshold: Threshold,
    paired: bool = False,
    rounding: np.ndarray | float = 0.0,
    drift: np.ndarray | float = 0.0,
) -> list[Change]:
    """A row is a run, and a column a figure. `drift` is added to `permutation.margins`."""
    margins = [None] * len(weights)
    if permutation.are_enough(len(before), len(after)):
        margins = (permutation.margins(before, after, weights, paired, rounding) + drift).tolist()
    columns = zip(before.mean(axis=0).tolist(), after.mean(axis=0).tolist(), margins, strict=True)
    return [_change(old, new, margin, threshold) for old, new, margin in columns]


def _change(old: float, new: float, margin: float | None, threshold: Threshold) -> Change:
    change, allowed = new - old, threshold.of(old)
    means = round(old, 3), round(new, 3), round(change, 3)
    if margin is None:
        return Change("inconclusive", *means, None, None, None)
    verdict: Verdict = "inconclusive"
    if abs(means[2]) > 0 and abs(change) > max(margin, allowed):
        verdict = "slower" if change > 0 else "faster"
    elif round(abs(change) + margin, 3) <= allowed:
        verdict = "same"
    interval = round(change - margin, 3), round(change + margin, 3)
    return Change(verdict, *means, *interval, round(margin, 3))


def too_few_runs(before: int, after: int) -> str:
    return (
        f"There are too few runs to tell a change from noise: {before} against {after}. "
        f"A verdict takes {permutation.LEAST_RUNS} on each side."
    )
