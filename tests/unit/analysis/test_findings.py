"""Stalls, costs, requests and counters, on profiles whose every millisecond is known."""

import json
import shlex
from pathlib import Path

import pytest

from profctl.formats import files
from profctl.formats.reading import Source
from profctl.formats.spool import reader
from profctl.formats.spool.records import ThreadInfo
from profctl.remarks import Remarks
from support import spools
from support.profiles import CATEGORIES, process, script, steady, thread, with_stack
from support.spools import STILL_RUNNING, at, facts

WAIT, WRITE = "pthread_cond_wait (in libc.so.6)", "write (in libc.so.6)"
MESSAGE = "PContent::Msg_Ask"
LOOP = "XRE_InitChildProcess"


def report(cli, *threads, arguments=(), **parts):
    return cli("report", process(*threads, profilingStartTime=0, **parts), "--json", *arguments)


def spans(found):
    return [(each["start_ms"], each["duration_ms"], each["function"]) for each in found["stalls"]]


def test_a_stall_names_its_event_its_page_and_the_script_to_blame(cli):
    hang = [LOOP, script("onClick"), script("rebuild"), script("sort", "self-hosted"), "Array.sort"]
    samples = steady(("Sleep", 10, 0), (hang[:2], 30), (hang, 170), ("Sleep", 10, 0), ("brief", 49))
    click = {"eventType": "click", "target": "button@7f00aa11 id='go'", "innerWindowID": 7}
    markers = [("LongTask", 10, 210, 1), ("DOMEvent", 11, 209, 1, click), ("Spin", 0, 269, 1)]
    pages = {"pages": [{"innerWindowID": 7, "url": "https://a.test/x"}]}
    found = report(cli, thread(samples=samples, markers=markers), other=pages)
    [stall] = found["stalls"]
    assert spans(found) == [(10, 200, "rebuild")]
    assert (stall["event"], stall["page"]) == ("click on button id='go'", "https://a.test/x")
    assert (stall["stack"], stall["function_ms"]) == (["rebuild", "onClick"], 170)
    assert (stall["state"], stall["waiting_for"], stall["whole"]) == ("running", None, True)


PARSE = ["parse", "tokenize (in libxul.so)"]


@pytest.mark.parametrize("ms", [90, 400])
def test_a_stack_that_firefox_repeats_through_a_wait_is_not_blamed(cli, ms):
    samples = steady(("Sleep", 10, 0), (PARSE, 1), (PARSE, 1, 0.4), (PARSE, ms, 0), ("Sleep", 9, 0))
    main = thread(samples=samples, markers=[("LongTask", 10, 12 + ms, 1)])
    assert spans(report(cli, main)) == [(10, 2 + ms, None)]


def test_a_peer_is_not_blamed_for_a_sliver_either(cli):
    asks = steady(("Sleep", 10, 0), ([script("ask"), MESSAGE, WAIT], 401, 0), ("Sleep", 10, 0))
    child = thread(samples=asks, markers=[(MESSAGE, 10, 411, 1)], pid=2, tid=2, processType="tab")
    waits = steady(("Sleep", 10, 0), (PARSE, 1), ([LOOP, WAIT], 400, 0), ("Sleep", 10, 0))
    parent = thread(samples=waits, markers=[("LongTask", 10, 411, 1), ("Awake", 10, 411, 1)])
    stalls = report(cli, parent, processes=[process(child)])["stalls"]
    [peer] = (stall["waiting_for"] for stall in stalls if stall["function"] == "ask")
    assert (peer["thread"], peer["state"], peer["function"]) == ("GeckoMain", "blocked", None)


BEFORE_WAIT = [script("ask"), "clock_gettime (in libc.so.6)"]


def unseen(ms):
    return [(BEFORE_WAIT, 1, 0.4), (BEFORE_WAIT, ms, 0), ([script("next")], 5)]


def waiting_for(cli, parts, markers, answers=(("Sleep", 10, 0),)):
    stall = ("LongTask", 10, 10 + sum(part[1] for part in parts), 1)
    samples = steady(("Sleep", 10, 0), *parts, ("Sleep", 9, 0))
    child = thread(samples=samples, markers=[stall, *markers], pid=2, tid=2, processType="tab")
    stalls = report(cli, thread(samples=steady(*answers)), processes=[process(child)])["stalls"]
    [found] = (each["waiting_for"] for each in stalls if each["tid"] == 2)
    return found


