"""xperf is a stand-in here. The MOF goes through pywbem's compiler."""

import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from support.processes import PROGRAMS
from support.tracing import CLASSIC_PROBES

CLASSIC, TRACELOGGING = (
    "509962e0-406b-46f4-99ba-5a009f8d2225",
    "c923f508-96e4-5515-e32c-7539d1b10504",
)
# What Windows has already, or does not ask for.
DECLARATIONS = """
Qualifier dynamic : boolean = false, Scope(class);
Qualifier Description : string = null, Scope(any);
Qualifier DisplayName : string = null, Scope(any);
Qualifier Guid : string = null, Scope(class);
Qualifier EventVersion : uint32 = null, Scope(class);
Qualifier EventType : uint32 = null, Scope(class);
Qualifier EventTypeName : string = null, Scope(class);
class EventTrace {};
"""


def test_a_mof_compiler_accepts_the_mof(cli):
    import pywbem

    Path("profctl.toml").write_text(
        '[probes.my-probe]\ntopic = "a"\ndescription = \'"Zoë" \\ ]; class X {};\'\n'
        '[probes.my_probe]\ntopic = "b"\n',
        encoding="utf-8",
    )
    text = Path(cli("etw", "manifest", "-o", "out", "--json").json["mof"]).read_text("ascii")
    assert r'#pragma namespace("\\\\.\\root\\wmi")' in text
    repository = pywbem.MOFWBEMConnection()
    standard = re.sub(r"(?m)^#pragma.*| : Amended", "", text)  # Microsoft's additions
    pywbem.MOFCompiler(repository).compile_string(DECLARATIONS + standard, "root/wmi")
    classes = list(repository.classes["root/wmi"].values())

    def below(parent):
        return [each for each in classes if each.superclass == parent]

    def value(of, qualifier):
        return of.qualifiers[qualifier].value

    [provider] = below("EventTrace")
    assert value(provider, "Guid").lower() == f"{{{CLASSIC}}}"
    events = {value(each, "DisplayName"): each for each in below(provider.classname)}
    assert events.keys() == {*CLASSIC_PROBES, "my-probe", "my_probe"}
    for name, guid in CLASSIC_PROBES.items():
        assert value(events[name], "Guid").lower() == f"{{{guid}}}"
        assert [value(each, "EventType") for each in below(events[name].classname)] == [1]
    assert value(events["my-probe"], "Description") == '"Zoë" \\ ]; class X {};'
    assert "--force" in cli("etw", "manifest", "-o", "out", expect=2).stderr


@pytest.mark.parametrize(
    ("flags", "mask"), [([], "0x3f"), (["--keywords", "text,Generic"], "0x11")]
)
def test_the_wprp_covers_both_providers(cli, flags, mask):
    root = ElementTree.parse(cli("etw", "manifest", "--json", *flags).json["wprp"])
    providers = {
        each.get("Name"): [keyword.get("Value") for keyword in each.iter("Keyword")]
        for each in root.iter("EventProvider")
    }
    assert providers == {CLASSIC: [], TRACELOGGING: [mask]}
    assert root.find(".//SystemProvider//Keyword[@Value='FileIOInit']") is not None
    for tag in ("SystemCollector", "EventCollector", "SystemProvider", "EventProvider"):
        used = {each.get("Value") for each in root.iter(f"{tag}Id")}
        assert used == {each.get("Id") for each in root.iter(tag)}


def test_a_dry_run_works_anywhere_and_a_real_one_does_not(cli):
    kernel, user = cli("etw", "start", "--dry-run").stdout.splitlines()
    assert "xperf -on PROC_THREAD+LOADER+HARD_FAULTS+FILENAME+FILE_IO+FILE_IO_INIT " in kernel
    assert f"xperf -start profctl -on {CLASSIC}+{TRACELOGGING}:0x3f:5 " in user
    commands = cli("etw", "stop", "-o", "a b.etl", "--dry-run", "--json").json["commands"]
    assert [each[1] for each in commands] == ["-stop", "-stop", "-merge", "-i"]
    assert commands[-1][-1] == str(Path("a b.csv").absolute())
    assert "part of Windows" in cli("etw", "start", expect=1).stderr
    assert "'Memory'?" in cli("etw", "start", "--keywords", "memroy", expect=2).stderr


@pytest.fixture
def xperf(home, monkeypatch):
    script = (PROGRAMS / "xperf_stand_in.py").read_text()
    (home / "xperf").write_text(f"#!/usr/bin/env -S '{sys.executable}' -S\n{script}")
    (home / "xperf").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XPERF_FOLDER", str(home))
    return SimpleNamespace(
        running=lambda: {name for name in ("kernel", "user") if (home / name).exists()},
        fail=lambda how: monkeypatch.setenv("XPERF_FAIL", how),
    )


def test_start_then_stop_merges_and_dumps(cli, xperf):
    cli("etw", "start")
    assert "etw stop" in cli("etw", "start", expect=1).stderr
    assert xperf.running() == {"kernel", "user"}
    cli("etw", "stop", "-o", "launch.etl")
    assert not xperf.running()
    assert Path("launch.csv").read_text() == "dump of user+kernel"
    assert sorted(os.listdir()) == ["launch.csv", "launch.etl"]


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        ("start-kernel 5", "Run as administrator"),
        ("start-user 3ec", "mofcomp"),
        ("start-user 70", "not enough space"),
        ("start-user hang", "made no progress"),
    ],
)
def test_a_failed_start_is_explained_and_leaves_nothing_running(cli, xperf, failure, said):
    xperf.fail(failure)
    assert said in cli("etw", "start", "--timeout", 2 if "hang" in failure else 30, expect=1).stderr
    assert not xperf.running()
    xperf.fail("")
    cli("etw", "start")


def test_another_tools_kernel_session_is_left_alone(cli, xperf, home):
    (home / "kernel").touch()
    assert "Another tool" in cli("etw", "start", expect=1).stderr
    assert "no trace running" in cli("etw", "stop", expect=1).stderr
    assert xperf.running() == {"kernel"}


@pytest.mark.parametrize(
    ("failure", "left"), [("merge 70", set()), ("dump 70", set()), ("stop-user 5", {"user"})]
)
def test_a_failed_stop_ends_what_it_can_and_can_be_repeated(cli, xperf, failure, left):
    cli("etw", "start")
    xperf.fail(failure)
    assert "can be run again" in cli("etw", "stop", "-o", "a.etl", expect=1).stderr
    assert (xperf.running(), os.listdir()) == (left, [])
    xperf.fail("")
    cli("etw", "stop", "-o", "a.etl")
    assert Path("a.csv").read_text() == "dump of user+kernel"


def test_a_taken_name_still_ends_the_trace(cli, xperf, home):
    Path("a.csv").write_text("mine")
    cli("etw", "start")
    (home / "user").unlink()  # as after a restart of Windows
    assert "--force" in cli("etw", "stop", "-o", "a.etl", expect=2).stderr
    assert (xperf.running(), Path("a.csv").read_text()) == (set(), "mine")
    cli("etw", "stop", "-o", "b.etl")
