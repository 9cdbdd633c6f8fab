"""`report --critical-path` as lines of text."""

from collections.abc import Iterator, Sequence

from profctl.analysis.critical_path.results import PathStep
from profctl.render import path_words, words
from profctl.render.terminal.layout import Layout, duration, paragraphs, share
from profctl.render.terminal.parts import Invocation
from profctl.text import plural

ROWS = 8


def lines(steps: Sequence[PathStep], layout: Layout, limit: int | None, file: str) -> Iterator[str]:
    if not steps:
        yield from ("", "The chosen time has no length, so it has no critical path.")
        return
    whole = path_words.length(steps)
    summary = [
        f"Critical path: {duration(whole)} in {plural(len(steps), 'step')}",
        *layout.wrap(f"States: {path_words.by_state(steps)}", margin=0),
        *layout.wrap(f"Threads: {path_words.by_thread(steps)}", margin=0),
    ]
    totals = [
        (duration(total.ms), share(total.ms, whole), total.what, total.where)
        for total in path_words.totals(steps)[:limit]
    ]
    longest = sorted(steps, key=lambda step: -step.duration_ms)[:limit]
    in_order = [
        (
            duration(step.duration_ms),
            words.seconds(step.start_ms),
            path_words.what(step),
            path_words.where(step),
        )
        for step in sorted(longest, key=lambda step: step.start_ms)
    ]
    title = "*Steps" if len(longest) == len(steps) else "*The longest steps, in order"
    tables = [summary, layout.table((">Time", ">At", title, "*Thread"), in_order)]
    if len(longest) < len(steps):
        tables.insert(1, layout.table((">Time", ">", "*Spent on, in all", "*Thread"), totals))
    yield from paragraphs(tables)
    yield ""
    for gap in path_words.gaps(steps):
        yield from layout.wrap(gap, margin=0)
    if named := [step for step in longest if step.function]:
        yield _closer_look(named[0], layout, file)


def _closer_look(step: PathStep, layout: Layout, file: str) -> str:
    span = [f"{max(0, step.start_ms + ms) / 1000:.3f}s" for ms in (0, max(1, step.duration_ms))]
    flags = {"--threads": [f"tid:{step.tid}"], "--between": span, "--tree": [], "--waits": []}
    return Invocation(file, {}).more(layout, "report", {**flags})
