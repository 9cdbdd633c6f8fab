"""Cases in which a sample does not weigh one interval, or its stack misleads."""

import gzip
from pathlib import Path

import pytest

from profctl.analysis.caveats import of_stackless_time
from profctl.analysis.report import build
from profctl.formats import files
from profctl.formats.damage import DamagedProfile
from profctl.profile.provenance import Provenance
from profctl.remarks import Remarks
from profctl.timeline.kernel.facts import Run
from support.profiles import loaded, process, steady, thread
from support.spools import MS, SLEPT, at, chunk, facts, run, write

POLL = "poll (in libc.so.6)"


def report(cli, samples, *arguments, **meta):
    document = process(thread(samples=samples), profilingStartTime=0, **meta)
    return cli("report", document, "--json", *arguments)


def self_ms(found):
    return {f["name"]: f["self_ms"] for f in found["functions"]}


def kinds(found):
    return [caveat["kind"] for caveat in found["caveats"]]


def test_uneven_samples_weigh_the_time_that_they_stand_for(cli):
    samples = steady(("dense", 100)) + [("sparse", 100 + 9 * n, 3) for n in range(1, 101)]
    found = report(cli, samples)
    assert self_ms(found) == {"sparse": 900, "dense": 100}
    assert [f["self_cpu_ms"] for f in found["functions"]] == [300, 100]


def test_a_gap_is_lent_to_no_stack(cli):
    found = report(cli, steady(("work", 500)) + steady(("work", 500), start=2400))
    assert self_ms(found) == {"work": 1000}
    assert found["threads"][0]["states_ms"]["unknown"] == 1900
    assert kinds(found) == ["gaps"]


def test_a_preempted_memcpy_is_not_waiting(cli):
    copying = "main;fwrite (in libc.so.6);memcpy (in libc.so.6)"
    found = report(cli, steady(*[(copying, 4), (copying, 12, 0)] * 10))
    assert self_ms(found) == {"memcpy": 160}
    (main,) = found["threads"]
    assert (main["states_ms"]["running"], main["states_ms"]["runnable"]) == (40, 120)
    assert main["waits"] == []


@pytest.mark.parametrize("name", ["recvmsg", "unlink_chunk"])
def test_a_call_that_sounds_like_a_wait_keeps_the_cpu_time_that_it_uses(cli, name):
    found = report(cli, steady(*[("a", 1, 0.8), (f"{name} (in libc.so.6)", 1, 0.8)] * 500))
    assert {f["name"]: f["self_cpu_ms"] for f in found["functions"]} == {"a": 400, name: 400}


def test_cpu_time_that_is_counted_in_ticks(cli):
    (main,) = report(cli, steady(*[("work", 9, 0), ("work", 1, 10)] * 50))["threads"]
    assert (main["states_ms"]["running"], main["states_ms"]["runnable"]) == (500, 0)


def test_without_native_frames_a_script_with_no_cpu_is_blocked(cli):
    found = report(cli, steady(*[("work", 10), ("syncXHR (app.js:1:2)", 200, 0)] * 3))
    assert (self_ms(found), found["threads"][0]["states_ms"]["blocked"]) == ({"work": 30}, 600)


def test_rows_may_end_before_their_cpu_column(cli):
    main = thread(samples=steady(("work", 1000)))
    main["samples"]["data"] = [row[:3] for row in main["samples"]["data"]]
    assert self_ms(cli("report", process(main), "--json")) == {"work": 1000}


def test_sleeping_threads_do_not_hide_a_main_threads_gap(cli):
    main = thread(samples=steady(("work", 500)) + steady(("work", 500), start=1400))
    others = [thread("Pool", steady((POLL, 1900, 0)), tid=tid) for tid in range(2, 22)]
    assert kinds(cli("report", process(main, *others), "--json")) == ["gaps"]


def test_a_jit_address_is_its_functions_self_time(cli):
    script = "draw (app.js:1:2)"
    assert self_ms(report(cli, steady((f"{script};0x9999", 7), (script, 3)))) == {"draw": 10}


