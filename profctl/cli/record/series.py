"""`--runs`, which `run` and `compare` share."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from profctl.cli import output
from profctl.cli.record import interruption
from profctl.errors import BadInput, ProfctlError
from profctl.text import plural

if TYPE_CHECKING:
    from profctl.workflows.series import Series, SeriesRecorder


def folder(text: str | None, prefix: str) -> Path:
    if text is None:
        return Path(time.strftime(f"{prefix}-%Y%m%d-%H%M%S"))
    if text in ("", "-"):
        raise BadInput(f"--output: '{text}' does not name a folder.", "Give the name of a folder.")
    return Path(text)


def record(recorder: "SeriesRecorder", each: Sequence["Series"], runs: int, append: bool) -> bool:
    """Returns whether Ctrl-C ended it."""
    recorder.check(each, append)
    try:
        with interruption.deferred() as interrupted:
            recorder.record(each, runs, interrupted)
    finally:  # a series that gave up keeps its runs
        if not interrupted():
            recorder.symbolicate(each)
    return interrupted()


def show(series: "Series", remarks: output.ShownRemarks, as_json: bool) -> None:
    if not series.saved:
        why = series.failures[0].reason if series.failures else "Try again."
        raise ProfctlError(f"No run is saved in {series.folder}.", why)
    result = {
        "folder": series.folder.absolute(),
        "runs": [saved.path.absolute() for saved in series.saved],
        "left_out": [{"reason": f.reason, "log": f.log.absolute()} for f in series.failures],
    }
    rest = f", and left out {len(series.failures)}" if series.failures else ""
    line = f"Saved {plural(len(series.saved), 'run')} in {series.folder}{rest}."
    if as_json:
        output.print_json(result | remarks.as_json())
    else:
        output.remark(line)  # stdout is the program's
