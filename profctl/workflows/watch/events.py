"""Holds an alarm against the recording, and says what happened."""

from dataclasses import dataclass

from profctl.analysis.findings import Stall
from profctl.analysis.stalls import blame
from profctl.analysis.stalls import finding as stalls
from profctl.profile.model import Marker, Profile, Thread
from profctl.profile.samples import ALL_TIME, State, Window
from profctl.profile.view import ProfileView
from profctl.recording.endings import how
from profctl.render import words
from profctl.sampler.triggers import Alarm
from profctl.settings.units import format_bytes
from profctl.transform.marks import Mark


@dataclass
class WatchEvent:
    trigger: str  # the trigger that fired
    kind: str  # the trigger's kind, such as "stall", "cpu" or "exit"
    pid: int  # the id of the process that it fired for
    process: str  # that process's name
    what: str  # what happened, such as "stalled for 812 ms"
    cause: str | None = None  # what is blamed, in words
    stall: Stall | None = None  # for a stall, its details


def confirm(alarm: Alarm, profile: Profile) -> WatchEvent | None:
    """Marks it in the profile. None if Firefox's own record shows that it was nothing."""
    trigger, ends = alarm.trigger, (alarm.start, alarm.end or 1 << 62)
    start, end = (Mark.at(each).time_in(profile) for each in ends)
    span = Window(max(start, profile.window.start), min(end, profile.window.end))
    mains = [each for each in profile.threads if each.is_main and each.pid == alarm.ids[0]]
    thread = max(mains, key=lambda each: each.born or 0, default=None)
    name = words.process_name(thread.process.label, thread.process.site) if thread else "process"
    event = WatchEvent(trigger.text, trigger.kind, alarm.ids[0], name, "")
    if trigger.kind == "stall":
        if not (thread and (stall := _stall(profile, thread, span, alarm))):
            return None
        event.what = f"stalled for {words.at_least(stall.duration_ms, stall.whole)}"
        event.cause, event.stall = words.stall(stall), stall
        span = Window(
            profile.zero + stall.start_ms, profile.zero + stall.start_ms + stall.duration_ms
        )
    elif trigger.kind == "exit":
        if alarm.value is None and thread and thread.engine is None:
            return None  # it handed over its profile, so it ended in good order
        event.what = how(None if alarm.value is None else int(alarm.value))
    elif trigger.kind == "cpu":
        event.what = f"used {alarm.value:.0%} of a core for {trigger.lasts / 1e9:g} s"
        event.cause = _hottest(thread.process.threads, span) if thread else None
    else:
        event.what = f"grew to {format_bytes(alarm.value or 0)}"
    thread, data = thread or profile.threads[0], {"type": "Text", "name": trigger.text}
    start = min(span)
    marker = Marker(thread, "Trigger", start, span.end, start < span.end, "Other", data)
    thread.added_markers.append(marker)
    return event


def _stall(profile: Profile, thread: Thread, span: Window, alarm: Alarm) -> Stall | None:
    found, least = stalls.Stalls(ProfileView.of(profile), None), alarm.trigger.lasts / 1e6
    if thread.engine is not None:  # its samples cannot tell one event from the next
        stall = found.explain(thread, span)
        stall.whole = alarm.end is not None
        return stall if span.duration >= least else None
    signs = thread.markers(lambda name, _: name in stalls.MARKERS)
    found.add(thread, thread.samples(ALL_TIME), list(filter(stalls.is_sign, signs)))
    if found.longest_ms < least:
        return None
    for stall in found.longest():
        start = profile.zero + stall.start_ms
        if stall.duration_ms >= least and span.overlap(Window(start, start + stall.duration_ms)):
            return stall
    return None


def _hottest(threads: list[Thread], span: Window) -> str | None:
    thread, samples = max(((t, t.samples(span)) for t in threads), key=lambda each: each[1].cpu_ms)
    found = blame.blame(thread.stacks, samples, State.RUNNING)
    return (
        found and f"{words.function(found.function.name, found.function.origin)} in {thread.name}"
    )
