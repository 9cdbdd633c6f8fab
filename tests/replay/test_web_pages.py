"""A production React app in Firefox, against the page's own PerformanceObserver."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import profctl as api
from support import shop, trimming
from support.processes import profctl

RECORDED_NOW = ["shop-157-esbuild", "shop-153-vite", "shop-153-esbuild"]
each_build = pytest.mark.parametrize(
    "name", ["shop-157-vite", *(pytest.param(n, marks=pytest.mark.release) for n in RECORDED_NOW)]
)
PRICES = (shop.SOURCES / "src/prices.js").read_text().splitlines()
DISCOUNT_LINE = 1 + PRICES.index("export function discountFor(item, rounds) {")


@pytest.fixture
def visit(recording):
    return recording("shop-157-vite")


@each_build
def test_the_first_screen_names_the_source_of_a_slow_click(recording, name):
    screen = profctl("report", recording(name).path).stdout
    place = f"discountFor @ prices.js:{DISCOUNT_LINE}"
    assert place in screen
    assert "LCP is img#hero" in screen
    screen = profctl("report", recording(name).path, "--limit", 10).stdout
    assert re.search(rf'click on .*"reprice".*\n(.*\n)? +handler: {place}\n', screen)
    assert 'in click on button id="reprice"' not in screen  # as a stall of its own
    assert "favicon" not in screen


@each_build
def test_the_times_are_the_pages_own(recording, name):
    visit = recording(name)
    shop.assert_the_times_are_the_pages_own(api.load(visit.path), visit.truth["observed"])


@each_build
def test_a_load_is_held_by_what_was_planted(recording, name):
    visit = recording(name)
    [load] = api.load(visit.path).page_loads
    url = visit.truth["url"]
    assert load.url == f"{url}/"
    assert {(each.milestone, each.url or each.function) for each in load.held_by} >= {
        ("fcp", f"{url}/slow/300/shop.css"),
        ("lcp", f"{url}/slow/900/hero.png"),
    }
    assert "searchCatalogue" in [each.function for each in load.held_by]
    assert not any("favicon" in (each.url or "") for each in load.held_by)


def servers_time_in_markers(path, ending):
    """By Firefox's own clock, which can start a moment after the server has begun to sleep."""
    [parent] = trimming.read(path)["threads"]
    payloads = [row[5] for row in parent["markers"]["data"] if len(row) > 5 and row[5]]
    of_url = [each for each in payloads if each.get("URI", "").endswith(ending)]
    [sent] = [each for each in of_url if "requestStart" in each]
    return sent["responseStart"] - sent["requestStart"]


@each_build
def test_each_request_is_one_row(recording, name):
    requests = api.load(recording(name).path).requests
    by_name = {each.url.rpartition("/")[2]: each for each in requests}
    counts = Counter(each.url.rpartition("/")[2] for each in requests)
    planted = ("moved", "aborted", "answered", "passed-on", "left-alone")
    assert [counts[each] for each in planted] == [1] * len(planted)
    outcomes = [by_name[each].outcome for each in planted]
    assert outcomes == ["done", "cancelled", "done", "done", "done"]
    moved = by_name["moved"]
    assert moved.redirected_to == moved.url.replace("/redirect", "")
    assert moved.phases_ms["redirect"] >= 100  # as long as the server slept
    servers_ms = servers_time_in_markers(recording(name).path, "/passed-on")
    assert by_name["passed-on"].phases_ms["ttfb"] == round(servers_ms, 3) > 0
    assert sum(moved.phases_ms.values()) == pytest.approx(moved.duration_ms, abs=1)
    assert requests[-1] is by_name["favicon.ico"]


@each_build
def test_a_pages_time_has_kinds_packages_and_its_worker(recording, name):
    loaded = api.load(recording(name).path)
    page, worker = sorted(loaded.page_times, key=lambda each: each.script or "")
    assert sum(page.kinds_ms.values()) == pytest.approx(page.total_ms, abs=0.01)
    assert all(page.kinds_ms[kind] for kind in ("script", "style", "layout"))
    assert next(iter(page.packages_ms)) == "react-dom"
    assert {each.name for each in page.functions[:2]} == {"discountFor", "searchCatalogue"}
    assert worker.script.endswith("/tasks.js")
    assert max(worker.kinds_ms, key=worker.kinds_ms.get) == "wasm"
    assert all(thread.cpu_ms for thread in loaded.report.threads if thread.site)


def test_a_worker_is_chosen_and_shown_by_its_script(visit):
    screen = profctl("report", visit.path, "--threads", "tasks.js").stdout
    assert "1 thread in 1 process" in screen
    assert re.search(r"\ntasks.js +127.0.0.1", screen)
    assert re.search(r"wasm-function\[0\] +Wasm +tasks.js", screen)


def test_allocations_are_those_of_the_markers_stacks(visit):
    [thread] = trimming.read(visit.path)["processes"][0]["threads"][:1]
    strings, planted = thread["stringTable"], 0
    for row in thread["markers"]["data"]:
        if strings[row[0]] == "JS allocation" and "stack" in row[5]:
            stack, names = row[5]["stack"]["samples"]["data"][0][0], []
            while stack is not None:
                stack, frame = thread["stackTable"]["data"][stack]
                names.append(strings[thread["frameTable"]["data"][frame][0]])
            if any(name.startswith("rememberVisits (") for name in names):
                planted += row[5]["size"]
    found = {each.function: each.bytes for each in api.load(visit.path).allocations}
    assert found["rememberVisits"] == planted > 0


def test_budgets_hold_the_pages_own_times(visit):
    observed = visit.truth["observed"]
    slowest = max(each["duration"] for some in observed["interactions"].values() for each in some)
    times = {"fcp": observed["fcp_ms"], "lcp": observed["lcp_ms"], "interaction": slowest}
    loaded = api.load(visit.path)
    for name, ms in times.items():
        loaded.check(f"page:{name}<={ms + 20}ms")
        with pytest.raises(api.ProfctlError, match=name):
            loaded.check(f"page:{name}<={ms - 20}ms")
    with pytest.raises(api.ProfctlError):
        loaded.check("page:blocking<=200ms")  # the key's handler alone takes 250 ms


def test_the_page_has_the_findings(visit):
    profctl("export", visit.path, "--format", "html", "-o", "page.html")
    text = Path("page.html").read_text()
    parts = ("Slow interactions", "Page loads", "Where pages spent their time", "Allocations")
    assert [part for part in parts if part not in text] == []


def test_scrubbing_hides_the_sources_names_and_keeps_the_times(visit):
    profctl("scrub", visit.path, "-o", "scrubbed.json")
    text = json.dumps(trimming.read(Path("scrubbed.json")))
    names = ("discountFor", "prices.js", "react-dom", "main.js", "hero", "reprice", "tasks.js")
    assert [name for name in names if name in text] == []
    before, after = api.load(visit.path), api.load("scrubbed.json")
    assert after.page_loads[0].lcp_ms == before.page_loads[0].lcp_ms
    assert after.interactions[0].duration_ms == before.interactions[0].duration_ms
