"""Lines and inlined calls, from each source to each output."""

import contextlib
import json
import re
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from profctl.formats import files
from profctl.formats.gecko.frames import library
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from profctl.settings.config import symbolicates_by_default
from profctl.symbols.resolver import Resolver
from profctl.symbols.servers import Downloader, choose_servers
from profctl.system.folders import config_folder
from support import check
from support.processes import PROFCTL, profctl, running, until
from support.profiles import as_document, process, steady, thread, written
from support.sampling import let_run
from support.symbol_files import LOADED_AT, inlining_program, serving
from support.tools import SAMPLY, require

FUNCTIONS = ("main", "leaf")


@pytest.fixture
def program():
    return inlining_program()


@pytest.fixture
def expected(program):
    """Writes a profile of a stripped copy, and gives addr2line's view of its hot stack."""
    known = program.addr2line(program.addresses(*FUNCTIONS))
    hot, call, nap = (
        max(address for address, levels in known.items() if levels[0][0] == name)
        for name in ("innermost", "wrapper", "doze")
    )
    hot_stack = f"{LOADED_AT + call + 1:#x};{LOADED_AT + hot:#x}"
    samples = steady((hot_stack, 5), (f"{LOADED_AT + nap + 1:#x};sleep", 1))
    backtrace = {"samples": {"schema": {"stack": 0, "time": 1}, "data": [[1, 1]]}}
    marker = ("Mark", 1, None, 0, {"type": "Text", "name": "", "stack": backtrace})
    entry = program.entry(program.copy("installed/app", "--strip-all"))
    written(process(thread(samples=samples, markers=[marker]), libs=[entry]))
    return (known[hot] + known[call])[::-1]


def load(path):
    assert check.problems(as_document(path)) == []
    profile = files.load(Path(path), Remarks())
    [only] = profile.threads
    return SimpleNamespace(
        sampled=list(ProfileView.of(profile).samples(only).stack), stacks=only.stacks
    )


def places(thread, stack):
    frames = thread.stacks.frames_of(stack)
    return [(f.function.name, Path(f.file or "").name, f.line) for f in frames]


def assert_shown(cli, expected, path, *flags):
    rows = cli("report", path, "--json", *flags).json["threads"][0]["functions"]
    shown = {
        row["name"]: (Path(row["file"] or "").name, row["line"], row["inlined"]) for row in rows
    }
    assert shown["innermost"] == (*expected[-1][1:], True)
    collapsed = cli("export", path, "--format", "collapsed", *flags).stdout
    assert f"{';'.join(name for name, *_ in expected)} " in collapsed


def assert_saved(expected, path="profile.json"):
    saved = load(path)
    assert places(saved, saved.sampled[0]) == expected
    assert [name for name, *_ in places(saved, saved.sampled[-1])] == ["main", "doze", "sleep"]
    [[*_, data]] = as_document(path).threads[0].get("markers")["data"]
    assert places(saved, data["stack"]["samples"]["data"][0][0]) == expected


@pytest.mark.parametrize("kind", ["dwarf", "breakpad"])
def test_they_reach_the_report_the_export_and_the_file(cli, program, expected, kind):
    if kind == "breakpad":
        Path("built/app.sym").write_bytes(program.breakpad_with_inlines(*FUNCTIONS))
        program.path.unlink()
    assert_shown(cli, expected, "profile.json", "--symbol-dir", "built")
    for _ in range(2):
        cli("symbolicate", "profile.json", "--symbol-dir", "built")
        assert_saved(expected)
    Path("built").rename("gone")
    assert_shown(cli, expected, "profile.json")


@pytest.mark.parametrize("name", ["speedscope", "trace-event"])
def test_a_scrubbed_export_has_the_names_without_their_source_paths(cli, expected, name):
    export = ("export", "profile.json", "--format", name, "--symbol-dir", "built", "--force")
    cli(*export, "-o", "out")
    assert "/programs/" in Path("out").read_text()
    cli(*export, "-o", "out", "--scrub")
    assert "innermost" in Path("out").read_text() and "/programs/" not in Path("out").read_text()


def test_a_breakpad_file_adds_to_a_binarys_own_names(cli, program, expected):
    program.copy("installed/app", "--strip-debug")
    cli("symbolicate", "profile.json")
    saved = load("profile.json")
    assert places(saved, saved.sampled[0]) == [(name, "", None) for name in FUNCTIONS]
    Path("app.sym").write_bytes(program.breakpad_with_inlines(*FUNCTIONS))
    assert_shown(cli, expected, "profile.json", "--symbol-dir", ".")
    cli("symbolicate", "profile.json", "--symbol-dir", ".")
    assert_saved(expected)


@pytest.mark.perf
def test_a_recording_with_bare_names_gets_lines_later(cli, program):
    def view():
        saved = load("p.json")
        stacks = saved.stacks

        def outer(stack):
            return [each.name for each in stacks.upward(stack, inlined=False)]

        causes = sorted((outer(stack), cause) for stack, cause in stacks.causes.items())
        waits = cli("report", "p.json", "--json", "--waits").json["threads"][0]["waits"]
        return [*map(outer, saved.sampled)], causes, sum(wait["ms"] for wait in waits)

    def has_a_sleep():
        """On a busy machine, a short sleep can be over before the sampler gets to read it."""
        profctl("capture", app.pid, "-o", "p.json", "--force")
        return any("main" in stack and cause.name == "timer" for stack, cause in view()[1])

    with running([program.copy("app", "--strip-debug"), "10000"], handshake=False) as app:
        profctl("start", app.pid)
        let_run(app.pid, 100)
        until(has_a_sleep, "a sleep with its stack")
        profctl("stop", app.pid, "-o", "whole.json")
    before = view()
    assert "main;leaf " in cli("export", "p.json", "--format", "collapsed").stdout
    cli("symbolicate", "p.json", "--symbol-dir", "built")
    after = view()
    assert (after[:2], after[2]) == (before[:2], pytest.approx(before[2]))
    collapsed = cli("export", "p.json", "--format", "collapsed").stdout
    assert "main;wrapper;leaf;middle;innermost " in collapsed
    stacks = load("p.json").stacks
    timers = [stack for stack, cause in stacks.causes.items() if cause.name == "timer"]
    assert all("doze" in [each.name for each in stacks.path(stack)] for stack in timers)


