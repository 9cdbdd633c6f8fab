"""Each moment of a thread is in exactly one state, whatever reader its samples came through."""

import itertools
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profctl.analysis.report import build
from profctl.formats import files
from profctl.profile.samples import ALL_TIME, State, Window
from profctl.remarks import Remarks
from profctl.timeline.kernel.facts import Reading, Run
from profctl.transform.merge import merge
from profctl.transform.narrowing import narrow
from support import spools
from support.profiles import process, thread
from support.spools import PREEMPTED, SLEPT, STILL_RUNNING

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
STACKS = [
    "(root);main;work (in libxul.so)",
    "(root);main;draw (app.js:1:2);0x9999",
    "(root);main;draw (app.js:1:2);draw (app.js:1:2)",
    "(root);main;Sleep;poll (in libc.so.6)",
    "(root);main;fsync (in libc.so.6)",
    "(root);main;pthread_mutex_lock (in libc.so.6)",
    [],
]
LENGTHS = st.sampled_from([0, 0.25, 1, 1, 1, 3, 40, 400])
SHARES = st.sampled_from([0, 0, 0.25, 1])
FIREFOX_STEPS = st.lists(
    st.tuples(st.sampled_from(STACKS), LENGTHS, SHARES, st.integers(1, 5)), min_size=1, max_size=12
)
# A gap, a run's length, its share of CPU, how it ended, and whether it and its wait were seen.
SPOOL_STEPS = st.lists(
    st.tuples(
        *(LENGTHS, LENGTHS, SHARES, st.sampled_from([SLEPT, PREEMPTED, STILL_RUNNING])),
        *(st.booleans(), st.booleans()),
    ),
    max_size=12,
)


def near(value):
    return pytest.approx(value, abs=0.02)


def whole_report(profile):
    return build(narrow(profile, None, None, True, Remarks()), None, "top-down")


def assert_rule_holds(profile, span, cpu, cut):
    (only,) = profile.threads
    rows = list(only.samples(ALL_TIME))
    assert all(start <= end and state in set(State) for start, end, _, state, *_ in rows)
    assert sum(end - start for start, end, *_ in rows) == near(span)
    middle = rows[0][0] + cut * span if rows else 0
    halves = [only.samples(w) for w in (Window(-1e9, middle), Window(middle, 1e9))]
    assert sum(end - start for half in halves for start, end, *_ in half) == near(span)
    assert sum(half.cpu_ms for half in halves) == near(cpu or 0)

    (found,) = whole_report(profile).threads
    assert found.span_ms == near(span) == sum(found.states_ms.values())
    assert sum(f.self_ms for f in found.functions) == near(span)
    assert all(f.self_ms <= f.total_ms <= span + 0.01 for f in found.functions)
    assert sum(node.self_ms for node in found.tree or ()) == near(span)
    if cpu is not None:
        assert found.cpu_ms == near(cpu) == sum(f.self_cpu_ms for f in found.functions)
        assert found.states_ms["running"] == near(cpu)

    active = found.states_ms["running"] + found.states_ms["runnable"]
    folded = b"".join(files.encode(profile, "collapsed")).splitlines()
    assert abs(sum(int(line.split()[-1]) for line in folded) - active) <= 0.51
    depth = drawn = 0
    for event in json.loads(b"".join(files.encode(profile, "trace-event")))["traceEvents"]:
        if event["ph"] in "BE":
            drawn -= event["ts"] / 1000 * (event["ph"] == "B" and not depth)
            depth += 1 if event["ph"] == "B" else -1
            drawn += event["ts"] / 1000 * (not depth)
    assert drawn == near(active)
    return found


def read(document, **layout):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "profile.json").write_text(json.dumps(document, **layout))
        return files.load(Path(folder, "profile.json"), Remarks())


@SEEDED
@given(FIREFOX_STEPS, st.sampled_from(["firefox", "no cpu", "0.1.0", "perf"]), st.floats(0, 1))
def test_in_a_gecko_profile(steps, recorder, cut):
    steps = [(STACKS[0], 1, 1), *(step[:3] for step in steps for _ in range(step[3]))]
    times = itertools.accumulate(length for _, length, _ in steps)
    has_cpu = recorder in ("firefox", "0.1.0")
    samples = [
        (stack, time, length * share if has_cpu else None)
        for (stack, length, share), time in zip(steps, times, strict=True)
    ]
    notes = {"profctl": {"engine": "perf"}} if recorder == "0.1.0" else {}
    document = process(thread(samples=samples, **notes), profilingStartTime=0)
    start = 0
    if recorder == "perf":  # its interval is not stated, so let the first sample cover no time
        document["meta"]["presymbolicated"] = True
        del document["meta"]["sampleUnits"]
        start = document["meta"]["profilingStartTime"] = 1 - 1e-6
    span, cpu = samples[-1][1] - start, sum(s[2] for s in samples) if has_cpu else None
    found = assert_rule_holds(read(document, separators=(",", ":")), span, cpu, cut)
    assert found.samples == len(samples)
    # Firefox's own layout is read by a quicker way, which skips the rows that repeat.
    (spaced,) = whole_report(read(document, indent=1)).threads
    assert spaced.states_ms == pytest.approx(found.states_ms, abs=0.01)


@SEEDED
@given(SPOOL_STEPS, st.sampled_from(["perf", "ptrace", "procfs"]), st.floats(0, 1))
def test_in_a_spool_and_in_the_profile_that_is_saved_of_it(steps, engine, cut):
    chunks, now, cpu = [], 0, 0
    for gap, length, share, ending, is_sampled, is_looked_at in steps:
        start, end = now + gap, now + gap + length
        run = Run(spools.at(start), spools.at(end), round(length * share * spools.MS), ending, 2)
        samples = [(spools.at(start + length / 2), 0)] * is_sampled
        looks = [(spools.at(now + gap / 2), 1)] * is_looked_at
        activity = spools.facts(2, [run], samples, looks)
        activity.readings = [
            Reading(spools.at(time), round(used * spools.MS), round((time - used) * spools.MS / 4))
            for time, used in ((now, cpu), (end, cpu + length * share))
        ]
        if engine != "perf":
            activity.runs, activity.samples = [], []
            activity.readings[-1].is_asleep = ending == SLEPT
        chunks.append(spools.chunk(now, end, activity))
        now, cpu = end, cpu + length * share
    with tempfile.TemporaryDirectory() as folder:
        spools.write(Path(folder), [*chunks, spools.chunk(now, now + 5)], engine=engine)
        profile = merge(None, files.load(Path(folder), Remarks(), "spool"))
    before = assert_rule_holds(profile, now + 5, cpu, cut)
    after = assert_rule_holds(read(json.loads(b"".join(files.encode(profile)))), now + 5, cpu, cut)
    assert (after.states_ms, after.stackless_ms) == (before.states_ms, before.stackless_ms)
