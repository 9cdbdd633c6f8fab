"""Whatever dies, stalls or fills up, the recording is kept and the target goes on."""

import os
import resource
import shutil
import signal
import time

import pytest

from profctl.errors import ProfctlError, TimedOut
from profctl.sampler import control
from profctl.system import procfs
from support.processes import is_gone, until
from support.sampling import calls, let_run, sampling, share, target, tell, track

EVERY_ENGINE = pytest.mark.parametrize("engine", ["perf", "ptrace", "procfs"])


def test_the_sampler_is_detached_and_its_folder_may_be_deep(tmp_path):
    folder = tmp_path / ("long " * 30)
    folder.mkdir(0o700)
    (tmp_path / "msgspec.py").write_text("raise SystemExit('imported from the working folder')")
    with target() as child, sampling(child.pid, "*", folder=folder) as sampler:
        process = sampler.process
        assert os.getsid(process.pid) != os.getsid(0)
        assert process.cwd() == "/"
        assert not any("pipe" in os.readlink(f"/proc/{process.pid}/fd/{n}") for n in range(3))
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGHUP)
        control.flush(folder, 30)
        assert control.is_running(folder)
        with pytest.raises(ProfctlError, match="already records"), sampling(1, folder=folder):
            pass
        assert not sampler.finish().ended_early
    assert is_gone(process)
    assert {path.stat().st_mode & 0o777 for path in folder.glob("spool-*")} == {0o600}


def test_a_target_that_has_ended_is_an_error():
    with target() as child:
        pass
    with pytest.raises(ProfctlError, match="has ended"), sampling(child.pid, "*"):
        pass


def test_a_planted_link_is_not_followed(tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "log").symlink_to("precious")
    with target() as child, pytest.raises(OSError), sampling(child.pid, "*", folder=tmp_path):
        pass
    assert (tmp_path / "precious").read_text() == "kept"


def test_kill_9_of_the_sampler_loses_less_than_a_second():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        let_run(child.pid, 1300)
        killed = time.monotonic_ns()
        sampler.process.kill()
        until(lambda: not control.is_running(sampler.folder), "the sampler to die")
        merged = sampler.finish()
    assert merged.ended_early
    assert killed - track(merged, "busy").running[-1].time < 1e9


@EVERY_ENGINE
def test_the_sampler_ends_with_a_target_that_crashes(engine):
    with target("busy") as child, sampling(child.pid, "busy", engine=engine) as sampler:
        let_run(child.pid, 100)
        crashed = time.monotonic_ns()
        print("crash", file=child.stdin, flush=True)
        until(lambda: is_gone(sampler.process), "the sampler to end")
        merged = sampler.finish()
    busy = track(merged, "busy")
    assert not merged.ended_early
    assert busy.notes["cpuMs"] > 70
    assert busy.end > crashed


def test_the_sampler_ends_when_its_folder_is_deleted():
    with target() as child, sampling(child.pid, "*") as sampler:
        shutil.rmtree(sampler.folder)
        until(lambda: is_gone(sampler.process), "the sampler to end")


def test_samples_lost_while_the_sampler_is_frozen_are_counted_and_marked():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        sampler.process.suspend()
        with pytest.raises(TimedOut):
            control.flush(sampler.folder, 0.05)
        let_run(child.pid, 600)
        child.kill()  # so the kernel never gets to write its record of the loss
        child.wait()
        merged = sampler.finish()
    busy = track(merged, "busy")
    assert merged.lost_samples > 300
    assert len(busy.running) + merged.lost_samples == pytest.approx(busy.notes["cpuMs"], rel=0.15)
    assert sum(data["count"] for *_, data in busy.markers("Lost samples")) == merged.lost_samples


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
        control.flush(sampler.folder, 30)
        tell(child, "burst 1")
        child.stdin.close()
        until(lambda: is_gone(sampler.process), "the sampler to end with its target")
        merged = sampler.finish()
    assert "short threads may be missing" in merged.warnings[0]
    assert track(merged, "glean.dispatcher").notes["cpuMs"] >= 0.2


