"""The sampler on real browsers, and on PyPI's Glean."""

import statistics
import sys

import pytest

from profctl.sampler import control
from profctl.system import procfs
from support import check
from support.firefox import launch
from support.processes import PROGRAMS, page_process, profctl, profctl_json, running
from support.profiles import as_document, profiler_cli, save_document
from support.sampling import (
    NO_STACK,
    Track,
    clock_gaps,
    merged,
    outside_jit,
    reaches_root,
    sampling,
    share,
    tell,
    track,
    tracks,
    work_in_page,
)

THREAD_ROOTS = ("clone3", "clone", "__clone")


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_gleans_dispatcher_has_stacks_that_reach_its_root(engine):
    with running([sys.executable, PROGRAMS / "glean_app.py"]) as app:
        started = profctl("start", app.pid, "--threads", "glean.dispatcher", "--sampler", engine)
        dispatcher = next(t for t, s in procfs.live_threads(app.pid) if "dispatche" in s.name)
        before = procfs.cpu_time(app.pid, dispatcher)
        while procfs.cpu_time(app.pid, dispatcher) < before + 300e6:
            tell(app, 50)
        profctl("stop", app.pid, "-o", "glean.json.gz")
        cpu_ms = (procfs.cpu_time(app.pid, dispatcher) - before) / 1e6
    assert "the sampler records alone" in started.stderr
    chosen = ("--threads", "glean.dispatcher", "--limit", 0)
    rows = profctl_json("report", "glean.json.gz", *chosen)["functions"]
    assert sum(row["self_cpu_ms"] for row in rows) == pytest.approx(cpu_ms, rel=0.05)
    dispatcher = track("glean.json.gz", "glean.dispatcher")
    # The viewer counts samples: one for each millisecond of CPU, with a stack or with a label.
    assert sum(not sample.idle for sample in dispatcher.samples) >= 0.9 * cpu_ms
    for samples in (dispatcher.running, dispatcher.waiting):
        assert share(samples, reaches_root) >= 0.99
        assert share(samples, lambda frames: any("glean_core" in name for name in frames)) >= 0.95
    assert {sample.frames[1] for sample in dispatcher.samples} <= {*THREAD_ROOTS, *NO_STACK}
    assert check.problems(as_document("glean.json.gz")) == []
    with profiler_cli("glean.json.gz") as query:
        assert "glean.dispatcher" in str(query("thread", "list"))


@pytest.mark.parametrize("version", [128, pytest.param(157, marks=pytest.mark.release)])
def test_stacks_clock_and_listing(version):
    with (
        launch(version, devtools=True) as firefox,
        sampling(firefox.pid, "*", gecko=True) as sampler,  # while it is still starting up
    ):
        listed = profctl_json("threads", firefox.pid)["threads"]
        profctl("start", firefox.pid, "--threads", "Timer", "--sampler", "off")
        work_in_page(firefox, 500)
        control.stop(sampler.folder, 30)
        profctl("stop", firefox.pid, "-o", "firefox.json")
        alone = merged(sampler.folder)
        gaps = clock_gaps(as_document("firefox.json"), sampler.folder)
        both = merged(sampler.folder, as_document("firefox.json")).profile

    names = {(each["name"], each["process_type"]) for each in listed}
    assert {("glean.dispatcher", "parent"), ("GeckoMain", "parent"), ("GeckoMain", "tab")} <= names

    everything = tracks(alone)
    assert share(outside_jit(everything), reaches_root) >= 0.95
    assert share([s for each in everything for s in each.running], reaches_root) >= 0.9
    assert all(share(t.waiting, reaches_root) > 0.9 for t in tracks(alone, "glean.dispatcher"))
    assert "forkserver" not in {t.thread.get("processType") for t in tracks(alone, "GeckoMain")}

    assert len(gaps) > 20
    assert abs(statistics.median(gaps)) < 1

    assert not [each for each in tracks(both, "Timer") if each.process is both]
    assert any(each.process is both for each in tracks(both, "glean.dispatcher"))
    save_document(both, "both.json")
    with profiler_cli("both.json") as query:
        assert "glean.dispatcher" in str(query("thread", "list"))


def test_ptrace_lives_beside_firefoxs_own_sampling():
    unfiltered = {"MOZ_DISABLE_CONTENT_SANDBOX": "1"}  # or ptrace would spare the page's thread
    with launch(153, devtools=True, env=unfiltered) as firefox:
        profctl("start", firefox.pid, "--threads", "GeckoMain", "--sampler", "off")
        with sampling(firefox.pid, "GeckoMain", engine="ptrace", gecko=True) as sampler:
            work_in_page(firefox, 500)
            control.stop(sampler.folder, 30)
            # Not the busiest: Firefox takes a second to begin sampling a process that is new.
            page = page_process(firefox.pid).pid
            (ours,) = (each for each in tracks(merged(sampler.folder)) if each.tid == page)
        work_in_page(firefox, 20)
        profctl("stop", firefox.pid, "-o", "firefox.json")
    profile = as_document("firefox.json")
    (theirs,) = [Track(p, t) for p in profile.walk() for t in p.threads if t.tid == ours.tid]
    meanwhile = [s for s in theirs.samples if ours.running[0].time < s.time < ours.running[-1].time]
    assert len(ours.running) > 50
    assert len(meanwhile) > 50
    assert share(ours.running, reaches_root) >= 0.9