def test_a_message_is_known_by_its_marker_when_firefox_repeats_an_earlier_stack(cli):
    waits = [unseen(ms) for ms in (400, 300, 350)]
    asks = steady(("Sleep", 10, 0), *waits[0], *waits[1], *waits[2][:2], ("Sleep", 9, 0))
    markers = [("LongTask", 10, 1073, 1), (MESSAGE, 11, 411, 1), (MESSAGE, 723, 1073, 1)]
    child = thread(samples=asks, markers=markers, pid=2, tid=2, processType="tab")
    parent = thread(samples=steady(("Sleep", 11, 0), ([script("answer")], 400), ("Sleep", 10, 0)))
    [stall] = [
        s for s in report(cli, parent, processes=[process(child)])["stalls"] if s["tid"] == 2
    ]
    reply = stall["waiting_for"]
    blocked = 1050 + 3 * 0.6  # also the time off the CPU in each step that found it in libc
    assert (stall["function"], stall["states_ms"]["blocked"], reply["ms"]) == (None, blocked, 750)
    assert (reply["object"], reply["tid"], reply["function"]) == (MESSAGE, 1, "answer")


@pytest.mark.parametrize("is_seen", [True, False])
def test_the_file_with_the_most_waiting_is_charged_with_its_own_alone(cli, is_seen):
    def wait(ms):
        return [("next", 1), (WRITE, ms, 0), ("next", 5)] if is_seen else unseen(ms)

    markers = [
        ("FileIO", start, end, 1, {"type": "FileIO", "filename": name, "operation": "write"})
        for name, start, end in [("/b", 11, 411), ("/a", 417, 717), ("/a", 723, 1003)]
    ]
    found = waiting_for(cli, [*wait(400), *wait(300), *wait(280)], markers)
    assert (found["kind"], found["object"], found["ms"]) == ("file", "/a", 580)


@pytest.mark.parametrize(("seen_ms", "unseen_ms"), [(400, 350), (350, 400)])
def test_a_messages_seen_and_unseen_waits_add_up(cli, seen_ms, unseen_ms):
    parts = [*unseen(unseen_ms), ([script("ask"), MESSAGE, WAIT], seen_ms, 0), ("next", 5)]
    markers = [(MESSAGE, 11, 11 + unseen_ms, 1), (MESSAGE, 16 + unseen_ms, 766, 1)]
    found = waiting_for(cli, parts, markers)
    assert (found["object"], found["ms"]) == (MESSAGE, 750)


def test_messages_shorter_than_a_sample_keep_their_time(cli):
    asks = [script("ask"), MESSAGE, WAIT]
    brief = [(MESSAGE, 310.1 + ms, 310.6 + ms, 1) for ms in range(200)]
    found = waiting_for(cli, [(asks, 300, 0), (asks, 200, 0.5)], [(MESSAGE, 10, 310, 1), *brief])
    assert found["ms"] == 300 + 200 * 0.5


def test_a_peer_is_not_blamed_for_what_it_did_after_its_reply(cli):
    answers = [("Sleep", 11, 0), ([script("answer")], 200), ([script("other")], 500)]
    found = waiting_for(cli, unseen(700), [(MESSAGE, 11, 371, 1)], answers)
    assert (found["ms"], found["function"]) == (360, "answer")


def test_a_stall_of_many_small_parts_still_has_a_function(cli):
    parts = [([LOOP, script(f"task{n}")], 5 + (n == 7)) for n in range(20)]
    main = thread(samples=steady(*parts), markers=[("LongTask", 0, 101, 1)])
    assert spans(report(cli, main)) == [(0, 101, "task7")]


