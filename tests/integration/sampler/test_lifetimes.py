"""Every thread is found, with its true start, end and CPU time."""

import os
import subprocess
import sys

import psutil
import pytest

from profctl.sampler import control
from profctl.system import procfs
from support.processes import running, until
from support.sampling import build, calls, merged, sampling, share, target, tell, track, tracks
from support.tools import require

MS = 1_000_000
EVERY_ENGINE = pytest.mark.parametrize("engine", ["perf", "ptrace", "procfs"])


def test_200_threads_that_live_1_to_5_ms():
    with target() as child, sampling(child.pid, "brief") as sampler:
        steal_before = psutil.cpu_times().steal
        lives = tell(child, "brief 200")
        # A thread that ends unread keeps what a virtual machine's host took, which /proc rounds.
        most_stolen = (psutil.cpu_times().steal - steal_before + 0.01) * 1000 * MS
        # Only the process's clock has the CPU time of each thread's report and exit.
        true_cpu = procfs.process_cpu_time(child.pid) - procfs.cpu_time(child.pid, child.pid)
        found = {each.tid: each for each in tracks(sampler.finish(), "brief")}
    assert sorted(found) == sorted(tid for tid, *_ in lives)
    previous_end = 0
    for tid, start, end, _ in lives:
        assert previous_end < found[tid].start < start < end < found[tid].end
        previous_end = end
    cpu = sum(each.notes["cpuMs"] for each in found.values()) * MS
    assert 0.95 * true_cpu <= cpu <= true_cpu + most_stolen
    assert share([s for each in found.values() for s in each.running], calls("start_thread")) > 0.9


def test_bursts_shorter_than_the_interval_are_intervals_with_exact_cpu():
    with target("dispatcher") as child:
        ((*_, cpu_before),) = tell(child, "burst 1")
        with sampling(child.pid, "glean.dispatcher", interval_ms=2) as sampler:
            bursts = tell(child, "burst 40")
            dispatcher = track(sampler.finish(), "glean.dispatcher")
    runs = dispatcher.markers("Running")
    for _, start, end, _ in bursts:
        assert any(since <= start <= until for since, until, _ in runs)
        assert any(since <= end <= until for since, until, _ in runs)
    assert len(runs) >= 40
    assert dispatcher.notes["cpuMs"] == pytest.approx((bursts[-1][3] - cpu_before) / MS, rel=0.25)
    assert sum(data["cpu"] for *_, data in runs) == pytest.approx(dispatcher.notes["cpuMs"])
    assert sum(sample.cpu for sample in dispatcher.samples) == round(dispatcher.notes["cpuMs"] * MS)
    assert share(dispatcher.waiting, calls("dispatcher", "await_request")) > 0.9


def test_a_thread_renamed_later_has_its_whole_life():
    with target() as child, sampling(child.pid, "brief later") as sampler:
        _, (tid, start, end, cpu) = tell(child, "rename")
        result = sampler.finish()
    # Its child bore the same name for a moment, but only by inheritance.
    assert [each.name for each in tracks(result)] == ["sampler_target", "brief later"]
    renamed = track(result, "brief later")
    assert (renamed.tid, renamed.start < start, end < renamed.end) == (tid, True, True)
    assert renamed.notes["cpuMs"] == pytest.approx(cpu / MS, rel=0.1)
    assert {"nobody", "brief"} <= result.seen_names


@EVERY_ENGINE
def test_a_child_process_born_later_brings_its_main_thread(engine):
    with target() as child, sampling(child.pid, "brief", engine=engine) as sampler:
        ((tid, start, end, cpu),) = tell(child, "fork 400")
        result = sampler.finish()
    main, brief = tracks(result)
    assert main.tid == main.pid == brief.pid != child.pid
    assert result.profile.processes == [brief.process]
    assert brief.tid == tid
    assert abs(brief.start - start) < 150 * MS > abs(brief.end - end)
    assert brief.notes["cpuMs"] == pytest.approx(cpu / MS, rel=0.2)
    if engine != "procfs":
        assert share(brief.running, calls("brief", "burn")) > 0.9


