"""The sampler on PyPI's Glean."""

import sys

import psutil
import pytest

from profctl.system import procfs
from support.processes import PROGRAMS, running
from support.sampling import NO_STACK, reaches_root, sampling, share, tell, track

THREAD_ROOTS = ("clone3", "clone", "__clone")


def dispatchers_user_seconds(pid):
    (tid,) = [tid for tid, thread in procfs.live_threads(pid) if thread.name == "glean.dispatche"]
    (thread,) = [thread for thread in psutil.Process(pid).threads() if thread.id == tid]
    return thread.user_time


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_gleans_dispatcher_has_stacks_that_reach_its_root(engine):
    with (
        running([sys.executable, PROGRAMS / "glean_app.py"]) as app,
        sampling(app.pid, "glean.dispatcher", engine=engine) as sampler,
    ):
        # Nearly all of its CPU time is in the kernel, where an ordinary user gets no stacks.
        enough = dispatchers_user_seconds(app.pid) + 0.05
        while dispatchers_user_seconds(app.pid) < enough:
            tell(app, 50)
        dispatcher = track(sampler.finish(), "glean.dispatcher")
    assert bool(dispatcher.running) == (engine == "perf")
    for samples in filter(None, (dispatcher.running, dispatcher.waiting)):
        assert share(samples, reaches_root) >= 0.99
        assert share(samples, lambda frames: any("glean_core" in name for name in frames)) >= 0.95
    assert dispatcher.waiting
    assert {sample.frames[1] for sample in dispatcher.samples} <= {*THREAD_ROOTS, *NO_STACK}
