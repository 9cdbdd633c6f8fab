"""Where an event loop is taken to wait. /proc is replaced by a list of stack pointers."""

import os
from itertools import count

import pytest

from profctl.sampler import conditions
from profctl.sampler.triggers import parse_triggers

LOCK, LOOP, EVENT = 0x9000, 0x8000, 0x4000  # a deeper frame has a lower address
(TRIGGER,) = parse_triggers(["stall:500ms"])


@pytest.mark.parametrize(
    ("seconds_at", "is_stalled"),
    [
        ([(LOOP, 60), (EVENT, 30)], True),
        ([(LOOP, 60), (LOCK, 0.3), (LOOP, 1)], False),
        ([(LOOP, 0.1), (EVENT, 30)], True),
        ([(LOCK, 0.05), (LOOP, 1), (LOOP, 1)], False),
        ([(LOOP, 0.1), (LOCK, 0.2), (LOOP, 1), (LOOP, 1)], False),
        ([(EVENT, 300), (LOOP, 2), (EVENT, 30)], True),
    ],
)
def test_a_brief_lock_or_an_early_hang_is_not_the_loop(monkeypatch, seconds_at, is_stalled):
    monkeypatch.setattr(conditions.procfs, "parse_schedstat", lambda _: None)
    stall, clock = conditions.Stalled(os.getpid(), TRIGGER), count(0, TRIGGER.period)
    for event, (place, seconds) in enumerate(seconds_at):
        monkeypatch.setattr(conditions.procfs, "memory", lambda *_, event=event: bytes([event]))
        monkeypatch.setattr(stall, "_waiting_place", lambda now, place=place: place)
        for _ in range(round(seconds * 1e9 / TRIGGER.period)):
            stall.look(before := next(clock), before + TRIGGER.period)
    stall.close()
    assert (stall.since is not None) == is_stalled
