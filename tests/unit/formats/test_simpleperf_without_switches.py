from profctl.formats.simpleperf.reader import plain_frame
from profctl.formats.simpleperf.timeline import TraceStates
from profctl.formats.simpleperf.trace import Event, Kind, Trace
from profctl.profile.samples import State


def test_a_thread_runs_until_it_leaves_the_cpu_and_for_one_interval_a_sample():
    # It runs from 0 to 25, and from 100 to 115. The timer fires after each 10 of that.
    events = [Event(time, Kind.SAMPLE, amount=10) for time in (10, 20, 105, 115)]
    events.insert(2, Event(25, Kind.WAIT))
    rows = TraceStates(Trace(sees_waits=True), events, plain_frame).rows
    ran = [
        (end - length, end)
        for end, (length, state) in zip(rows.end, rows.lengths_and_states(), strict=True)
        if state == State.RUNNING and length
    ]
    assert ran == [(0, 10), (10, 20), (20, 25), (100, 105), (105, 115)]
    assert State.UNKNOWN not in rows.state