def test_cycles_tell_a_sleeping_thread_from_a_busy_one(cli):
    busy = thread(samples=steady(("work", 400, 3)))  # three million cycles in each millisecond
    asleep = thread("Timer", steady(("NtWaitForAlertByThreadId (in ntdll.dll)", 400, 0)), tid=2)
    units = {"threadCPUDelta": "variable CPU cycles"}
    found = cli("report", process(asleep, busy, sampleUnits=units), "--json")
    assert self_ms(found) == {"work": 400}
    assert [(t["name"], t["cpu_ms"]) for t in found["threads"]] == [
        ("GeckoMain", 400),
        ("Timer", 0),
    ]
    assert kinds(found) == ["estimated_cpu"]


def test_a_tool_that_samples_only_running_threads(cli):
    often = thread("often", [("a", n / 4, None) for n in range(1, 401)])
    seldom = thread("seldom", [("b", n * 90, None) for n in range(1, 21)], tid=2)
    document = process(seldom, often, presymbolicated=True, processType=0)
    del document["meta"]["sampleUnits"]
    found = cli("report", document, "--json")
    assert self_ms(found) == {"a": 100, "b": 5}
    assert found["threads"][0]["name"] == "often"
    assert "missing_processes" not in kinds(found)


def test_the_profilers_own_threads_come_last_and_are_not_hot(cli):
    own = thread("SamplerThread", steady(("sample", 50)), tid=2)
    document = process(own, thread(samples=steady(("work", 5))))
    found = cli("report", document, "--json")
    assert [t["name"] for t in found["threads"]] == ["GeckoMain", "SamplerThread"]
    assert self_ms(found) == {"work": 5}
    assert self_ms(cli("report", document, "--threads", "Sampler", "--json")) == {"sample": 50}


def test_an_edge_inside_a_long_sleep_counts_its_samples_exactly(cli):
    found = report(
        cli, steady(("work", 5), (f"Sleep;{POLL}", 995, 0)), "--between", "200ms", "0.5s"
    )
    assert (found["threads"][0]["samples"], found["threads"][0]["states_ms"]["idle"]) == (300, 300)


@pytest.mark.parametrize(
    ("call", "caller"), [("pthread_cond_wait", "ask"), ("clock_gettime", "(unseen wait)")]
)
def test_a_sleep_inside_a_task_that_was_sampled_as_it_began_is_blocked(cli, call, caller):
    waiting = f"ask (in libxul.so);{call} (in libc.so.6)"
    samples = steady((POLL, 10, 0), (waiting, 1, 0.6), (waiting, 400, 0), (POLL, 10, 0))
    markers = [("Awake", 10.4, 11.003, 1), ("LongTask", 10.4, 411.5, 1)]
    found = cli("report", process(thread(samples=samples, markers=markers)), "--json")
    assert [stall["state"] for stall in found["stalls"]] == ["blocked"]
    longest = found["threads"][0]["waits"][0]
    assert (longest["caller"], longest["ms"]) == (caller, pytest.approx(400, abs=1.5))


def sampled(folder, activity, end, **job):
    write(folder, [chunk(0, end, activity)], **job)
    return build(files.load(folder, Remarks(), "spool"), None)


@pytest.mark.parametrize("interval", [0.1, 5])
def test_the_samplers_own_interval_is_what_its_samples_weigh(tmp_path, interval):
    samples = [(at(n * interval), 0) for n in range(1, round(100 / interval) + 1)]
    activity = facts(2, [run(0, 100)], samples, [])
    found = sampled(tmp_path, activity, 100, interval=round(interval * MS))
    assert [(f.name, f.self_ms) for f in found.functions] == [("0x6000", 100)]


