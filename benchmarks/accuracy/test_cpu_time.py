"""The sampler's CPU times, counts and edges, against the target's own clocks."""

import os
import shlex
import subprocess
import sys
import time

import psutil
import pytest

from profctl.system import procfs
from support import truth
from support.kernel import unshare
from support.processes import PROGRAMS, is_gone, profctl, profctl_json, running, until
from support.sampling import (
    build,
    calls,
    let_run,
    sampler_of,
    sampling,
    share,
    target,
    tell,
    track,
    tracks,
)
from support.wrapped import work_after_the_wrapper

MS = 1_000_000
EVERY_ENGINE = pytest.mark.parametrize("engine", ["perf", "ptrace", "procfs"])


def test_200_threads_that_live_1_to_5_ms():
    with target() as child, sampling(child.pid, "brief") as sampler:
        steal_before = psutil.cpu_times().steal
        tell(child, "brief 200")
        # A thread that ends unread keeps what a virtual machine's host took, which /proc rounds.
        most_stolen = (psutil.cpu_times().steal - steal_before + 0.01) * 1000 * MS
        # Only the process's clock has the CPU time of each thread's report and exit.
        true_cpu = procfs.process_cpu_time(child.pid) - procfs.cpu_time(child.pid, child.pid)
        cpu = sum(each.notes["cpuMs"] for each in tracks(sampler.finish(), "brief")) * MS
    assert 0.95 * true_cpu <= cpu <= true_cpu + most_stolen


def test_bursts_shorter_than_the_interval():
    with target("dispatcher") as child:
        ((*_, cpu_before),) = tell(child, "burst 1")
        with sampling(child.pid, "glean.dispatcher", flags=["--interval", "2ms"]) as sampler:
            *_, (*_, cpu_after) = tell(child, "burst 40")
            dispatcher = track(sampler.finish(), "glean.dispatcher")
    assert dispatcher.notes["cpuMs"] == pytest.approx((cpu_after - cpu_before) / MS, rel=0.25)


def test_a_thread_renamed_later():
    with target() as child, sampling(child.pid, "brief later") as sampler:
        _, (*_, cpu) = tell(child, "rename")
        renamed = track(sampler.finish(), "brief later")
    assert renamed.notes["cpuMs"] == pytest.approx(cpu / MS, rel=0.1)


@EVERY_ENGINE
def test_a_child_process_born_later(engine):
    with target() as child, sampling(child.pid, "brief", engine=engine) as sampler:
        ((_, start, end, cpu),) = tell(child, "fork 400")
        brief = track(sampler.finish(), "brief")
    assert (brief.start, brief.end) == pytest.approx((start, end), abs=150 * MS)
    assert brief.notes["cpuMs"] == pytest.approx(cpu / MS, rel=0.2)


@EVERY_ENGINE
def test_a_target_that_crashes(engine):
    with target("busy") as child, sampling(child.pid, "busy", engine=engine) as sampler:
        let_run(child.pid, 100)
        print("crash", file=child.stdin, flush=True)
        until(lambda: is_gone(sampler.process), "the sampler to end")
        assert track(sampler.finish(), "busy").notes["cpuMs"] > 70


def test_no_stack_sampling():
    flags = ["--features", "nostacksampling"]
    with target("busy") as child, sampling(child.pid, "busy", flags=flags) as sampler:
        let_run(child.pid, 200, "busy")
        assert track(sampler.finish(), "busy").notes["cpuMs"] >= 190


SHIFTED = """
from support.sampling import sampling, target, tell, track
with target() as child, sampling(child.pid, "*") as sampler:
    tell(child, "long 200")
    print(track(sampler.finish(), "brief").notes["cpuMs"])
"""


@pytest.mark.perf
def test_a_time_namespace(request):
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath / "tests")}
    shifted = unshare("--map-current-user", "--keep-caps", "--fork", "--time", "--monotonic=86400")
    cpu = subprocess.check_output([*shifted, sys.executable, "-c", SHIFTED], env=environment)
    assert float(cpu) == pytest.approx(200, rel=0.05)


def test_kill_9_of_the_sampler_loses_less_than_a_second():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        let_run(child.pid, 1300)
        killed = time.monotonic_ns()
        sampler.process.kill()
        until(lambda: is_gone(sampler.process), "the sampler to die")
        assert killed - track(sampler.finish(), "busy").running[-1].time < 1e9


