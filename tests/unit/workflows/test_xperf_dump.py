import csv
import io
import tracemalloc
from pathlib import Path

import pytest

from support.processes import PROGRAMS
from support.tracing import probe_times

DUMP = (PROGRAMS / "xperf_dump.csv").read_text(encoding="utf-8")


def dumped(text=DUMP, encoding="cp1252"):
    Path("dump.csv").write_text(text, encoding=encoding, newline="\r\n")
    return "dump.csv"


def through_a_spreadsheet(text):
    saved = io.StringIO()
    csv.writer(saved, lineterminator="\n").writerows(csv.reader(text.splitlines()))
    return saved.getvalue()


def test_a_dump_gives_the_browsers_probes_and_its_familys_io(cli):
    result = cli("probes", dumped(), "--json").json
    assert probe_times(result) == {
        "main": 40,
        "final-ui-startup": 400,
        "sessionstore-windows-restored": 1000,
        "places-init-complete": 1500,
        "xpcom-shutdown": 7000,
    }
    fields = ("stage", "operation", "bytes", "duration_ms", "thread", "pid", "file")
    assert [e.get("probe") or tuple(map(e.get, fields)) for e in result["io"]["log"]] == [
        "main",
        ("startup", "read", 0x300, 2, "GeckoMain", 4100, r"C:\Users\Zoë\prefs, old.js"),
        (
            "startup",
            "read",
            0x200,
            0,
            "GeckoMain",
            4200,
            r"C:\Program Files\Mozilla Firefox\omni.ja",
        ),
        "final-ui-startup",
        "sessionstore-windows-restored",
        ("normal", "write", 0x8000, 0, "BgIOThreadPool #1", 4100, r"C:\Users\Zoë\places.sqlite"),
        ("normal", "sync", 0, 30, "BgIOThreadPool #1", 4100, r"C:\Users\Zoë\places.sqlite"),
        "places-init-complete",
        "xpcom-shutdown",
        ("shutdown", "write", 0x10, 0, "GeckoMain", 4100, r"C:\Users\Zoë\times.json"),
    ]
    totals = [
        (each["stage"], *each[part].values())
        for each in result["io"]["stages"]
        for part in ("total", "main_thread")
    ]
    assert totals == [
        *[("startup", 2, 0x500, 0, 0, 0, 2)] * 2,
        ("normal", 0, 0, 1, 0x8000, 1, 30),
        ("normal", 0, 0, 0, 0, 0, 0),
        *[("shutdown", 0, 0, 1, 0x10, 0, 0)] * 2,
    ]
    assert result["warnings"] == []


