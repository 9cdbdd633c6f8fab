"""Triggers as people type them, and which alarms become captures."""

import pytest

from profctl.sampler.triggers import Alarm, parse_triggers
from profctl.workflows.watch.schedule import HANG, Schedule

S = 1_000_000_000
STALL, CPU = parse_triggers(["stall:1s", "cpu:80%:5s"])


def schedule_of(*alarms, cooldown=0):
    schedule = Schedule(before=10 * S, after=2 * S, cooldown=cooldown * S, began=0)
    for alarm in alarms:
        schedule.add(alarm)
    return schedule


def stall(start, end=None, trigger=STALL):
    return Alarm(start, trigger, [7], start * S, end and end * S)


def test_triggers_as_people_type_them():
    found = parse_triggers(["EXIT, stall", "cpu: 150 % :2m", "memory:1.5gb", "exit"])
    assert [(each.kind, each.lasts / S, each.level) for each in found] == [
        ("exit", 0, 0),
        ("stall", 0.5, 0),
        ("memory", 2, 1.5 * 2**30),
        ("cpu", 120, 1.5),
    ]


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--on={each}" for each in ("", "hang", "stall:1ms", "cpu:80%", "cpu:0:5s", "memory:x")),
        *("--before=1h", "--after=-1", "--max=0", "--max-size=big", "--exec='", "--exec=no-such"),
        "--max-leak=big",
    ],
)
def test_bad_flags_are_named_before_anything_starts(cli, tmp_path, flags):
    assert flags.partition("=")[0] in cli("watch", "-o", "new", flags, expect=2).stderr
    assert not (tmp_path / "new").exists()


def test_a_stall_is_captured_whole_and_a_hang_as_it_is():
    schedule = schedule_of(stall(100), stall(100, 103), stall(200))
    assert schedule.due(105 * S - 1) == []
    (ended,) = schedule.due(105 * S)
    assert schedule.window(ended, 110 * S) == (90 * S, 105 * S)
    schedule.captured(ended, (90 * S, 105 * S), True)
    assert schedule.due(201 * S + HANG - 1) == []
    assert schedule.due(201 * S + HANG) == schedule.due(202 * S, True) == [stall(200)]


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_hang_is_captured_again_only_if_firefox_had_not_answered(is_whole):
    schedule = schedule_of(stall(100), cooldown=30)
    schedule.captured(stall(100), (90 * S, 111 * S), is_whole)
    assert schedule.due(115 * S) == []
    schedule.add(stall(100, 115))
    assert schedule.due(117 * S) == [stall(100, 115)] * (not is_whole)


def test_a_cooldown_skips_only_what_ends_in_it_and_is_of_its_kind():
    schedule = schedule_of(stall(104, 106), stall(110), stall(105, 111, CPU), cooldown=30)
    schedule.captured(stall(95, 97), (85 * S, 100 * S), True)
    assert stall(104, 106) in schedule.due(107 * S, is_last_chance=True)
    assert schedule.is_due(129 * S)
    assert schedule.due(129 * S) == [stall(105, 111, CPU)]
    assert stall(110) in schedule.due(130 * S)
    assert schedule.skipped == 1


def test_what_a_capture_caused_is_no_event_but_what_outlasts_it_is():
    schedule = schedule_of(stall(100, 103), stall(101, 108), stall(99, 107, CPU))
    schedule.worked(100 * S, 103 * S)
    assert schedule.due(200 * S) == [stall(101, 108)]


def test_after_a_wrong_suspicion_the_next_check_waits_and_is_not_dropped():
    schedule = schedule_of(stall(100, 101), stall(102, 103))
    schedule.refuted(stall(100, 101), 104 * S)
    assert schedule.due(105 * S) == [stall(102, 103)]  # from the same snapshot
    assert not schedule.is_due(108 * S)
    assert schedule.is_due(109 * S)


def test_a_snapshot_that_restarts_firefox_takes_every_stall_that_has_ended():
    schedule = schedule_of(stall(100, 101), stall(102, 103), stall(103))
    assert schedule.due(104 * S) == [stall(100, 101)]
    assert schedule.due(104 * S, restarts=True) == [stall(100, 101), stall(102, 103)]


def test_firefoxs_buffer_is_emptied_only_when_no_alarm_needs_it():
    schedule = schedule_of()
    assert not schedule.is_stale(100 * S, [STALL]) and schedule.is_stale(200 * S, [STALL])
    assert not schedule_of(stall(199)).is_stale(200 * S, [STALL])
    schedule.add(hang := stall(150))
    schedule.captured(hang, (140 * S, 161 * S), is_whole=True)
    assert schedule.is_stale(200 * S, [STALL])  # a tab may hang for ever
    schedule.tried_to_empty(200 * S, 200 * S, has_emptied=False)
    assert not schedule.is_stale(205 * S, [STALL]) and schedule.is_stale(240 * S, [STALL])
    schedule.tried_to_empty(240 * S, 240 * S, has_emptied=True)
    assert not schedule.is_stale(340 * S, [STALL])
    assert schedule.window(stall(243, 245), 247 * S) == (233 * S, 247 * S)  # the sampler has it
    assert (schedule.short_lead(stall(243)), schedule.short_lead(stall(251))) == (3 * S, None)
