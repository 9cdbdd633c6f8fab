"""What must not mislead `compare`: strays, drift, unclear waits, and names that change."""

import gc
import json
import re
from pathlib import Path

import numpy as np
import pytest

from profctl.analysis.comparison import drift, permutation, rows
from profctl.analysis.comparison.keys import FigureKey
from profctl.analysis.comparison.run import TOTAL
from profctl.analysis.comparison.strays import stray_runs
from profctl.analysis.comparison.verdicts import CHANGED, Threshold
from support.profiles import process, script, steady, thread
from support.runs import WOBBLE, folder, runs

LATER = {"startTime": 2e12}
UNCLEAR_WAIT = "main (in app);__recvmsg (in libc.so.6)"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow beside all that the tests hold
    monkeypatch.setattr(permutation, "_MOST_PERMUTATIONS", 500)


@pytest.fixture
def compare(cli):
    return lambda *flags, expect=0: cli("compare", "a", "b", "--json", *flags, expect=expect).json


def side(name, parts_of_runs):
    threads = (thread("Worker", steady(*parts), tid=2) for parts in parts_of_runs)
    return folder(name, (process(each, profilingStartTime=0) for each in threads))


def page_data():
    return json.loads(re.search(r'id="data">(.*?)</script>', Path("page.html").read_text())[1])


def verdicts(result):
    return {row["name"]: row["verdict"] for row in result["functions"]}


def test_a_stray_run_is_named_and_hides_no_slowdown(compare):
    runs("a", {"work": 200})
    side("b", [[("work", 260 + ms), ("hiccup", 800 * (ms == 0))] for ms in WOBBLE])
    result = compare("--html", "page.html", expect=1)
    assert (result["total"]["after_ms"], result["after"]["strays"]) == (260, ["b/run-1.json"])
    assert result["after"]["runs_ms"] == [1060, 261, 259, 262, 258]
    assert "b/run-1.json is a stray run: it took 1,060 ms" in result["warnings"][0]
    assert page_data()["tree"]["after"][0] == 260


def test_the_page_keeps_a_verdict_on_self_time_apart_from_total_times(compare):
    runs("a", {"draw": 200, "draw;copy": 100}), runs("b", {"draw": 100, "draw;copy": 500})
    compare("--html", "page.html", expect=1)
    tree = page_data()["tree"]
    name, *_, self_verdict, total_verdict = tree["functions"][tree["function"][1]]
    assert (name, self_verdict, total_verdict) == ("draw", "faster", None)
    times = [tree[key][1] for key in ("self_before", "self_after", "before", "after")]
    assert times == [200, 100, 300, 600]


def test_leaving_out_a_slow_run_never_rules_out_a_slowdown(cli):
    runs("steady", {"work": 200})
    side("fitful", [[("work", 200 + ms + 800 * (ms == 0))] for ms in WOBBLE])
    assert cli("compare", "steady", "fitful", "--json").json["verdict"] == "inconclusive"
    assert cli("compare", "fitful", "steady", "--json").json["verdict"] == "same"


def test_a_stray_among_four_runs_is_named_and_still_counts(compare):
    runs("a", {"work": 200}, 4)
    side("b", [[("work", ms)] for ms in (200, 201, 199, 1000)])
    result = compare()
    assert (result["total"]["after_ms"], result["after"]["strays"]) == (400, [])
    assert "b/run-4.json is a stray run" in result["warnings"][0]


@pytest.mark.parametrize("count", [5, 10])
def test_plain_noise_has_hardly_any_strays(count):
    draws = np.random.default_rng(0).normal(1000, 100, (500, 2, count))
    assert sum(any(stray_runs(*sides, 1)) for sides in draws) <= 15


def test_a_program_with_two_speeds_has_no_strays():
    totals = np.array([100, 101, 99, 100, 102, 98, 300, 301, 299, 300.0])
    assert stray_runs(totals, totals, 1) == ([], [])


def test_sides_that_were_recorded_apart_allow_for_drift(cli):
    runs("a", {"work": 500})
    runs("in-turns", {"work": 540})
    runs("later", {"work": 540}, **LATER)
    runs("much-slower", {"work": 635}, **LATER)
    assert not cli("compare", "a", "in-turns", "--json", expect=1).json["apart"]
    result = cli("compare", "a", "later", "--json").json
    assert (result["verdict"], result["apart"]) == ("inconclusive", True)
    assert cli("compare", "a", "much-slower", "--json", expect=1).json["verdict"] == "slower"


def test_one_run_out_of_order_is_not_taking_turns():
    assert drift.are_apart([0, 1, 2, 3, 9], [4, 5, 6, 7, 8])
    assert not drift.are_apart([0, 2, 4, 6], [1, 3, 5, 7])
    assert not drift.are_apart([0] * 4, [0] * 4)


def flagged_on_a_wandering_machine(seed, apart, factor=1.0):
    """Ten runs and then ten, of five functions. The machine's speed takes a step of 2% a run."""
    chance = np.random.default_rng(seed)
    machine = np.exp(np.cumsum(chance.normal(0, 0.02, 20)))
    times = chance.normal(100, 2, (20, 5)) * machine[:, None]
    times[10:, 0] *= factor
    figures = [TOTAL, *(("functions", FigureKey(name, "js")) for name in "abcde")]
    before, after = np.split(np.column_stack((times.sum(axis=1), times)), 2)
    found = rows.judged(figures, before, after, {}, Threshold(0.05), False, 1, apart)
    return {row.name for some in found.values() for row in some if row.verdict in CHANGED}


