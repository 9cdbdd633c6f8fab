"""Dropped frames, as lines of text."""

from collections.abc import Iterator

from profctl.analysis.results import Report
from profctl.render import motion_words, words
from profctl.render.terminal.layout import Layout
from profctl.render.terminal.parts import OF_ELAPSED_TIME, Importance, Invocation, Part


def parts(report: Report, layout: Layout, invocation: Invocation) -> Iterator[Part]:
    notable = motion_words.notable_frames(report)

    def write(limit: int | None) -> Iterator[str]:
        shown = (notable or report.frames)[:limit]
        rows = [
            (
                f"{each.dropped:,} of {each.dropped + each.shown:,}",
                words.seconds(each.start_ms),
                motion_words.late_stage(each),
                words.process_name(each.process, each.site),
            )
            for each in shown
        ]
        title = f"*{motion_words.dropped(report)}"
        yield from layout.table((">Dropped", ">At", title, "*Where"), rows)
        if shown:
            worst = shown[0]
            span = (f"{(worst.start_ms + ms) / 1000:.3f}s" for ms in (0, worst.duration_ms))
            thread = "Renderer" if worst.stage == "renderer" else f"tid:{worst.tid}"
            has_thread = worst.stage != "renderer" or any(t.name == thread for t in report.threads)
            flags = {"--threads": [thread]} if has_thread else {}
            whole = Invocation(invocation.file, {})
            yield whole.more(layout, "report", {**flags, "--between": [*span], "--tree": []})

    importance = Importance.FINDING if notable else Importance.ON_REQUEST
    felt_ms = sum(each.duration_ms for each in notable)
    yield Part("dropped frames", importance, write, felt_ms, OF_ELAPSED_TIME)
