"""Glean's ledger, on a dispatcher whose every task has a known cost."""

import json
import re

import pytest

from profctl.analysis.report import build
from profctl.profile.causes import WaitKind
from profctl.profile.kernel_record import Write
from profctl.profile.model import FROM_MARKERS
from profctl.render.page import summary
from profctl.render.terminal import report as screen
from profctl.render.terminal.layout import Layout
from profctl.render.terminal.parts import Invocation
from support.tracks import Track, blocked, idle, view_of, work

STORE = 70_000
END = 5000
DISPATCHER = 2


def call(time, name, method="Counter::add"):
    return method, time, time, "Telemetry", {"id": name}


def tracks(*batches, main=None, engine="perf"):
    """Each batch has its start, its calls' names, its CPU time, and its writes' sizes."""
    rows, markers, writes = [], [], []
    for start, names, cpu, sizes in batches:
        rows += [idle(start), work(start + cpu)]
        for name in names:
            markers.append(call(start, name, "Ping::submit" if name == "daily" else "String::set"))
        if sizes:
            writes.append(Write(start + cpu + 0.1, sum(sizes), len(sizes)))
    writes = None if engine == FROM_MARKERS else writes
    return (
        Track("GeckoMain", 1, main or [idle(END)], listed_markers=markers),
        Track("glean.dispatcher", DISPATCHER, [*rows, idle(END)], writes=writes, engine=engine),
    )


def ledger(*threads, **choice):
    """Checks that it neither loses nor invents anything."""
    found = build(view_of(*threads, **choice), None).glean
    rows = [*found.metrics, *found.pings, *found.unattributed]
    [whole] = [each for each in found.threads if each.name == "glean.dispatcher"]
    assert sum(row.cpu_ms for row in rows) == pytest.approx(whole.cpu_ms, abs=0.01)
    assert sum(row.disk_ms for row in rows) == pytest.approx(whole.disk_ms, abs=0.01)
    if not choice:
        written = sum(row.bytes_written or 0 for row in rows)
        assert written == pytest.approx(whole.bytes_written or 0, abs=len(rows))
    return found


def costs(found):
    named = {each.name: each for each in [*found.metrics, *found.pings]}
    named |= {f"({each.reason})": each for each in found.unattributed}
    return {name: (row.cpu_ms, row.bytes_written) for name, row in named.items() if row.cpu_ms}


def text(*threads):
    report = build(view_of(*threads), 5)
    return "\n".join(screen.lines(report, Layout(80, True), 5, Invocation("f", {}), True))


def test_a_metric_with_more_calls_than_there_were_writes_did_not_make_them():
    found = ledger(*tracks((100, ["cheap"] * 400 + ["costly"] * 40, 80, [STORE] * 160)))
    assert costs(found) == {"costly": (80, 160 * STORE)}
    assert [(each.name, each.calls) for each in found.metrics] == [("costly", 40), ("cheap", 400)]


def test_a_metric_that_once_wrote_nothing_is_charged_only_its_usual_cost():
    found = ledger(
        *tracks((100, ["cheap"], 0.5, []), (200, ["cheap", "costly"] * 2, 9, [STORE] * 8))
    )
    assert costs(found) == {"costly": (8, 8 * STORE), "cheap": (0.5, 0), "(cheap)": (1, 0)}


def test_what_two_metrics_share_is_not_spread():
    found = ledger(*tracks((100, ["a", "b", "b"], 9, [STORE] * 4)))
    assert costs(found) == {"(mixed)": (9, 4 * STORE)}
    assert found.unattributed[0].candidates == ["b", "a"]


def test_the_report_names_every_suspect_and_not_just_the_most_called():
    shown = text(*tracks((100, ["cheap", "cheap", "costly"] * 40, 80, [STORE] * 160)))
    assert "(2 suspects, not seen apart)" in shown
    assert "\nSuspects: cheap, costly\n" in shown


