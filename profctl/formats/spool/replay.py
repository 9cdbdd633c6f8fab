"""The second pass over the spool. Only threads that are alive have a timeline in memory."""

from typing import NamedTuple

import msgspec

from profctl.formats.spool.files import Reader
from profctl.formats.spool.hosts import Host
from profctl.formats.spool.records import Activity, ThreadInfo
from profctl.formats.spool.summary import Summary
from profctl.formats.spool.timeline import Timeline

MOST_REMEMBERED = 300_000  # stacks and frames, at about 100 bytes each


class Finished(NamedTuple):
    cpu: int
    tables: dict[str, msgspec.Raw]


def replay(
    spool: Reader, summary: Summary, wanted: dict[int, tuple[ThreadInfo, Host]]
) -> dict[int, Finished]:
    """The tables of each wanted thread, by its key."""
    live: dict[int, Timeline] = {}
    done: dict[int, Finished] = {}

    def timeline(key: int) -> Timeline:
        if key not in live:
            live[key] = Timeline(*wanted[key], summary)
        return live[key]

    def finish(key: int) -> None:
        timeline(key).finish(summary.end)
        done[key] = Finished(live[key].cpu, live.pop(key).tables.finish())

    # The kernel does not say whose samples it lost, so the mark goes on all that had some lately.
    sampled = [key for key, (info, _) in wanted.items() if info.matched][:1]
    for chunk in spool.chunks():
        activity = spool.decode(chunk.activity, Activity) or Activity()
        parts = [p for p in activity.threads if p.thread in wanted and p.thread not in done]
        for part in parts:
            timeline(part.thread).add(part, activity.stacks)
        sampled = [part.thread for part in parts if part.samples] or sampled
        for loss in chunk.losses:
            for key in [key for key in sampled if key not in done] or list(live)[:1]:
                timeline(key).lose(loss)
        for key in [key for key, each in live.items() if 0 < (each.info.end or 0) < chunk.start]:
            finish(key)
        if parts and sum(each.tables.remembered for each in live.values()) > MOST_REMEMBERED:
            for each in live.values():
                each.tables.forget()
    for key in [key for key in wanted if key not in done]:
        finish(key)
    return done
