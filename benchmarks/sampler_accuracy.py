"""How true the sampler's recordings are. Run it as an ordinary user.

    python benchmarks/sampler_accuracy.py [--seconds 20] [NAME ...]

The names are brief, tiny, waits, shares, roots, firefox and clock.
Exits 1 if a target is missed.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from sampler_cost import run_all

from profctl.formats import files
from profctl.profile.samples import ASLEEP
from profctl.profile.stacks import UNSEEN_WAIT
from profctl.profile.view import ProfileView
from profctl.remarks import Remarks
from support import sampling, truth
from support.firefox import launch
from support.processes import PROGRAMS, profctl, running
from support.sampling import calls, reaches_root, share, target, tell, track, tracks


def recorded(pid, threads, work):
    profctl("start", pid, "--threads", threads, "--sampler", "perf")
    try:
        return work()
    finally:
        profctl("stop", pid, "-o", "profile.json", "--force")


def brief(_seconds):
    with target() as child:
        lives = recorded(child.pid, "brief", lambda: tell(child, "brief 200"))
    found = tracks("profile.json", "brief")
    error = sum(each.notes["cpuMs"] for each in found) / sum(life[3] / 1e6 for life in lives) - 1
    with_stacks = sum(bool(each.running) for each in found)
    result = f"{len(found)} of 200 found, {with_stacks} with stacks; CPU {error:+.1%} off their own"
    return result, len(found) == 200 and abs(error) <= 0.05


def tiny(_seconds):
    """Threads that live for about 100 µs."""
    clocks, report = truth.record("churn", 200, "--sampler", "perf")
    found = sum(each["name"] == "brief" for each in report["threads"])
    each_us = clocks["brief_cpu"] / clocks["rounds"] * 1000
    return f"{found} of {clocks['rounds']} found, of {each_us:.0f} µs", found == clocks["rounds"]


def waits(seconds):
    """Time in waits from 0.5 ms on that has its own stack, without the sleeps between syncs."""
    parts = {}
    for scenario in ("bursts", "disk"):
        truth.record(scenario, round(seconds * 200), "--sampler", "perf")
        profile = files.load(Path("truth.json"), Remarks())
        (thread,) = [each for each in profile.threads if each.name == "timed"]
        waits = [
            (end - start, thread.stacks.top(stack).function != UNSEEN_WAIT)
            for start, end, _, state, stack, _ in ProfileView.of(profile).samples(thread)
            if state in ASLEEP and end - start >= 0.5 and (scenario != "disk" or end - start < 14)
        ]
        parts[scenario] = sum(ms for ms, seen in waits if seen) / sum(ms for ms, _ in waits)
    listed = ", ".join(f"{name} {part:.1%}" for name, part in parts.items())
    return listed, min(parts.values()) >= (0.9 if os.geteuid() else 0.99)


def shares(seconds):
    with target("shares") as child:
        recorded(child.pid, "shares", lambda: time.sleep(seconds))
    samples = track("profile.json", "shares").running
    more, less = (share(samples, calls(name)) for name in ("three_parts", "one_part"))
    met = abs(more - 0.75) <= 0.02 and abs(less - 0.25) <= 0.02
    return f"{more:.1%} and {less:.1%} of {len(samples):,} samples", met


def roots(seconds):
    def count_clicks():
        end = time.monotonic() + seconds / 4
        while time.monotonic() < end:
            tell(app, 50)

    with target("busy,signalled,jit,clock") as child:
        recorded(child.pid, "*", lambda: time.sleep(seconds / 4))
    programs = [sample for each in tracks("profile.json") for sample in each.running + each.waiting]
    with running([sys.executable, PROGRAMS / "glean_app.py"]) as app:
        recorded(app.pid, "glean.dispatcher", count_clicks)
    dispatcher = track("profile.json", "glean.dispatcher")
    glean = dispatcher.running + dispatcher.waiting
    parts = share(programs, reaches_root), share(glean, reaches_root)
    result = f"{parts[0]:.2%} of {len(programs):,} in test programs, "
    return result + f"{parts[1]:.2%} of {len(glean):,} in glean-sdk", min(parts) >= 0.99


def firefox(seconds):
    """Every thread, from when the first page is up."""
    results, met = [], True
    for version in (153, 157):
        with launch(version) as browser, sampling.sampling(browser.pid, "*") as sampler:
            time.sleep(seconds / 2)
            found = tracks(sampler.finish("--no-symbols"))
        native = sampling.outside_jit(found)
        whole = share([sample for each in found for sample in each.running], reaches_root)
        part = share(native, reaches_root)
        results.append(f"{version}: {part:.1%} of {len(native):,} outside JIT, {whole:.1%} of all")
        met &= part >= 0.95
    return "; ".join(results), met


def clock(seconds):
    results, met = [], True
    for version in (128, 157):
        with launch(version, devtools=True) as browser:
            profctl("start", browser.pid, "--threads", "Timer")
            recording = sampling.Recording(browser.pid)
            time.sleep(seconds / 2)
            profile = recording.capture("--no-symbols").profile
            gaps = sorted(map(abs, sampling.clock_gaps(profile, recording.folder)))
            recording.finish("--no-symbols")
        median = statistics.median(gaps)
        results.append(
            f"{version}: {median:.3f} ms apart, {gaps[-1]:.3f} at most, {len(gaps)} wakes"
        )
        met &= gaps[len(gaps) * 99 // 100] < 1
    return "; ".join(results), met


if __name__ == "__main__":
    run_all(__doc__, [brief, tiny, waits, shares, roots, firefox, clock])
