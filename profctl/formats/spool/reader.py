"""From the spool to the model. It only reads, so it works while the sampler runs."""

from contextlib import closing

from profctl.formats.reading import Source
from profctl.formats.spool import unseen
from profctl.formats.spool.files import Reader
from profctl.formats.spool.records import ThreadInfo
from profctl.formats.spool.source import SpoolSource, SpoolTables
from profctl.formats.spool.summary import Summary
from profctl.profile.model import PAST_ALL_IDS, UNSEEN_THREADS, Profile, ProfiledProcess, Thread
from profctl.profile.provenance import Provenance
from profctl.profile.samples import ALL_TIME, Window


def read(source: Source, span: tuple[int, int] | None = None) -> Profile:
    """Its path is the spool's folder. `span` is the part to keep, on the spool's clock."""
    with closing(Reader(source.path)) as spool:
        summary = Summary(spool)
    job, target, ms = summary.job, summary.target, summary.ms
    window = Window(*map(ms, span)) if span else ALL_TIME
    start, end = max(ms(summary.start), window.start), min(ms(summary.end), window.end)
    notes = Provenance(incomplete=list(summary.warnings))
    notes.sampler_wrapped = spool.wrapped and window.start < start
    losses = (each for each in summary.losses if window.touches(ms(each.start), ms(each.end)))
    notes.lost_samples = sum(loss.samples for loss in losses)
    if spool.damaged:
        notes.incomplete.append("Part of the sampler's spool is damaged, and was left out.")
    processes = _processes(summary, window)
    missed = unseen.steps(summary.unseen_cpu, *(span or (summary.start, summary.end)))
    notes.unseen_cpu_ms = round(sum(step.cpu for step in missed) / 1e6, 3)
    if job.wants_all:
        _add_unseen_threads(processes[0], missed, summary)
    return Profile(
        product="Firefox" if job.gecko else target.name if target else "",
        interval_ms=job.interval / 1e6,
        epoch_ms=(summary.origin + summary.epoch_offset) / 1e6,
        processes=processes,
        monotonic_ns=summary.origin if summary.epoch_offset else None,  # a device's is the wall's
        platform=f"Linux {summary.machine}",
        started=start,
        stopped=end,
        kept_since=start,
        configuration={
            "features": job.features,
            "threads": job.threads,
            "interval": job.interval / 1e6,
            "capacity": job.buffer_bytes // 8,
        },
        provenance=notes,
        thread_names=summary.names,
        breaks_off=not summary.finished,
    )


def _processes(summary: Summary, window: Window) -> list[ProfiledProcess]:
    job, ms, parent = summary.job, summary.ms, summary.likely_parent()
    tables = SpoolTables(summary)
    infos = [*summary.threads, *summary.unmatched]
    infos = [info for info in infos if window.touches(*map(ms, summary.life(info)))]
    found: dict[int | None, ProfiledProcess] = {}
    for key in dict.fromkeys([parent, *(info.process for info in infos)]):
        process = found[key] = ProfiledProcess(None, "")
        process.pauses = [Window(ms(b.start), ms(b.end)) for b in summary.blanks if b.is_pause]
        if key is not None:
            known = summary.processes[key]
            process.pid, process.os_ids, process.kind = known.ids[0], known.ids, known.kind
            process.label = "Parent Process" if job.gecko and key == parent else known.name
            process.exit_status = known.exit_status
    for number, lib in summary.libraries.items():
        if lib.process in found:
            addresses = range(lib.start, lib.start + lib.size)
            found[lib.process].libraries.setdefault(tables.libraries[number], addresses)
    unmatched = {info.key for info in summary.unmatched}
    for info in infos:
        process = found[info.process]
        thread = _thread(info, process, SpoolSource(info, tables, window), summary, window)
        (process.unmatched if info.key in unmatched else process.threads).append(thread)
    return list(found.values())


def _thread(
    info: ThreadInfo, process: ProfiledProcess, source: SpoolSource, summary: Summary, kept: Window
) -> Thread:
    thread = Thread(info.name, process.os_ids[0], info.ids[0], process, source)
    thread.born = summary.ms(info.start)
    if info.end is not None and summary.ms(info.end) <= kept.end:
        thread.died = summary.ms(info.end)
    thread.engine, thread.os_ids = summary.job.engine, info.ids
    thread.interval_ms = summary.job.interval / 1e6
    return thread


def _add_unseen_threads(
    process: ProfiledProcess, missed: list[unseen.Step], summary: Summary
) -> None:
    if not process.os_ids:
        return
    for number, steps in enumerate(unseen.tracks(missed), 1):
        tid, source = PAST_ALL_IDS * 256 + number, unseen.UnseenSource(steps, summary.origin)
        thread = Thread(UNSEEN_THREADS, process.os_ids[0], tid, process, source)
        thread.born = summary.ms(steps[0].start)
        thread.engine, thread.os_ids = summary.job.engine, [tid]
        process.threads.append(thread)