def test_the_text_has_the_log_the_totals_and_the_waterfall(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    log, _, summaries = cli("probes", dumped(), "--log").stdout.partition("I/O by stage")
    assert "1,000.0 == sessionstore-windows-restored [normal]" in log
    assert r"*4100            read           768 B C:\Users\Zoë\prefs, old.js" in log
    on_main = summaries.partition("Main-thread I/O")[2]
    assert "times.json" in on_main
    assert "places.sqlite" not in on_main
    assert max(map(len, summaries.splitlines())) <= 80
    brief = cli("probes", dumped()).stdout
    assert brief.endswith(summaries)
    assert "== sessionstore-windows-restored" not in brief
    assert "I/O" not in cli("probes", dumped(), "--no-io").stdout


@pytest.mark.parametrize(
    ("edit", "encoding"),
    [
        (str, "utf-16"),
        (through_a_spreadsheet, "cp1252"),
        (str, "utf-8-sig"),
        (lambda text: "My trace\n\n" + text.replace("\n", ",,\n\n"), "utf-8"),
        (lambda text: text.replace(",", ";").replace("prefs;", "prefs,"), "cp1252"),
        (lambda text: text.replace("917b96b1-ecad", "917B96B1-ECAD").rstrip(), "cp1252"),
    ],
)
def test_a_dump_saved_another_way_gives_the_same(cli, edit, encoding):
    clean = cli("probes", dumped(), "--json").json
    assert cli("probes", dumped(edit(DUMP), encoding), "--json").json == clean


def test_damage_is_named(cli):
    def said(text, expect):
        return cli("probes", dumped(text), expect=expect).stderr

    assert "line 32: `timestamp` is '2E+06'" in said(DUMP.replace("2000000,", "2E+06,"), 2)
    assert "header has no end" in said(DUMP[:300], 2)
    assert "breaks off" in said(DUMP[:-50], 0)
    assert "Events Lost: 12" in said(DUMP.replace("Events Lost: 0", "Events Lost: 12"), 0)
    assert "no probe and no firefox.exe" in said(DUMP.partition("OS Version")[0], 2)


def test_a_firefox_that_was_already_running_counts_from_the_traces_start(cli):
    result = cli(
        "probes", dumped(DUMP.replace("P-Start,    1000000", "P-DCStart, 9")), "--json"
    ).json
    assert probe_times(result)["xpcom-shutdown"] == 8000
    assert result["io"]["stages"][0]["total"]["reads"] == 2
    assert "running before the trace" in result["notes"][0]


def test_one_of_several_firefoxes_is_chosen(cli):
    text = DUMP + (
        "P-Start, 9000000, firefox.exe (5000), 700, 1, firefox.exe\n"
        "UnknownEvent/Classic, 9250000, firefox.exe (5000), 5004, 0, "
        "{917b96b1-ecad-4dab-a760-8d49027748ae}, 0x01, 0x04, 0x0000, 0\n"
        "P-Start, 9300000, notepad.exe (4100), 700, 1, notepad.exe\n"
        'FileIoRead, 9400000, notepad.exe (4100), 9, 0, 0xb1, 0x0, 0x10, "C:\\notes.txt",\n'
    )
    first = cli("probes", dumped(text))
    assert "several Firefoxes (4100, 5000)" in first.stderr
    assert "notes.txt" not in first.stdout
    second = cli("probes", "dump.csv", "--pid", 5000, "--json").json
    assert probe_times(second) == {"sessionstore-windows-restored": 250}
    assert "4100, 5000" in cli("probes", "dump.csv", "--pid", 1, expect=2).stderr


def test_other_programs_rows_are_not_kept(cli):
    cli("probes", dumped())
    row = f'FileIoRead, 9000000, other.exe (77), 9, 0, 0xb1, 0x0, 0x10, "C:\\{"x" * 2000}",\n'
    path = dumped(DUMP + row * 2000)
    tracemalloc.start()
    try:
        cli("probes", path, "--json")
        assert tracemalloc.get_traced_memory()[1] < Path(path).stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_each_byte_order_mark_is_honoured(cli, encoding):
    clean = cli("probes", dumped(), "--json").json
    assert cli("probes", dumped(f"\ufeff{DUMP}", encoding), "--json").json == clean


def test_damaged_utf_16_still_opens(cli):
    clean = cli("probes", dumped(), "--json").json
    Path("dump.csv").write_bytes(f"{DUMP}\ud800\n".encode("utf-16", "surrogatepass") + b"x")
    assert cli("probes", "dump.csv", "--json").json == clean


def test_a_launch_without_the_profiler_has_no_topics_and_is_told_why(cli):
    """Firefox's AutoProfilerTextMarker makes no marker then, whoever listens to ETW."""
    lines = (line for line in DUMP.splitlines(True) if '"NotifyObservers"' not in line)
    result = cli("probes", dumped("".join(lines)), "--json").json
    (note,) = result["notes"]
    topics = "final-ui-startup, first-paint, delayed-startup-finished, idle-tasks-finished"
    assert note.startswith(f"{topics}, quit-application can be seen only while")
    assert "final-ui-startup" not in probe_times(result)
    assert cli("probes", dumped(), "--json").json["notes"] == []
