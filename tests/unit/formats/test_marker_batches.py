"""A later pass over a thread's markers skips batches, and must still find the same."""

import pytest

from profctl.formats.gecko import tables
from support.profiles import loaded, process, steady, thread

INSTANT, START, END = 0, 2, 3


@pytest.fixture
def main(monkeypatch):
    monkeypatch.setattr(tables, "_PIECE", 100)
    markers = [("Common", time, 0, INSTANT, {"nested": [[1], [2]]}) for time in range(100)]
    markers[10] = ("Rare", 10, 0, START)
    markers[50] = ("Rare", 50, 0, INSTANT)
    markers[99] = ("Rare", 0, 99, END)
    return loaded(process(thread(samples=steady(("f", 100)), markers=markers))).threads[0]


def rare(main):
    return [(each.start, each.end) for each in main.markers(lambda name, _: name == "Rare")]


def test_each_pass_finds_the_same(main):
    next(main.markers())  # one that is given up early must leave nothing out later
    for _ in range(2):
        assert rare(main) == [(50, 50), (10, 99)]
        assert len(list(main.markers(lambda _, is_interval: is_interval))) == 1
        assert len(list(main.markers())) == 99


def test_a_marker_that_is_added_after_a_pass_is_found(main):
    rare(main)
    raw = main.source.raw
    name = tables.strings(raw).index("Rare")
    tables.append(raw, "markers", [{"name": name, "startTime": 100, "phase": INSTANT}])
    assert rare(main) == [(50, 50), (10, 99), (100, 100)]