def test_too_many_suspects_to_name_are_all_left_out():
    shown = text(*tracks((100, [f"metric{n}" for n in range(13)], 80, [STORE] * 4)))
    assert "(13 suspects, not seen apart)" in shown
    assert "With `--limit 0`, `profctl report` names the suspects" in shown


def test_a_cost_that_was_seen_alone_is_taken_out_of_a_shared_one():
    alone, shared = (100, ["event"], 1, [300]), (200, ["event", "daily"], 9, [300, STORE])
    found = ledger(*tracks(alone, shared))
    assert costs(found) == {"event": (2, 600), "daily": (8, STORE)}
    assert [each.name for each in found.pings] == ["daily"]


def test_a_bystander_is_not_charged_for_the_variation_in_a_known_cost():
    alone, shared = (100, ["costly"], 2, [STORE]), (200, ["by", "costly"], 3, [STORE + 50])
    assert costs(ledger(*tracks(alone, shared))) == {"costly": (4, 2 * STORE), "(mixed)": (1, 50)}


def test_a_few_unknown_calls_do_not_hide_a_thousand_rewrites():
    found = ledger(*tracks((100, ["x", "y", *["costly"] * 250], 501, [STORE] * 1002)))
    assert costs(found) == {"costly": (500, 1000 * STORE), "(mixed)": (1, 2 * STORE)}


def test_work_that_no_call_explains_is_not_charged_to_an_earlier_call():
    found = ledger(*tracks((100, ["cheap"], 0.5, []), (104, [], 30, [STORE])))
    assert costs(found) == {"cheap": (0.5, 0), "(unmarked)": (30, STORE)}


def test_one_call_that_came_during_unmarked_work_is_not_blamed_for_it():
    main, dispatcher = tracks((100, [], 30, [STORE]))
    main.listed_markers = [call(110, "late")]
    assert costs(ledger(main, dispatcher)) == {"(unmarked)": (10, 0), "(mixed)": (20, STORE)}


def test_a_wait_for_the_disk_does_not_end_a_batch():
    main, dispatcher = tracks((100, ["costly"], 300, [STORE]))
    disk = blocked(390, kind=WaitKind.FILE, name="data.safe.bin")
    dispatcher.rows = [idle(100), work(110), disk, work(400), idle(END)]
    found = ledger(main, dispatcher)
    assert (found.metrics[0].cpu_ms, found.metrics[0].disk_ms) == (20, 280)
    assert (found.queue.tasks, found.queue.longest_ms) == (1, 300)


def test_between_counts_only_its_own_time():
    threads = tracks((100, ["costly"], 10, [STORE]), (1000, ["costly"], 10, [STORE]))
    found = ledger(*threads, between=("0.5s", "2s"))
    assert costs(found) == {"costly": (10, STORE)}
    assert found.calls == 1


@pytest.mark.parametrize(
    ("between", "expected"), [(("0.1s", "0.11s"), (10, 0)), (("0.2s", "0.3s"), (0, 100))]
)
def test_between_cuts_a_batchs_cpu_time_and_its_time_on_the_disk_each_by_itself(between, expected):
    main, dispatcher = tracks((100, ["costly"], 300, [STORE]))
    disk = blocked(390, kind=WaitKind.FILE, name="data.safe.bin")
    dispatcher.rows = [idle(100), work(110), disk, work(400), idle(END)]
    [costly] = ledger(main, dispatcher, between=between).metrics
    assert (costly.cpu_ms, costly.disk_ms) == expected


def test_tracks_from_markers_give_the_calls_the_total_and_who_waited():
    main = [work(101), blocked(180, function="GleanString.testGetValue"), idle(END)]
    threads = tracks((100, ["costly\x1ea label"], 80, [STORE]), main=main, engine=FROM_MARKERS)
    found = ledger(*threads)
    assert [(each.duration_ms, each.evidence) for each in found.held_up] == [(79, "stack")]
    assert costs(found) == {"(coarse)": (80, None)}
    assert [(each.name, each.calls) for each in found.metrics] == [("costly", 1)]
    assert found.queue is None


