"""What the sampler's threads did, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report, ThreadReport
from profctl.profile.model import FROM_MARKERS
from profctl.render.terminal.layout import Layout, duration
from profctl.render.terminal.parts import Importance, Invocation, Part
from profctl.settings.units import format_bytes
from profctl.text import plural

_MOST_DETAILS = 2


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    threads = [thread for thread in report.threads if any(_facts(thread))]
    # The ledger has already told most of this about Glean's threads.
    told = {each.name for each in report.glean.threads} if report.glean else set()
    threads.sort(key=lambda thread: thread.name in told)
    has_news = any(thread.name not in told for thread in threads)
    importance = Importance.OVERVIEW if has_news else Importance.BACKGROUND
    yield Part("what threads did", importance, lambda rows: _lines(threads[:rows], layout))


def _lines(threads: list[ThreadReport], layout: Layout) -> Iterator[str]:
    rows = []
    for thread in threads:
        for index, fact in enumerate(_facts(thread)):
            rows.append(("" if index else thread.name, fact))
    return layout.table(("Thread", "What it did"), rows)


def _facts(thread: ThreadReport) -> Iterator[str]:
    if not (done := thread.activity) or not done.busy_stretches:
        return
    if thread.source == FROM_MARKERS:  # when it ran is only an estimate
        return
    woke = "" if done.wakes is None else f"woke {plural(done.wakes, 'time')}; "
    longest, at = duration(done.longest_busy_ms), done.longest_busy_start_ms / 1000
    yield f"{woke}longest busy for {longest}, at {at:.2f} s"
    if thread.bytes_read or thread.bytes_written:
        read, written = (format_bytes(n or 0) for n in (thread.bytes_read, thread.bytes_written))
        yield f"read {read} and wrote {written}{'' if thread.bytes_exact else ', or more'}"
    has_more = done.unexplained_wait_ms > max(1, done.disk_ms / 10)
    for file in done.files[:_MOST_DETAILS]:
        amount = f"at least {duration(file.ms)}" if has_more else duration(file.ms)
        yield f"{amount} on the disk: {'/'.join(file.path.split('/')[-3:])}"
    if has_more and (done.files or thread.bytes_read or thread.bytes_written):
        yield f"{duration(done.unexplained_wait_ms)} of unseen waits may be for the disk"
    for waiter in done.waited_for_by[:_MOST_DETAILS]:
        times = plural(waiter.count, "wait")
        yield f"{waiter.thread} waited {duration(waiter.ms)} for it, in {times}"
