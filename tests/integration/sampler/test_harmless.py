"""No engine changes what the target's calls return."""

import signal
import subprocess

import psutil
import pytest

from profctl.sampler import control
from profctl.settings.settings import Settings
from profctl.system import procfs
from profctl.system.launcher import Launcher
from support.processes import profctl, running, until
from support.sampling import Sampler, build, let_run, sampling, track


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
@pytest.mark.parametrize("kind", ["zeros", "socket", "pipe", "filtered", "random"])
def test_calls_that_a_signal_would_cut_short(engine, kind):
    with (
        running([build("exact_calls"), kind]) as child,
        sampling(child.pid, "*", engine=engine) as sampler,
    ):
        assert child.communicate("\n")[0] == "0 wrong\n"
        threads = sampler.finish().profile.threads
    assert sum(thread.get("profctl")["cpuMs"] for thread in threads) > 20


def test_a_sampler_above_its_target_is_not_held_up_by_its_own_stopped_child(tmp_path):
    launcher = Launcher(has_ancestor=True, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    settings = Settings(features={"stackwalk"}, threads=("busy",))
    how = {"gecko": False, "beside_firefox": False, "launching": True, "timeout": 30}
    control.start(tmp_path, launcher.pid, settings, engine="ptrace", launcher=launcher, **how)
    child = launcher.exec_program(str(build()), ["target", "busy"], {})
    parent = psutil.Process(child.pid).parent()
    try:
        assert parent.ppid() == control.worker(tmp_path).process().pid
        until(lambda: "busy" in procfs.thread_names(child.pid).values(), "the thread")
        parent.suspend()
        let_run(child.pid, 200, "busy")
        assert track(Sampler(tmp_path).finish(), "busy").notes["cpuMs"] > 50
    finally:
        parent.resume()
        child.kill()
    assert child.wait() == -signal.SIGKILL


def test_a_launched_dd_copies_all_and_the_missing_stacks_are_named():
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=4M", "count=1500"]
    said = profctl("run", "--sampler", "ptrace", "-o", "dd.json", "--", *copy).stderr
    assert "1500+0 records in" in said
    assert "Running threads get no stacks" in said
    assert track("dd.json", "dd").notes["cpuMs"] > 20