def test_a_long_spin_is_blamed_on_the_stacks_of_its_last_moments(cli, tmp_path):
    main = ThreadInfo(2, 1, [100], "GeckoMain", at(0), None, True, True, at(59_500))
    samples = [(at(ms + 1), 0) for ms in range(59_500, 60_000)]
    spin = facts(2, [spools.run(0, 60_000, STILL_RUNNING)], samples, [])
    spools.write(tmp_path, [spools.chunk(0, 60_000, spin)], threads=[main])
    files.save(reader.read(Source(tmp_path, Remarks())), Path("spin.json"), True)
    named = json.loads(Path("spin.json").read_text().replace("0x6000", "spin (in a.so)"))
    assert spans(cli("report", named, "--json")) == [(0, 60_000, "spin")]


@pytest.mark.parametrize("ms", [1, 60, 190])
def test_what_ran_before_a_gap_is_not_blamed_for_it(cli, ms):
    before = steady(("Sleep", 10, 0), ([script("innocent")], ms))
    samples = [*before, ("Sleep", 2012, 2000), *steady(("Sleep", 10, 0), start=2012)]
    main = thread(samples=samples, markers=[("LongTask", 10, 2011, 1)])
    assert spans(report(cli, main)) == [(10, 2001, None)]


@pytest.mark.parametrize(
    ("before", "after", "ms", "blamed"),
    [
        ("innocent", LOOP, 100, None),
        ("innocent", WAIT, 100, None),
        ("innocent", "spin", 49, None),
        ("innocent", "spin", 50, "spin"),
        ("spin", "spin", 2, "spin"),
    ],
)
def test_a_gap_is_blamed_only_on_what_still_ran_after_it(cli, before, after, ms, blamed):
    samples = [
        *steady(("Sleep", 10, 0), (before, 140)),
        (after, 2150, 2000),
        *steady((after, ms - 1), ("Sleep", 10, 0), start=2150),
    ]
    main = thread(samples=samples, markers=[("LongTask", 10, 2149 + ms, 1)])
    assert spans(report(cli, main)) == [(10, 2139 + ms, blamed)]


def test_what_ran_between_two_gaps_is_not_blamed_for_the_second(cli):
    samples = [
        *steady(("Sleep", 10, 0)),
        ("innocent", 1110, 1100),
        *steady(("innocent", 60), start=1110),
        ("Sleep", 2071, 901),
        *steady(("Sleep", 10, 0), start=2071),
    ]
    main = thread(samples=samples, markers=[("LongTask", 10, 2070, 1)])
    assert spans(report(cli, main)) == [(10, 2060, None)]


def test_one_sample_does_not_get_a_whole_cost(cli):
    pieces = [("GCMinor", 0.6, 1.2, 1), *(("GCMinor", n + 0.1, n + 0.6, 1) for n in range(2, 402))]
    main = thread(samples=steady(([script("innocent")], 1), ("work", 900)), markers=pieces)
    [cost] = report(cli, main)["costs"]
    assert (cost["total_ms"], cost["causes"]) == (200.6, [])


def test_a_cost_has_only_the_time_inside_the_chosen_markers(cli):
    markers = [("GCSlice", 100, 300, 1), ("Task", 250, 400, 1)]
    main = thread(samples=steady(("work", 500)), markers=markers)
    [cost] = report(cli, main, arguments=["--during", "Task"])["costs"]
    assert cost["total_ms"] == 50


def test_a_busy_thread_that_gets_back_to_its_events_has_no_stall(cli):
    main = thread(samples=steady(("work", 300)))
    for row in main["samples"]["data"]:  # events of 20 ms, and one of 80 that has no marker
        row[2] = row[1] - 100 if 100 < row[1] <= 180 else (row[1] - 1) % 20 + 1
    assert spans(report(cli, main)) == [(100, 80, "work")]


def test_a_part_of_a_profile_has_no_stall_that_the_whole_lacks(cli):
    main = thread(samples=steady(("work", 600)), markers=[("LongTask", 0, 100, 1)])
    del main["samples"]["schema"]["eventDelay"]
    assert spans(report(cli, main)) == [(0, 100, "work")]
    assert spans(report(cli, main, arguments=["--between", "200ms", "300ms"])) == []


def test_a_hang_that_never_ended_says_so(cli):
    main = thread(samples=steady(("Sleep", 10, 0), ("spin", 90)))
    for row in main["samples"]["data"][10:]:
        row[2] = row[1] - 10
    assert ">90 ms  0.01 s  spin" in cli("report", process(main, profilingStartTime=0))


