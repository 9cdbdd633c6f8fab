"""VTune's CSV of external data: each interval marker and probe is a task on Firefox's thread."""

import socket
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from profctl.errors import BadInput
from profctl.profile.model import Marker
from profctl.profile.probes import marker_title, probe_title
from profctl.profile.samples import ALL_TIME
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.text import did_you_mean, plural, printable, split_list

_HEADER = b"name,start_tsc.UTC,end_tsc,pid,tid\n"
_HOST_LABEL = "-hostname-"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def csv_path(wanted: Path, host: str | None) -> Path:
    """`wanted` as VTune requires it: NAME-hostname-HOST.csv. Another host's times it ignores."""
    name = wanted.name
    for ending in (".gz", ".json", ".csv"):
        name = name[: -len(ending)] if name.lower().endswith(ending) else name
    name, _, named = name.partition(_HOST_LABEL)
    host = (named or socket.gethostname()) if host is None else host.strip()
    if not host or not all(char.isalnum() or char in "._-" for char in host):
        raise BadInput(f"'{host}' is not a host's name.", "Give what `hostname` prints there.")
    return wanted.parent / f"{name}{_HOST_LABEL}{host}.csv"


def write(
    profile: ProfileView, probes: Mapping[str, Marker], markers: str | None, remarks: Remarks
) -> Iterator[bytes | memoryview]:
    """`markers` lists parts of the names to keep, in any case."""
    patterns = {each.lower(): each for each in split_list(markers or "")}
    if markers is not None and not patterns:
        raise BadInput("--markers: the list is empty.", "Name at least one, or leave it out.")
    yield _HEADER
    unmatched, titles, cut, is_empty = dict(patterns), set(), 0, True
    for title, marker in _titled(profile, probes):
        if patterns:
            titles |= {title, marker.name}
            if not (matched := [each for each in patterns if each in title.lower()]):
                continue
            for each in matched:
                unmatched.pop(each, None)
        if marker.is_whole:
            is_empty = False
            start, end = (_utc(profile, time) for time in (marker.start, marker.end))
            owner = f"{marker.thread.pid},{marker.thread.tid}"
            yield f"{_cell(title)},{start},{max(start, end)},{owner}\n".encode()
        else:
            cut += 1
    for pattern in unmatched.values():
        cause = f"--markers: no interval marker or probe matches '{pattern}'."
        fix = did_you_mean(pattern, titles, "Leave it out to see them all.")
        if len(unmatched) == len(patterns):
            raise BadInput(cause, fix)
        remarks.warn(f"{cause} {fix}")
    if is_empty:
        remarks.warn("The CSV has no rows: the chosen threads have no interval marker.")
    if cut:
        remarks.note(f"Left out, for lack of a start or an end: {plural(cut, 'marker')}.")


def _titled(profile: ProfileView, probes: Mapping[str, Marker]) -> Iterator[tuple[str, Marker]]:
    start, end = profile.between or ALL_TIME
    for thread in profile.threads:
        for name, marker in probes.items():
            if marker.thread is thread and start <= marker.start <= end:
                yield probe_title(name), marker
        intervals = profile.markers(thread, lambda _, is_interval: is_interval)
        yield from ((marker_title(each), each) for each in intervals)


def _utc(profile: ProfileView, time_ms: float) -> str:
    try:
        moment = _EPOCH + timedelta(milliseconds=profile.epoch_ms + time_ms)
    except OverflowError:
        raise BadInput("A marker's time is out of range.", "Use an unedited profile.") from None
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}"


def _cell(title: str) -> str:
    """On one line, and never a formula, whether a spreadsheet splits at commas or semicolons."""
    parts = printable(title).split(";")
    text = ";".join("'" * part.lstrip(' "').startswith(tuple("=+-@")) + part for part in parts)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
