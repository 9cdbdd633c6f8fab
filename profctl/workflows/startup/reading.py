"""A launch's timeline from a file, which is a profile or xperf's dump."""

from collections.abc import Sequence
from pathlib import Path

from profctl.errors import BadInput
from profctl.formats.damage import DamagedProfile
from profctl.formats.files import load
from profctl.remarks import Remarks
from profctl.settings.probes import Probe
from profctl.workflows.etw.xperf_dump import read_dump
from profctl.workflows.etw.xperf_rows import is_dump
from profctl.workflows.startup.timeline import LaunchTimeline, from_profile


def read_timeline(
    file: Path, probes: Sequence[Probe], with_io: bool, pid: int | None, remarks: Remarks
) -> LaunchTimeline:
    if is_dump(file):
        return read_dump(file, probes, with_io, pid, remarks)
    try:
        profile = load(file, remarks)
    except DamagedProfile:
        if file.suffix.lower() not in (".csv", ".etl"):
            raise
        raise BadInput(
            f"{file} is not a dump by xperf: it has no BeginHeader line.",
            "Make one with `xperf -i TRACE.etl -o DUMP.csv`.",
        ) from None
    if pid is not None:
        raise BadInput("--pid is for xperf's dumps; a profile holds one Firefox.", "Leave it out.")
    return from_profile(profile, probes, with_io, remarks)
