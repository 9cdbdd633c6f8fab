"""The sampler on a real browser."""

import pytest

from support.firefox import launch
from support.processes import page_process, profctl, profctl_json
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


@pytest.fixture(
    scope="module", params=[pytest.param(128, marks=pytest.mark.release), DEBIAN_FIREFOX]
)
def firefox(request):
    with launch(request.param, devtools=True) as firefox:
        yield firefox


@pytest.mark.perf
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


def test_a_recording_reads_as_a_report_with_gleans_thread_and_the_pages_function(firefox):
    profctl("start", firefox.pid, "--threads", "glean.dispatcher,GeckoMain")
    profctl("mark", firefox.pid, "from here")
    work_in_page(firefox, 50)
    profctl("mark", firefox.pid, "to here")
    profctl("stop", firefox.pid, "-o", "named.json.gz")

    report = profctl_json("report", "named.json.gz", "--no-symbols", "--limit", 0)
    glean = next(thread for thread in report["threads"] if thread["name"] == "glean.dispatcher")
    assert glean["source"] == "sampler"
    # Waits count by their length, however few samples the viewer gets for them.
    in_waits = sum(wait["ms"] for wait in glean["waits"])
    assert in_waits == pytest.approx(glean["waiting_ms"], abs=0.001 * len(glean["waits"]))
    assert "syscall" in [wait["call"] for wait in glean["waits"]]  # named by `stop`
    assert "crunchNumbers" in [function["name"] for function in report["functions_by_total"]]
    assert "glean.dispatcher" in profctl("report", "named.json.gz").stdout

    part = profctl_json("report", "named.json.gz", "--between", "from here", "to here")
    assert report["start_ms"] < part["start_ms"] < part["end_ms"] <= report["end_ms"]
    longest = max(t["waiting_ms"] for t in part["threads"] if t["name"] == "glean.dispatcher")
    assert longest <= part["end_ms"] - part["start_ms"] + 0.01
