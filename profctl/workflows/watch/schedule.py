"""Which alarms are to be captured, and when. Times are CLOCK_MONOTONIC nanoseconds.

The sampler raises an alarm when a trigger's condition begins to hold, and sends it again, with the
same number, when the condition ends. A snapshot freezes Firefox for a moment, so not every alarm
gets one at once:

- An alarm is due when its event and the time wanted after it have passed.
- After a capture, events of that kind are skipped for a cooldown.
- Time in which profctl itself kept Firefox busy does not count towards an event.
- If the profile shows that an alarm was false, the next snapshot waits, longer each time.

This class only decides. It reads no clock, so it is tested with made-up times.
"""

from dataclasses import dataclass, field

from profctl.sampler.triggers import Alarm, Trigger

HANG = 10_000_000_000  # a stall is given this much longer to end, and is then captured as it is
_FIRST_BACKOFF, _LONGEST_BACKOFF = 5_000_000_000, 60_000_000_000
_LONGEST_HANG = 120_000_000_000  # of a longer one, the capture at its end holds only this much
_COOLDOWN_GRACE = 2_000_000_000  # an event this soon before watching ends is captured anyway
_WINDOWS_KEPT, _LEAST_KEPT = 12, 30_000_000_000  # in Firefox's buffer, before that is emptied
_LONGEST_SAVE = 60_000_000_000  # the next capture may have to wait for one


@dataclass
class Schedule:
    before: int
    after: int
    cooldown: int
    began: int  # no window reaches back further
    skipped: int = 0  # events that began and ended in a cooldown
    _pending: dict[int, Alarm] = field(default_factory=dict)  # by number
    _ongoing: dict[int, Alarm] = field(default_factory=dict)
    _unfinished_hangs: set[int] = field(default_factory=set)  # captured again at their end
    _cooldown_ends: dict[str, int] = field(default_factory=dict)  # by kind
    _own_work: list[tuple[int, int]] = field(default_factory=list)
    _last_window: dict[str, tuple[int, int]] = field(default_factory=dict)  # by kind
    _backoff: int = 0
    _not_before: int = 0
    _emptied_at: int = 0  # Firefox's buffer
    _tried_to_empty_at: int = 0

    def keep(self, triggers: list[Trigger]) -> int:
        """How much of the past a capture may need."""
        longest = max(each.lasts for each in triggers)
        return self.before + longest + HANG + self.after + _LONGEST_BACKOFF + _LONGEST_SAVE

    def is_stale(self, now: int, triggers: list[Trigger]) -> bool:
        """Whether Firefox's buffer has grown long, and no alarm needs it."""
        window = self.before + max(each.lasts for each in triggers)
        since = now - max(self.began, self._emptied_at)
        is_long = since > max(_WINDOWS_KEPT * window, _LEAST_KEPT)
        return (
            is_long
            and now > self._tried_to_empty_at + _LEAST_KEPT
            and not (self._pending or self._unfinished_hangs)
        )

    def tried_to_empty(self, start: int, end: int, has_emptied: bool) -> None:
        self._tried_to_empty_at = end
        if has_emptied:
            self._emptied_at = end
            self.worked(start, end)

    def short_lead(self, alarm: Alarm) -> int | None:
        """How much Firefox has of the time before the event, if emptying took some of it."""
        lead = max(0, alarm.start - self._emptied_at)
        return lead if self._emptied_at > self.began and lead < self.before else None

    def add(self, alarm: Alarm) -> None:
        is_new = self._ongoing.pop(alarm.number, None) is None
        if alarm.end is None:
            self._ongoing[alarm.number] = alarm
        if is_new or alarm.number in self._pending or alarm.number in self._unfinished_hangs:
            self._pending[alarm.number] = alarm

    def is_stalled(self, pid: int) -> bool:
        stalls = (each for each in self._ongoing.values() if each.trigger.kind == "stall")
        return any(each.ids[0] == pid for each in stalls)

    def is_due(self, now: int, is_last_chance: bool = False) -> bool:
        """Whether it is time for a snapshot."""
        self._pending = {
            key: each for key, each in self._pending.items() if self._stays_pending(each, now)
        }
        has_waited = is_last_chance or now >= self._not_before
        return any(has_waited or a.trigger.kind != "stall" for a in self.due(now, is_last_chance))

    def due(self, now: int, is_last_chance: bool = False, restarts: bool = False) -> list[Alarm]:
        """Those to capture from a snapshot, the earliest first. `restarts`: it has no successor."""

        def is_due(alarm: Alarm) -> bool:
            if is_last_chance:
                return self._has_lasted(alarm, alarm.end or now)
            if alarm.end and alarm.end < self._cooldown_end(alarm):
                return False
            return now >= self._due_at(alarm) or (restarts and alarm.end is not None)

        candidates = (
            each for each in self._pending.values() if each.end is None or self._is_new(each)
        )
        return sorted(filter(is_due, candidates), key=lambda each: each.start)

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
        self._cooldown_ends[kind] = window[1] + self.cooldown
        self._last_window[kind] = window
        self._backoff = 0
        if alarm.end is None and kind == "stall" and not is_whole:
            self._unfinished_hangs.add(alarm.number)

    def refuted(self, alarm: Alarm, now: int) -> None:
        """Each snapshot costs Firefox some work, so the next one waits, but is not dropped."""
        self._done(alarm)
        self._backoff = min(max(2 * self._backoff, _FIRST_BACKOFF), _LONGEST_BACKOFF)
        self._not_before = now + self._backoff

    def _done(self, alarm: Alarm) -> None:
        self._pending.pop(alarm.number, None)
        self._unfinished_hangs.discard(alarm.number)

    def _start(self, alarm: Alarm) -> int:
        """Without what profctl's own work may have caused."""
        start, trigger = alarm.start, alarm.trigger
        if trigger.kind == "exit":
            return start
        for began, ended in self._own_work:
            if began < start + trigger.lasts and start < ended:
                start = ended
        return start

    def _has_lasted(self, alarm: Alarm, end: int) -> bool:
        return end - self._start(alarm) >= alarm.trigger.lasts - alarm.trigger.period

    def _cooldown_end(self, alarm: Alarm) -> int:
        if alarm.number in self._unfinished_hangs:
            return 0
        return self._cooldown_ends.get(alarm.trigger.kind, 0)

    def _is_new(self, alarm: Alarm) -> bool:
        """For one that has ended."""
        start, end = self._last_window.get(alarm.trigger.kind, (0, 0))
        is_covered = start <= alarm.start and (alarm.end or 0) <= end
        return alarm.number in self._unfinished_hangs or (
            self._has_lasted(alarm, alarm.end or 0) and not is_covered
        )

    def _stays_pending(self, alarm: Alarm, now: int) -> bool:
        if alarm.end is None:
            return True
        if not self._is_new(alarm):
            return False
        is_skipped = alarm.end < self._cooldown_end(alarm) and now > alarm.end + _COOLDOWN_GRACE
        if is_skipped:
            self.skipped += 1
        return not is_skipped

    def _due_at(self, alarm: Alarm) -> int:
        trigger = alarm.trigger
        fired = self._start(alarm) + trigger.lasts
        if trigger.kind != "stall":
            return max(fired + self.after, self._cooldown_end(alarm))
        due = fired + HANG if alarm.end is None else alarm.end + self.after
        return max(due, self._cooldown_end(alarm))