def test_cpu_time_in_which_no_timer_fired_was_in_the_kernel(tmp_path):
    activity = facts(2, [run(0, 400)], [(at(n), 0) for n in range(1, 101)], [])
    found = sampled(tmp_path, activity, 400)
    assert {f.name: f.self_ms for f in found.functions} == {
        "(kernel)": 299,
        "0x6000": 100,
        "(running)": 1,
    }
    assert [caveat.kind for caveat in found.caveats] == ["kernel_time"]


@pytest.mark.parametrize(
    ("backend", "privileged", "is_advised"),
    [("sampler", False, True), ("sampler", True, False), ("device-threads", False, False)],
)
def test_sudo_is_advised_only_where_it_would_add_privilege(
    tmp_path, backend, privileged, is_advised
):
    write(tmp_path, [chunk(0, 400, facts(2, [run(0, 400)], [(at(1), 0)], []))])
    profile = files.load(tmp_path, Remarks(), "spool")
    profile.provenance = Provenance(backends=[backend], sampler_privileged=privileged)
    (caveat,) = build(profile, None).caveats
    assert ("--sudo" in caveat.text) == is_advised


@pytest.mark.parametrize(
    ("gleans_ms", "advised"), [(1, [False]), (20, [False, True]), (38, [False, True])]
)
def test_sudo_is_advised_for_the_samplers_threads_and_not_for_firefoxs(
    tmp_path, gleans_ms, advised
):
    stale = steady(("work (in libxul.so)", 10), ("work (in libxul.so)", 300, 0), (POLL, 10, 0))
    profile = loaded(process(thread(samples=stale)))
    profile.provenance = Provenance(backends=["signal", "sampler"])
    runs = [run(0, 1), run(1 + gleans_ms, 2 + gleans_ms)]
    glean = sampled(tmp_path, facts(2, runs, [], [(at(40), 1)]), 320)
    found = of_stackless_time(profile, [*build(profile, None).threads, *glean.threads])
    texts = [caveat.text for caveat in found if caveat.kind == "unseen_waits"]
    assert ["--sudo" in text for text in texts] == advised
    assert ["of glean" in text for text in texts] == advised


def test_a_wait_that_was_not_seen_does_not_get_the_next_ones_stack(tmp_path):
    activity = facts(2, [run(0, 1), run(16, 17)], [], [(at(40), 1)])
    (found,) = sampled(tmp_path, activity, 200).threads
    assert [(wait.caller, wait.ms) for wait in found.waits] == [("", 183), ("(unseen wait)", 15)]


def test_a_look_from_before_a_gap_does_not_go_to_the_wait_after_it(tmp_path):
    before = facts(2, [run(0, 1)], [], [(at(1.1), 1), (at(5), 1)])
    write(
        tmp_path,
        [chunk(0, 10, before), chunk(20, 32, facts(2, [Run(at(20), at(20), 0, SLEPT, 0)]))],
    )
    (found,) = build(files.load(tmp_path, Remarks(), "spool"), None).threads
    assert [(wait.caller, wait.ms) for wait in found.waits] == [("(unseen wait)", 12), ("", 9)]


def many(text, count):
    return b'{"meta":{"version":36},"threads":[%s]}' % b",".join([text] * count)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(many(b"{}", 1)[:-4]) + gzip.compress(b"{}," * 10**6) * 10,
        lambda: many(b"{}", 10**6),
        lambda: many(b'{"name":"a thread"}', 3000),
    ],
    ids=["gzipped", "plain", "small"],
)
def test_a_file_that_would_cost_out_of_proportion_is_refused(make):
    Path("file").write_bytes(make())
    with pytest.raises(DamagedProfile, match=r"above the limit|over 200 times"):
        files.load(Path("file"), Remarks())


def test_stacks_that_are_short_to_write_and_long_to_walk_are_refused(cli):
    main = thread(samples=steady(([f"f{depth}" for depth in range(6000)], 1)))
    main["samples"]["data"] = [[stack, stack + 1, 0, 1e6] for stack in range(6000)]
    assert "limit of 500" in cli("export", process(main), "--format", "collapsed", expect=2)
    assert cli("report", process(main), "--json")["functions"][0]["total_ms"] == 6000
