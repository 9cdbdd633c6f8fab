import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from profctl.workflows.startup import strace
from support.firefox import machine_to_itself
from support.processes import PROFCTL, is_gone, profctl, profctl_json, running, until
from support.tools import firefox_binary, require
from support.tracing import CLASSIC_PROBES, OFFLINE_FLAGS, probe_times, vtune_rows

PAGE = """<script>
onload = () => setTimeout(() => {
  performance.mark("fetching");
  document.body.append(Object.assign(document.createElement("script"), {src: "late.js"}));
}, 300);
</script><body>"""


@pytest.fixture(autouse=True)
def nothing_is_left(home, monkeypatch):
    monkeypatch.setenv("TMPDIR", tempfile.mkdtemp(dir=home))
    monkeypatch.setenv("MOZ_CRASHREPORTER_DISABLE", "1")
    yield
    left = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("MOZ_PROFILER_SHUTDOWN", "").startswith(str(home)):
                left.append(process)
    for process in left:
        process.kill()
    assert not left
    assert not list(Path(os.environ["TMPDIR"]).glob("profctl*"))
    assert not list(home.glob(".local/state/profctl/recordings/*"))


def startup(version, *flags, page="about:blank"):
    firefox = [firefox_binary(version), "--headless", page]
    return ["startup", *OFFLINE_FLAGS, "--timeout", "90", *flags, "--", *firefox]


def raw_intervals(document, parent=None):
    """(pid, tid, name, start, end) of each whole interval, read without profctl's help."""
    clock = "startTimeAsClockMonotonicNanosecondsSinceBoot"
    parent = parent or document["meta"]
    zero = parent["startTime"] + (document["meta"][clock] - parent[clock]) / 1e6
    for thread in document["threads"]:
        opened = {}
        for name, start, end, phase, _, *payload in thread["markers"]["data"]:
            if payload and (payload[0] or {}).get("type") == "Network":  # one request, two markers
                phase = 2 if payload[0]["status"] == "STATUS_START" else 3
            if phase == 2:
                opened.setdefault(name, []).append(start)
            elif phase == 1 or (phase == 3 and opened.get(name)):
                start = start if phase == 1 else opened[name].pop()
                ids = (int(thread["pid"]), int(thread["tid"]))
                yield *ids, thread["stringTable"][name], zero + start, zero + max(start, end)
    for child in document["processes"]:
        yield from raw_intervals(child, parent)


@pytest.mark.parametrize("version", [pytest.param(153, marks=pytest.mark.release), 157])
def test_io_lies_between_the_probes_and_the_export_matches(version):
    require("strace")
    # Firefox reads user.js first of all; the page reads late.js once it has been restored.
    Path("mine").mkdir()
    Path("mine/user.js").write_text("// padding\n" * 5000)
    Path("mine/sessionCheckpoints.json").write_text('{"sessionstore-windows-restored": true}')
    Path("page.html").write_text(PAGE)
    Path("late.js").write_text("/" * 12345)
    Path("profctl.toml").write_text('[probes.fetching]\nmarker = "fetching"')
    flags = ["--io", "--profile", "mine", "--linger", "1s", "-o", "p.json.gz"]
    with machine_to_itself():
        result = profctl_json(*startup(version, *flags, page=Path("page.html").absolute().as_uri()))

    log = result["io"]["log"]
    assert [each["time_ms"] for each in log] == sorted(each["time_ms"] for each in log)
    at = {each["probe"]: index for index, each in enumerate(log) if each["kind"] == "probe"}
    first, second, third = sorted(at[name] for name in CLASSIC_PROBES)
    for part in (log[:first], log[first:second], log[second:third]):
        assert any(each["kind"] == "io" for each in part)
    assert third == at["xpcom-shutdown"]

    def reads(path):
        found = [(i, e) for i, e in enumerate(log) if e.get("file") == path and e["bytes"]]
        assert found, path
        return found

    index, prefs = reads("{profile}/user.js")[0]
    assert (prefs["stage"], prefs["operation"], prefs["main_thread"]) == ("startup", "read", True)
    assert at["profile-locked"] < index < at["final-ui-startup"]
    assert prefs["bytes"] > 55000
    late = reads(str(Path("late.js").resolve()))
    assert sum(each["bytes"] for _, each in late) == 12345
    assert all(i > at["fetching"] and each["stage"] == "normal" for i, each in late)
    for groups in ("stages", "files", "threads"):
        for count, operation in (("reads", "read"), ("writes", "write"), ("syncs", "sync")):
            logged = sum(each["count"] for each in log if each.get("operation") == operation)
            assert sum(each["total"][count] for each in result["io"][groups]) == logged > 0
    assert any("slows the run" in note for note in result["notes"])
    assert sorted(os.listdir("mine")) == ["sessionCheckpoints.json", "user.js"]
    assert Path("mine/user.js").stat().st_size == 55000

    assert probe_times(profctl_json("probes", "p.json.gz")) == probe_times(result)
    rows = vtune_rows(profctl_json("export", "p.json.gz", "--format", "vtune")["file"])
    assert {f"Probe: {name}" for name in CLASSIC_PROBES} <= {row[0] for row in rows}
    rows = [row for row in rows if not row[0].startswith("Probe: ")]
    markers = list(raw_intervals(json.loads(gzip.decompress(Path("p.json.gz").read_bytes()))))
    assert len(rows) == len(markers) > 1000
    assert len({row[3] for row in rows}) > 1
    for (title, *times, pid, tid), (*ids, name, start, end) in zip(rows, markers, strict=True):
        assert [pid, tid] == ids
        assert title.lstrip("'").startswith(name[:200])
        assert max(abs(times[0] - start), abs(times[1] - end)) < 0.002


