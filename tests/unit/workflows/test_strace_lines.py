import pytest

from profctl.workflows.startup import strace

LOG = """\
10<firefox> 100.001000 clone3({flags=CLONE_VM|CLONE_THREAD, exit_signal=0} <unfinished ...>
11<glean.dispatche> 100.002000 pread64(3</a>,  <unfinished ...>
10<firefox> 100.003000 <... clone3 resumed> => {parent_tid=[11<x>]}, 88) = 11<x> <0.002000>
10<firefox> 100.004000 write(4<pipe:[9]>, ""..., 1) = 1 <0.000010>
10<firefox> 100.005000 read(5</proc/10/stat>, ""..., 99) = 9 <0.000010>
10<firefox> 100.006000 write(6</b (deleted)>, ""..., 7) = 7 <0.000010>
10<firefox> 100.007000 read(7</folder>, 0x7ffd, 9) = -1 EISDIR (Is a directory) <0.000010>
11<glean.dispatche> 100.012000 <... pread64 resumed>""..., 4096, 0) = 300 <0.010000>
11<glean.dispatche> 100.013000 clone(flags=CLONE_THREAD) = 3 /* 12 in strace's PID NS */ <0.000100>
12<y> 100.014000 fsync(6</b>(deleted)) = 0 <0.020000>
12<y> 100.040000 read(3</a>,  <unfinished ...>) = ?
10<firefox> 100.050000 read(3</a>, ""..., 40
"""


def test_halves_are_joined_and_only_calls_on_files_are_kept():
    events = strace.parse(LOG.splitlines(keepends=True), 100_000, {10})
    assert [(e.operation, e.file, e.bytes, e.pid, e.tid, e.thread) for e in events] == [
        ("write", "/b", 7, 10, 10, "GeckoMain"),
        ("read", "/a", 300, 10, 11, "glean.dispatcher"),
        ("sync", "/b", 0, 10, 12, "y"),
    ]
    assert (events[1].time_ms, events[1].duration_ms) == pytest.approx((2, 10))
