"""What is said about rights and limits. Kernel settings are stood in for, never changed."""

import errno
import os

import pytest

from profctl.sampler import access, control
from profctl.sampler.perf import events, rings
from profctl.settings.settings import Settings


@pytest.mark.parametrize(
    ("engine", "features", "interval", "machine", "expected"),
    [
        ("perf", "stackwalk", 1, "x86_64", ""),
        ("perf", "stackwalk", 1, "aarch64", ""),
        ("perf", "leaf", 1, "riscv64", ""),
        ("perf", "stackwalk", 1, "armv7l", "cannot walk stacks on armv7l"),
        ("perf", "stackwalk", 0.01, "x86_64", "every 0.1 ms, not every 0.01 ms"),
        ("ptrace", "stackwalk", 0.5, "x86_64", "every 1 ms, not every 0.5 ms"),
        ("procfs", "stackwalk", 1, "x86_64", "no stacks"),
        ("procfs", "nostacksampling", 10, "x86_64", ""),
    ],
)
def test_limits(engine, features, interval, machine, expected):
    settings = Settings(features={features}, threads=("*",), interval_ms=interval)
    found = control.limits(settings, engine, machine)
    assert [expected in sentence for sentence in found] == [True] * bool(expected)


@pytest.fixture
def machine(monkeypatch):
    def stand_in(uid, container, **settings):
        def refuse(*_):
            raise OSError(errno.EACCES, "Permission denied")

        monkeypatch.setattr(events, "open_event", refuse)
        monkeypatch.setattr(access.procfs, "sysctl", lambda name: settings.get(name.split(".")[-1]))
        monkeypatch.setattr(access, "_has", lambda capability: False)
        monkeypatch.setattr(access, "_is_filtered", lambda: False)
        monkeypatch.setattr(access, "_in_container", lambda: container)
        monkeypatch.setattr(access, "_ownership", lambda pid: None)
        monkeypatch.setattr(os, "geteuid", lambda: uid)

    return stand_in


def test_a_strict_paranoid_level(machine):
    machine(1000, False, perf_event_paranoid=4)
    perf = control.check_access(os.getpid())[0]
    assert not perf.allowed
    assert perf.cause == "kernel.perf_event_paranoid is 4, and perf events need 2 or less."
    assert perf.fix.startswith("Add --sudo")


def test_root_in_a_container_is_not_told_to_use_sudo(machine):
    machine(0, True, perf_event_paranoid=3)
    fix = control.check_access(os.getpid())[0].fix
    assert "--cap-add" in fix and "sudo" not in fix


def test_a_level_that_is_fine_is_not_blamed(machine):
    machine(1000, False, perf_event_paranoid=2)
    assert "security policy" in control.check_access(os.getpid())[0].cause


@pytest.mark.parametrize(("scope", "fix"), [(1, "--sudo"), (3, "reboot")])
def test_yama(machine, scope, fix):
    machine(1000, False, ptrace_scope=scope)
    assert fix in access.tracing_obstacle(os.getpid())[1]


@pytest.mark.parametrize("scope", [0, 1])
def test_perf_says_beforehand_that_yama_hides_waiting_stacks(machine, monkeypatch, scope):
    machine(1000, False, ptrace_scope=scope)
    monkeypatch.setattr(access, "_perf_obstacle", lambda _: None)
    monkeypatch.setattr(access, "_ownership", lambda _: None)
    perf = control.check_access(os.getpid())[0]
    assert (perf.allowed, "--sudo" in perf.caveat) == (True, scope == 1)


def test_nothing_is_allowed_off_linux(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    assert [each.allowed for each in control.check_access(1)] == [False] * 3


@pytest.mark.parametrize("cpus", [1, 2, 6, 16, 64, 256])
def test_rings_fit_what_an_ordinary_user_may_lock(monkeypatch, cpus):
    monkeypatch.setattr("resource.getrlimit", lambda _: (8 << 20, 8 << 20))
    monkeypatch.setattr("profctl.system.procfs.read", lambda _: b"516\n")
    size = rings.sample_ring_size(cpus)
    assert size >= 256 << 10
    assert cpus * (size * 35 // 32 + 5 * 4096) <= (8 << 20) + cpus * (516 << 10)