def test_phases_and_threads_of_one_name():
    main, dispatcher = tracks((1010, [], 80, [STORE] * 9), (2000, ["cheap"], 1, []))
    main.listed_markers += [call(500, "early"), call(600, "other")]
    init = Track("glean.init", 3, [work(1005), blocked(1100)], 1000, engine="perf")
    uploads = [Track("glean.upload", 10 + n, [work(1202)], 1200, engine="perf") for n in range(9)]
    crash_reporter = Track("glean.dispatcher", 51, [work(END)], engine="perf", pid=50)
    found = ledger(main, dispatcher, init, *uploads, crash_reporter)
    assert [(p.name, p.start_ms, p.duration_ms, p.calls, p.cpu_ms) for p in found.phases] == [
        ("waiting_for_init", 0, 1000, 2, 0),
        ("init", 1000, 100, 0, 85),
        ("steady", 1100, 3900, 1, 19),
    ]
    assert costs(found) == {"(init)": (80, 9 * STORE), "cheap": (1, 0)}
    rows = [(each.name, each.count, each.cpu_ms) for each in found.threads]
    assert rows == [("glean.dispatcher", 1, 81), ("glean.upload", 9, 18), ("glean.init", 1, 5)]
    [row] = [line for line in text(main, dispatcher, *uploads).splitlines() if "upload*" in line]
    assert row.split()[:2] == ["9", "glean.upload*"]
    assert " 18 ms " in row


def test_a_dispatcher_that_ignores_calls_has_not_started():
    main, dispatcher = tracks()
    assert ledger(main, dispatcher).started is None
    main.listed_markers = [call(1000, "cheap")]
    assert ledger(main, dispatcher).started is False
    assert "Glean has not started yet" in text(main, dispatcher)
    dispatcher.rows = [blocked(END, kind=WaitKind.FILE)]
    assert ledger(main, dispatcher).started is None


@pytest.mark.parametrize(
    ("wait", "evidence"),
    [
        (blocked(400, DISPATCHER), "waker"),
        (blocked(400), "timing"),
        (blocked(250, function="GleanString.testGetValue"), "stack"),
        (blocked(250), None),  # Glean went on working
        (blocked(900), None),  # Glean had long been done
        (blocked(400, 77), None),
        (blocked(400, kind=WaitKind.FILE), None),
        (idle(400, DISPATCHER), None),
    ],
)
def test_who_waited_for_glean(wait, evidence):
    main = [work(101), wait, work(1000), idle(END)]
    threads = tracks((100, ["costly"], 300, [STORE]), main=main)
    found = [(each.thread, each.duration_ms, each.evidence) for each in ledger(*threads).held_up]
    assert found == ([("GeckoMain", wait[0] - 101, evidence)] if evidence else [])
    assert ("for glean.dispatcher" in text(*threads)) == bool(evidence)


def test_there_is_no_ledger_without_gleans_threads():
    assert build(view_of(*tracks(), threads="GeckoMain"), None).glean is None


def rows_of_page(*threads):
    page = summary.page(view_of(*threads), "a page")
    data = json.loads(re.search(rb'id="data">(.*?)</script>', page)[1])
    return {part["title"]: part["rows"] for part in data["findings"]["parts"]}


@pytest.mark.parametrize("count", [2, 13])
def test_the_page_names_every_suspect_however_many_there_are(count):
    names = [f"metric{n:02}" for n in range(count)]
    rows = rows_of_page(*tracks((100, names[::-1], 80, [STORE] * 4)))["Glean"]
    texts = [row["text"] for row in rows]
    assert texts[0] == f"({count} suspects, not seen apart)"
    assert f"Suspects: {', '.join(names)}" in texts


def test_the_page_has_the_ledger_and_the_critical_path():
    main = [work(101), blocked(400, DISPATCHER, "ask"), idle(END)]
    rows = rows_of_page(*tracks((100, ["costly"], 300, [STORE]), main=main))
    assert ("300 ms", "costly") in [(row["figure"], row["text"]) for row in rows["Glean"]]
    assert "(unnamed work) for ask" in [row["text"] for row in rows["Critical path"]]
