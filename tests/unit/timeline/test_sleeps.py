"""Blocked, idle, or not known: each row of the manual's table."""

import pytest

from profctl.profile.causes import Cause, WaitKind, Waker
from profctl.timeline.kernel.facts import Wait, Wake
from profctl.timeline.kernel.periods import Period
from profctl.timeline.kernel.replies import Birth, replies
from profctl.timeline.kernel.sleeps import ThreadTraits, explain_sleeps
from support.spools import MS

LOOP, NEAR, DEEP, ABOVE = 0x9000, 0x9000 - 64, 0x8000, 0xA000
OTHER = Waker("other", 1, 2)
WORKER = ThreadTraits(False, False, (), {OTHER.tid})
CONDITION, EVENTS = WaitKind.CONDITION, WaitKind.EVENTS


def states(*sleeps, replied=(), length=50 * MS, worked=1, **traits):
    """Each sleep has a kind, a stack pointer and perhaps more, or is None if it was not seen."""
    periods, waits, wakes = [Period(-worked, 0, worked)], [], []
    for index, sleep in enumerate(sleeps):
        start = index * (length + 10)
        periods += [Period(start, start + length), Period(start + length, start + length + 10, 10)]
        wakes.append(Wake(start + length, OTHER, start, start - 10))
        if sleep:
            waits.append(Wait(start + 1, sleep[0], stack_pointer=sleep[1], **dict(*sleep[2:])))
    reply_times = {wakes[index].time for index in replied}
    explain_sleeps(periods, waits, wakes, WORKER._replace(reply_times=reply_times, **traits))
    return " ".join(each.state.name.lower() for each in periods if each.is_one_sleep)


@pytest.mark.parametrize(
    "kind",
    ["file", "page_fault", "file_lock", "mutex", "join", "child", "sleep", "write", "reply"],
)
def test_what_only_work_waits_for_is_blocked_even_at_the_usual_place(kind):
    assert states(*[(WaitKind(kind), LOOP)] * 2) == "blocked blocked"


def test_a_worker_is_idle_where_it_comes_back_to_and_blocked_deeper():
    sleeps = [(CONDITION, LOOP), (CONDITION, DEEP), (CONDITION, DEEP), (CONDITION, LOOP)]
    assert states(*sleeps) == "idle blocked blocked idle"


def test_a_single_wait_above_the_loop_does_not_make_the_loop_blocked():
    assert states((CONDITION, ABOVE), *[(CONDITION, LOOP)] * 2) == "waiting idle idle"


def test_a_main_thread_that_has_left_its_loop_is_blocked_in_a_single_wait():
    """As at shutdown, when its stack is shallower than the loop's."""
    assert states(*[(EVENTS, LOOP)] * 2, (CONDITION, ABOVE), is_main=True) == "idle idle blocked"


def test_of_two_places_at_about_one_depth_neither_is_known_to_be_the_rest():
    assert states(*[(CONDITION, LOOP), (CONDITION, NEAR)] * 2) == " ".join(["waiting"] * 4)


@pytest.mark.parametrize("part", ["futex", "stack"])
def test_waits_at_one_depth_are_told_apart_by_their_futex_and_their_stack(part):
    kind = CONDITION
    loop, other = (kind, LOOP, {part: 8}), (kind, LOOP, {part: 16})
    assert states(loop, loop, other) == "idle idle waiting"
    assert states(loop, other, loop, other) == "waiting waiting waiting waiting"
    assert states(loop, other) == "waiting waiting"
    assert states((kind, LOOP), loop, (kind, LOOP)) == "idle idle idle"


def test_a_wait_that_an_unrecorded_thread_ends_may_be_for_its_reply():
    assert states(*[(CONDITION, LOOP)] * 2, recorded_ids=()) == "waiting waiting"


@pytest.mark.parametrize("kind", [CONDITION, WaitKind.MUTEX_OR_CONDITION])
def test_a_sleep_that_a_pause_cuts_in_two_is_one_visit(kind):
    periods = [Period(0, 50 * MS), Period(90 * MS, 140 * MS)]
    waits = [Wait(period.start, kind, "", LOOP) for period in periods]
    explain_sleeps(periods, waits, [], WORKER._replace(is_main=True))
    assert [period.state.name for period in periods] == ["WAITING", "WAITING"]


def test_a_pool_that_queues_at_a_mutex_for_its_turn_to_rest_is_not_blocked():
    turn = [(WaitKind.MUTEX_OR_CONDITION, NEAR), (CONDITION, LOOP)]
    assert states(*turn * 2) == "waiting idle waiting idle"


def test_a_single_wait_is_a_rest_only_for_a_worker_that_has_not_worked():
    assert states((CONDITION, LOOP), worked=5 * MS) == "waiting"
    assert states((CONDITION, LOOP), earlier_cpu=5 * MS) == "waiting"
    assert states((CONDITION, LOOP)) == "idle"
    assert states((CONDITION, LOOP), is_main=True) == "waiting"


