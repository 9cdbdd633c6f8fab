"""Every thread is found, with a start and an end that enclose its own."""

import os
import subprocess
import sys
import time

import pytest

from support.kernel import unshare
from support.processes import profctl, running
from support.sampling import build, calls, sampling, share, target, tell, track, tracks
from support.wrapped import work_after_the_wrapper

MS = 1_000_000
EVERY_ENGINE = pytest.mark.parametrize("engine", ["perf", "ptrace", "procfs"])


def test_200_threads_that_live_1_to_5_ms():
    with target() as child, sampling(child.pid, "brief") as sampler:
        lives = tell(child, "brief 200")
        found = {each.tid: each for each in tracks(sampler.finish(), "brief")}
    assert sorted(found) == sorted(tid for tid, *_ in lives)
    previous_end = 0
    for tid, start, end, _ in lives:
        assert previous_end < found[tid].start < start < end < found[tid].end
        previous_end = end
    assert all(each.notes["cpuMs"] > 0 for each in found.values())
    assert share([s for each in found.values() for s in each.running], calls("start_thread")) > 0.9


def test_bursts_shorter_than_the_interval_are_intervals_that_hold_all_the_cpu_time():
    with target("dispatcher") as child:
        tell(child, "burst 1")
        with sampling(child.pid, "glean.dispatcher", flags=["--interval", "2ms"]) as sampler:
            bursts = tell(child, "burst 40")
            dispatcher = track(sampler.finish(), "glean.dispatcher")
    runs = dispatcher.markers("Running")
    for _, start, end, _ in bursts:
        assert any(since <= start <= until for since, until, _ in runs)
        assert any(since <= end <= until for since, until, _ in runs)
    assert len(runs) >= 40
    assert sum(data["cpu"] for *_, data in runs) == pytest.approx(dispatcher.notes["cpuMs"])
    assert sum(sample.cpu for sample in dispatcher.samples) == round(dispatcher.notes["cpuMs"] * MS)
    assert share(dispatcher.waiting, calls("dispatcher", "await_request")) > 0.9


def test_a_thread_renamed_later_has_its_whole_life():
    with target() as child, sampling(child.pid, "brief later") as sampler:
        _, (tid, start, end, _) = tell(child, "rename")
        result = sampler.finish()
    # Its child bore the same name for a moment, but only by inheritance.
    assert [each.name for each in tracks(result)] == ["sampler_target", "brief later"]
    renamed = track(result, "brief later")
    assert (renamed.tid, renamed.start < start, end < renamed.end) == (tid, True, True)


def test_names_that_came_and_went_are_offered_for_a_typo():
    with target() as child, sampling(child.pid, "sampler_target", "nobodi", "brif") as sampler:
        tell(child, "rename")
        said = " ".join(sampler.finish().warnings)
    assert "Nearest: nobody" in said and "Nearest: brief" in said


@EVERY_ENGINE
def test_a_child_process_born_later_brings_its_main_thread(engine):
    with target() as child, sampling(child.pid, "brief", engine=engine) as sampler:
        forked = time.monotonic_ns()
        ((tid, start, end, _),) = tell(child, "fork 400")
        result = sampler.finish()
    main, brief = (each for each in tracks(result) if each.pid != child.pid)
    assert main.tid == main.pid == brief.pid
    assert result.profile.processes == [brief.process]
    assert brief.tid == tid
    assert brief.start < end and start < brief.end
    assert brief.notes["cpuMs"] > 0
    if engine == "perf":
        assert forked < brief.start < start < end < brief.end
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
    with target("named", os_name) as child, sampling(child.pid, pattern, engine="auto") as sampler:
        assert [each.name for each in tracks(sampler.finish())] == ["sampler_target", shown]


def test_unregisteredthreads_records_all_and_a_filter_that_misses_records_none():
    with target("sleepers", 3) as child:
        record = ("record", child.pid, "--threads", "sleper", "--duration", "50ms", "-o", "p.json")
        missed = profctl(*record, expect=1).stderr
        profctl(*record, "--features", "+unregisteredthreads")
    assert "No thread matched" in missed and "Nearest: sleeper" in missed
    assert len(tracks("p.json")) == 4


REUSE = """
from support.sampling import sampling, target, tell, tracks
with target() as child, sampling(child.pid, "brief") as sampler:
    tell(child, "reuse 10")
    tell(child, "reuse 60")
    for each in tracks(sampler.finish(), "brief"):
        print(each.tid, each.notes["tid"], round(each.notes["cpuMs"] * 1000))
"""


def in_pid_namespace(*flags):
    return unshare("--map-current-user", "--keep-caps", "--pid", "--fork", "--mount-proc", *flags)


@pytest.mark.perf
def test_a_reused_tid_gives_two_tracks(request):
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath / "tests")}
    command = [*in_pid_namespace(), sys.executable, "-c", REUSE]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    (first, real, short), (second, same, long) = (map(int, line.split()) for line in lines)
    assert first == real == same == 500 != second
    assert 0 < short < long


SHIFTED = """
from support.sampling import sampling, target, tell, tracks
with target() as child, sampling(child.pid, "*") as sampler:
    tell(child, "long 200")
    (brief,) = tracks(sampler.finish(), "brief")
    print(len(brief.running))
"""


@pytest.mark.perf
def test_a_time_namespace_has_samples(request):
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath / "tests")}
    command = [*in_pid_namespace("--time", "--monotonic=86400"), sys.executable, "-c", SHIFTED]
    assert int(subprocess.check_output(command, env=environment)) > 0


@EVERY_ENGINE
def test_a_launch_is_followed_past_a_wrapper_that_exits_first(engine, tmp_path):
    assert work_after_the_wrapper(tmp_path, engine, 300).notes["cpuMs"] > 0
