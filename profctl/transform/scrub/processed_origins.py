"""The origin of each function of a processed profile.

The viewer took each frame's text apart by its form, so its `isJS`, file and library are whatever a
page wanted them to be. The frames still have their categories and windows, and those decide.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from profctl.formats.processed.document import Table
from profctl.formats.processed.versions import Columns
from profctl.transform.scrub.origins import FrameOrigins, Origin, hosts_firefox_scripts

# Frames of several origins can share a function, if their texts are equal. The first here wins: a
# text that Firefox's own script has is public, and one that may be a page's is not.
_PRECEDENCE = (Origin.FIREFOX_SCRIPT, Origin.PAGE_SCRIPT, Origin.LABEL, Origin.NATIVE)


class _Cause(msgspec.Struct):
    stack: int | None = None


class _Payload(msgspec.Struct):
    cause: _Cause | str | float | None = None


def function_origins(
    columns: Columns, threads: list[Table], frame_origins: FrameOrigins, by_firefox: bool
) -> list[Origin]:
    """`threads` are those that use these tables."""
    frames = columns.frames
    subcategories = columns.column("frameTable", "subcategory", frames)
    windows = columns.column("frameTable", "innerWindowID", frames)
    # No page's frame has an address. Other recorders give native frames a category.
    candidates = ~(frames["address"] >= 0) & ((frames["category"] >= 0) | (windows > 0))
    in_hosting_thread = _frames_used_by(columns, list(filter(_hosts_firefox_scripts, threads)))
    found = [Origin.NATIVE] * len(columns.functions["name"])
    for row in np.flatnonzero(candidates).tolist():
        category = float(frames["category"][row]) if frames["category"][row] >= 0 else None
        window = float(windows[row])
        origin = frame_origins.of(category, subcategories[row], window, row in in_hosting_thread)
        if origin is Origin.LABEL and not by_firefox:
            is_script = window > 0 or frame_origins.is_javascript(category)
            origin = Origin.LABEL if is_script else Origin.NATIVE
        function = int(frames["func"][row])
        found[function] = min(found[function], origin, key=_PRECEDENCE.index)
    return found


def _hosts_firefox_scripts(thread: Table) -> bool:
    return hosts_firefox_scripts(thread.get("name", str, ""), thread.get("processType", str, ""))


def _frames_used_by(columns: Columns, threads: list[Table]) -> set[int]:
    """In their samples and markers. In newer versions, all threads share one table."""
    callers = np.nan_to_num(columns.stacks["prefix"], nan=-1).astype(int).tolist()
    used: set[int] = set()
    for thread in threads:
        sampled = thread.table("samples").indexes("stack", None, len(callers))
        for stack in {*np.unique(sampled).tolist(), *_marker_stacks(thread)}:
            while stack >= 0 and stack not in used:
                used.add(stack)
                stack = callers[stack]
    return set(columns.stacks["frame"][list(used)].astype(int).tolist())


def _marker_stacks(thread: Table) -> Iterator[int]:
    for payload in thread.table("markers").get("data", list[_Payload | None], []):
        if payload and isinstance(payload.cause, _Cause) and payload.cause.stack is not None:
            yield payload.cause.stack
