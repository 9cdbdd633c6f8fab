"""Which alarms are to be captured, and when. Times are CLOCK_MONOTONIC nanoseconds."""

from dataclasses import dataclass, field

from profctl.sampler.triggers import Alarm, Trigger

HANG = 10_000_000_000  # a stall is given this much longer to end, and is then captured as it is
_FIRST_DELAY, _LONGEST_DELAY = 5_000_000_000, 60_000_000_000
_LONGEST_HANG = 120_000_000_000  # of a longer one, the capture at its end holds only this much
_COOLDOWN_GRACE = 2_000_000_000  # what happens this soon before the end is exempt from a cooldown
_WINDOWS_KEPT, _LEAST_KEPT = 12, 30_000_000_000  # in Firefox's buffer, before that is emptied
_SAVING = 60_000_000_000  # the next capture may have to wait for one


@dataclass
class Schedule:
    before: int
    after: int
    cooldown: int
    began: int  # no window reaches back further
    skipped: int = 0  # events that began and ended in a cooldown
    _alarms: dict[int, Alarm] = field(default_factory=dict)  # by number; yet to be looked into
    _going_on: dict[int, Alarm] = field(default_factory=dict)
    _again: set[int] = field(default_factory=set)  # hangs to capture once more when they end
    _cool_at: dict[str, int] = field(default_factory=dict)  # by kind
    _own_work: list[tuple[int, int]] = field(default_factory=list)
    _covered: dict[str, tuple[int, int]] = field(default_factory=dict)  # by kind; the last window
    _delay: int = 0
    _not_before: int = 0
    _emptied: int = 0  # Firefox's buffer
    _tried: int = 0

    def keep(self, triggers: list[Trigger]) -> int:
        """How much of the past a capture may need."""
        longest = max(each.lasts for each in triggers)
        return self.before + longest + HANG + self.after + _LONGEST_DELAY + _SAVING

    def is_stale(self, now: int, triggers: list[Trigger]) -> bool:
        """Whether Firefox's buffer has grown long, and no alarm needs it."""
        window = self.before + max(each.lasts for each in triggers)
        since = now - max(self.began, self._emptied)
        is_long = since > max(_WINDOWS_KEPT * window, _LEAST_KEPT)
        return is_long and now > self._tried + _LEAST_KEPT and not (self._alarms or self._again)

    def tried_to_empty(self, start: int, end: int, has_emptied: bool) -> None:
        self._tried = end
        if has_emptied:
            self._emptied = end
            self.worked(start, end)

    def short_lead(self, alarm: Alarm) -> int | None:
        """How much Firefox has of the time before the event, if emptying took some of it."""
        lead = max(0, alarm.start - self._emptied)
        return lead if self._emptied > self.began and lead < self.before else None

    def add(self, alarm: Alarm) -> None:
        is_new = self._going_on.pop(alarm.number, None) is None
        if alarm.end is None:
            self._going_on[alarm.number] = alarm
        if is_new or alarm.number in self._alarms or alarm.number in self._again:
            self._alarms[alarm.number] = alarm

    def is_stalled(self, pid: int) -> bool:
        stalls = (each for each in self._going_on.values() if each.trigger.kind == "stall")
        return any(each.ids[0] == pid for each in stalls)

    def is_due(self, now: int, is_last_chance: bool = False) -> bool:
        """Whether it is time for a snapshot."""
        self._alarms = {key: each for key, each in self._alarms.items() if self._counts(each, now)}
        has_waited = is_last_chance or now >= self._not_before
        return any(has_waited or a.trigger.kind != "stall" for a in self.due(now, is_last_chance))

    def due(self, now: int, is_last_chance: bool = False, restarts: bool = False) -> list[Alarm]:
        """Those to capture from a snapshot, the earliest first. `restarts`: it has no successor."""

        def is_due(alarm: Alarm) -> bool:
            if is_last_chance:
                return self._has_lasted(alarm, alarm.end or now)
            if alarm.end and alarm.end < self._cool(alarm):
                return False
            return now >= self._due_at(alarm) or (restarts and alarm.end is not None)

        news = (each for each in self._alarms.values() if each.end is None or self._is_new(each))
        return sorted(filter(is_due, news), key=lambda each: each.start)

    def window(self, alarm: Alarm, now: int) -> tuple[int, int]:
        start, lasts = self._start(alarm), alarm.trigger.lasts
        if alarm.trigger.kind == "stall":
            end = min(now, (alarm.end or now) + self.after)
        else:
            end = min(now, self._due_at(alarm))
        start = max(start, end - _LONGEST_HANG - lasts) - self.before
        return min(max(start, self.began), alarm.start), end

    def worked(self, start: int, end: int) -> None:
        """Firefox was made to save or to begin, which stalls it and takes CPU time and memory."""
        self._own_work = [*self._own_work[-50:], (start, end)]

    def captured(self, alarm: Alarm, window: tuple[int, int], is_whole: bool) -> None:
        kind = alarm.trigger.kind
        self._done(alarm)
        self._cool_at[kind], self._covered[kind], self._delay = window[1] + self.cooldown, window, 0
        if alarm.end is None and kind == "stall" and not is_whole:
            self._again.add(alarm.number)

    def refuted(self, alarm: Alarm, now: int) -> None:
        """Each look costs Firefox some work, so the next one waits, but is not dropped."""
        self._done(alarm)
        self._delay = min(max(2 * self._delay, _FIRST_DELAY), _LONGEST_DELAY)
        self._not_before = now + self._delay

    def _done(self, alarm: Alarm) -> None:
        self._alarms.pop(alarm.number, None)
        self._again.discard(alarm.number)

    def _start(self, alarm: Alarm) -> int:
        """Without what profctl's own work may have caused."""
        start, trigger = alarm.start, alarm.trigger
        for began, ended in self._own_work if trigger.kind != "exit" else ():
            if began < start + trigger.lasts and start < ended:
                start = ended
        return start

    def _has_lasted(self, alarm: Alarm, end: int) -> bool:
        return end - self._start(alarm) >= alarm.trigger.lasts - alarm.trigger.period

    def _cool(self, alarm: Alarm) -> int:
        return 0 if alarm.number in self._again else self._cool_at.get(alarm.trigger.kind, 0)

    def _is_new(self, alarm: Alarm) -> bool:
        """For one that has ended."""
        start, end = self._covered.get(alarm.trigger.kind, (0, 0))
        is_covered = start <= alarm.start and (alarm.end or 0) <= end
        return alarm.number in self._again or (
            self._has_lasted(alarm, alarm.end or 0) and not is_covered
        )

    def _counts(self, alarm: Alarm, now: int) -> bool:
        if alarm.end is None or not self._is_new(alarm):
            return alarm.end is None
        is_skipped = alarm.end < self._cool(alarm) and now > alarm.end + _COOLDOWN_GRACE
        self.skipped += is_skipped
        return not is_skipped

    def _due_at(self, alarm: Alarm) -> int:
        trigger = alarm.trigger
        fired = self._start(alarm) + trigger.lasts
        if trigger.kind != "stall":
            return max(fired + self.after, self._cool(alarm))
        due = fired + HANG if alarm.end is None else alarm.end + self.after
        return max(due, self._cool(alarm))
