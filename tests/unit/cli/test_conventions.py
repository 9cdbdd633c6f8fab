import re
import runpy
from pathlib import Path

import pytest

from profctl import __version__
from profctl.cli.app import COMMANDS

ROOT = Path(__file__).parents[3]
GENERATE = runpy.run_path(str(ROOT / "scripts/generate.py"))


@pytest.mark.parametrize("name", GENERATE["GENERATED"])
def test_generated_files_have_not_drifted(name):
    assert (ROOT / name).read_text() == GENERATE["GENERATED"][name](), "run scripts/generate.py"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(cli, command):
    assert re.search(r"Examples:\n.*profctl", cli(*command.split(), "--help").stdout)


def test_version(cli):
    assert cli("--version").stdout == f"profctl {__version__}\n"
    assert f"## {__version__}" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        "strat",
        "start --thread a",
        "start abc",
        "start 0",
        "start 99999999999",
        "start 4194304",
        "start --timeout soon",
        "start --device x",
        "start 1 --android a.b",
        "start --android a;b",
        "record --duration 0",
        "stop -o missing/x.json",
        "stop -o .",
        "stop -o -",
        "stop -o new/",
        "env -o x.json.gz",
        "setup ~nobody-by-that-name/x",
        "presets save x --features +js,-js",
        "presets save x --threads a --sudo",
        "run --shared-dir missing -- true",
        "stop -o /dev/null --force",
        "stop --symbol-dir missing",
        "mark two words",
        "run",
        "run -- no-such-program",
        "run --pref a=1 -- true",
        "run --fresh-profile -- true -P work",
        "run -o new/ -- true",
        "run --append -- true",
        "run --runs 2 --open -- true",
        "run --runs 2 -o /dev/null -- true",
        "compare a b",
        "compare . . --duration 1s",
        "compare . . --threshold 5",
        "compare . . --markdown - --json",
        "compare --runs 2 true no-such-program",
        "compare --runs 2 true 'unclosed",
        "env --shell csh",
        "completion csh",
    ],
)
def test_bad_input_is_two_lines_and_exit_2(cli, arguments):
    result = cli(*arguments.split(), expect=2)
    cause, fix = result.stderr.splitlines()
    assert (cause[:7], fix[:2], result.stdout) == ("error: ", "  ", "")


def test_users_text_reaches_the_terminal_as_text(cli):
    assert "\x1b" not in cli("presets", "show", "\x1b]0;x\x07", expect=2).stderr
    cli("presets", "save", "x", "--threads", "[bold]a[/bold] :smile:")
    assert "[bold]a[/bold] :smile:" in cli("presets", "show", "x").stdout


def test_a_narrow_terminal_loses_no_text(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    table = cli("presets", "list").stdout
    assert max(map(len, table.splitlines())) <= 30
    assert "…" not in table
