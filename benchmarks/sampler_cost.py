"""What the sampler costs, beside perf. Run it as an ordinary user.

    python benchmarks/sampler_cost.py [--seconds 20] [busy] [slowdown] [loaded] [sleepers] [memory]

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
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from profctl.formats import files
from profctl.remarks import Remarks
from profctl.system import procfs
from support.firefox import machine_to_itself
from support.processes import profctl, until
from support.sampling import reaches_root, sampler_of, share, target, tell, track, tracks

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
    extra = {}
    with target("busy") as child:
        for name, recorder in (("perf", under_perf), ("profctl", under_profctl)):
            empty = statistics.median(cost(recorder, child.pid, NEAR_EMPTY) for _ in range(5))
            total = cost(recorder, child.pid, seconds)
            extra[name] = total - empty
            print(f"  {name}: {total:.2f} s of CPU, less {empty:.2f} s when near empty")
    samples = track("profile.json.gz", "busy").running
    sizes = [Path(name).stat().st_size / 1e6 for name in ("perf.data", "profile.json.gz")]
    print(f"  {len(samples):,} samples, {share(samples, reaches_root):.1%} to the root")
    print("  perf.data {:.0f} MB, profile.json.gz {:.2f} MB".format(*sizes))
    ratio = extra["profctl"] / extra["perf"]
    return f"CPU is {ratio:.2f}x perf's (target 0.25)", ratio <= 0.25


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
                result, met = by_name[name](options.seconds)
            print(f"{name}: {result}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    run_all(__doc__, [busy, slowdown, loaded, sleepers, memory])
