"""The sampler on a real browser."""

import pytest

from support.firefox import launch
from support.processes import page_process, profctl, profctl_json
from support.profiles import profiler_cli
from support.sampling import (
    Recording,
    merged,
    outside_jit,
    reaches_root,
    sampling,
    share,
    tracks,
    work_in_page,
)
from support.tools import DEBIAN_FIREFOX

pytestmark = pytest.mark.perf


@pytest.fixture(
    scope="module", params=[pytest.param(128, marks=pytest.mark.release), DEBIAN_FIREFOX]
)
def firefox(request):
    with launch(request.param, devtools=True) as firefox:
        yield firefox


def test_every_threads_stacks_and_the_listing(firefox):
    with sampling(firefox.pid, "*") as sampler:  # while it is still starting up
        listed = profctl_json("threads", firefox.pid)["threads"]
        work_in_page(firefox, 200)
        alone = sampler.finish("--no-symbols")

    names = {(each["name"], each["process_type"]) for each in listed}
    assert {("glean.dispatcher", "parent"), ("GeckoMain", "parent"), ("GeckoMain", "tab")} <= names
    everything = tracks(alone)
    assert share(outside_jit(everything), reaches_root) >= 0.95
    assert share([s for each in everything for s in each.running], reaches_root) >= 0.9
    assert all(share(t.waiting, reaches_root) > 0.9 for t in tracks(alone, "glean.dispatcher"))
    assert "forkserver" not in {t.thread.get("processType") for t in tracks(alone, "GeckoMain")}


def test_a_thread_that_firefox_records_has_one_track_and_costs_no_stacks(firefox):
    profctl("start", firefox.pid, "--threads", "GeckoMain,Timer,glean.dispatcher")
    recording = Recording(firefox.pid)
    work_in_page(firefox, 50)
    recording.pause()  # which brings the spool up to date
    spooled = tracks(merged(recording.folder), "GeckoMain")
    both = recording.finish("--no-symbols")

    (page,) = (each for each in spooled if each.tid == page_process(firefox.pid).pid)
    assert page.notes["cpuMs"] > 0 and page.running == []
    parents = [thread.name for thread in both.profile.threads]
    assert (parents.count("Timer"), "glean.dispatcher" in parents) == (1, True)
    with profiler_cli(both.path) as query:
        assert "glean.dispatcher" in str(query("thread", "list"))
