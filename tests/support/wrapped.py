"""Launches a program as Firefox is launched behind a script that does not wait for it."""

import os
from types import SimpleNamespace

from profctl.sampler import control
from profctl.settings.settings import Settings
from profctl.system.launcher import Launcher
from support.kernel import need_perf
from support.processes import until
from support.sampling import build, merged, tell, track


def work_after_the_wrapper(folder, engine, milliseconds):
    """Gives the saved track of a thread that works that long once the wrapper has exited."""
    if engine == "perf":
        need_perf()
    wrapper = ["sh", "-c", 'exec 3<&0; "$0" idle <&3 &', str(build())]
    (its_input, orders), (answers, its_output) = os.pipe(), os.pipe()
    launcher = Launcher(has_reaper=engine != "perf", stdin=its_input, stdout=its_output)
    os.close(its_input)
    os.close(its_output)
    with open(orders, "w") as stdin, open(answers) as stdout:
        settings = Settings(features={"stackwalk"}, threads=("brief",))
        how = {"gecko": False, "beside_firefox": False, "launching": True, "timeout": 30}
        control.start(folder, launcher.pid, settings, engine=engine, launcher=launcher, **how)
        assert launcher.exec_program("/bin/sh", wrapper, {}).wait() == 0
        assert stdout.readline() == "ready\n"
        [(tid, *_)] = tell(SimpleNamespace(stdin=stdin, stdout=stdout), f"long {milliseconds}")
    until(lambda: not control.is_running(folder), "the sampler to end by itself")
    saved = merged(folder)
    thread = track(saved, "brief")
    assert thread.tid == tid and not saved.ended_early
    return thread
