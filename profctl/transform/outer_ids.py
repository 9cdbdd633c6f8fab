"""Gives a sandboxed Firefox's profile the ids that the user sees in `ps`.

A Flatpak or a container has a PID namespace of its own, where Firefox knows its processes and
threads by other numbers. Its part is translated once, before the sampler's is merged with it, so
the saved file has only the outer ids, and nothing that reads it needs to know of the sandbox.

The pairs of ids come from /proc, when the recording begins and when Firefox's part is fetched, and
from the sampler, which also saw what began and ended in between.
"""

from collections.abc import Mapping
from functools import partial

from profctl.formats.gecko.document import GeckoProcess
from profctl.formats.gecko.reader import to_profile
from profctl.formats.gecko.renumbering import renumber
from profctl.profile.model import Profile

_UNKNOWN_IDS = 1_000_000_000  # far past all real ones, and the inner id stays legible in the sum


def outer_id(outer_ids: Mapping[int, int], inner: int) -> int:
    """One that nobody saw gets an impossible id, since its inner one may be another's outside."""
    if not outer_ids or inner <= 0:
        return inner
    return outer_ids.get(inner, _UNKNOWN_IDS + inner)


def seen_by_sampler(firefox: Profile, sampled: Profile) -> dict[int, int]:
    """The outer id for each inner one. Empty if Firefox has no namespace of its own."""
    parent = firefox.processes[0].pid
    depth = next((p.os_ids.index(parent) for p in sampled.processes if parent in p.os_ids), 0)
    if depth == 0:
        return {}
    seen = [process.os_ids for process in sampled.processes]
    seen += [t.os_ids for p in sampled.processes for t in (*p.threads, *p.unmatched)]
    return {ids[depth]: ids[0] for ids in seen if len(ids) > depth}


def with_outer_ids(firefox: Profile, outer_ids: Mapping[int, int]) -> Profile:
    """For a profile that was just read. Its document is changed, and read again."""
    document = firefox.processes[0].origin
    assert isinstance(document, GeckoProcess)
    renumber(document, partial(outer_id, outer_ids))
    return to_profile(document)