def test_a_wandering_machine_seldom_raises_an_alarm_and_hides_no_slower_function():
    seeds = range(60)
    assert sum(bool(flagged_on_a_wandering_machine(seed, False)) for seed in seeds) >= 12
    assert sum(bool(flagged_on_a_wandering_machine(seed, True)) for seed in seeds) <= 3
    assert sum("a" in flagged_on_a_wandering_machine(seed, True, 1.2) for seed in seeds) >= 50


def waiting_side(name, work_ms, wait_ms):
    side(name, [[("work", work_ms + ms), (UNCLEAR_WAIT, wait_ms, 0)] for ms in WOBBLE])


@pytest.mark.parametrize("work_ms", [200, 150])
def test_longer_waits_that_may_be_blocked_do_not_pass(compare, work_ms):
    waiting_side("a", 200, 100), waiting_side("b", work_ms, 400)
    result = compare("--wall", expect=2)
    assert (result["verdict"], result["waits_grew"]) == ("inconclusive", True)
    assert result["threads"][0]["verdict"] == "inconclusive"
    assert verdicts(result)["work"] == ("same" if work_ms == 200 else "faster")
    assert result["delays"][0]["change_ms"] == 300
    assert compare()["verdict"] == ("same" if work_ms == 200 else "faster")


@pytest.mark.parametrize(("work_ms", "verdict"), [(200, "same"), (150, "faster"), (250, "slower")])
def test_waits_that_stay_the_same_leave_the_verdict(compare, work_ms, verdict):
    waiting_side("a", 200, 900), waiting_side("b", work_ms, 900)
    assert compare("--wall", expect=int(verdict == "slower"))["verdict"] == verdict


def bundled(name, column):
    return (f"{name} (https://a.test/main.js:1:{column})",)


def test_minified_names_count_as_one_and_keep_no_budget(cli, compare):
    runs("a", {bundled("YA", 900): 100, bundled("sO", 5000): 50, bundled("render", 99): 50})
    runs("b", {bundled("e", 900): 200, bundled("YA", 7000): 50, bundled("render", 99): 50})
    result = compare(expect=1)
    assert verdicts(result) == {"(minified code)": "slower", "render": "same"}
    assert "main.js count as one" in result["notes"][0]
    budgets = ["--budget", "function:YA<=60ms", "--budget", "function:render<=60ms"]
    checks = cli("report", "b/run-1.json", "--json", *budgets, expect=1).json["budgets"]
    assert [each["status"] for each in checks] == ["unsure", "kept"]


def mapped_side(name, functions):
    """Each function has its name in the bundle, its name and line in the source, and its time."""
    generated = {
        "functions": [[short, "https://a.test/main.js:1:900"] for short, *_ in functions],
        "frames": [[index, index, 1, 900] for index in range(len(functions))],
    }

    def document(wobble):
        parts = (
            ((f"{written} (https://a.test/src/prices.js:{line}:1)",), ms + wobble)
            for _, written, line, ms in functions
        )
        return process(thread(samples=steady(*parts), profctlGenerated=generated))

    folder(name, map(document, WOBBLE))


def test_mapped_functions_match_by_their_source_whatever_the_minifier_did(compare):
    mapped_side("a", [("YA", "discountFor", 3, 100), ("sO", "tax", 20, 100)])
    mapped_side("b", [("sO", "discountFor", 5, 200), ("YA", "tax", 22, 100)])
    assert list(verdicts(compare(expect=1)).items()) == [("discountFor", "slower"), ("tax", "same")]


def test_a_map_on_one_side_gives_its_functions_no_verdict(compare):
    mapped_side("a", [("YA", "discountFor", 3, 100)])
    runs("b", {bundled("YA", 900): 100})
    result = compare()
    assert verdicts(result) == dict.fromkeys(("discountFor", "(minified code)"), "inconclusive")
    assert "Only some runs have the source map of main.js" in result["warnings"][0]


def test_single_runs_take_no_image_or_rare_script_for_renamed(compare):
    for name, image, rare in (("a", "menu.svg", "ads.js"), ("b", "robot.png", "chat.js")):
        labels = {(f"Image {verb} https://a.test/{image}",): 30 for verb in ("Load", "Paint")}
        runs(name, {"work": 100, (script("init", f"https://a.test/{rare}"),): 1} | labels, 1)
    assert compare()["notes"] == []


def test_notes_that_differ_only_in_a_thread_are_given_once(compare):
    def document(tid):
        owner = thread("Owner", steady(("wait", 10)), [("job", 1, 9, 1)], tid=tid)
        return process(thread(samples=steady(("work", 10))), owner)

    folder("a", map(document, (11, 12))), folder("b", map(document, (13, 14)))
    [note] = compare("--threads", "GeckoMain", "--during", "job")["notes"]
    assert "Owner (tid 11)" in note
