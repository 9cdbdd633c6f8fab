"""Secrets planted in a real Firefox, with every feature on, are all absent after scrubbing."""

import gzip
import re
from functools import cache
from pathlib import Path

import pytest

from support import recordings, secrets
from support.processes import profctl, profctl_json
from support.profiles import (
    CATEGORIES,
    process,
    processed_copy,
    profiler_cli,
    script,
    steady,
    table,
    thread,
    written,
)
from support.saved import SavedProfile

STORED = "stored"  # it has one marker of each kind
# These are recorded now, and whole: the version, and whether with the feature `tracing`.
OTHERS = [(128, False), (140, False), (153, True), (157, False), (157, True)]
each_build = pytest.mark.parametrize(
    "build", [STORED, *(pytest.param(each, marks=pytest.mark.release) for each in OTHERS)]
)
# Those that every version records, so that a page which plants nothing cannot pass.
SURE = "host mail commandline mark measure id class event user function extension extensionid"
SURE += " query typedmark workerscript keyframes redirected prefvalue"


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    @cache
    def record(build):
        path = tmp_path_factory.mktemp("private") / "profile.json"
        if build == STORED:
            path.write_bytes(gzip.decompress(recordings.stored("private-157").path.read_bytes()))
        else:
            secrets.record(build[0], path, tracing=build[1])
        return path

    return record


def secrets_in(path):
    text = re.sub(r"base64,[^\"]*", "", Path(path).read_text())
    return set(re.findall(r"zq([a-z]+)", text.lower()))


def traces_in(path):
    """A secret is in one case throughout, unlike Firefox's own "MozQueryInterface"."""
    text = Path(path).read_text()
    return [text[each.start() - 60 : each.end() + 60] for each in re.finditer("zq|ZQ", text)]


def numbers(value):
    """All of a report's, in order."""
    if isinstance(value, dict | list):
        return [
            n
            for each in (value.values() if isinstance(value, dict) else value)
            for n in numbers(each)
        ]
    return [value] if isinstance(value, int | float) else []


def report(path):
    found = profctl_json("report", path, "--no-symbols", "--limit", "0")
    return {
        key: sorted(numbers(found[key]))
        for key in ("threads", "stalls", "costs", "requests", "counters")
    }


@each_build
def test_no_secret_is_left_and_the_numbers_are_the_same(recorded, build):
    private = recorded(build)
    before = private.read_bytes()
    assert secrets_in(private) >= set(SURE.split())

    said = profctl_json("scrub", private, "-o", "public.json")

    after = Path("public.json").read_bytes()
    assert traces_in("public.json") == []
    assert b"data:image" not in after
    assert said["dropped"]["screenshot"] == before.count(b'"type":"CompositorScreenshot"') > 0
    assert private.read_bytes() == before
    assert report("public.json") == report(private)
    assert {"GeckoMain", "DOM Worker", "glean.dispatcher"} <= SavedProfile("public.json").names


def test_a_pages_function_that_the_viewer_takes_for_native():
    names = ["zqa (in zqlib)", "Zq.checkout (in x)", "zqworker (in y)", "zqb (in libxul.so)"]
    stacks = ([script(name, "https://zqhost.test/a.js")] for name in names)
    main = thread(samples=steady(("main (in libxul.so)", 3), *((each, 3) for each in stacks)))
    scripts = CATEGORIES.index("JavaScript")
    rows = [[row[0], scripts if n else None] for n, row in enumerate(main["frameTable"]["data"])]
    columns = "location category relevantForJS innerWindowID implementation line column subcategory"
    main["frameTable"] = table(columns, rows)
    sources = table("id filename startLine startColumn sourceMapURL", [])
    raw = written(process(main, other={"sources": sources}))
    private = processed_copy(raw)
    assert secrets_in(private) >= {"a", "lib", "worker", "b"}

    profctl("scrub", private, "-o", "out.json")

    text = Path("out.json").read_text()
    assert "zq" not in text.lower() and '"main"' in text and '"libxul.so"' in text


@each_build
@pytest.mark.release
def test_a_processed_profile_too_and_the_viewer_reads_both(recorded, build):
    private = processed_copy(recorded(build))
    assert secrets_in(private) >= set(SURE.split())

    profctl("scrub", private, "-o", "public.json")

    assert traces_in("public.json") == []
    profctl("scrub", recorded(build), "-o", "raw.json")
    totals = []
    for path in (private, "public.json", "raw.json"):
        with profiler_cli(path) as query:
            hottest = query("thread", "samples", "--thread", "t-0")["topFunctionsBySelf"]
            totals.append([each["selfSamples"] for each in hottest])
    assert totals[0] == totals[1] == totals[2]
    assert bool(totals[0]) == (build != (153, True))  # its `tracing` leaves no samples


def test_a_kept_site_stays_readable_without_its_queries(recorded):
    profctl("scrub", recorded(STORED), "-o", "ours.json", "--keep", secrets.HOST)

    left = secrets_in("ours.json")
    assert left >= {"host", "page", "function", "mark", "measure"}
    assert left.isdisjoint({"query", "mail", "commandline", "user", "framehost", "framed", "id"})
    assert left.isdisjoint({"extension", "extensionfunction", "typedmark", "console", "prefvalue"})
