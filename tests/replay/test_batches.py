"""Threads are added up in batches, and no answer may depend on which of them share one."""

import pytest

from profctl.analysis.time import forest


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("glean-157-perf", ("--limit", "0")),
        ("glean-157-perf", ("--waits", "--tree")),
        ("troubled-157", ("--limit", "0")),
        ("troubled-157", ("--between", "0.2s", "5s", "--waits")),
    ],
)
def test_a_report_is_the_same_with_each_thread_alone_as_with_all_in_one_batch(
    cli, recording, monkeypatch, name, flags
):
    def report(batch_rows):
        monkeypatch.setattr(forest, "BATCH_ROWS", batch_rows)
        return cli("report", recording(name).path, "--json", *flags).json

    alone = report(1)
    assert sum(bool(thread["functions"]) for thread in alone["threads"]) > 1
    assert report(10**9) == alone


def test_a_large_thread_shares_its_batch_with_no_other():
    half, whole = forest.BATCH_ROWS // 2, forest.BATCH_ROWS
    batches = forest.in_batches([1, whole, half, half, 2], lambda rows: rows)
    assert list(batches) == [[1], [whole], [half, half], [2]]
