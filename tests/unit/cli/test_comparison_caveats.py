"""Runs that were cut short, and where a comparison's caveats are shown."""

import gc
from pathlib import Path

import pytest

from support.profiles import IDLE_LABEL, process, steady, thread
from support.runs import folder, runs


@pytest.fixture(autouse=True)
def no_collections(monkeypatch):
    monkeypatch.setattr(gc, "collect", lambda: 0)  # slow beside all that the tests hold


def cut_at(ms, *backends):
    return {"profctl": {"backends": backends, "cutShortMs": ms}}


@pytest.mark.parametrize("backend", ["sampler", "startup"])
def test_equal_times_are_not_the_same_if_both_sides_were_still_busy(cli, backend):
    for side in "ab":
        runs(side, {"work": 1000}, **cut_at(990, backend))
    assert cli("compare", "a", "b", "--json", expect=2).json["verdict"] == "inconclusive"
    assert cli("compare", "a", "b", "--json", "--between", "0s", "0.9s").json["verdict"] == "same"


def test_a_firefox_that_had_come_to_rest_is_whole(cli):
    samples = steady(("work", 1000), (IDLE_LABEL, 1000, 0))
    meta = {"profilingStartTime": 0, **cut_at(1990, "startup")}
    for side in "ab":
        folder(side, [process(thread(samples=samples), **meta) for _ in range(5)])
    assert cli("compare", "a", "b", "--json").json["verdict"] == "same"


def test_a_run_that_was_cut_short_can_still_be_slower(cli):
    runs("a", {"work": 500})
    runs("b", {"work": 1000}, **cut_at(990, "sampler"))
    assert cli("compare", "a", "b", "--json", expect=1).json["verdict"] == "slower"


def test_every_note_and_warning_is_in_the_markdown_and_the_page(cli):
    runs("a", {"work": 500})
    runs("b", {"work": 1000}, startTime=2e12, **cut_at(990, "sampler"))
    result = cli("compare", "a", "b", "--json", "--markdown", "c.md", "--html", "c.html", expect=1)
    notes, warnings = result.json["notes"], result.json["warnings"]
    assert "drift of the machine" in notes[0] and "cut short" in warnings[0]
    for caveat in (*notes, *warnings):
        assert caveat in Path("c.md").read_text()
        assert caveat in Path("c.html").read_text()
