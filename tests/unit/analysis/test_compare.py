import gc
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from profctl.analysis.comparison import keys, merged_tree
from profctl.analysis.comparison.renames import ScriptNames
from profctl.cli.app import run
from profctl.profile.stacks import Function
from support.profiles import loaded, process, script, steady, thread, written
from support.runs import WOBBLE, folder, runs


@pytest.fixture
def compare(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow beside all that the tests hold

    def call(*arguments, expect=0):
        code = run(["compare", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert (code, "has a bug" in err) == (expect, False), out + err
        return json.loads(out) if "--json" in arguments else SimpleNamespace(out=out, err=err)

    return call


def summary(rows):
    return {row["name"]: (row["verdict"], row["change_ms"]) for row in rows}


def test_the_slower_function_comes_first_and_self_times_add_up(compare):
    before = runs("a", {"main;steady": 200, "main;index": 100, "main;gone": 10})
    after = runs("b", {"main;steady": 200, "main;index": 150, "main;new": 20})
    result = compare(before, after, "--json", expect=1)
    assert list(summary(result["functions"]).items()) == [
        ("index", ("slower", 50)),
        ("new", ("slower", 20)),
        ("gone", ("faster", -10)),
        ("steady", ("same", 0)),
    ]
    total = result["total"]
    assert (result["verdict"], total["before_ms"], total["after_ms"]) == ("slower", 310, 370)
    assert total["low_ms"] < 60 < total["high_ms"] < 65
    assert result["callers"] == []
    assert compare(after, before, "--json")["verdict"] == "faster"
    assert compare(before, after, "--json", "--threshold", "70ms")["verdict"] == "same"
    text = compare(before, after, "--limit", 1, expect=1).out
    assert text.startswith("Slower: CPU time went from 310 ms to 370 ms (+19.4%).")
    assert ["210", "220", "+10", "3", "more,", "2", "changed"] in map(str.split, text.splitlines())
    assert max(map(len, text.splitlines())) <= 80


def page_runs(name, native_ms, builtin_ms, **meta):
    rebuild = script("rebuild", "https://a.test/rank.js")
    main = script("main", "https://a.test/app.js")

    def document(wobble):
        samples = steady(
            ([main, rebuild], 10),
            ([main, rebuild, "pow (in libm.so.6)"], native_ms + wobble),
            ([main, rebuild, script("sort", "self-hosted")], builtin_ms),
            ([main], 50),
            (["Paint"], 40),
        )
        return process(thread(samples=samples, processType="tab"), profilingStartTime=0, **meta)

    return folder(name, map(document, WOBBLE))


def test_a_pages_function_has_the_time_of_the_built_ins_that_it_calls(compare):
    result = compare(page_runs("a", 100, 20), page_runs("b", 160, 40), "--json", expect=1)
    assert [(row["name"], row["before_ms"], row["after_ms"]) for row in result["functions"]] == [
        ("rebuild", 130, 210),
        ("Paint", 40, 40),
        ("main", 50, 50),
    ]
    assert (result["functions"][0]["verdict"], result["callers"]) == ("slower", [])


def test_firefoxs_functions_keep_their_time_if_firefox_is_what_changed(compare):
    before, after = page_runs("a", 100, 20, appBuildID="1"), page_runs("b", 160, 20, appBuildID="2")
    result = compare(before, after, "--json", expect=1)
    assert summary(result["functions"][:1]) == {"pow": ("slower", 60)}
    assert summary(result["functions"])["rebuild"] == ("inconclusive", 0)  # only 10 samples
    assert len(result["before"]["runs"]) == len(result["after"]["runs"]) == len(WOBBLE)
    assert "different builds of Firefox" in result["notes"][0]


def test_single_profiles_show_their_differences_and_give_no_verdict(compare):
    runs("a", {"work": 100}, 1), runs("b", {"work": 900}, 1)
    result = compare("a/run-1.json", "b/run-1.json", "--json")
    assert summary(result["functions"]) == {"work": ("inconclusive", 800)}
    assert (result["verdict"], result["total"]["low_ms"]) == ("inconclusive", None)
    assert "too few runs" in result["warnings"][0]


def test_runs_in_which_nothing_ran_get_a_warning(compare):
    empty = [process(thread()) for _ in range(4)]
    result = compare(folder("a", empty), folder("b", empty), "--json", "--html", "page.html")
    assert result["functions"] == []
    assert "(and 7 other runs): None of the chosen threads ran" in result["warnings"][0]


def test_a_change_spread_thinly_is_found_at_its_nearest_caller(compare):
    def side(name, count):
        chance = np.random.default_rng(count)
        documents = []
        for _ in range(5):
            leaves = [(f"main;app;layout;f{each}", 1) for each in chance.integers(0, 300, count)]
            documents.append(process(thread(samples=steady(("main;app;paint", 100), *leaves))))
        return folder(name, documents)

    result = compare(side("a", 100), side("b", 130), "--json", expect=1)
    assert summary(result["callers"]) == {"layout": ("slower", 30)}
    assert not [row for row in result["functions"] if row["verdict"] in ("slower", "faster")]


def test_waiting_counts_as_wall_time_and_markers_and_stalls_are_compared(compare):
    def side(name, wait):
        def document(wobble):
            lock = ("main;save;__lll_lock_wait (in libc.so.6)", wait, 0)
            samples = steady(("main;work", 100 + wobble), lock, ("Sleep", 300 - wait, 0))
            measure, end = {"type": "UserTiming", "name": "save all"}, 100 + wobble + wait
            markers = [("UserTiming", 10, 100 + wait, 1, measure), ("LongTask", 0, end, 1)]
            markers += [("UserTiming", 20, 30, 1, measure)]  # inside the other
            return process(thread(samples=samples, markers=markers), profilingStartTime=0)

        return folder(name, map(document, WOBBLE))

    result = compare(side("a", 20), side("b", 120), "--json")
    assert result["verdict"] == "same"
    assert result["markers"][1]["before_ms"] == 110
    assert summary(result["markers"]) == dict.fromkeys(("LongTask", "save all"), ("slower", 100))
    assert summary(result["delays"]) == {
        **dict.fromkeys(("Blocked time", "Stalls", "Longest stall"), ("slower", 100)),
        "Elapsed time": ("same", 0),
    }
    result = compare("a", "b", "--wall", "--json", expect=1)
    assert summary(result["functions"][:1]) == {"__lll_lock_wait": ("slower", 100)}
    result = compare("a", "b", "--wall", "--during", "save all", "--json", expect=1)
    # A run whose work ends early is idle for the rest of the measure.
    inside = 110 + sum(min(0, wobble) for wobble in WOBBLE) / 5
    assert (result["total"]["before_ms"], result["total"]["change_ms"]) == (inside, 100)
    assert compare("a", "b", "--wall", "--between", "0", "90ms", "--json")["verdict"] == "same"


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("js", "http://localhost:8001/a/app.js?v=1:10:2", "https://b.test/b/app.js#x:99:1"),
        ("js", "https://a.test/main.3f2a9c1b.js:1:5", "https://a.test/main.00ffabcdef12.js:1:9"),
        ("js", "https://a.test/index-BxK3_a9f.js:1:5", "https://a.test/index-Dq-zTTwe.js:1:9"),
        ("js", "http://localhost:8001/:3:1", "http://localhost:9002/?slow:3:1"),
        ("js", "blob:null/1a:1:1", "blob:null/2b:1:1"),
        ("label", "Layout http://a.test:1/page.html?a", "Layout file:///b/page.html"),
        ("label", "connect a.test:8001", "connect a.test:9002"),
        ("label", "fetch request_id=17 port:8001", "fetch request_id=18 port:9002"),
        ("label", "timer 0x7f00aa id=17", "timer 0x55bb10 id=4"),
        ("native", "a::run::h0123456789abcdef", "a::run::hfedcba9876543210"),
        ("native", "parse.constprop.0.isra.1", "parse.llvm.1234"),
        ("native", "F()::$_3::operator()()", "F()::$_14::operator()()"),
        ("native", "T<(lambda at /a/X.cpp:120:7)>::Run", "T<(lambda at ./b/X.cpp:131:9)>::Run"),
        ("native", "py::work:/old/app.py", "py::work:/the new/app.py"),
        ("address", "libxul.so+0x10", "libxul.so+0x20"),
    ],
)
def test_a_function_keeps_its_key_in_another_build(kind, one, other):
    def key(text):
        function = Function("f", kind, text) if kind == "js" else Function(text, kind)
        return ScriptNames().shortened(keys.of_function(function))

    assert key(one) == key(other)


@pytest.mark.parametrize("name", ["a::operator/(a const&)", "py::<module>:app.py", "net/http.Get"])
def test_a_slash_is_not_always_a_folder(name):
    assert keys.of_function(Function(name, "native")).name == name


@pytest.mark.parametrize(
    "name", ["app-settings.js", "ext-webRequest.js", "jquery.validate.js", "d3-force-3d.js"]
)
def test_a_word_is_not_taken_for_a_hash(name):
    assert keys.of_function(Function("f", "js", f"{name}:1:1")).origin == name


@pytest.mark.parametrize(
    "name", ["load 1000 rows", "load 10000000 rows", "grid 100", "decode:1080", "fetch data: users"]
)
def test_a_count_or_a_word_is_not_taken_for_an_id_or_a_url(name):
    assert keys.of_function(Function(name)).name == name


def test_scripts_of_one_name_keep_the_folders_that_tell_them_apart(compare):
    def side(name, table, chart):
        files = {"table/index.js": table, "chart/index.js": chart, "lib/util.js": 50}
        runs(name, {(script("draw", f"http://a.test/{name}/{f}"),): ms for f, ms in files.items()})

    side("a", 200, 200), side("b", 300, 100)
    rows = compare("a", "b", "--json")["functions"]
    assert {row["origin"]: row["verdict"] for row in rows} == {
        "table/index.js": "slower",
        "chart/index.js": "faster",
        "util.js": "same",
    }


@pytest.mark.parametrize("other", ["{build}/lib", "http://a.test/vendor", "resource://gre"])
def test_a_builds_own_folder_never_tells_namesakes_apart(compare, other):
    def run(build, ms):
        own, namesake = (f"{each.format(build=build)}/index.js" for each in (build, other))
        parts = (((script("<anonymous>", url),), n) for url, n in ((own, ms), (namesake, 50)))
        return process(thread(samples=steady(*parts)), profilingStartTime=0)

    for side, ms in (("a", 200), ("b", 300)):
        folder(side, [run(f"http://a.test/{side}{n}", ms + n) for n in WOBBLE])
    rows = compare("a", "b", "--json", expect=1)["functions"]
    assert [(row["verdict"], row["change_ms"]) for row in rows] == [("slower", 100), ("same", 0)]


def test_a_paused_run_rules_nothing_out(compare):
    pause = {"startTime": 100, "endTime": 300, "reason": "profiler-paused"}
    samples = steady(("work", 100)) + steady(("work", 100), start=300)
    runs("a", {"work": 200})
    paused = [process(thread(samples=samples), profilingStartTime=0) for _ in WOBBLE]
    folder("b", [each | {"pausedRanges": [pause]} for each in paused])
    result = compare("a", "b", "--json", expect=2)
    assert (result["verdict"], len(result["after"]["partial"])) == ("inconclusive", 5)


def test_a_request_that_is_gone_is_not_taken_for_a_new_one(compare):
    for name, file in (("a", "logo.png"), ("b", "ads.json")):
        runs(name, {"work": 200}, markers=[(f"Load 1: https://a.test/{file}", 0, 100, 1)])
    rows = compare("a", "b", "--json")["markers"]
    assert {row["origin"]: row["change_ms"] for row in rows} == {"logo.png": -100, "ads.json": 100}


def test_runs_that_lack_time_rule_nothing_out(compare):
    lost = {"profctl": {"samplerWrapped": True}}
    runs("whole", {"work": 100}), runs("cut", {"work": 100}, **lost)
    runs("long", {"work": 200}, **lost)
    result = compare("whole", "cut", "--json", expect=2)
    assert (result["verdict"], len(result["after"]["partial"])) == ("inconclusive", 5)
    assert "Time may be missing from 5 runs" in compare("whole", "cut", expect=2).out
    assert compare("cut", "long", "--json", expect=2)["verdict"] == "inconclusive"
    assert compare("whole", "long", "--json", expect=1)["verdict"] == "slower"
    assert compare("long", "whole", "--json")["verdict"] == "faster"


@pytest.mark.parametrize("command", ["a && b", "a >out", "A=1 a", "a | b", "a $HOME"])
def test_a_command_that_needs_a_shell_is_refused(compare, command):
    assert "inside sh -c" in compare("--runs", 1, "a 'b;c' http://d/?e&f", command, expect=2).err
    assert not list(Path().glob("compare-*"))


def test_threads_match_by_role_and_a_renamed_script_by_its_functions(compare):
    def side(name, ms, first_id):
        def document(number):
            pid, work = first_id + 10 * number, [script("draw", f"https://a.test/{name}.js")]
            pool = [(f"Pool #{number + n}", steady(("decode", 40)), (), pid + n) for n in (1, 2)]
            main = thread(samples=steady((work, ms + WOBBLE[number])), tid=pid, pid=pid)
            main["eTLD+1"] = f"https://{name}.test"
            return process(main, *(thread(*each, pid=pid) for each in pool), profilingStartTime=0)

        return folder(name, map(document, range(5)))

    result = compare(side("old", 100, 100), side("new", 150, 200), "--json", expect=1)
    assert summary(result["threads"]) == {"GeckoMain": ("slower", 50), "Pool": ("same", 0)}
    assert [(row["origin"], row["before_ms"]) for row in result["functions"]] == [
        ("new.js", 100),
        ("", 80),
    ]
    assert "the script 'old.js' is now 'new.js'" in result["notes"][0]
    assert compare("old", "new", "--threads", "pool", "--json")["total"]["after_ms"] == 80
    error = compare("old", "new", "--threads", "tid:100", expect=2).err
    assert "run-2.json: --threads" in error
    assert "Ids differ" in error


def test_differences_that_spoil_a_comparison_are_named(compare):
    library = {"name": "libxul.so", "start": 4096, "end": 8192, "breakpadId": "A" * 33}
    old = {"CPUName": "Old CPU", "appBuildID": "2025", "configuration": {"features": ["js"]}}
    new = {"CPUName": "New CPU", "appBuildID": "2026", "configuration": {"features": []}}
    runs("a", {"main;Paint (in libxul.so)": 100}, libs=[library], **old)
    runs("b", {"main;0x1100": 100}, libs=[library], interval=2, **new)
    result = compare("a", "b", "--json")
    machine, interval, features, symbols = result["warnings"]
    assert "Old CPU before, and New CPU after" in machine
    assert "1 ms before, and 2 ms after" in interval
    assert "js before, and none after" in features
    assert "0% of the time in libxul.so has no name before, and 100% after" in symbols
    assert result["after"]["build"] == "Firefox (2026, libxul.so AAAAAAAAAA)"


def test_stray_and_damaged_files_are_named_and_left_out(compare):
    runs("a", {"work": 100}), runs("b", {"work": 100})
    whole = Path("b/run-1.json").read_text()
    Path("b/run-1.json").write_text(whole[:300])
    Path("b/notes.txt").write_text("Recorded on a Monday")
    Path("b/.DS_Store").write_bytes(b"\0")
    Path("a/copy.json").write_text(whole)
    result = compare("a", "b", "--json")
    assert result["after"]["left_out"] == ["b/notes.txt", "b/run-1.json"]
    copy, stray, damaged = result["warnings"]
    assert "b/notes.txt is not a Gecko profile" in stray
    assert "b/run-1.json is truncated" in damaged
    assert "Left out: a/run-1.json is a copy of a/copy.json" in copy
    assert "is truncated" in compare("a", "b/run-1.json", expect=2).err
    assert "is empty" in compare("a", folder("c", []), expect=2).err
    written({"verdict": "same"}, "c/result.json")
    assert "holds no profile" in compare("a", "c", expect=2).err
    refused = compare("a", "b", "--html", "a/run-2.json", "--force", expect=2)
    assert "among the files to compare" in refused.err
    assert "among the files" in compare("a", "b", "--markdown", "a/new.md", expect=2).err
    Path("e/before").mkdir(parents=True)
    among = compare("--runs", 1, "-o", "e", "--html", "e/before/x", "true", "true", expect=2)
    assert "among the files" in among.err
    twice = compare("a", "b", "--html", "x", "--markdown", Path("x").absolute(), expect=2)
    assert "the same place" in twice.err
    Path("d/left-out").mkdir(parents=True)
    Path("d/left-out/run-01.log").write_text("It exited with status 1.")
    assert "Every run in d failed" in compare("a", "d", expect=2).err


def test_names_stay_text_in_markdown_and_on_a_terminal(compare):
    name = "`a` | @all <img src=x>\x1b[2J\n# b"
    runs("a", {name: 100}), runs("b", {name: 200})
    assert "\x1b" not in compare("a", "b", "--markdown", "c.md", expect=1).out
    lines = Path("c.md").read_text().splitlines()
    assert lines == compare("a", "b", "--markdown", "-", expect=1).out.splitlines()
    [row] = (line for line in lines if "@all" in line)
    assert row.startswith(r"| `` `a` \| @all <img src=x>\x1b[2J\n# b `` |  | 100 | 200 | +100 |")


def test_a_pruned_tree_keeps_the_totals_of_what_is_left(monkeypatch):
    monkeypatch.setattr(merged_tree, "MOST_NODES", 20)
    parts = [("main;hot", 50), *((f"main;rare;f{n}", 1) for n in range(30))]
    [only] = loaded(process(thread(samples=steady(*parts)))).threads
    tree, stacks = merged_tree.MergedTree(), only.stacks
    times = {"hot": 50, "main": 0, "rare": 0}
    ms = [times.get(stacks.top(stack).function.name, 1) for stack in range(len(stacks))]
    tree.add(1, stacks, np.array(ms, float))
    names = [list(tree.ids)[function].name for function in tree.columns()[1]]
    totals = dict(zip(names, tree.totals(tree.own[1]), strict=True))
    assert totals == {"(root)": 80, "main": 80, "hot": 50, "rare": 30}


def test_pseudonyms_are_not_to_be_trusted_across_runs(compare):
    before, after = (runs(side, {"main;function1": 200}) for side in "ab")
    assert "look scrubbed" in compare(before, after).err


def test_in_scrubbed_runs_a_pseudonym_gets_no_verdict(compare):
    before = runs("a", {"main;function1": 200, "main;paint": 100}, scrubbedByProfctl=True)
    after = runs("b", {"main;function1": 300, "main;paint": 150}, scrubbedByProfctl=True)
    result = compare(before, after, "--json", expect=1)
    assert summary(result["functions"]) == {
        "function1": ("inconclusive", 100),
        "paint": ("slower", 50),
    }


def test_a_rename_says_that_it_is_of_a_page(compare):
    def side(name):
        url = f"https://a.test/{name}/?go"
        main = thread(samples=steady(([f"Reflow {url}"], 100)))
        pages = [{"innerWindowID": 1, "url": url}]
        return folder(name, (process(main) | {"pages": pages} for _ in WOBBLE))

    assert "the page 'old' is now 'new'" in compare(side("old"), side("new"), "--json")["notes"][0]


def test_a_script_that_is_seldom_sampled_is_not_taken_for_renamed(compare):
    def side(name):
        rare = [script("init", f"https://a.test/{name}.js")]
        runs = (steady(("main", 100), *[(rare, 1)] * (number == 0)) for number in range(5))
        return folder(name, (process(thread(samples=each)) for each in runs))

    assert "is now" not in compare(side("old"), side("new")).err