def test_a_poll_is_idle_unless_it_is_inside_a_task():
    assert states((EVENTS, LOOP), is_main=True) == "idle"
    assert states((CONDITION, LOOP), (EVENTS, DEEP), (CONDITION, LOOP)) == "idle waiting idle"
    assert states((EVENTS, LOOP), (CONDITION, DEEP), (EVENTS, LOOP)) == "idle blocked idle"


def test_of_two_polls_for_different_things_neither_is_known_to_be_the_event_loop():
    """As when a Python program's loop calls `subprocess.run`."""
    loop, child = (EVENTS, LOOP, {"name": "epoll"}), (EVENTS, NEAR, {"name": "pipe"})
    assert states(loop, loop, child) == "waiting waiting waiting"
    same_depth = (EVENTS, LOOP, {"name": "pipe", "call": 7})
    assert states(loop, loop, same_depth) == "waiting waiting waiting"
    assert states(loop, loop, (EVENTS, NEAR, {"name": "epoll"})) == "idle idle idle"
    assert states(loop, loop, (WaitKind.REQUEST, NEAR, {"name": "socket"})) == "idle idle idle"


def test_a_place_where_most_waits_end_in_a_reply_is_blocked():
    sleeps = [(CONDITION, LOOP)] * 3
    assert states(*sleeps, replied=[0, 2]) == "blocked blocked blocked"
    assert states(*sleeps, replied=[1]) == "idle idle idle"


def test_a_futex_that_always_has_a_mutexs_value_is_a_mutex():
    maybe = (WaitKind.MUTEX_OR_CONDITION, LOOP)
    assert states(maybe, maybe) == "blocked blocked"
    assert states(maybe) == "waiting"
    assert states((CONDITION, LOOP), maybe) == "idle idle"


def test_short_waits_alone_are_no_rest():
    assert states(*[(CONDITION, LOOP)] * 2, length=5 * MS) == "waiting waiting"


def test_a_thread_that_may_have_sent_a_request_unseen_is_not_called_idle():
    assert states(*[(WaitKind.PIPE, LOOP)] * 2) == "idle idle"
    assert states(*[(WaitKind.PIPE, LOOP)] * 2, has_written=True) == "waiting waiting"
    assert states(*[(WaitKind.SOCKET, LOOP)] * 2) == "waiting waiting"


def test_a_loop_that_takes_a_lock_or_awaits_a_reply_is_not_taken_for_a_worker():
    assert states(*[(WaitKind.SEMAPHORE, LOOP)] * 2) == "waiting waiting"
    assert states(*[(CONDITION, LOOP)] * 2, is_main=True) == "waiting waiting"
    assert states(*[(CONDITION, LOOP)] * 2, is_main=True, is_firefoxs=True) == "idle idle"


def test_a_wait_inside_a_task_is_not_the_rest_because_the_real_one_is_in_doubt():
    sleeps = [(WaitKind.SEMAPHORE, LOOP), (CONDITION, DEEP)] * 2
    assert states(*sleeps) == "waiting blocked waiting blocked"


def test_a_wait_that_was_not_seen_gets_no_guess():
    assert states((CONDITION, LOOP), None, (CONDITION, LOOP)) == "idle waiting idle"


def test_a_sleep_has_only_what_was_noted_during_it():
    periods = [Period(0, 10), Period(10, 20, 10), Period(20, 30), Period(30, 40, 4), Period(40, 50)]
    waits = [Wait(21, WaitKind.UNSEEN, "", LOOP, 7), Wait(22, WaitKind.FILE, "/a", LOOP)]
    waits.append(Wait(35, WaitKind.FILE, "/one of several sleeps", LOOP, 8))
    explain_sleeps(periods, waits, [Wake(30, OTHER, 20, 10)], WORKER)
    assert [each.stack for each in periods] == [-1, -1, 7, -1, -1]
    assert [each.cause for each in periods[::2]] == [
        Cause(),
        Cause(WaitKind.FILE, "/a", OTHER),
        Cause(),
    ]


def wake(tid, by, time, awake_since):
    return tid, Wake(time, Waker("", 1, by), time - 5, awake_since)


def test_of_two_threads_that_wake_each_other_the_one_that_began_gets_the_replies():
    client, server = 1, 2
    wakes = [wake(server, client, 10, 0), wake(client, server, 20, 0)]
    wakes += [wake(server, client, 30, 10), wake(client, server, 40, 20)]
    assert replies(wakes, []) == {(client, 20), (client, 40)}


def test_a_request_from_before_another_sleep_is_not_what_it_waits_for():
    assert replies([wake(2, 1, 10, 0), wake(1, 2, 90, 50)], []) == set()


def test_starting_a_thread_asks_it_for_something():
    assert replies([wake(1, 2, 90, 0)], [Birth(10, 2, 1)]) == {(1, 90)}
