"""Takes back a verdict that something outside the test could overturn."""

from profctl.analysis.comparison.results import ComparedFigure
from profctl.analysis.comparison.verdicts import Threshold

_PASSING = ("same", "faster")


def withdraw(row: ComparedFigure) -> None:
    row.verdict, row.at_equal_pace = "inconclusive", None


def allow_for_missing_time(row: ComparedFigure, before_lacks: bool, after_lacks: bool) -> None:
    """A side that lacks time may be slower than it looks, but not faster."""
    if row.verdict == "slower":
        is_doubtful = before_lacks
    elif row.verdict == "faster":
        is_doubtful = after_lacks
    else:
        is_doubtful = before_lacks or after_lacks
    if is_doubtful:
        withdraw(row)


def allow_for_strays(row: ComparedFigure, change_with_strays: float, threshold: Threshold) -> None:
    """A stray run may be a slowdown that strikes only now and then."""
    if row.verdict in _PASSING and change_with_strays > threshold.of(row.before_ms):
        withdraw(row)


def allow_for_waits(row: ComparedFigure, waits: ComparedFigure, threshold: Threshold) -> None:
    """`waits` is the time that may be blocked or idle. A verdict must hold if it was blocked."""
    if row.verdict not in _PASSING or row.high_ms is None or (waits.high_ms or 0) <= 0:
        return
    allowed = threshold.of(row.before_ms) if row.verdict == "same" else 0
    if row.high_ms + (waits.high_ms or 0) > allowed:
        withdraw(row)


def waits_grew(total: ComparedFigure, waits: ComparedFigure, threshold: Threshold) -> bool:
    """Whether they grew beyond their noise, and by enough to be a slowdown if they were blocked."""
    is_enough = total.change_ms + waits.change_ms > threshold.of(total.before_ms)
    return is_enough and (waits.low_ms or 0) > 0
