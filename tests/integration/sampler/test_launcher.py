"""Under Yama, the sampler is an ancestor of a launched program, so that it may read its stacks.

No command does this on a kernel without Yama, so the test puts the parts together itself.
"""

import signal
import subprocess

import psutil

from profctl.sampler import control
from profctl.settings.settings import Settings
from profctl.system import procfs
from profctl.system.launcher import Launcher
from support.processes import until
from support.sampling import build, let_run, merged, track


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
        let_run(child.pid, 50, "busy")
        control.stop(tmp_path, 30)
        assert track(merged(tmp_path), "busy").notes["cpuMs"] > 0
    finally:
        parent.resume()
        child.kill()
    assert child.wait() == -signal.SIGKILL