@pytest.mark.release
def test_runs_are_summarised_and_a_regression_fails():
    baseline = {"format": "profctl-startup", "version": 1, "runs": 3, "traced": False}
    baseline["probes"] = [
        {"name": "sessionstore-windows-restored", "times_ms": [9e6, 1, 1]},
        {"name": "places-init-complete", "times_ms": [1, 9e6, 9e6]},
    ]
    # So many steady runs that no load on this machine can make the change look like noise.
    for probe in baseline["probes"]:
        probe["times_ms"] += probe["times_ms"][-1:] * 97
    Path("base.json").write_text(json.dumps(baseline | {"runs": 100}))
    with machine_to_itself():
        done = profctl(*startup(157, "--runs", 5, "--baseline", "base.json", "--json"), expect=1)
    result = json.loads(done.stdout)
    assert {each["name"]: each["verdict"] for each in result["comparison"]} == {
        "sessionstore-windows-restored": "slower",
        "places-init-complete": "faster",
    }
    assert "error: Slower than base.json" in done.stderr
    for probe in (each for each in result["probes"] if each["name"] in CLASSIC_PROBES):
        cold, *warm = probe["times_ms"]
        assert (probe["cold_ms"], len(warm)) == (cold, 4)
        assert probe["median_ms"] == pytest.approx(sum(sorted(warm)[1:3]) / 2, abs=0.001)
    assert [each["name"] for each in result["probes"] if each["missing"]] == ["first-paint"]

    Path("saved.json").write_text(done.stdout)
    command = startup(157, "--runs", 1, "--baseline", "saved.json", "--threshold", "60s")
    wrapper = ["sh", "-c", '"$@" >/dev/null; touch cleaned-up', "sh"]
    command[-3:-3] = wrapper
    with machine_to_itself():
        text = profctl(*command, env=os.environ | {"COLUMNS": "80"}).stdout
    assert Path("cleaned-up").exists()
    [shutdown] = (line for line in text.splitlines() if "xpcom-shutdown*" in line)
    assert shutdown.split()[-1] == "inconclusive"  # one run is no evidence
    assert max(map(len, text.splitlines())) <= 80


@contextmanager
def traced_launch():
    """`startup --io` and its Firefox, once that has a child process. All must go with it."""
    require("strace")

    def family():
        with suppress(psutil.Error):
            found = psutil.Process(child.pid).children(recursive=True)
            return any("-contentproc" in " ".join(each.cmdline()) for each in found) and found
        return None

    command = [*PROFCTL, *startup(157, "--io", "--linger", "1h")]
    with machine_to_itself(), running(command, False, stderr=subprocess.PIPE) as child:
        tracer, *traced = until(family, "Firefox")
        yield child, tracer.children()[0]
        assert all(map(is_gone, [tracer, *traced]))


@pytest.mark.release
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(number):
    with traced_launch() as (child, _):
        child.send_signal(number)
        assert "Interrupted" in child.communicate(timeout=60)[1]
    assert child.returncode == 1


@pytest.mark.release
def test_a_crash_is_reported_and_leaves_nothing():
    with traced_launch() as (child, firefox):
        firefox.kill()
        assert "saved no profile" in child.communicate(timeout=60)[1]
    assert child.returncode == 1


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (
            "echo no display >&2; exit 3",
            "(status 3) and saved no profile.",
        ),
        ("setsid sleep 600 & sleep 600", "has not finished launching after 2 s"),
    ],
)
def test_a_launch_that_goes_nowhere_leaves_nothing(script, said):
    Path("firefox").write_text(f"#!/bin/sh\n{script}\n")
    Path("firefox").chmod(0o755)
    assert said in profctl("startup", "--timeout", 2, "--", "./firefox", expect=1).stderr


def test_a_missing_strace_is_named_before_any_launch():
    done = profctl(*startup(157, "--io"), expect=1, env=os.environ | {"PATH": "/nonexistent"})
    assert "--io needs strace" in done.stderr


def test_real_strace_gives_back_any_file_name_and_each_threads_process():
    require("strace")
    name = 'é <a> "b" \\n) = 5 \n.txt'
    code = (
        "import os, sys, threading; print(os.getpid()); f = os.open(sys.argv[1], os.O_CREAT | 1);"
        "threading.Thread(target=lambda: (os.writev(f, [b'ab', b'c']), os.fsync(f))).start()"
    )
    pid = int(
        subprocess.check_output([*strace.command(Path("log")), sys.executable, "-c", code, name])
    )
    events = strace.parse(Path("log").read_text().splitlines(), 0, {pid})
    ours = [each for each in events if each.file == str(Path(name).resolve())]
    assert [(each.operation, each.bytes, each.pid, each.main_thread) for each in ours] == [
        ("write", 3, pid, False),
        ("sync", 0, pid, False),
    ]
