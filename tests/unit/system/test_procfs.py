import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from profctl.recording.backends.android import device_watcher
from profctl.system import procfs


def stat_line(tid, name, user=3, system=4, started=500):
    return f"{tid} ({name}) S 1 9 2 0 0 64 0 0 0 0 {user} {system} 5 6 0 0 0 0 {started} 0 0\n"


@pytest.mark.parametrize("name", ["plain", "a) R 1 (b", "two\nlines", ""])
def test_a_name_may_hold_anything(name):
    expected = (name, "S", 1, 64, 70_000_000, 110_000_000, 0, 500)
    assert procfs.parse_stat(stat_line(7, name).encode()) == expected


def test_a_tick_is_what_the_system_says():
    assert procfs.TICK_NS * os.sysconf("SC_CLK_TCK") == 10**9


@pytest.mark.parametrize(
    ("data", "expected"),
    [(b"12 34 5\n", (12, 34, 5)), (b"0 9 1\n", (0, 9, 1)), (b"0 0 0\n", None), (b"", None)],
)
def test_parse_schedstat(data, expected):
    assert procfs.parse_schedstat(data) == expected


def test_schedstat_agrees_with_the_threads_own_clock():
    before = time.thread_time_ns()
    found = procfs.schedstat(os.getpid(), os.getpid())
    if found is None:
        pytest.skip("this kernel keeps no scheduler statistics")
    assert before <= found[0] <= time.thread_time_ns()
    assert procfs.schedstat(0, 0) is None


def test_a_devices_threads_are_read_by_the_same_parsers():
    listing = [
        "1700000000000000000\n12.5 3.0\nthe next process follows\n",
        *(stat_line(7, "main"), stat_line(8, "a\n/proc/b) c"), stat_line(9, "idle")),
        "/proc/7/task/7/schedstat:123 4 5\n/proc/7/task/9/schedstat:0 0 0\n",
    ]
    now, uptime, found = device_watcher.scan(
        SimpleNamespace(script=lambda _: "".join(listing)), [7]
    )
    assert (now, uptime) == (1700000000000000000, 12_500_000_000)
    assert [(each.tid, each.name, each.born, each.cpu) for each in found] == [
        (7, "main", 5 * 10**9, 123),
        (8, "a\n/proc/b) c", 5 * 10**9, 70_000_000),
        (9, "idle", 5 * 10**9, 70_000_000),
    ]


def test_tab_imports_nothing_heavy():
    code = f"""if True:
        import sys
        before = set(sys.modules)
        from profctl.cli.tab.answer import answer
        answer(["fish", "profctl start {os.getpid()} --threads "])
        print(*set(sys.modules) - before)"""
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "profctl.system.procfs" in imported
    assert not {"re", "typing", "collections", "logging", "pathlib", "psutil"} & set(imported)
