"""What the sampler costs, beside perf. Run it as an ordinary user.

    python benchmarks/sampler_cost.py [--seconds 20] [NAME ...]

The names are busy, slowdown, glean, switching, loaded, sleepers, memory, following and stop.
Exits 1 if a target is missed.
"""

import argparse
import contextlib
import ctypes
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from profctl.formats import files
from profctl.remarks import Remarks
from profctl.system import procfs
from support import quiet, truth
from support.firefox import launch, machine_to_itself
from support.processes import profctl, running, until
from support.sampling import build, reaches_root, sampler_of, share, target, tell, track, tracks

PR_SET_CHILD_SUBREAPER = 36
NEAR_EMPTY = 0.05


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextlib.contextmanager
def under_profctl(pid, threads="busy", engine="perf"):
    profctl("start", pid, "--threads", threads, "--sampler", engine, "--interval", "1ms")
    sampler = sampler_of(pid)
    try:
        yield sampler
    finally:
        profctl("stop", pid, "-o", "profile.json.gz", "--force")
        os.waitpid(sampler.pid, 0)  # adopted, so that its CPU time is counted


@contextlib.contextmanager
def under_perf(pid):
    data = Path("perf.data")
    data.unlink(missing_ok=True)
    command = ["perf", "record", "-q", "-N", "-e", "task-clock:u", "-F", "1000", "-p", str(pid)]
    # An ordinary user may not ask for the kernel's call chains, which perf does by default.
    command += ["--call-graph", "dwarf,32000", "--user-callchains", "-o", str(data)]
    with subprocess.Popen(command) as recorder:
        try:
            until(lambda: data.exists() and data.stat().st_size > 64_000, "perf's samples", 10)
            yield
        finally:
            recorder.send_signal(signal.SIGINT)
    with open("perf.txt", "wb") as text:
        subprocess.run(["perf", "script"], stdout=text, stderr=subprocess.DEVNULL, check=True)


def cost(recorder, pid, seconds):
    before = children_cpu()
    with recorder(pid):
        time.sleep(seconds)
    return children_cpu() - before


def busy(seconds):
    totals = {}
    with target("busy") as child:
        for name, recorder in (("perf", under_perf), ("profctl", under_profctl)):
            empty = statistics.median(cost(recorder, child.pid, NEAR_EMPTY) for _ in range(5))
            total = totals[name] = cost(recorder, child.pid, seconds)
            print(f"  {name}: {total:.2f} s of CPU, and {empty:.2f} s when near empty")
    samples = track("profile.json.gz", "busy").running
    sizes = [Path(name).stat().st_size / 1e6 for name in ("perf.data", "profile.json.gz")]
    print(f"  {len(samples):,} samples, {share(samples, reaches_root):.1%} to the root")
    print("  perf.data {:.0f} MB, profile.json.gz {:.2f} MB".format(*sizes))
    ratio = totals["profctl"] / totals["perf"]
    return f"all its CPU is {ratio:.2f}x perf's (target 0.5)", ratio <= 0.5


def slowdown(seconds):
    """The thread times its own interruptions: a machine's speed drifts by more than they take."""

    def interrupted(length):
        (stolen, *_), used = tell(child, "counts")[0], procfs.cpu_time(child.pid, tid)
        time.sleep(length)
        return (tell(child, "counts")[0][0] - stolen) / (procfs.cpu_time(child.pid, tid) - used)

    slowed = {under_perf: [], under_profctl: []}
    with target("gaps,busy") as child:
        tid = max(procfs.thread_ids(child.pid))
        for _ in range(5):
            for recorder, found in slowed.items():
                alone = interrupted(seconds / 40)
                with recorder(child.pid):
                    found.append(interrupted(seconds / 5) - alone)
    theirs, ours = (statistics.median(found) for found in slowed.values())
    spread = max(statistics.stdev(found) for found in slowed.values())
    return f"{ours:.2%}, and {theirs:.2%} under perf (deviation {spread:.2%})", ours <= theirs


def glean(seconds):
    """A thread that wakes, computes briefly, writes a file and renames it: the time for that."""

    def round_ms():
        clocks = truth.perform(child, "store", round(seconds * 50))
        return (clocks["steps"]["short_burst"] + clocks["steps"]["rewrite_file"]) / clocks["rounds"]

    ratios = []
    with running([build("timed_target")]) as child:
        for _ in range(9):
            before = round_ms()
            with under_profctl(child.pid, "timed"):
                recorded = round_ms()
            ratios.append(2 * recorded / (before + round_ms()) - 1)
    slowed, spread = statistics.median(ratios), statistics.stdev(ratios)
    return f"slowed by {slowed:.1%} (deviation {spread:.1%}; target 2%)", slowed < 0.02


