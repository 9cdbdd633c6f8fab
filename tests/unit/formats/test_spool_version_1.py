"""What 0.1.0 and 0.2.0 could write in a spool, beyond what the stored recordings hold."""

import msgspec
import pytest

from profctl.formats import files
from profctl.formats.spool import files as spool
from profctl.formats.spool.records import Chunk
from profctl.profile.causes import WaitKind, Waker
from profctl.profile.samples import ALL_TIME, State
from profctl.remarks import Remarks
from support.spools import EPOCH, MS, WAIT, WORK, at, glean, write


@pytest.fixture
def old_threads(tmp_path, monkeypatch):
    def read(end, *activity, engine="perf", stacks=(WORK, WAIT)):
        packed = msgspec.Raw(msgspec.msgpack.encode({"stacks": stacks, "threads": activity}))
        with monkeypatch.context() as patch:
            patch.setattr(spool, "VERSION", 1)
            infos = [glean(each[0], 99 + each[0]) for each in activity]
            write(tmp_path, [Chunk(at(0), at(end), EPOCH, packed)], infos, engine=engine)
        return files.load(tmp_path, Remarks(), "spool").threads

    return read


def rows(thread):
    stacks = thread.stacks
    return [
        (State(state).name, stacks.top(stack).function.name, stacks.cause(stack).name, end - start)
        for start, end, _, state, stack, _ in thread.samples(ALL_TIME)
    ]


def test_causes_wakers_and_counts_are_kept(old_threads):
    runs = [(at(0), at(1), MS, 0, 1), (at(20), at(21), MS, 0, 1)]
    causes = [(at(5), "/store"), (at(25), "lock 0x10")], [(at(1) + 1, "glean")]
    waiter = [2, runs, [], [(at(5), 1)], 4 * MS, *causes, [], 1, (10, 20)]
    waker = [
        3,
        [(at(0), at(30), 30 * MS, 2, 1)],
        [],
        [],
        0,
        [],
        [],
        [(at(1), at(20), 101, "glean")],
    ]
    first, second = old_threads(30, waiter, waker)
    assert rows(first)[1:3] == [("BLOCKED", "0x7000", "/store", 15), ("RUNNABLE", "0x7000", "", 4)]
    assert {cause.kind: cause.waker for cause in first.stacks.causes.values()} == {
        WaitKind.FILE: Waker("glean", 0, 102),
        WaitKind.CONDITION: None,
    }
    counts = first.source.counts()
    assert (counts.wakes, counts.bytes_read, counts.bytes_written) == (1, 10, 20)
    (marker,) = second.markers(lambda name, _: name == "Waited for")
    assert (marker.start, marker.end, marker.payload["tid"]) == (1, 20, 101)


def test_cpu_time_that_a_poll_learned_late_is_kept(old_threads):
    runs = [(at(5), at(6), 0, 2, 1), (at(6), at(7), 4 * MS, 0, 1)]
    (thread,) = old_threads(22, [2, runs, [], [(at(7.1), 1)]], engine="ptrace")
    assert thread.samples(ALL_TIME).cpu_ms == 4
    assert rows(thread)[-1][1:] == ("0x7000", "", 15)


def test_the_samples_that_ptrace_took_of_a_running_thread_are_kept(old_threads):
    runs = [(at(0), at(3), 3 * MS, 2, 1), (at(3), at(5), 2 * MS, 0, 1)]
    activity = [2, runs, [(at(3), 0), (at(5), 1)], []]
    (thread,) = old_threads(5, activity, engine="ptrace", stacks=((), WORK))
    assert rows(thread) == [("RUNNING", "(running)", "", 3), ("RUNNING", "0x6000", "", 2)]
