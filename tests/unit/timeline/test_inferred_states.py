"""The rules for threads without a kernel record, on files whose every millisecond is known."""

import pytest

from profctl.analysis.report import build
from support.profiles import loaded, process, script, steady, thread

FUTEX = "pthread_cond_wait (in libc.so.6)"
IDLE = ("Sleep", 10, 0)
LIBC = {"start": 0x1000, "end": 0x9000, "offset": 0, "name": "libc.so.6", "breakpadId": "A" * 33}


def states(document):
    """For each thread, the states that it has any time in."""
    return {
        each.name: {state: ms for state, ms in each.states_ms.items() if ms}
        for each in build(loaded(document), None).threads
    }


def of_firefox(*parts, name="GeckoMain", markers=()):
    only = thread(name, steady(*parts), markers, tid=1 if name == "GeckoMain" else 2)
    return states(process(only, libs=[LIBC], profilingStartTime=0))[name]


@pytest.mark.parametrize("top", [FUTEX, "poll (in libc.so.6)", "memcpy (in libc.so.6)", "0x2000"])
@pytest.mark.parametrize(
    ("name", "callers", "state"),
    [("GeckoMain", [], "blocked"), ("DOM Worker", [script("ask")], "blocked"),
     ("Socket Thread", [], "waiting")],
)  # fmt: skip
def test_the_name_of_a_native_function_changes_no_state(top, name, callers, state):
    assert of_firefox(IDLE, ([*callers, top], 300, 0), IDLE, name=name) == {"idle": 20, state: 300}


def test_on_a_thread_that_labels_no_wait_none_is_called_blocked_or_idle():
    parts = (("Run", 5), (["Run", FUTEX], 2000, 0))
    assert of_firefox(*parts, name="Timer") == {"running": 5, "waiting": 2000}


STALE = [("work (in libxul.so)", 1), ("work (in libxul.so)", 400, 0), ("next", 1)]


@pytest.mark.parametrize(
    ("markers", "state"),
    [
        ([("Awake", 10, 11.01, 1)], "idle"),
        ([("Awake", 10, 11.01, 1), ("LongTask", 10, 412, 1)], "blocked"),
        ([("Awake", 10, 412, 1)], "blocked"),
        ([], "waiting"),
    ],
)
def test_the_markers_tell_what_is_behind_a_stale_stack(markers, state):
    found = of_firefox(IDLE, *STALE, markers=markers)
    assert (found[state] - (10 if state == "idle" else 0), found["running"]) == (400, 2)


def test_a_late_sample_after_a_call_is_that_calls_time_and_no_gap():
    samples = [*steady(IDLE, ("save;fsync (in libc.so.6)", 1, 0)), ("Sleep", 512, 0)]
    found = states(process(thread(samples=samples), profilingStartTime=0))
    assert found["GeckoMain"] == {"idle": 11, "blocked": 501}


@pytest.mark.parametrize("period", [0.25, 1, 10])
def test_in_perfs_export_a_sample_is_one_period_however_seldom_its_thread_runs(period):
    """The file states 1 ms whatever the period was."""
    busy = thread("busy", [("crunch", n * period, None) for n in range(1, 501)])
    seldom = [
        thread("seldom", [("tick", (50 * n + n % 3) * period, None) for n in range(1, 101)], tid=t)
        for t in range(2, 8)
    ]
    document = process(busy, *seldom, presymbolicated=True)
    del document["meta"]["sampleUnits"]
    report = build(loaded(document), None)
    times = {each.name: each.self_ms for each in report.functions}
    assert times == {"crunch": 500 * period, "tick": 600 * period}
    assert {each.cpu_ms for each in report.threads} == {None}


def of_python(count, markers):
    """As Python 3.15's `profiling.sampling --gecko` lays it out: a sample each millisecond."""

    def columns(**values):
        return values | {"length": len(next(iter(values.values())))}

    names, starts, ends = map(list, zip(*markers, strict=True))
    only = {
        "name": "Thread-7",
        "pid": "1",
        "tid": 7,
        "samples": columns(stack=[0] * count, time=list(range(1, count + 1))),
        "markers": columns(
            name=list(range(1, len(names) + 1)), startTime=starts, endTime=ends,
            phase=[1] * len(names), category=[0] * len(names), data=[None] * len(names),
        ),
        "stackTable": columns(frame=[0], prefix=[None]),
        "frameTable": columns(func=[0]),
        "funcTable": columns(name=[0], isJS=[True], resource=[-1]),
        "resourceTable": columns(name=[]),
    }  # fmt: skip
    meta = {"preprocessedProfileVersion": 57, "interval": 1, "categories": [{"name": "Other"}]}
    meta |= {"importedFrom": "Tachyon Sampling Profiler", "misc": "Python profiler"}
    return {"meta": meta, "libs": [], "threads": [only], "shared": {"stringArray": ["f", *names]}}


def test_pythons_wall_clock_samples_run_only_while_its_markers_say_so():
    markers = [("On CPU", 1, 1001), ("Off CPU", 1001, 2001), ("Waiting for GIL", 1951, 2001)]
    document = of_python(3000, markers)
    assert states(document) == {"Thread-7": {"running": 2000, "waiting": 950, "blocked": 50}}
    assert build(loaded(document), None).threads[0].cpu_ms is None
