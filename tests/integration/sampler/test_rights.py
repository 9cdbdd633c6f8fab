"""`--sampler auto` takes the best engine that is allowed, and says why not a better one."""

import os
import subprocess

import pytest

from profctl.sampler.control import check_access
from profctl.system import procfs
from support.kernel import allows_perf
from support.processes import PROFCTL, profctl, profctl_json, running, until
from support.sampling import build, calls, let_run, share, target, track
from support.tools import require


def denied(refused, *arguments):
    command = [build("sampler_deny"), refused, *PROFCTL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("refused", "engine"),
    [
        pytest.param("nothing", "perf", marks=pytest.mark.perf),
        ("perf", "ptrace"),
        ("perf,kill", "ptrace"),
        ("perf,ptrace", "ptrace"),
    ],
)
def test_auto_under_a_seccomp_filter(refused, engine):
    with target("busy") as child:
        started = denied(refused, "start", child.pid, "--threads", "busy")
        assert started.returncode == 0, started.stderr
        let_run(child.pid, 50)
        assert denied(refused, "stop", child.pid, "-o", "out.json").returncode == 0
    busy = track("out.json", "busy")
    assert busy.notes["engine"] == engine
    assert busy.notes["cpuMs"] > 0
    assert engine in started.stdout + started.stderr
    assert ("seccomp filter on profctl forbids perf_event_open" in started.stderr) == (
        engine != "perf"
    )
    assert ("no stacks" in started.stderr) == (engine == "ptrace")
    assert "paranoid" not in started.stderr
    if engine == "perf":
        assert share(busy.running, calls("busy", "descend")) > 0.95


@pytest.mark.perf
def test_an_architecture_that_is_not_walked_gets_the_top_frame_and_a_warning():
    start = [require("setarch"), "linux32", *PROFCTL, "start", "--threads", "busy"]
    with target("busy") as child:
        started = subprocess.run([*start, str(child.pid)], capture_output=True, text=True)
        let_run(child.pid, 100)
        profctl("stop", child.pid, "-o", "out.json")
    assert "so it keeps the top frame" in started.stderr
    assert share(track("out.json", "busy").running, lambda f: f == ("(root)", "spin")) > 0.9


def engines(pid):
    """What `doctor` says of each, best first."""
    checks = profctl_json("doctor", pid, expect=None)["checks"]
    return [each for each in checks if each["name"] in ("perf", "ptrace", "procfs")]


def test_doctor_allows_each_engine_that_the_kernel_does():
    with target() as child:
        allowed = [(each["name"], each["ok"]) for each in engines(child.pid)]
    assert allowed == [("perf", allows_perf()), ("ptrace", True), ("procfs", True)]


def test_a_debugger_that_is_attached_is_no_obstacle():
    with target() as child:
        strace = [require("strace"), "-qq", "-o", os.devnull, "-p", child.pid]
        with running(strace, handshake=False) as tracer:
            until(lambda: procfs.status(child.pid, "TracerPid") == [tracer.pid], "strace to attach")
            assert [each["ok"] for each in engines(child.pid)] == [allows_perf(), True, True]


@pytest.mark.perf
@pytest.mark.skipif(os.geteuid() == 0, reason="root may record it")
def test_a_process_that_is_closed_to_its_own_user():
    with target("undumpable") as child:
        assert "with sudo" in profctl("start", child.pid, expect=1).stderr
        perf, ptrace, procfs = check_access(child.pid)
    assert (perf.allowed, ptrace.allowed, procfs.allowed) == (False, False, True)
    assert "undumpable" in perf.cause
    assert perf.fix == ptrace.fix == "Run profctl with sudo."


@pytest.mark.root
def test_root_without_capabilities_is_not_told_to_use_sudo():
    check = "from profctl.sampler.control import check_access; print(check_access({}))"
    with running(["sh", "-c", "echo ready; read line"], user=65534) as child:
        confined = [require("setpriv"), "--bounding-set=-all", PROFCTL[0], "-c"]
        said = subprocess.check_output([*confined, check.format(child.pid)], text=True)
    assert "belongs to another user (uid 65534)" in said
    assert "--cap-add SYS_PTRACE" in said
    assert "sudo" not in said.replace("needs_sudo=False", "")


def test_no_engine_may_record_a_process_that_has_ended():
    with target() as child:
        pass
    assert not any(each.allowed for each in check_access(child.pid))


@pytest.mark.skipif(os.geteuid() == 0, reason="root may record it")
def test_the_owner_of_an_undumpable_process_is_not_told_to_be_its_owner():
    with target("undumpable") as child:
        assert "undumpable" in profctl("start", child.pid, expect=1).stderr
