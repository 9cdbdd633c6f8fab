"""Whatever dies, stalls or fills up, the recording is kept and the target goes on."""

import os
import resource
import shutil
import signal
import time

import psutil
import pytest

from profctl.system import procfs
from support.processes import is_gone, profctl, until
from support.sampling import calls, let_run, sampling, share, target, tell, track
from support.saved import leftovers

EVERY_ENGINE = pytest.mark.parametrize("engine", ["perf", "ptrace", "procfs"])


def test_the_sampler_is_detached_and_its_folder_may_be_deep(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ("long " * 30)))
    (tmp_path / "msgspec.py").write_text("raise SystemExit('imported from the working folder')")
    with target() as child, sampling(child.pid, "*", engine="auto") as sampler:
        process = sampler.process
        assert os.getsid(process.pid) != os.getsid(0)
        assert process.cwd() == "/"
        assert not any("pipe" in os.readlink(f"/proc/{process.pid}/fd/{n}") for n in range(3))
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGHUP)
        assert sampler.capture().complete
        assert not is_gone(process)
        assert "already being recorded" in profctl("start", child.pid, expect=1).stderr
        assert {path.stat().st_mode & 0o777 for path in sampler.folder.glob("spool-*")} == {0o600}
        assert sampler.finish().complete
    assert is_gone(process)


def test_a_target_that_has_ended_is_an_error():
    with target() as child:
        child.kill()
        until(lambda: is_gone(psutil.Process(child.pid)), "its end")  # its PID is still taken
        refused = profctl("start", child.pid, expect=None)
    assert refused.returncode and str(child.pid) in refused.stderr
    assert leftovers() == []


def test_kill_9_of_the_sampler_keeps_what_it_wrote_unasked():
    with target("busy") as child, sampling(child.pid, "busy", engine="auto") as sampler:
        for _ in range(2):  # the first write may be no more than the list of threads
            await_a_write(sampler.folder)
        sampler.process.kill()
        until(lambda: is_gone(sampler.process), "the sampler to die")
        saved = sampler.finish()
    assert not saved.complete and "died early" in " ".join(saved.warnings)
    assert track(saved, "busy").notes["cpuMs"] > 0


def await_a_write(spool):
    def size():
        return sum(path.stat().st_size for path in spool.glob("spool-*"))

    before = size()
    until(lambda: size() > before, "the sampler to write")


@EVERY_ENGINE
def test_the_sampler_ends_with_a_target_that_crashes(engine):
    with target("busy") as child, sampling(child.pid, "busy", engine=engine) as sampler:
        let_run(child.pid, 100)
        crashed = time.monotonic_ns()
        print("crash", file=child.stdin, flush=True)
        until(lambda: is_gone(sampler.process), "the sampler to end")
        saved = sampler.finish()
    busy = track(saved, "busy")
    assert "died early" not in " ".join(saved.warnings)
    assert busy.notes["cpuMs"] > 70
    assert busy.end > crashed


def test_the_sampler_ends_when_its_folder_is_deleted():
    with target() as child, sampling(child.pid, "*", engine="auto") as sampler:
        shutil.rmtree(sampler.folder)
        until(lambda: is_gone(sampler.process), "the sampler to end")


def test_samples_lost_while_the_sampler_is_frozen_are_counted_and_marked():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        sampler.process.suspend()
        let_run(child.pid, 600)
        child.kill()  # so the kernel never gets to write its record of the loss
        child.wait()
        saved = sampler.finish()
    busy = track(saved, "busy")
    lost = saved.notes["lostSamples"]
    assert sum(data["count"] for *_, data in busy.markers("Lost samples")) == lost > 0


def test_a_frozen_sampler_is_not_waited_for_for_ever():
    with target() as child, sampling(child.pid, "*", engine="auto") as sampler:
        sampler.process.suspend()
        assert "sampler" in profctl("pause", child.pid, "--timeout", "50ms", expect=1).stderr
        sampler.process.resume()


def test_threads_are_found_again_after_the_kernels_events_overflow():
    with target("dispatcher") as child, sampling(child.pid, "glean", "brief") as sampler:
        lasting = procfs.thread_ids(child.pid)
        sampler.process.suspend()
        # The kernel tells of a loss only with the next record on that CPU, and here none comes.
        for core, orders in ((min, ["long 0"] * 4000), (max, ["burst 1"])):
            for tid in lasting:
                os.sched_setaffinity(tid, {core(os.sched_getaffinity(0))})
            for order in orders:
                tell(child, order)
        sampler.process.resume()
        sampler.capture()
        tell(child, "burst 1")
        child.stdin.close()
        until(lambda: is_gone(sampler.process), "the sampler to end with its target")
        saved = sampler.finish()
    assert "short threads may be missing" in " ".join(saved.warnings)
    assert track(saved, "glean.dispatcher").notes["cpuMs"] > 0


@EVERY_ENGINE
def test_a_paused_span_has_no_samples(engine):
    with (
        target("busy,sleepers", 1) as child,
        sampling(child.pid, "busy", "sleeper", engine=engine) as sampler,
    ):
        let_run(child.pid, 50)
        sampler.pause()
        paused = time.monotonic_ns()
        let_run(child.pid, 50)
        resumed = time.monotonic_ns()
        sampler.resume()
        let_run(child.pid, 50)
        saved = sampler.finish()
    (pause,) = saved.profile.optional("pausedRanges", list)
    for found in (track(saved, "busy"), track(saved, "sleeper")):
        start, end = found.clock(pause["startTime"]), found.clock(pause["endTime"])
        times = [sample.time for sample in found.samples]
        assert times[0] <= start < paused < resumed < end <= times[-1]
        assert not [when for when in times if start < when < end]
    runs = track(saved, "busy").markers("Running")
    assert not [run for run in runs if run[0] < end - 1e6 and start + 1e6 < run[1]]


def test_the_buffer_drops_the_oldest_and_what_is_left_stands_alone():
    flags = ("--buffer", "64KiB", "--interval", "0.25ms")
    with (
        target("busy,sleepers", 1) as child,
        sampling(child.pid, "busy", "sleeper", flags=flags) as sampler,
    ):
        began = time.monotonic_ns()
        until(lambda: not (sampler.folder / "spool-000000001").exists(), "the spool to wrap")
        sampler.pause()  # so that no file goes while they are measured
        saved = sampler.capture()
        assert not is_gone(sampler.process)
        assert sum(path.stat().st_size for path in sampler.folder.glob("spool-*")) < 64 << 10
    busy = track(saved, "busy")
    assert saved.notes["samplerWrapped"] and "died early" not in " ".join(saved.warnings)
    assert busy.samples[0].time > began
    assert share(busy.running, calls("busy", "descend")) >= 0.99
    assert share(track(saved, "sleeper").waiting, calls("wait_for_work")) == 1


def test_a_full_disk_loses_only_what_did_not_fit():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        let_run(child.pid, 100)
        sampler.capture()
        limits = sampler.process.rlimit(resource.RLIMIT_FSIZE)
        sampler.process.rlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
        let_run(child.pid, 100)
        sampler.capture()
        sampler.process.rlimit(resource.RLIMIT_FSIZE, limits)
        sampler.capture()
        let_run(child.pid, 100)
        saved = sampler.finish()
    busy = track(saved, "busy")
    ((start, end, _),) = busy.markers("Lost samples")
    assert saved.notes["lostSamples"] > 0
    assert "Part of the sampler's recording was not written: File too large." in saved.warnings
    assert [s for s in busy.running if s.time < start]
    assert [s for s in busy.running if s.time > end and "descend" in s.frames]