@contextlib.contextmanager
def samply(*programs):
    """Gives the URL of samply's symbolication API, which knows these programs."""
    Path("libs.json").write_text(json.dumps({"libs": [p.entry(p.path) for p in programs]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [require(SAMPLY), "load", "--no-open", "--port", f"{port}+", "libs.json"]
    with running(command, handshake=False) as server:
        yield unquote(re.search(r"symbolServer=(\S+)", server.stdout.readline())[1])


def test_samplys_api_gives_them_and_nothing_is_downloaded(cli, program, expected):
    with samply(program) as url, serving({}) as unasked:
        flags = ("--symbol-server", url, "--debuginfod", unasked.url, "-o", "out.json", "--json")
        result = cli("symbolicate", "profile.json", *flags).json
    assert (result["libraries"][0]["sources"], unasked.requests) == ([url], [])
    assert_saved(expected, "out.json")
    assert_shown(cli, expected, "profile.json")  # from the cache


def test_what_no_api_knows_is_downloaded(cli, program, expected):
    store = {f"/app/{program.breakpad_id}/app.sym": program.breakpad_with_inlines(*FUNCTIONS)}
    with samply() as url, serving(store) as server:
        cli("symbolicate", "profile.json", "--symbol-server", url, "--symbol-server", server.url)
    assert (len(server.posts), server.requests) == (1, list(store))
    assert_saved(expected)


@pytest.mark.perf
@pytest.mark.parametrize(
    ("config", "flags", "is_asked"),
    [
        ("", [], False),
        ("", ["--symbolicate"], True),
        ("symbolicate = true", [], True),
        ("[defaults]\nsymbolicate = true", ["--no-symbolicate"], False),
    ],
)
def test_saving_asks_a_server_only_when_told_to(cli, program, monkeypatch, config, flags, is_asked):
    Path("profctl.toml").write_text(config)
    store = {f"/app/{program.breakpad_id}/app.sym": program.breakpad_with_inlines(*FUNCTIONS)}
    with serving(store) as server:
        monkeypatch.setenv("PROFCTL_SYMBOL_SERVERS", server.url)
        profctl("run", "-o", "p.json", *flags, "--", program.copy("app", "--strip-all"), 1)
        cli("report", "p.json")
    assert bool(server.posts + server.requests) == is_asked
    assert ("innermost (in app)" in Path("p.json").read_text()) == is_asked


def test_a_project_cannot_overrule_a_user_who_stays_offline():
    Path("profctl.toml").write_text("symbolicate = true")
    assert symbolicates_by_default()
    config_folder().mkdir(parents=True)
    (config_folder() / "config.toml").write_text("symbolicate = false")
    assert not symbolicates_by_default()


def test_the_first_ctrl_c_ends_the_wait_for_a_server_and_keeps_the_profile(program):
    store = {f"/app/{program.breakpad_id}/app.sym": program.breakpad_with_inlines(*FUNCTIONS)}
    with serving(store, usually="stall") as server:
        flags = ["-o", "p.json", "--symbol-server", server.url]
        command = [*PROFCTL, "run", *flags, "--", program.copy("app", "--strip-all"), 1]
        with running(command, handshake=False, stderr=subprocess.PIPE) as child:
            until(lambda: any("app.sym" in path for path in server.requests), "the download")
            child.send_signal(signal.SIGINT)
            assert "It was interrupted" in child.communicate(timeout=20)[1]
    assert (child.returncode, len(load("p.json").sampled) > 0) == (0, True)


def test_an_address_that_earlier_answers_lack_is_still_asked_for(program):
    entry = program.entry(program.copy("app", "--strip-all"))
    known = library(entry)
    *old, new = program.addresses(*FUNCTIONS)
    with samply(program) as url:
        remarks = Remarks()
        downloader = Downloader(choose_servers([url], [""], remarks), None, remarks)
        for addresses in (old, [*old, new]):
            found = Resolver(remarks, downloader=downloader).resolve({known: addresses})[known]
    assert (new in found.symbols, found.sources) == (True, ["cache", url])


@pytest.mark.perf
@pytest.mark.release
@pytest.mark.parametrize("command", ["record", "capture", "stop"])
def test_each_command_that_saves_can_ask(program, command):
    store = {f"/app/{program.breakpad_id}/app.sym": program.breakpad_with_inlines(*FUNCTIONS)}
    stripped = program.copy("app", "--strip-all")
    with serving(store) as server, running([stripped, 9999], handshake=False) as target:
        flags = ["--duration", "300ms"] if command == "record" else []
        if not flags:
            profctl("start", target.pid)
        profctl(command, target.pid, "-o", "p.json", "--symbol-server", server.url, *flags)
        if command == "capture":
            profctl("stop", target.pid, "-o", "rest.json")
    assert "innermost (in app)" in Path("p.json").read_text()
