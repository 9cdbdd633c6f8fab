import gzip
import json
import stat
import tracemalloc
from pathlib import Path

import pytest

from profctl.errors import BadInput
from profctl.formats import reading
from profctl.formats.damage import DamagedProfile
from profctl.formats.files import save
from profctl.formats.gecko import files, tables
from profctl.formats.gecko.document import GeckoThread
from profctl.profile.samples import ALL_TIME, Window
from profctl.remarks import Remarks
from support.check import problems
from support.profiles import as_document, loaded, process, steady, thread, written

DOCUMENT = process(
    thread(samples=steady(("main;wörk", 3)), markers=[("NAME", 1, 2, 1)]),
    processes=[process(thread(tid=2, pid=2))],
)
TEXT = json.dumps(DOCUMENT, ensure_ascii=False)


def load(data, remarks=None):
    Path("file").write_bytes(data)
    return files.load(Path("file"), remarks or Remarks())


def plain(profile):
    return json.loads(b"".join(files.pieces(profile)))


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        gzip.compress(TEXT[:99].encode()) + gzip.compress(TEXT[99:].encode()),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(DOCUMENT, indent=2, sort_keys=True).replace("\n", "\r\n").encode() + b"\r\n",
    ],
    ids=["plain", "gzip", "two gzip members", "bom", "utf-16", "pretty"],
)
def test_every_way_of_saving_reads_the_same(data):
    remarks = Remarks()
    profile = load(data, remarks)
    assert plain(profile) == DOCUMENT
    assert [row.time for row in tables.rows(profile.threads[0], tables.SampleRow)] == [1, 2, 3]
    assert [row.time for row in tables.first_and_last_sample(profile.threads[0])] == [1, 3]
    assert not remarks.notes + remarks.warnings


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_saving_keeps_unknown_fields_and_never_replaces(name):
    child = process(thread(tid=2, future=[1]), other={"later": {"a": None}}, novel=True)
    document = process(thread(), processes=[child], other={"unheard": 1.5})
    save(loaded(document), Path(name))
    opener = gzip.open if name.endswith(".gz") else open
    with opener(name) as file:
        assert json.load(file) == document
    assert stat.S_IMODE(Path(name).stat().st_mode) == 0o600
    with pytest.raises(BadInput, match="already exists"):
        save(loaded(document), Path(name))


