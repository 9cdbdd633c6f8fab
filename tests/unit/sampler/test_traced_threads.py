"""simpleperf's events, and how they take the place of what /proc gave."""

import pytest

from profctl.formats.simpleperf.trace import Event, Kind, Site, Trace
from profctl.profile.samples import ALL_TIME, State
from profctl.recording.backends.android.traced_threads import add_stacks
from profctl.settings.threads import ThreadFilter
from support.profiles import loaded, process, thread

MS = 1_000_000
WORK, WAIT = (Site("/app/libxul.so", 0x40, None),), (Site("/lib/libc.so", 0x10, "fsync"),)


def traced(events, **life):
    threads = {8: (1, "glean.upload")}
    trace = Trace({8: events}, threads, has_switches=True, sees_waits=True, end=60_000 * MS)
    watched = loaded(process(thread("glean.upload", tid=8, **life)))
    add_stacks(watched, trace, watched.epoch_ms, None, ThreadFilter(["glean"]))
    (found,) = watched.threads
    return found


def short_runs():
    """100 runs of 0.1 ms, of which every tenth gets a sample."""
    for run in range(1, 101):
        yield Event(run * 10 * MS, Kind.SWITCH_IN)
        if run % 10 == 0:
            yield Event(run * 10 * MS + MS // 10, Kind.SAMPLE, MS, WORK)
        yield Event(run * 10 * MS + MS // 10, Kind.WAIT, 1, WAIT)
        yield Event(run * 10 * MS + MS // 10, Kind.SWITCH_OUT)


@pytest.mark.parametrize("died", [None, 3000])
def test_cpu_time_comes_from_the_switches_and_the_last_wait_ends_with_the_thread(died):
    found = traced(list(short_runs()), unregisterTime=died)
    samples = found.samples(ALL_TIME)
    assert (found.born, found.died, samples.end[-1]) == (0, died, died or 60_000)
    assert samples.cpu_ms == pytest.approx(10)
    tops = {(state, found.stacks.top(stack).function.name) for *_, state, stack, _ in samples}
    assert tops == {
        (State.WAITING, "(unseen wait)"),
        (State.RUNNING, "libxul.so+0x40"),
        (State.WAITING, "fsync"),
    }
