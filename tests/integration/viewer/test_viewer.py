"""What Mozilla's importer and call tree make of profctl's files, and what profctl makes of its."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support import processed, recordings
from support.kernel import need_perf
from support.processes import PROGRAMS, profctl, profctl_json
from support.profiles import processed_copy, profiler_cli, written
from support.sampling import build
from support.saved import SavedProfile, rows
from support.serving import opened, request
from support.tools import TOOLS, require

SOURCE = PROGRAMS / "inlined_work.c"
HOT_LINE = next(
    n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "hot line" in line
)


@pytest.fixture
def recorded():
    need_perf()
    program = build("inlined_work", ("-g",))
    profctl("run", "--threads", "inlined", "-o", "profile.json", "--", program)
    return profctl_json("report", "profile.json", "--waits", "--limit", 0)


def their_functions(query):
    busiest = max(query("thread", "list")["threads"], key=lambda each: each["cpuMs"])
    words = ("thread", "functions", "--thread", busiest["threadHandle"])
    return query(*words, "--include-idle", "--limit", 0)["functions"]


def totals(functions, key):
    return {each["name"]: each[key] for each in functions}


@pytest.mark.parametrize(
    ("scenario", "steps"),
    [
        ("timed-perf-lock", {"smaller_part", "take_lock"}),
        ("timed-perf-waits", {"await_work", "sleep_15_ms"}),
    ],
)
def test_the_saved_file_has_the_reports_shares_and_a_category_for_each_state(scenario, steps):
    path = recordings.stored(scenario).replay()
    asked = ("--threads", "timed", "--tree", "--waits", "--limit", 0)

    def timed(path):
        threads = profctl_json("report", path, *asked)["threads"]
        return next(each for each in threads if each["name"] == "timed")

    thread = timed(path)
    with profiler_cli(path) as query:
        [listed] = [each for each in query("thread", "list")["threads"] if each["name"] == "timed"]
        chosen = ("--thread", listed["threadHandle"])
        functions = query("thread", "functions", *chosen, "--include-idle", "--limit", 0)
        markers = query("thread", "markers", *chosen, "--list", "--limit", 5)["flatMarkers"]
    theirs = totals(functions["functions"], "totalSamples")
    ours = totals(thread["functions"], "total_ms")
    ours |= totals([node for node in thread["tree"] if node["name"] in steps], "total_ms")
    assert steps <= ours.keys()
    for name, ms in ours.items():
        if "0x" not in name:  # which is spelled in two ways
            share = theirs.get(name, 0) / theirs["(root)"]
            assert share == pytest.approx(ms / thread["counted_ms"], abs=0.02), name
    assert any(marker["label"].endswith("s of CPU") for marker in markers)

    copy = timed(processed_copy(path))
    for state, ms in thread["states_ms"].items():
        assert copy["states_ms"][state] == pytest.approx(ms, abs=0.02 * copy["span_ms"]), state


def test_the_viewer_gets_inlined_calls_and_source_but_no_other_file(recorded):
    with opened() as (urls, _):
        assert urls["url"].endswith("&thread=0&v=17")
        with profiler_cli(urls["profile_url"], urls["symbol_server_url"]) as query:
            [hot] = [each for each in their_functions(query) if each["name"] == "count_up"]
            source = query("function", "annotate", hot["functionHandle"])["srcAnnotation"]
        hottest = max(source["lines"], key=lambda line: line["selfSamples"])
        assert (hottest["lineNumber"], "the hot line" in hottest["sourceText"]) == (HOT_LINE, True)

        document, api = json.loads(Path("profile.json").read_text()), urls["symbol_server_url"]
        [lib] = [each for each in document["libs"] if each["name"] == "inlined_work"]
        named = document["threads"][0]["profctlFrames"]["frames"]
        address = next(int(row[1], 16) for row in named if row[2]) - lib["start"]
        Path("secret.c").write_text("secret")
        for file, key in ((SOURCE, "source"), (Path("secret.c").absolute(), "error")):
            body = {"debugId": lib["breakpadId"], "moduleOffset": hex(address), "file": str(file)}
            assert key in json.loads(request(f"{api}/source/v1", "POST", json.dumps(body))[1])
        for route, status in (("asm/v1", 200), ("other/v9", 404)):
            headers = {}
            answer = request(f"{api}/{route}", "POST", "{}", headers)
            assert (answer[0], "error" in json.loads(answer[1])) == (status, True)
            assert headers["Access-Control-Allow-Origin"] == "https://profiler.firefox.com"


def test_open_serves_a_version_that_is_too_new_to_read():
    made = processed.document(75)
    made["meta"]["preprocessedProfileVersion"] = 99
    made["shared"]["stackTable"] = {"renamed": []}
    assert "version 99" in profctl("report", written(made), expect=2).stderr
    with opened() as (urls, _):
        assert json.loads(request(urls["profile_url"])[1]) == made


def test_every_library_of_a_child_process_is_saved_with_a_name(recording):
    profctl("symbolicate", recording("ranked-157").path, "-o", "named.json", "--offline")
    processes = json.loads(Path("named.json").read_text())["processes"]
    assert all(names := [lib["name"] for process in processes for lib in process["libs"]]) and names


def test_a_raw_profile_and_its_processed_copy_give_one_report(recording):
    raw, copy = (
        profctl_json("report", path, "--waits", "--limit", 0)
        for path in (recording("ranked-157").path, processed_copy(recording("ranked-157").path))
    )

    def figures(report):
        found = Counter({each["name"]: each["count"] for each in report["markers"]})
        for thread in report["threads"]:
            found.update({(thread["tid"], key): ms for key, ms in thread["states_ms"].items()})
            for f in thread["functions"]:
                key = thread["tid"], f["name"], f["origin"]
                found.update({(*key, k): f[k] for k in ("self_ms", "total_ms", "self_samples")})
        return dict(found)

    # The importer moves each process by the wall clock, which is some microseconds off.
    assert figures(copy) == pytest.approx(figures(raw), abs=0.05)
    assert copy["caveats"] == raw["caveats"]


@pytest.mark.parametrize("version", [41, 55, 58, 64, 70, 71])
def test_mozillas_upgraders_agree_on_an_old_version_and_on_names_written_into_it(library, version):
    address = library.functions["hidden_helper"][0] + 4
    entry = library.entry(library.path) | {"name": "libdemo.so"}
    written(processed.document(version, entry, address))
    profctl("symbolicate", "profile.json", "--offline")
    own, upgraded = (
        profctl_json("report", path, "--no-symbols")
        for path in ("profile.json", processed_copy("profile.json"))
    )
    [helper] = [each for each in own["functions"] if each["name"] == "hidden_helper"]
    assert (helper["self_samples"], Path(helper["file"]).name) == (2, "symbols_library.c")
    assert own | {"file": ""} == upgraded | {"file": ""}


def test_jslb_and_simpleperf_as_the_tests_make_them_are_what_mozilla_reads():
    Path("slabs").write_bytes(processed.jslb(processed.document(75)))
    Path("trace").write_bytes(processed.simpleperf(processed.TRACE))
    for path in ("slabs", "trace"):
        own, theirs = (profctl_json("report", each) for each in (path, processed_copy(path)))
        ours = totals(own["functions"], "self_ms")
        assert {k: ms for k, ms in totals(theirs["functions"], "self_ms").items() if ms} == ours


@pytest.mark.release
def test_pprof_gives_the_reports_times_and_lines(recorded):
    profctl("export", "profile.json", "--format", "pprof", "--waits", "-o", "profile.pb.gz")
    command = [require("go"), "tool", "pprof", "-top", "-lines", "-unit=ms", "profile.pb.gz"]
    rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    [hot] = [row.split() for row in rows if f"inlined_work.c:{HOT_LINE} (inline)" in row]
    ours = totals(recorded["functions"], "self_ms")["count_up"]
    assert (hot[5], float(hot[0].removesuffix("ms"))) == ("count_up", pytest.approx(ours, abs=0.01))


@pytest.mark.release
@pytest.mark.parametrize("name", ["speedscope", "trace-event"])
def test_speedscope_gives_the_reports_times(recorded, name):
    profctl("export", "profile.json", "--format", name, "--waits", "-o", "exported.json")
    folder = TOOLS / "node/node_modules"
    command = [require("node"), PROGRAMS / "speedscope_table.js", folder, require("chromium")]
    rows = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    [hot] = [row.split() for row in rows if "count_up" in row]
    ours = totals(recorded["functions"], "self_ms")["count_up"]
    assert float(hot[0].removesuffix("ms")) == pytest.approx(ours, abs=0.01)


@pytest.mark.release
def test_a_processed_profile_gets_the_tracks_of_its_unregistered_threads():
    real = SavedProfile(recordings.stored("private-157").path)
    for process in real.processes:  # as if Firefox alone had recorded it
        process["meta"].pop("profctl", None)
        process["threads"] = [each for each in process["threads"] if "profctl" not in each]
    cpu_ms = Counter()
    for row in rows(real.thread("GeckoMain"), "markers"):
        if (data := row.get("data") or {}).get("type") == "UnregisteredThreadCPU":
            cpu_ms[data["Thread Id"]] += data["CPU Time"] / 1e6
    path = processed_copy(written(real.root, "raw.json"), "profile.json")
    with profiler_cli(path) as query:
        before, functions = query("thread", "list")["threads"], their_functions(query)
    with opened() as (urls, _), profiler_cli(urls["profile_url"]) as query:
        after = {each["tid"]: each for each in query("thread", "list")["threads"]}
        assert totals(their_functions(query), "totalSamples") == totals(functions, "totalSamples")
        (added,) = (each for each in after.values() if each["name"] == "SamplerThread")
        words = ("thread", "functions", "--include-idle", "--thread", added["threadHandle"])
        assert totals(query(*words)["functions"], "selfSamples")["(unseen wait)"] > 0
    assert added["cpuMs"] == pytest.approx(cpu_ms[added["tid"]], abs=0.01) != 0
    assert all(after[each["tid"]]["cpuMs"] == each["cpuMs"] for each in before)
