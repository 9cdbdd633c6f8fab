"""Each distribution's own kernel settings, as an ordinary user, on Debian's kernel under qemu."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import takewhile

import pytest

from support import guest
from support.firefox import machine_to_itself
from support.processes import PROGRAMS, profctl_json
from support.sampling import build
from support.saved import SavedProfile

pytestmark = pytest.mark.timeout(900)

# The engine, and whether there are stacks where the thread runs and where it waits.
EXPECTED = {
    "debian-run": ("ptrace", False, True),
    "debian-start": ("ptrace", False, True),
    "debian-sudo-record": ("perf", True, True),
    "ubuntu-run": ("ptrace", False, True),
    "ubuntu-start": ("procfs", False, False),
    "ubuntu-sudo": ("perf", True, True),
    "fedora-run": ("perf", True, True),
    "fedora-start": ("perf", True, False),
    "fedora-sudo-record": ("perf", True, True),
}
PLAIN_SUDO = dict.fromkeys(("ubuntu-plain-sudo", "ubuntu-plain-sudo-run"), ("perf", True, True))
FIREFOX_CASES = ("debian-firefox-run", "ubuntu-firefox-sudo", "fedora-firefox-run")
ROUNDS, CUT = 60, "(stack cut short)"
FOREIGN = [] if guest.HOST == "arm64" else ["arm64"]


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    @cache
    def boot(architecture, cases=(*EXPECTED, "fedora-doctor", "ubuntu-refused")):
        compiler = "gcc" if architecture == guest.HOST else "aarch64-linux-gnu-gcc"
        signed = ["-mbranch-protection=pac-ret"] * (architecture == "arm64")
        flags = ("-DNO_TRACERS", f"-DLEAST_ROUNDS={ROUNDS}", *signed)
        target = build("timed_target", flags, compiler)
        out = tmp_path_factory.mktemp("guest")

        def run(share):
            script = PROGRAMS / "distributions.sh"
            arguments = (f"/host{target}", str(ROUNDS), *share)
            log = guest.run(script, out, *arguments, architecture=architecture)
            assert f"{share[-1]} done" in log, log

        with machine_to_itself(), ThreadPoolExecutor() as guests:
            list(guests.map(run, filter(None, (cases[::2], cases[1::2]))))
        return out, target

    return boot


@pytest.mark.parametrize("architecture", [guest.HOST, *FOREIGN])
@pytest.mark.parametrize("case", EXPECTED)
def test_what_each_gets(booted, architecture, case):
    check(*booted(architecture), architecture, case, *EXPECTED[case])


@pytest.mark.parametrize("case", PLAIN_SUDO)
def test_under_plain_sudo(booted, case):
    check(*booted(guest.HOST, tuple(PLAIN_SUDO)), guest.HOST, case, *PLAIN_SUDO[case])


def check(out, target, architecture, case, engine, has_running, has_waits):
    said, facts = ((out / f"{case}.{kind}").read_text() for kind in ("said", "facts"))
    assert f"sampler ({engine})" in said, said
    assert "owner tester" in facts and "samplers left: ." in facts
    flags = ("--threads", "timed", "--limit", 0, "--tree", "--symbol-dir", target.parent)
    report = profctl_json("report", out / f"{case}.json", *flags)
    (timed,) = (each for each in report["threads"] if each["name"] == "timed")
    totals = {node["name"]: node["total_ms"] for node in timed["tree"]}
    assert ("smaller_part" in totals) == has_running
    # A thread is born in clone3, which is its root, but glibc has no unwind rule for that spot.
    after = timed["tree"][[*(node["name"] for node in timed["tree"]), CUT].index(CUT) + 1 :]
    cut = takewhile(lambda node: node["depth"], after)
    births = sum(node["self_ms"] for node in cut if (node["depth"], node["name"]) == (1, "clone3"))
    assert totals.get(CUT, 0) - births <= 0.01 * timed["counted_ms"]  # 99% reach the root
    locks = [wait for wait in timed["waits"] if (wait["object"] or "").startswith("lock")]
    assert bool(locks) == has_waits
    if architecture == "amd64":  # elsewhere, the caller of a wait may be only in a register
        assert ("take_lock" in {wait["caller"] for wait in locks}) == has_waits
    noted = SavedProfile(out / f"{case}.json").meta["profctl"]
    assert noted["samplerPrivileged"] == ("sudo" in case)
    if "sudo" in case:
        assert locks[0]["woken_by"] == "holder"
        assert "For all stacks" not in said
    else:
        assert said.count("For all stacks, record with `--sudo`.") == 1
    if case.endswith("run"):
        assert "1000" in said.splitlines() and "exited with status 7" in said
    elif case.endswith("sudo"):
        assert facts.split()[:5] == ["Uid:", *["1000"] * 4]


def test_doctor_does_not_call_missing_stacks_ok(booted):
    lines = (booted(guest.HOST)[0] / "fedora-doctor.said").read_text().splitlines()
    verdicts = {line.split()[1]: line.split()[0] for line in lines if line[:2] in ("ok", "NO")}
    assert [verdicts[name] for name in ("perf", "ptrace", "stacks")] == ["NO"] * 3
    assert any(line.strip().startswith("profctl start") and "--sudo" in line for line in lines)


def test_a_refused_password_changes_nothing(booted):
    out, _ = booted(guest.HOST)
    assert "Nothing was changed" in (out / "ubuntu-refused.said").read_text()
    facts = (out / "ubuntu-refused.facts").read_text()
    assert facts == "status 1 /tmp/visitor/.local/state/profctl/recordings/*-*\nsamplers left: .\n"


@pytest.mark.parametrize("case", FIREFOX_CASES)
def test_gleans_dispatcher_in_firefox(booted, case):
    out, _ = booted(guest.HOST, (case,))
    report = profctl_json("report", out / f"{case}.json", "--limit", 0)
    assert "firefox" in {thread["source"] for thread in report["threads"]}
    dispatcher = next(each for each in report["threads"] if each["name"] == "glean.dispatcher")
    assert dispatcher["waits"][0]["call"] == "syscall"
    assert dispatcher["waits"][0]["object"].startswith("lock")