def chain():
    asks = [LOOP, script("ask"), MESSAGE, WAIT]
    child = thread(
        samples=steady(("Sleep", 10, 0), (asks, 200, 0), ("Sleep", 10, 0)),
        markers=[(MESSAGE, 10, 210, 1)],
        pid=2,
        tid=2,
        processType="tab",
        **{"eTLD+1": "https://a.test"},
    )
    saves = [MESSAGE, script("save"), WRITE]
    parent = thread(
        samples=steady(("Sleep", 20, 0), (saves, 180, 0), ("Sleep", 20, 0)),
        markers=[("FileIO", 20, 200, 1, {"filename": "/data/big.db"})],
    )
    return process(parent, processes=[process(child)], profilingStartTime=0)


@pytest.mark.parametrize("chosen", [[], ["--threads", "a.test"]])
def test_a_blocked_stall_is_followed_to_the_file_also_through_a_thread_left_out(cli, chosen):
    stall = cli("report", chain(), "--json", *chosen)["stalls"][0]
    assert (stall["tid"], stall["function"], stall["state"]) == (2, "ask", "blocked")
    reply = stall["waiting_for"]
    file = reply["waiting_for"]
    assert (reply["kind"], reply["object"], reply["ms"]) == ("ipc", MESSAGE, 200)
    assert (reply["tid"], reply["function"], reply["state"]) == (1, "save", "blocked")
    assert (file["kind"], file["object"], file["waiting_for"]) == ("file", "/data/big.db", None)
    screen = cli("report", chain(), *chosen)
    assert "Parent tid:1 was blocked in save\n" in screen
    assert "for I/O on /data/big.db" in screen


@pytest.mark.parametrize("call", [WRITE, "syscall (in libc.so.6)"])
@pytest.mark.parametrize(("awake_until", "stalls"), [(11.5, 0), (211, 1)])
def test_a_stack_from_just_before_a_sleep_is_no_stall(cli, call, awake_until, stalls):
    stack = [LOOP, call]
    samples = steady(("work", 10), (stack, 1, 0.5), (stack, 200, 0), ("Sleep", 10, 0))
    found = report(cli, thread(samples=samples, markers=[("Awake", 0, awake_until, 1)]))
    assert found["stall_count"] == stalls
    assert (found["threads"][0]["states_ms"]["blocked"] >= 200) == bool(stalls)


def reflows():
    """100 of 1 ms that `measure` forced, although `change` made them needed, and 10 by `other`."""
    markers = []
    for n in range(110):
        forcer = [script("measure" if n < 100 else "other")]
        markers.append(("DoFlushPendingNotifications", 2 * n, 2 * n + 1.5, 1, with_stack(forcer)))
        for start in (2 * n, 2 * n + 0.5):
            markers.append(("Reflow (sync)", start, start + 0.5, 1, with_stack([script("change")])))
    drawing = ("DoFlushPendingNotifications", 220, 230, 1, with_stack("Update the rendering"))
    return [*markers, drawing, ("Reflow (sync)", 221, 229, 1, with_stack([script("change")]))]


def test_small_pieces_are_summed_by_the_code_that_forced_them(cli):
    [cost] = report(cli, thread(samples=steady(("a", 230)), markers=reflows()))["costs"]
    assert (cost["kind"], cost["count"], cost["total_ms"]) == ("reflow", 110, 110)
    assert [(each["function"], each["ms"]) for each in cost["causes"]] == [
        ("measure", 100),
        ("other", 10),
    ]


def test_a_collection_inside_a_slice_counts_once(cli):
    samples = steady(([script("churn"), "Minor GC"], 30), ("Sleep", 10, 0), ("Major GC", 30))
    markers = [("GCMinor", 0, 30, 1), ("GCSlice", 40, 70, 1), ("GCMinor", 41, 45, 1)]
    [cost] = report(cli, thread(samples=samples, markers=[*markers, ("GCMajor", 0, 70, 1)]))[
        "costs"
    ]
    assert (cost["total_ms"], cost["causes"][0]["function"], cost["causes"][0]["ms"]) == (
        60,
        "churn",
        30,
    )