def test_samples_taken_and_lost_add_up_to_the_cpu_time():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        sampler.process.suspend()
        let_run(child.pid, 600)
        child.kill()  # so the kernel never gets to write its record of the loss
        child.wait()
        saved = sampler.finish()
    busy, lost = track(saved, "busy"), saved.notes["lostSamples"]
    assert lost > 300
    assert len(busy.running) + lost == pytest.approx(busy.notes["cpuMs"], rel=0.15)


def test_two_functions_get_their_shares():
    flags = ["--interval", "0.25ms"]
    with target("shares") as child, sampling(child.pid, "shares", flags=flags) as sampler:
        let_run(child.pid, 1500, "shares")
        found = track(sampler.finish(), "shares")
    assert share(found.running, calls("three_parts")) == pytest.approx(0.75, abs=0.03)
    assert share(found.running, calls("one_part")) == pytest.approx(0.25, abs=0.03)


@EVERY_ENGINE
def test_gleans_dispatcher(engine):
    with (
        running([sys.executable, PROGRAMS / "glean_app.py"]) as app,
        sampling(app.pid, "glean.dispatcher", engine=engine) as sampler,
    ):
        tid = next(tid for tid, stat in procfs.live_threads(app.pid) if "dispatche" in stat.name)
        before = procfs.cpu_time(app.pid, tid)
        while procfs.cpu_time(app.pid, tid) < before + 300 * MS:
            tell(app, 50)
        saved = sampler.finish()
        cpu_ms = (procfs.cpu_time(app.pid, tid) - before) / MS
    chosen = ("--threads", "glean.dispatcher", "--limit", 0)
    rows = profctl_json("report", saved.path, *chosen)["functions"]
    assert sum(row["self_cpu_ms"] for row in rows) == pytest.approx(cpu_ms, rel=0.05)
    if engine == "perf":
        # The viewer counts samples: one for each millisecond of CPU, with a stack or a label.
        samples = track(saved, "glean.dispatcher").samples
        assert sum(not sample.idle for sample in samples) >= 0.9 * cpu_ms


def test_a_thread_that_wakes_often_and_ends_within_a_chunk_has_all_its_cpu_time():
    clocks, thread = truth.timed_thread("bursts", 300)
    assert thread["cpu_ms"] == pytest.approx(clocks["cpu"], rel=truth.TOTAL_TOLERANCE, abs=1)


def test_threads_whose_exits_were_lost_get_no_cpu_time_after_them():
    with running([build("timed_target")]) as child:
        profctl("start", child.pid, "--threads", "timed,brief", "--sampler", "perf")
        sampler, used = sampler_of(child.pid), 0
        for _ in range(3):
            sampler.suspend()  # so that its rings overflow
            clocks = truth.perform(child, "churn", 500)
            sampler.resume()
            used += clocks["cpu"] + clocks["others_cpu"]
            until(lambda: sampler.status() == psutil.STATUS_SLEEPING, "it to catch up")
        saved = profctl_json("stop", child.pid, "-o", "truth.json", expect=None)
    assert "fell behind" in " ".join(saved["warnings"])
    assert sum(each["cpu_ms"] for each in truth.report_on_everything()["threads"]) <= used


EXEC_IN_A_THREAD = """
import os, sys, threading, time
AFTER = "import time; print(time.thread_time() * 1000, flush=True); input()"
def work():
    while time.thread_time() < 2: pass
    os.execv(sys.executable, [sys.executable, "-c", AFTER])
print("ready", flush=True)
input()
threading.Thread(target=work).start()
"""


def test_a_thread_that_calls_exec_has_its_cpu_time_once():
    with running([sys.executable, "-c", EXEC_IN_A_THREAD]) as child:
        profctl("start", child.pid, "--threads", "*", "--sampler", "perf")
        print(file=child.stdin, flush=True)
        own = float(child.stdout.readline())
        profctl("stop", child.pid, "-o", "truth.json")
    found = sum(each["cpu_ms"] for each in truth.report_on_everything()["threads"])
    assert found == pytest.approx(own, rel=truth.TOTAL_TOLERANCE)


def test_the_change_between_two_commands():
    spinner = shlex.quote(str(build("spinner")))
    commands = (f"{spinner} A 100", f"{spinner} B 400")
    result = profctl_json("compare", "--runs", 4, "-o", "out", *commands, expect=1)
    assert result["total"]["change_ms"] == pytest.approx(300, rel=0.05)


@EVERY_ENGINE
def test_the_work_after_a_wrapper_that_exits_first(engine, tmp_path):
    thread = work_after_the_wrapper(tmp_path, engine, 300)
    assert thread.notes["cpuMs"] == pytest.approx(300, rel=0.25)