@EVERY_ENGINE
def test_a_child_process_born_before(engine):
    with (
        running(["sh", "-c", '"$0" named glean.upload; true', build()]) as shell,
        sampling(shell.pid, "glean.upload", engine=engine) as sampler,
    ):
        assert track(sampler.finish(), "glean.upload").pid != shell.pid


@pytest.mark.parametrize(
    ("os_name", "pattern", "shown"),
    [
        ("glean.dispatcher", "dispatcher", "glean.dispatcher"),
        ("AsyncSi~lThread", "signalcontrol", "AsyncSignalControlThread"),
        ("a very long name indeed", "a very long name indeed", "a very long name indeed"),
        ("a very ~ indeed", "a very long name indeed", "a very long name indeed"),
        ("x) R 1 (\ny", "x) r", "x) R 1 (\ny"),
        (os.fsdecode(b"bad\xff\xfe"), "bad", "bad\ufffd\ufffd"),
    ],
)
def test_names(os_name, pattern, shown):
    with target("named", os_name) as child, sampling(child.pid, pattern) as sampler:
        assert [each.name for each in tracks(sampler.finish())] == ["sampler_target", shown]


def test_unregisteredthreads_records_all_and_a_filter_that_misses_records_none():
    with target("sleepers", 3) as child:
        with sampling(child.pid, "absent", features=["unregisteredthreads"]) as sampler:
            assert len(tracks(sampler.finish())) == 4
        with sampling(child.pid, "absent") as sampler:
            result = sampler.finish()
    assert tracks(result) == []
    assert result.seen_names == {"sampler_target", "sleeper"}


@EVERY_ENGINE
def test_a_launch_is_followed_past_a_wrapper_that_exits_first(engine):
    wrapper = 'read go; (echo long 300 | "$0" idle) & exit'
    command = ["sh", "-c", wrapper, build()]
    with (
        running(command, handshake=False, start_new_session=True) as shell,
        sampling(shell.pid, "brief", engine=engine, launching=True) as sampler,
    ):
        print(file=shell.stdin, flush=True)
        until(lambda: not control.is_running(sampler.folder), "the sampler to end by itself")
        result = sampler.finish()
    assert not result.ended_early
    assert track(result, "brief").notes["cpuMs"] == pytest.approx(300, rel=0.25)


REUSE = """
from support.sampling import sampling, target, tell, tracks
with target() as child, sampling(child.pid, "brief") as sampler:
    tell(child, "reuse 10")
    tell(child, "reuse 60")
    for each in tracks(sampler.finish(), "brief"):
        print(each.tid, each.notes["tid"], round(each.notes["cpuMs"]))
"""


def in_pid_namespace():
    unshare = [require("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("this user may not make namespaces")
    return unshare


def test_a_reused_tid_gives_two_tracks(request):
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath / "tests")}
    command = [*in_pid_namespace(), sys.executable, "-c", REUSE]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    (first, real, short), (second, same, long) = (map(int, line.split()) for line in lines)
    assert first == real == same == 500 != second
    assert 10 <= short < 60 <= long


SHIFTED = """
from support.sampling import sampling, target, tell, tracks
with target() as child, sampling(child.pid, "*") as sampler:
    tell(child, "long 200")
    print(max(each.notes["cpuMs"] for each in tracks(sampler.finish()) if each.running))
"""


def test_a_time_namespace_loses_no_sample(request):
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath / "tests")}
    command = [*in_pid_namespace(), "--time", "--monotonic=86400", sys.executable, "-c", SHIFTED]
    assert float(subprocess.check_output(command, env=environment)) == pytest.approx(200, rel=0.05)


def test_ids_are_firefoxs_own_inside_a_pid_namespace():
    with (
        running([*in_pid_namespace(), build(), "sleepers", 1]) as outer,
        sampling(outer.pid, "sleeper") as sampler,
    ):
        firefox = sampler.finish().profile.processes[0]
        main, _ = firefox.threads
        del main.fields["profctl"], firefox.threads[1]
        main.set("pid", 1)
        main.set("tid", 1)
        firefox = merged(sampler.folder, firefox).profile
    assert [(thread.pid, thread.tid) for thread in firefox.threads] == [(1, 1), (1, 2)]
    assert firefox.threads[1].get("profctl")["tid"] > 2
