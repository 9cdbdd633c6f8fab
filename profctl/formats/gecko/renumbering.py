"""Gives the processes and threads of a profile, just as Firefox wrote it, other ids.

An id is not only in a thread's `pid` and `tid`. Markers name the other side of an IPC message or
the thread that they woke, Firefox's logs name its children, and the thread filter may have a
`pid:N`. All must change together, or the viewer and the analyses would no longer connect them.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from profctl.formats.gecko.document import GeckoProcess, GeckoThread
from profctl.settings.threads import with_other_pids

NewId = Callable[[int], int]

# The tables can be huge, so their text is edited. Inside a string, these quotes would be escaped.
_ID_IN_MARKERS = re.compile(rb'("(?:pid|tid|otherPid|threadId|Thread Id)":\s*)(\d+)')
_ID_IN_STRINGS = re.compile(rb'([\[,]\s*"tid )(\d+)')  # a marker about an unregistered thread


def renumber(root: GeckoProcess, new_id: NewId) -> None:
    """In place."""
    for process in root.walk():
        for thread in process.threads:
            thread.set("pid", new_id(thread.pid))
            thread.set("tid", new_id(thread.tid))
            _renumber_text(thread, "markers", _ID_IN_MARKERS, new_id)
            _renumber_text(thread, "stringTable", _ID_IN_STRINGS, new_id)
        if configuration := process.meta.get("configuration"):
            threads = with_other_pids(configuration.get("threads", ()), new_id)
            process.meta["configuration"] = configuration | {"threads": threads}
        for key in ("profilingLog", "profileGatheringLog"):
            if logs := process.optional(key, dict[int, Any]):
                process.other[key] = {
                    str(new_id(pid)): _renumbered_log(log, new_id) for pid, log in logs.items()
                }


def _renumber_text(thread: GeckoThread, key: str, place: re.Pattern[bytes], new_id: NewId) -> None:
    if text := thread.raw(key):
        edited = place.sub(lambda found: b"%s%d" % (found[1], new_id(int(found[2]))), text)
        thread.fields[key] = msgspec.Raw(edited)


def _renumbered_log(log: Any, new_id: NewId) -> Any:
    match log:
        case {"bufferGlobalController": {"updates": list(updates)}}:
            for update in updates:
                match update:
                    case [int(pid), *_]:
                        update[0] = new_id(pid)
        case {"events": list(events)}:
            for event in events:
                match event:  # a time, a label for the values, and the values
                    case [_, str(label), int(pid), *_] if "pid" in label:
                        event[2] = new_id(pid)
    return log