def request(number, start, end, **last_half):
    name, about = f"Load {number}: https://a.test/{number}", {"type": "Network", "id": number}
    about["URI"] = name.partition(" ")[2].partition(" ")[2]
    halves = [(name, start, start + 0.01, 1, about | {"status": "STATUS_START"})]
    if end:
        done = {"status": "STATUS_STOP", "endTime": end, **last_half}
        halves.append((name, start + 0.01, end, 1, about | done))
    return halves


def with_requests(*markers):
    main = thread(samples=steady(("Sleep", 1000, 0)), markers=markers)
    for row in main["markers"]["data"]:
        row[4] = CATEGORIES.index("Network")
    return process(main, profilingStartTime=0)


def test_a_slow_server_is_told_from_a_busy_main_thread_and_from_no_answer(cli):
    document = with_requests(
        *request(1, 100, 500, requestStart=110, responseStart=490, responseEnd=495),
        *request(2, 100, 400, requestStart=101, responseStart=103, responseEnd=104),
        *(half for n in range(3, 9) for half in request(n, 50, None)),
    )
    *still_open, slow, late = cli("report", document, "--json")["requests"]
    assert {(each["finished"], each["duration_ms"]) for each in still_open} == {(False, 950)}
    assert slow["phases_ms"] == {"queued": 10, "ttfb": 380, "download": 5, "main_thread": 5}
    assert (late["duration_ms"], late["phases_ms"]["main_thread"]) == (300, 296)
    screen = " ".join(cli("report", document).split())
    assert screen.count("not finished") == 1
    assert "a.test/1 server 380 ms" in screen
    assert "a.test/2 main thread 296 ms" in screen


def test_a_request_that_failed_says_why_and_where_it_was_stuck(cli):
    failed = request(1, 100, 900, connectStart=101, requestStatus="NS_ERROR_NET_TIMEOUT")
    [found] = cli("report", with_requests(*failed), "--json")["requests"]
    assert (found["outcome"], found["phases_ms"]) == ("failed", {"queued": 1, "tcp": 799})
    assert "NET_TIMEOUT, TCP 799 ms" in cli("report", with_requests(*failed))
    during = cli("report", with_requests(*failed), "--json", "--during", found["url"])
    assert during["threads"][0]["span_ms"] == 800


def memory(*rows):
    samples = {"schema": {"time": 0, "count": 1}, "data": [*map(list, rows)]}
    return {"counters": [{"name": "malloc", "category": "Memory", "samples": samples}]}


@pytest.mark.parametrize(
    ("part", "expected"),
    [([], (3000, 5100, 30)), (["--between", "40ms", "60ms"], (-2000, 5100, 40))],
)
def test_memory_has_its_growth_and_its_peak(cli, part, expected):
    changes = memory((0, 100), (30, 5000), (50, -2000))
    found = report(cli, thread(samples=steady(("a", 100))), arguments=part, other=changes)
    [course] = found["counters"]
    assert (course["growth"], course["peak"], course["peak_ms"]) == expected
    assert course["course"][-1] == 3100


def test_the_time_inside_markers_is_not_given_the_whole_recordings_memory(cli):
    main = thread(samples=steady(("a", 100)), markers=[("M", 0, 10, 1)])
    assert (
        report(cli, main, arguments=["--during", "M"], other=memory((0, 1), (50, 9)))["counters"]
        == []
    )


def test_a_part_with_nothing_to_say_is_left_out(cli):
    samples = steady(("a", 20), ("Sleep", 20, 0))
    screen = cli("report", process(thread(samples=samples, markers=[("GCMinor", 1, 3, 1)])))
    assert screen.split("\n\n")[1].startswith("Thread")
    assert "More:" not in screen


def test_each_command_that_the_report_names_runs(cli):
    document = chain()
    document["threads"][0] = thread(samples=steady(("a", 220)), markers=reflows())
    document["processes"].append(with_requests(*request(1, 5, None)) | memory((0, 1), (9, 9)))
    lines = cli("report", document).splitlines()
    hints = [shlex.split(line.partition("profctl ")[2]) for line in lines if "profctl " in line]
    hints = [words for words in hints if words[1] in ("profile.json", "FILE")]
    assert len(hints) == 4
    for command, _, *flags in hints:
        assert "ms" in cli(command, document, *flags)
