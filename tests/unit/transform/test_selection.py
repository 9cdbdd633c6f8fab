import pytest

from profctl.analysis.stalls import blame
from profctl.formats.gecko.losses import drop_paused_samples
from profctl.formats.gecko.reader import to_profile
from profctl.profile.samples import ALL_TIME, State
from profctl.settings.settings import Settings
from profctl.transform.marks import Mark, add_marks
from profctl.transform.selection import keep_matching
from support.profiles import all_markers, as_document, loaded, process, steady, thread

SAMPLED = {"profctl": {"engine": "perf"}}


def kept(*threads, features=(), keep_first_main=False):
    content = process(thread(pid=5, tid=5), thread("DOM Worker", pid=5, tid=6))
    helper = process(thread(pid=9, tid=9, **SAMPLED))
    profile = loaded(process(thread(), thread("Compositor", tid=2), processes=[content, helper]))
    keep_matching(profile, Settings(features=features, threads=threads), keep_first_main)
    assert all(child.threads for child in profile.processes[1:])
    return {each.tid for each in profile.threads}


def test_a_match_brings_the_main_thread_of_its_own_process():
    assert kept("dom worker") == {5, 6}
    assert kept("dom worker", keep_first_main=True) == {1, 5, 6}
    assert kept("pid:1") == {1, 2}


def test_a_helper_process_is_not_geckomain():
    assert kept("GeckoMain") == {1, 5}
    assert kept("*") == {1, 2, 5, 6, 9}
    assert kept("Compositor", features={"unregisteredthreads"}) == {1, 2, 9}


def test_features_for_all_threads_keep_them():
    assert kept("Compositor", features={"markersallthreads"}) == {1, 2, 5, 6}


def test_no_match_still_gives_a_profile_that_opens():
    assert kept("nothing") == {1}


@pytest.mark.parametrize("earlier", [[], [("Other", 1, 0, 0)]])
@pytest.mark.parametrize("text_format", [None, "string", "unique-string"])
def test_marks_suit_each_version(earlier, text_format):
    schema = {"name": "Text", "data": [{"key": "name", "format": text_format}]}
    profile = loaded(process(thread(markers=earlier), markerSchema=[schema] * bool(text_format)))
    add_marks(profile, [Mark('a"]', profile.epoch_ms + 25, 0)])
    *others, mark = all_markers(to_profile(as_document(profile)))
    assert (len(others), mark.name, mark.start, mark.payload["name"]) == (
        len(earlier),
        "Mark",
        25,
        'a"]',
    )


def paused(*span, then=()):
    spans = filter(None, [span, then])
    ranges = [{"startTime": a, "endTime": b, "reason": "profiler-paused"} for a, b in spans]
    return {"pausedRanges": ranges}


@pytest.mark.parametrize(
    ("parents", "siblings", "childs", "kept"),
    [
        ((5500, 8500), (5501, 8501), (None, 8499), [5, 9]),
        ((5500, None), (5501, None), (None, None), [5]),  # saved during the pause
        ((5500, None), (5501, None), (8500, None), [5, 6, 7, 8, 9]),  # its clock may be off
        ((5500, None), (None, None), (None, None), [5, 6, 7, 8, 9]),  # saved on a signal
    ],
)
def test_a_child_that_missed_a_pause_loses_its_samples_in_it(parents, siblings, childs, kept):
    samples = [(stack, (time + 4) * 1000, *more) for stack, time, *more in steady(("work", 5))]
    late = process(
        thread(samples=samples),
        startTime=1_700_000_000_001,
        profilingStartTime=1,  # it was launched long before it connected
        other=paused(*childs),
    )
    children = [late, process(thread(), other=paused(*siblings))]
    profile = as_document(process(thread(), processes=children, other=paused(*parents)))
    drop_paused_samples(profile)
    rows = profile.processes[0].threads[0].get("samples")["data"]
    assert [row[1] / 1000 for row in rows] == kept


@pytest.mark.parametrize(("first", "since", "kept"), [(1.2, 1.2, 9), (None, 1.2, 9), (1.2, 5.5, 5)])
def test_a_child_that_exited_while_paused_tells_only_of_that_pause(first, since, kept):
    live = process(thread(samples=steady(("work", 9))), other=paused(1.2, 1.8))
    exited = process(thread(), other=paused(since, None), shutdownTime=since + 0.3)
    pauses = paused(first, 1.8, then=(5.5, None))
    profile = as_document(process(thread(), processes=[live, exited], other=pauses))
    drop_paused_samples(profile)
    assert len(profile.processes[0].threads[0].get("samples")["data"]) == kept


def test_a_missed_pause_is_not_lent_to_the_wait_around_it():
    wait = "pthread_cond_wait (in libc.so.6)"
    samples = steady((wait, 1000, 0), ("work", 2990), (wait, 1010, 0))
    late = process(thread(samples=samples, pid=2, tid=2), other=paused(None, 4000))
    profile = as_document(process(thread(), processes=[late], other=paused(1000, 4000)))
    drop_paused_samples(profile)
    [child] = (each for each in to_profile(profile).threads if each.tid == 2)
    blocked = blame.by_stack(child.samples(ALL_TIME), State.BLOCKED)
    assert sum(blocked.values()) == 1000 + 1001  # the sample at the resume counts too