@EVERY_ENGINE
def test_a_paused_span_has_no_samples(engine):
    with (
        target("busy,sleepers", 1) as child,
        sampling(child.pid, "busy", "sleeper", engine=engine) as sampler,
    ):
        let_run(child.pid, 50)
        control.pause(sampler.folder, 30)
        let_run(child.pid, 300)
        control.resume(sampler.folder, 30)
        let_run(child.pid, 50)
        merged = sampler.finish()
    (pause,) = merged.profile.optional("pausedRanges", list)
    assert pause["endTime"] - pause["startTime"] >= 290
    for found in (track(merged, "busy"), track(merged, "sleeper")):
        start, end = found.clock(pause["startTime"]), found.clock(pause["endTime"])
        times = [sample.time for sample in found.samples]
        assert times[0] <= start < end <= times[-1]
        assert not [when for when in times if start < when < end]
    runs = track(merged, "busy").markers("Running")
    assert not [run for run in runs if run[0] < end - 1e6 and start + 1e6 < run[1]]


def test_the_buffer_drops_the_oldest_and_what_is_left_stands_alone():
    options = {"buffer_bytes": 64 << 10, "interval_ms": 0.25}
    with (
        target("busy,sleepers", 1) as child,
        sampling(child.pid, "busy", "sleeper", **options) as sampler,
    ):
        began = time.monotonic_ns()
        until(lambda: not (sampler.folder / "spool-000000001").exists(), "the spool to wrap")
        control.flush(sampler.folder, 30)
        merged = sampler.read()
        assert control.is_running(sampler.folder)
        assert sum(path.stat().st_size for path in sampler.folder.iterdir()) < 64 << 10
    busy = track(merged, "busy")
    assert merged.wrapped and not merged.ended_early
    assert busy.samples[0].time > began
    assert share(busy.running, calls("busy", "descend")) >= 0.99
    assert share(track(merged, "sleeper").waiting, calls("wait_for_work")) == 1


def test_a_full_disk_loses_only_what_did_not_fit():
    with target("busy") as child, sampling(child.pid, "busy") as sampler:
        let_run(child.pid, 100)
        control.flush(sampler.folder, 30)
        limits = sampler.process.rlimit(resource.RLIMIT_FSIZE)
        sampler.process.rlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
        let_run(child.pid, 100)
        control.flush(sampler.folder, 30)
        sampler.process.rlimit(resource.RLIMIT_FSIZE, limits)
        control.flush(sampler.folder, 30)
        let_run(child.pid, 100)
        merged = sampler.finish()
    busy = track(merged, "busy")
    ((start, end, _),) = busy.markers("Lost samples")
    assert merged.lost_samples > 80
    assert merged.warnings == ["Part of the sampler's recording was not written: File too large."]
    assert len([s for s in busy.running if s.time < start]) > 80
    assert len([s for s in busy.running if s.time > end and "descend" in s.frames]) > 80


def counts(child):
    return tell(child, "counts")[0]


def test_ptrace_swallows_no_signal_and_breaks_no_call():
    with target("signals") as child:
        with sampling(child.pid, "receiver", "poller", engine="ptrace") as sampler:
            tell(child, "signal 8000")
            assert track(sampler.finish(), "receiver").notes["cpuMs"] > 0
        until(lambda: counts(child)[1] == 8000, "every signal to be handled", 10)
        assert counts(child)[2] == 0


def test_ptrace_leaves_job_control_alone():
    with target("busy") as child, sampling(child.pid, "busy", engine="ptrace") as sampler:
        for _ in range(20):
            child.send_signal(signal.SIGSTOP)
            until(lambda: {s.state for _, s in procfs.live_threads(child.pid)} == {"T"}, "a stop")
            child.send_signal(signal.SIGCONT)
            let_run(child.pid, 5)
        assert track(sampler.finish(), "busy").notes["cpuMs"] >= 100
