"""Wake-ups and dropped frames in words, for the terminal and for the page."""

from profctl.analysis.findings import DroppedFrames, WakeUp
from profctl.analysis.frames import is_plain_to_see
from profctl.analysis.results import Report
from profctl.formats.gecko.reader import PROCESS_LABELS
from profctl.profile.function_names import short_origin
from profctl.render import words
from profctl.render.terminal.layout import duration
from profctl.settings.threads import MAIN_THREAD
from profctl.text import plural

_PARENT = PROCESS_LABELS["default"]
_LEAST_PER_SECOND = 4
_LEAST_CPU_MS_PER_SECOND = 10  # of a cause that is less frequent
_BUSY = 0.5  # of the time running: such a thread has work, and is not merely kept awake
_STAGES = {"layout": "style and layout", "paint": "painting", "other": "other work"}


def notable_wakeups(report: Report) -> list[WakeUp]:
    """What a page or an extension does all the time, in a thread that has little else to do.

    Whoever measures power wants all that they keep doing.
    """
    habits = [
        each
        for each in report.wakeups
        if each.is_habit_of_content
        if (each.process, each.kind) != (_PARENT, "worker")  # those do Firefox's own work
    ]
    if report.measures_power:
        return habits
    busy = {t.tid for t in report.threads if t.states_ms["running"] > _BUSY * t.span_ms}
    busy |= {run.tid for run in notable_frames(report) if run.stage in ("script", "layout")}
    return [each for each in habits if each.steady and each.tid not in busy and _is_costly(each)]


def _is_costly(found: WakeUp) -> bool:
    cpu_ms_per_second = found.per_second * (found.cpu_ms or 0) / found.count
    return found.per_second >= _LEAST_PER_SECOND or cpu_ms_per_second >= _LEAST_CPU_MS_PER_SECOND


def notable_frames(report: Report) -> list[DroppedFrames]:
    """Not those of Firefox's own window, which drops frames at every launch."""
    return [
        each
        for each in report.frames
        if is_plain_to_see(each.dropped, each.shown, each.stage)
        if (each.process, each.thread) != (_PARENT, MAIN_THREAD)
    ]


def rate(per_second: float) -> str:
    return f"{per_second:,.0f}/s" if per_second >= 9.95 else f"{per_second:.1f}/s"


def wakeups(report: Report) -> str:
    return f"Wake-ups, {rate(report.wakeups_per_second)} in all"


def cause(found: WakeUp) -> str:
    if found.kind == "other":
        return f"other, in {found.thread}"
    if found.kind == "firefox_timer":
        return f"timer {found.cause}"
    if found.kind == "worker":
        return f"worker tid:{found.tid}"
    where = f" @ {short_origin(found.origin)}" if found.origin else ""
    return found.cause + where + ("" if found.thread == MAIN_THREAD else f", in {found.thread}")


def owner(found: WakeUp) -> str:
    return words.process_name(found.process, found.site)


def dropped(report: Report) -> str:
    return f"{plural(report.dropped_frames, 'frame')} dropped; what was late"


def late_stage(found: DroppedFrames) -> str:
    """A function of Firefox's would say no more than the stage does."""
    stage = f"{_STAGES.get(found.stage, found.stage)} {duration(found.stages_ms[found.stage])}"
    if found.function and (found.is_in_script or found.stage == "other"):
        return f"{stage}: {words.function(found.function, found.origin)}"
    return stage
