"""What help, remarks and the recording commands look like on a terminal."""

import io
import re
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from profctl.cli import output
from profctl.cli.app import COMMANDS
from profctl.cli.groups import SaveFlags
from profctl.cli.read import scrub
from profctl.cli.record import results
from profctl.formats.reading import Source
from profctl.recording.assembly import Saved, SavedThread
from profctl.remarks import Remarks
from profctl.render.viewer.contents import Contents
from profctl.transform.scrub.files import REMAINS
from support.profiles import process, steady, thread, written


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("command", ["", *COMMANDS, "presets save", "etw start"])
def test_help_has_no_types_ranges_or_broken_words(cli, command):
    text = cli(*command.split(), "--help").stdout
    assert not re.search(r"\[\[|\{[A-Z]|<int|[<>]=x|x>=|\w\.\.\.$|\w-$", text, re.MULTILINE)
    assert all(line.count("`") % 2 == 0 for line in text.splitlines())
    assert all(len(line) <= 80 for line in text.splitlines() if "profctl " not in line)


def test_help_has_each_default_and_whole_summaries(cli):
    assert "other private text.\n" in cli("--help").stdout
    assert "Keep this much before it. [default: 10s]" in cli("watch", "--help").stdout
    assert cli("stop", "--help").stdout.startswith("Usage: profctl stop [OPTIONS] [PID]\n")


def test_a_remark_breaks_between_words_and_never_in_a_command(monkeypatch, capsys):
    command = "`profctl start 4242 --restart --threads=glean.dispatcher,glean.init --sudo`"
    text = f"note: {'some well-chosen words ' * 5}{command} helps."
    output.remark(text)
    assert capsys.readouterr().err == f"{text}\n"
    monkeypatch.setattr(sys, "stderr", Terminal())
    output.remark(text)
    lines = sys.stderr.getvalue().splitlines()
    assert " ".join(lines).split() == text.split()
    assert max(map(len, lines)) <= 80
    assert any(command in line for line in lines)


def test_what_scrub_says_fits_a_terminal(monkeypatch):
    path = written(process(thread("GeckoMain", steady(("work", 10)))))
    monkeypatch.setattr(sys, "stdout", Terminal())
    scrub.command(path, Path("scrubbed.json"))
    said = sys.stdout.getvalue()
    assert max(map(len, said.splitlines())) <= 80
    assert f"What remains: {'; '.join(REMAINS)}." in " ".join(said.split())


def test_a_recording_counts_down_on_a_terminal_only(monkeypatch, capsys):
    clock = iter([0, 0.1, 0.1, 1.2, 4.5])
    monkeypatch.setattr(results.time, "monotonic", lambda: next(clock))
    interrupted = results.counting_down(5, lambda: False, output.ShownRemarks())
    assert (interrupted(), capsys.readouterr().err) == (False, "")
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert not any(interrupted() for _ in range(3))
    assert re.findall(r"\r(\d) s left", sys.stderr.getvalue()) == ["5", "4", "1"]
    output.clear_progress()


def test_saving_says_what_was_saved_and_what_to_type_next(capsys):
    names = ["GeckoMain"] * 9 + [f"Worker {number}" for number in range(30)]
    threads = [SavedThread(name, 1, 2, "Parent", "firefox", 100) for name in names]
    threads.append(SavedThread("glean.dispatcher", 1, 3, "Parent", "sampler", 1))
    Path("my run.json").write_text("{}")
    saved = Saved(Path("my run.json"), True, [], [], threads)
    results.print_saved(saved, SaveFlags(), output.ShownRemarks(), as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "Saved my run.json (2 B, 40 threads)",
        "  glean.dispatcher, GeckoMain (9), Worker 0, Worker 1, Worker 2, Worker 3 and 26 more",
        "Next: profctl report 'my run.json'",
        "  or: profctl open 'my run.json'",
    ]


def test_the_viewer_opens_with_the_asked_thread_selected_and_on_top():
    def busy(name, ms, tid, pid):
        return thread(name, steady(("f", ms)), tid=tid, pid=pid)

    child = process(busy("GeckoMain", 9, 5, 5), busy("Timer", 1, 6, 5), busy("DOM Worker", 7, 7, 5))
    noted = {"settings": {"threads": ["DOM Worker"]}}
    parent = (busy("GeckoMain", 9, 1, 1), busy("DOM Worker", 2, 2, 1))
    path = written(process(*parent, processes=[child], profctl=noted))
    query = parse_qs(Contents.of(Source(path, Remarks())).query)
    assert query == {"threadOrder": ["2-0-4-1"], "thread": ["4"], "v": ["17"]}