def switching(seconds):
    """The sampler's own share of a core, for a thread that sleeps as often as it can."""
    with running([build("timed_target")]) as child, under_profctl(child.pid, "timed") as sampler:
        before = procfs.cpu_time(sampler.pid, sampler.pid)
        clocks = truth.perform(child, "naps", round(seconds * 250))
        part = (procfs.cpu_time(sampler.pid, sampler.pid) - before) / 1e6 / clocks["span"]
    rate = clocks["sleeps"] / clocks["span"] * 1000
    return f"{part:.0%} of a core at {rate:,.0f} waits a second (target 30%)", part <= 0.3


def stop(seconds):
    """`stop` beside Firefox's own dump of as long a recording, both after a signal."""

    def by_hand():
        os.kill(firefox.pid, signal.SIGUSR2)
        until(lambda: "SamplerThread" not in firefox.thread_names(), "the dump")

    def timed(begin, end):
        begin()
        until(lambda: "SamplerThread" in firefox.thread_names(), "the profiler")
        time.sleep(seconds / 2)
        began = time.perf_counter()
        end()
        return time.perf_counter() - began

    own, ours = [], []
    with launch(157) as firefox:
        start = partial(profctl, "start", firefox.pid, "--threads", "glean.dispatcher,glean.init")
        save = partial(profctl, "stop", firefox.pid, "-o", "profile.json.gz", "--force")
        for _ in range(3):
            own.append(timed(partial(os.kill, firefox.pid, signal.SIGUSR1), by_hand))
            ours.append(timed(start, save))
    own, ours = statistics.median(own), statistics.median(ours)
    return f"{ours:.2f} s, {ours / own:.2f}x Firefox's {own:.2f} s (target 1.5)", ours <= 1.5 * own


def following(seconds):
    """The sampler's share of a core while it keeps the kernel's record of Firefox's threads."""
    shares = {}
    with launch(157, devtools=True) as firefox:
        for engine, threads in product(("perf", "ptrace"), ("GeckoMain", "*")):
            with under_profctl(firefox.pid, threads, engine) as sampler:
                time.sleep(2)
                before = procfs.cpu_time(sampler.pid, sampler.pid)
                time.sleep(seconds / 4)
                used = procfs.cpu_time(sampler.pid, sampler.pid) - before
            shares[engine, threads] = used / 1e9 / (seconds / 4)
    listed = ", ".join(f"{' '.join(key)} {part:.1%}" for key, part in shares.items())
    usual = max(shares["perf", "GeckoMain"], shares["ptrace", "GeckoMain"])
    return f"of a core: {listed} (target 2% for GeckoMain)", usual < 0.02


def loaded(seconds):
    cores = len(os.sched_getaffinity(0))
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 << 20, hard))
    with target("busy", cores) as child, under_profctl(child.pid):
        time.sleep(seconds)
    profile = files.load(Path("profile.json.gz"), Remarks())
    lost = profile.provenance.lost_samples
    taken = sum(len(each.running) for each in tracks("profile.json.gz", "busy"))
    return f"{lost} samples lost and {taken:,} taken, with {cores} busy cores", lost == 0


def sleepers(seconds):
    shares = {}
    with target("sleepers", 100) as child:
        for engine in ("perf", "ptrace", "procfs"):
            with under_profctl(child.pid, "sleeper", engine) as sampler:
                time.sleep(3)
                before = procfs.cpu_time(sampler.pid, sampler.pid)
                time.sleep(seconds / 2)
                used = procfs.cpu_time(sampler.pid, sampler.pid) - before
            assert len(tracks("profile.json.gz", "sleeper")) == 100
            shares[engine] = used / 1e9 / (seconds / 2)
    listed = ", ".join(f"{engine} {part:.2%}" for engine, part in shares.items())
    return f"of a core, for 100 sleeping threads: {listed} (target 0.5%)", max(
        shares.values()
    ) < 0.005


def memory(seconds):
    peaks = []
    with target("busy") as child, under_profctl(child.pid, "busy,brief") as sampler:
        for length in (seconds / 2, seconds * 4.5):
            end = time.monotonic() + length
            while time.monotonic() < end:  # threads come and go, too
                tell(child, "brief 10")
                time.sleep(0.1)
            status = procfs.read(f"/proc/{sampler.pid}/status")
            peaks.append(int(status.partition(b"VmHWM:")[2].split()[0]) * 1024 / 1e6)
    result = (
        f"{peaks[0]:.1f} MB after {seconds / 2:g} s, and {peaks[1]:.1f} MB after {seconds * 5:g} s"
    )
    return result, peaks[1] < min(100, peaks[0] * 1.1)


def run_all(description, benchmarks):
    """Each takes a length in seconds, and gives its result and whether that is on target."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    missed = False
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.names or by_name:
            with machine_to_itself():
                quiet.require()
                result, met = by_name[name](options.seconds)
                if not met:
                    quiet.require()  # other work may have begun meanwhile
            print(f"{name}: {result}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    run_all(__doc__, [busy, slowdown, glean, switching, loaded, sleepers, memory, following, stop])
