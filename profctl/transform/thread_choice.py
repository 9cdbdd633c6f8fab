"""The threads of a profile that `--threads` means, in any words that a report prints."""

import re
from collections.abc import Sequence

from profctl.errors import BadInput
from profctl.profile.model import Thread
from profctl.remarks import Remarks
from profctl.settings.threads import ThreadFilter
from profctl.text import did_you_mean, holds, split_list

_TID = re.compile(r"(?:.*\s)?tid[: ]\s*(\d{1,20})", re.IGNORECASE)
_ANY_ID = re.compile(r"(?:.*id[: ] ?)?\d+")


class NoThreadWithId(BadInput):
    """`--threads` gave a pid or a tid that the profile does not have."""


def choose_threads(threads: Sequence[Thread], text: str, remarks: Remarks) -> set[Thread]:
    """A pattern that matches nothing is named."""
    found = {pattern: _matching(threads, pattern) for pattern in split_list(text) or [text]}
    unmatched = [pattern for pattern, some in found.items() if not some and pattern != "*"]
    for pattern in unmatched:
        cause = f"--threads: no thread in this profile matches '{pattern}'."
        names = {name for t in threads for name in (t.name, *t.process.names)}
        fix = did_you_mean(pattern, names, "`profctl report FILE --limit 0` lists them all.")
        if len(unmatched) == len(found):
            kind = NoThreadWithId if _ANY_ID.fullmatch(pattern) else BadInput
            raise kind(cause, fix)
        remarks.warn(f"{cause} {fix}")
    return {thread for some in found.values() for thread in some}


def _matching(threads: Sequence[Thread], pattern: str) -> list[Thread]:
    """By the first meaning that fits any: a thread's name comes before a process's."""
    if not pattern.strip(", "):
        return []
    by_name, part = ThreadFilter([pattern]), pattern.removesuffix("*")
    tid = match[1] if (match := _TID.fullmatch(pattern)) else pattern
    return (
        [t for t in threads if by_name.matches(t.name, t.pid)]
        or [t for t in threads if str(t.tid) == tid]
        or [t for t in threads if part.lower() in map(str.lower, t.process.names)]
        or [t for t in threads if holds(t.name, part)]
        or [t for t in threads if any(holds(name, part) for name in t.process.names)]
        or [t for t in threads if t.worker_script and holds(t.worker_script, part)]
    )
