"""No engine changes what the target's calls return."""

import signal

import pytest

from profctl.system import procfs
from support.processes import profctl, running, until
from support.sampling import build, let_run, sampling, target, tell, track

ENGINES = pytest.mark.parametrize("engine", ["perf", "ptrace"])


@ENGINES
@pytest.mark.parametrize("kind", ["zeros", "socket", "pipe", "filtered", "random"])
def test_calls_that_a_signal_would_cut_short(engine, kind):
    with (
        running([build("exact_calls"), kind]) as child,
        sampling(child.pid, "*", engine=engine) as sampler,
    ):
        assert child.communicate("\n")[0] == "0 wrong\n"
        threads = sampler.finish().profile.threads
    assert sum(thread.get("profctl")["cpuMs"] for thread in threads) > 20


def test_a_launched_dd_copies_all_and_the_missing_stacks_are_named():
    copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=4M", "count=1500"]
    said = profctl("run", "--sampler", "ptrace", "-o", "dd.json", "--", *copy).stderr
    assert "1500+0 records in" in said
    assert "Running threads get no stacks" in said
    assert track("dd.json", "dd").notes["cpuMs"] > 20


def counts(child):
    return tell(child, "counts")[0]


@ENGINES
def test_no_signal_is_swallowed_and_no_call_is_broken(engine):
    with target("signals") as child:
        with sampling(child.pid, "receiver", "poller", engine=engine) as sampler:
            tell(child, "signal 2000")
            assert track(sampler.finish(), "receiver").notes["cpuMs"] > 0
        until(lambda: counts(child)[1] == 2000, "every signal to be handled")
        assert counts(child)[2] == 0


@ENGINES
def test_job_control_is_left_alone(engine):
    with target("busy") as child, sampling(child.pid, "busy", engine=engine) as sampler:
        for _ in range(5):
            child.send_signal(signal.SIGSTOP)
            until(lambda: {s.state for _, s in procfs.live_threads(child.pid)} == {"T"}, "a stop")
            child.send_signal(signal.SIGCONT)
            let_run(child.pid, 5)
        assert track(sampler.finish(), "busy").notes["cpuMs"] > 0