def nested_processes(depth):
    document = process()
    for _ in range(depth):
        document = process(processes=[document])
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b"", "is empty"),
        (b" \n", "is empty"),
        (gzip.compress(b""), "is empty"),
        (gzip.compress(TEXT.encode())[:-20], "is truncated"),
        (TEXT.encode()[:300] + bytes(4096), "is truncated"),
        (gzip.compress(TEXT.encode())[:-8] + bytes(8), "gzip data is corrupt"),
        (TEXT.replace('"libs":', '"libs"').encode(), "is damaged"),
        (b"hello", "not JSON"),
        (b"<!doctype html>", "HTML"),
        (b"PK\x03\x04", "zip archive"),
        (b"PERFILE2\0", "Linux perf"),
        (b'{"traceEvents": []}', "Trace Event"),
        (b'{"meta": 3, "threads": []}', "not a Gecko profile"),
        (b'{"meta": {"version": 5}, "threads": []}', "format version 5"),
        (b'{"meta": {"version": 36}, "threads": 7}', "in `threads`"),
        (b'{"meta": {"version": 36, "categories": 1}, "threads": []}', "categories"),
        (b'{"meta":' + b"[" * 200_000, "nested too deeply"),
        (nested_processes(17), "limit of 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_for_what_it_is(data, says):
    with pytest.raises(DamagedProfile, match=says):
        load(data)


def test_a_cut_anywhere_is_called_truncated():
    data = TEXT.encode()
    for size in range(1, len(data), 7):
        with pytest.raises(DamagedProfile, match="is truncated"):
            load(data[:size])


def test_a_missing_file_or_a_folder_is_bad_input():
    for path in (Path("absent"), Path()):
        with pytest.raises(BadInput, match="Cannot read"):
            files.load(path, Remarks())


@pytest.mark.parametrize(
    ("bad", "repaired"),
    [
        (b"a\xffb", "a\ufffdb"),
        (b"cut\xe2", "cut\ufffd"),
        (rb"half \ud83d, whole \ud83d\ude00, \\ud83d", "half \ufffd, whole 😀, \\ud83d"),
    ],
)
def test_invalid_text_is_repaired_with_a_note(bad, repaired):
    remarks = Remarks()
    profile = load(TEXT.encode().replace(b"NAME", bad), remarks)
    assert tables.strings(profile.threads[0]) == ["main", "wörk", repaired]
    assert "not valid UTF-8" in remarks.notes[0]


def test_a_character_that_spans_two_reads_is_not_damage(monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK", TEXT.encode().index("ö".encode()) + 1)
    remarks = Remarks()
    assert plain(load(TEXT.encode(), remarks)) == DOCUMENT
    assert not remarks.notes


def test_a_newer_version_is_read_with_a_warning():
    remarks = Remarks()
    assert files.load(written(process(thread(), version=99)), remarks).threads
    assert "version 99" in remarks.warnings[0]


def test_a_gzip_bomb_is_refused_long_before_its_end():
    bomb = gzip.compress(b'{"meta":"') + gzip.compress(b"a" * (1 << 22)) * 4096  # 16 GiB
    tracemalloc.start()
    try:
        with pytest.raises(DamagedProfile, match="gzip bomb"):
            load(bomb)
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


def test_a_file_past_the_size_limit_is_refused_unread():
    with open("huge", "wb") as file:
        file.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(DamagedProfile, match="limit of 8 GiB"):
        files.load(Path("huge"), Remarks())


@pytest.mark.parametrize("piece", [1, 30, 100])
def test_rows_survive_a_cut_at_what_only_looks_like_a_gap(monkeypatch, piece):
    monkeypatch.setattr(tables, "_PIECE", piece)
    payloads = [{"text": '"],[' * n, "nested": [[1], [2]] * n} for n in range(12)]
    profile = as_document(process(thread(markers=[("m", 0, 1, 1, data) for data in payloads])))
    rows = tables.rows(profile.threads[0], tables.MarkerRow)
    assert [json.loads(bytes(row.data)) for row in rows] == payloads


def test_columns_follow_the_schema_and_rows_may_be_short():
    samples = {"schema": {"time": 0, "new": 1, "stack": 2}, "data": [[5, 1, 3], [6]], "more": [1]}
    rows = tables.rows(GeckoThread({"samples": samples}), tables.SampleRow)
    assert [(row.stack, row.time, row.cpu) for row in rows] == [(3, 5, None), (None, 6, None)]


@pytest.mark.parametrize(
    ("table", "row", "says"),
    [
        ("samples", [0, -1], "sample times are not sorted"),
        ("samples", [9, 9], "sample's stack index"),
        ("samples", ["x", 9], "samples of GeckoMain (tid 1) cannot be read"),
        ("stackTable", [None, 9], "stack's frame index"),
        ("stackTable", [2, 0], "not an earlier stack"),
        ("frameTable", [9], "frame's string index"),
        ("frameTable", [0, 9], "frame's category"),
        ("markers", [9, 0, 0, 0, 0], "marker's string index"),
    ],
)
def test_the_check_finds_each_fault_in_a_table(table, row, says):
    document = json.loads(TEXT)
    assert problems(as_document(document)) == []
    document["threads"][0][table]["data"].append(row)
    [found] = problems(as_document(document))
    assert says in found


def test_the_check_finds_duplicate_tids_and_misplaced_libraries():
    def lib(start, end):
        return {"name": f"lib{start}", "start": start, "end": end}

    assert "same tid, 1" in problems(as_document(process(thread(), thread("Other"))))[0]
    registered_again = process(thread(unregisterTime=5), thread(registerTime=6))
    assert problems(as_document(registered_again)) == []
    assert "overlap" in problems(as_document(process(libs=[lib(1, 5), lib(4, 9)])))[0]
    assert "not sorted" in problems(as_document(process(libs=[lib(6, 9), lib(1, 5)])))[0]


def test_an_earlier_question_does_not_change_a_later_answer():
    samples = [("main;Sleep", time, 0) for time in range(1, 41)]
    document = process(thread(samples=samples))

    def rows(*windows):
        [only] = loaded(document).threads
        return [list(only.samples(window)) for window in windows][-1]

    part = Window(10, 20)
    assert rows(ALL_TIME, part) == rows(part)
    assert rows(part, ALL_TIME) == rows(ALL_TIME)
    assert sum(count for *_, count in rows(ALL_TIME, part)) == 10
