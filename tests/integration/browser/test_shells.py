"""Tab, pressed in real shells; and `profctl env`, read by them."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from support.firefox import launch
from support.processes import PROGRAMS, profctl, running, until
from support.tools import TOOLS, require

ODD_NAME = "odd $(x) 'name'"
POWERSHELL = TOOLS / "powershell/bin/pwsh"
# `profctl` writes down its arguments, unless it is asked for completions.
SPY = f"""#!/usr/bin/env -S '{sys.executable}'
import json, os, sys
if sys.argv[1] in ("__complete", "completion"):
    os.execv(sys.executable, [sys.executable, "-m", "profctl", *sys.argv[1:]])
with open("typed.new", "w") as file:
    json.dump(sys.argv[1:], file)
os.replace("typed.new", "typed")
"""
SHELLS = {
    "bash": (["--norc", "-i"], "source <(profctl completion bash)"),
    "zsh": (["-f", "-i"], "autoload -U compinit; compinit -u -D; source <(profctl completion zsh)"),
    "fish": (["--no-config", "-i"], "profctl completion fish | source"),
}


@pytest.fixture(autouse=True)
def spy_on_path(home, monkeypatch):
    (home / "profctl").write_text(SPY)
    (home / "profctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    monkeypatch.setenv("DOTNET_ROOT", str(TOOLS / "powershell/lib/dotnet"))
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    profctl("presets", "save", "zebra-team", "--interval", 2)
    Path("recorded file.json").touch()


@pytest.fixture(scope="module")
def firefox():
    with launch(157) as firefox:
        yield firefox


@pytest.fixture(scope="module")
def odd_program():
    with running([sys.executable, PROGRAMS / "odd_names.py", ODD_NAME]) as program:
        yield program


def cases(firefox, odd_program):
    """What is typed before Tab, and the last word that the command then gets."""
    pid = str(firefox.pid)
    return [
        ("symb", "symbolicate"),
        ("presets sh", "show"),
        ("start --dry", "--dry-run"),
        ("start --backend=sig", "--backend=signal"),
        ("features --platform linux-ri", "linux-riscv64"),
        ("start --preset firefox-p", "firefox-platform"),
        ("start --preset zeb", "zebra-team"),
        ("start --features js,+unreg", "js,+unregisteredthreads"),
        (f"stop {pid[:-1]}", pid),
        (f"start {pid} --threads glean.d", "glean.dispatcher"),
        (f"start {pid} --threads GeckoMain,Software", "GeckoMain,SoftwareVsyncThread"),
        (f"record {pid} --threads=gmain,Socket\\ T", "--threads=gmain,Socket Thread"),
        (f"start {odd_program.pid} --threads=od", f"--threads={ODD_NAME}"),
        (f"start {odd_program.pid} --threads glean.d", "glean.d"),
        ("report recor", "recorded file.json"),
    ]


@contextlib.contextmanager
def terminal(name):
    arguments, setup = SHELLS[name]
    environment = os.environ | {"TERM": "vt100", "LANG": "C.UTF-8"}
    shell = pexpect.spawn(str(require(name)), arguments, env=environment, dimensions=(50, 200))
    shell.delaybeforesend = None
    try:
        type_line(shell, f"{setup}; profctl ready")
        yield shell
    finally:
        shell.close(force=True)


def type_line(shell, keys):
    """The arguments that profctl then got."""
    Path("typed").unlink(missing_ok=True)
    shell.send(f"{keys}; echo done-(:)\r".replace("(:)", "'o'k"))
    shell.expect("done-ok", timeout=60)
    until(Path("typed").exists, "the command")
    return json.loads(Path("typed").read_text())


@pytest.mark.parametrize(
    "name", ["bash", *(pytest.param(each, marks=pytest.mark.release) for each in ("zsh", "fish"))]
)
def test_tab(name, firefox, odd_program):
    expected = dict(cases(firefox, odd_program))
    with terminal(name) as shell:
        got = {typed: type_line(shell, f"profctl {typed}\t ")[-1] for typed in expected}
    assert got == expected


@pytest.mark.release
def test_pids_have_a_description(firefox):
    done = subprocess.run(
        [require("fish"), "-c", "profctl completion fish | source; complete -C 'profctl start '"],
        capture_output=True,
        text=True,
    )
    assert f"{firefox.pid}\tFirefox 157.0" in done.stdout


@pytest.mark.release
def test_powershells_completer(firefox, odd_program):
    script = """
        profctl completion powershell | Out-String | Invoke-Expression
        foreach ($line in $env:LINES_TYPED -split "`n") {
            $found = TabExpansion2 $line $line.Length
            $whole = $line.Substring(0, $found.ReplacementIndex)
            Invoke-Expression ($whole + $found.CompletionMatches[0].CompletionText)
            Get-Content typed
        }"""
    expected = {
        f"profctl {typed}": word
        for typed, word in cases(firefox, odd_program)
        if "\\" not in typed and not typed.startswith("report") and not typed.endswith(word)
    }
    done = subprocess.run(
        [require(POWERSHELL), "-NoProfile", "-Command", script],
        env=os.environ | {"LINES_TYPED": "\n".join(expected)},
        capture_output=True,
        text=True,
    )
    assert [json.loads(line)[-1] for line in done.stdout.splitlines()] == [*expected.values()]


@pytest.mark.parametrize(
    ("shell", "reader"),
    [
        ("bash", 'eval "$(cat script)"; printenv MOZ_PROFILER_STARTUP_FILTERS'),
        pytest.param(
            "zsh",
            'eval "$(cat script)"; printenv MOZ_PROFILER_STARTUP_FILTERS',
            marks=pytest.mark.release,
        ),
        pytest.param(
            "fish",
            "eval (cat script); printenv MOZ_PROFILER_STARTUP_FILTERS",
            marks=pytest.mark.release,
        ),
        pytest.param(
            "powershell",
            "gc script | Out-String | iex; printenv MOZ_PROFILER_STARTUP_FILTERS",
            marks=pytest.mark.release,
        ),
    ],
)
def test_env_keeps_text_as_text(shell, reader):
    threads = "GeckoMain,a'b\"c’; touch ran; $(touch ran) `touch ran` \\ * !! é\\"
    Path("script").write_text(profctl("env", "--shell", shell, "--threads", threads).stdout)
    program = require(POWERSHELL if shell == "powershell" else shell)
    assert subprocess.check_output([program, "-c", reader], text=True) == f"{threads}\n"
    assert not Path("ran").exists()


def test_dotenv_quotes_what_it_can_and_refuses_the_rest():
    printed = profctl("env", "--shell", "dotenv", "--threads", "GeckoMain,DOM Worker #1").stdout
    assert "MOZ_PROFILER_STARTUP=1\n" in printed
    assert "_FILTERS='GeckoMain,DOM Worker #1'\n" in printed
    profctl("env", "--shell", "dotenv", "--threads", "it's", expect=2)
