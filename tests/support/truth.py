"""Holds what `report` says against a target's own clocks.

Every check has a lower and an upper bound. A function's bounds depend on how much of its time the
engine, with the rights that it has, must find a stack for: `WITH_A_STACK` says how much.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

from profctl.formats import files
from profctl.profile.samples import State, Window
from profctl.remarks import Remarks
from support.firefox import launch
from support.processes import PROGRAMS, page_process, profctl, profctl_json, running, until
from support.sampling import build, let_run

TOTAL_TOLERANCE, SHARE_TOLERANCE = 0.05, 0.03
HOG = [sys.executable, "-c", "print('ready', flush=True)\nwhile True: pass"]


# What each of timed_target's steps spends its time on.
STEPS = {
    "user code": ("larger_part", "smaller_part", "short_burst", "tiny_burst", "copy_memory"),
    "kernel code": ("read_zeros",),
    "quick calls": ("many_calls", "quick_call"),
    "long waits": ("await_work", "sleep_15_ms", "take_lock", "await_event"),
    "short waits": ("sleep_1_ms",),
    "disk writes": ("write_and_sync", "rewrite_file"),
}
ALL, NONE = (1, 1), (0, 0)
# The least and the most of that time, in the order of STEPS. Quick calls and disk writes are partly
# user code or waits, and partly kernel code. Polling misses waits that end between two polls.
WITH_A_STACK = {
    "perf with privilege": (ALL, ALL, ALL, ALL, ALL, ALL),
    "perf": (ALL, NONE, (0.1, 0.9), (0.95, 1), (0.9, 1), (0.1, 0.95)),
    "ptrace": (NONE, NONE, NONE, (0.9, 1), (0.3, 1), (0.1, 0.95)),
    "procfs": (NONE, NONE, NONE, NONE, NONE, NONE),
}


def share_with_a_stack(step, engine, privileged):
    row = "perf with privilege" if engine == "perf" and privileged else engine
    (column,) = (index for index, steps in enumerate(STEPS.values()) if step in steps)
    return WITH_A_STACK[row][column]


def needs_a_stack(step, clocks):
    """The step's time, of which `WITH_A_STACK` gives the least share.

    That includes its waits for a CPU only in a thread that runs nothing but user code. In another,
    such a wait may have no sample beside it. The step then counts with its part of the thread's
    sleep or of its CPU time, which on a quiet machine is all of its time.
    """
    steps = clocks["steps"]
    if set(steps) <= set(STEPS["user code"]):
        return steps[step]
    sleeping = {*STEPS["long waits"], *STEPS["short waits"], *STEPS["disk writes"]}
    alike = sum(wall for name, wall in steps.items() if (name in sleeping) == (step in sleeping))
    total = clocks["asleep"] if step in sleeping else clocks["cpu"]
    return steps[step] * min(1, total / alike)


class Check(NamedTuple):
    """All in milliseconds."""

    what: str
    truth: float
    reported: float
    least: float
    most: float

    @classmethod
    def near(cls, what, truth, reported, allowed):
        return cls(what, truth, reported, truth - allowed, truth + allowed)

    @property
    def holds(self):
        return self.least <= self.reported <= self.most

    def __str__(self):
        figures = f"{self.what} {self.reported:,.0f}/{self.truth:,.0f}"
        if self.holds:
            return figures
        return f"{figures} MISSED {self.least:,.0f} to {self.most:,.0f}"


def missed(checks):
    return [str(check) for check in checks if not check.holds]


@contextlib.contextmanager
def load(hogs_per_core, cores=None):
    """Keeps each of `cores` busy."""
    with contextlib.ExitStack() as hogs:
        for core in [*(cores or os.sched_getaffinity(0))] * hogs_per_core:
            os.sched_setaffinity(hogs.enter_context(running(HOG)).pid, {core})
        yield


def perform(child, scenario, milliseconds):
    print(scenario, milliseconds, file=child.stdin, flush=True)
    return json.loads(child.stdout.readline())


def record(scenario, milliseconds, *flags, hogs_per_core=0, cores=None):
    """The target's own clocks, and the report on its recording, with all of its time counted."""
    with running([build("timed_target")]) as child:
        os.sched_setaffinity(child.pid, cores or os.sched_getaffinity(0))
        profctl("start", child.pid, "--threads", "timed,brief", *flags)
        with load(hogs_per_core, cores):
            clocks = perform(child, scenario, milliseconds)
        profctl("stop", child.pid, "-o", "truth.json", "--force")
    return clocks, report_on_everything()


def timed_thread(scenario, milliseconds, *flags):
    """The target's own clocks, and its thread in the report on a recording by perf."""
    clocks, report = record(scenario, milliseconds, "--sampler", "perf", *flags)
    return clocks, next(each for each in report["threads"] if each["name"] == "timed")


def waited(thread, **fields):
    """The milliseconds in those of a thread's waits that have these fields."""
    return sum(wait["ms"] for wait in thread["waits"] if fields.items() <= wait.items())


def of_thread(clocks, report, engine, privileged):
    (thread,) = [each for each in report["threads"] if each["name"] == "timed"]
    states, span = thread["states_ms"], clocks["span"]
    assert abs(sum(states.values()) - thread["span_ms"]) < 0.01
    points, asleep = SHARE_TOLERANCE * span, clocks["asleep"]
    checks = [
        Check.near("span", span, thread["span_ms"], TOTAL_TOLERANCE * span),
        # One millisecond, for the end of a thread that hardly runs, which its clock cannot see.
        Check.near("CPU", clocks["cpu"], thread["cpu_ms"], TOTAL_TOLERANCE * clocks["cpu"] + 1),
        Check.near("runnable", span - clocks["cpu"] - asleep, states["runnable"], points),
        Check.near("asleep", asleep, thread["waiting_ms"], points),
    ]
    for name, wall in clocks["steps"].items():
        total = sum(node["total_ms"] for node in thread["tree"] if node["name"] == name)
        least, most = share_with_a_stack(name, engine, privileged)
        needed = least * needs_a_stack(name, clocks)
        checks.append(Check(name, wall, total, needed - points, most * wall + points))
    return checks


def of_brief_threads(clocks, report):
    threads = [each for each in report["threads"] if each["name"] == "brief"]
    # perf's first record is in the middle of a thread's start, and its last in the middle of its
    # exit. So the total is at least that of the code between, and at most the process's.
    cpu, own = clocks["others_cpu"], clocks["brief_cpu"]
    around = cpu - own + clocks["brief_starts"]
    in_rows = sum(each["self_cpu_ms"] for thread in threads for each in thread["functions"])
    # What the kernel charges before the first record is not dropped: it is runnable.
    # A thread may still be exiting as the next one starts, so at most two are active at a time.
    active = sum(thread["running_ms"] for thread in threads)
    return [
        Check(f"CPU of {len(threads):,} threads", cpu, in_rows, cpu - around, cpu),
        Check("their own clocks, in running or runnable", own, active, own, clocks["span"] * 2),
    ]


def stackless_rows(report):
    (thread,) = [each for each in report["threads"] if each["name"] == "timed"]
    rows = [each for each in thread["functions"] if each["stackless"]]
    return {each["name"]: each["self_ms"] for each in rows}


def beside_firefox(interval, milliseconds):
    """Firefox samples each millisecond after a signal, whatever interval the sampler has."""
    os.mkfifo("orders")
    script = f'"{build("timed_target")}" < "{Path("orders").absolute()}" & exec "$@"'
    with (
        open("orders", "r+b", buffering=0) as orders,
        launch(157, prefix=["sh", "-c", script, "sh"]) as firefox,
    ):
        os.unlink("orders")
        settings = ("--threads", "timed", "--interval", interval, "--backend", "signal")
        profctl("start", firefox.pid, *settings)
        orders.write(b"compute %d\n" % milliseconds)
        clocks = until(lambda: re.search(r'{"sleeps".*}}', firefox.log), "the target's clocks")
        profctl("stop", firefox.pid, "-o", "truth.json", "--force")
    return json.loads(clocks[0]), report_on_everything()


def report_on_everything(path="truth.json"):
    return profctl_json("report", path, "--waits", "--tree", "--limit", 0)


def record_js_loop(version, hogs_per_core=0, frozen_for=0, sampler="off"):
    """A page's loop of two seconds. Its process may be frozen meanwhile, which leaves a gap."""
    page = Path(shutil.copy(PROGRAMS / "timed_page.html", ".")).absolute()
    page.with_name("go").unlink(missing_ok=True)
    prefs = {"security.fileuri.strict_origin_policy": False, "privacy.reduceTimerPrecision": False}
    with launch(version, devtools=True, page=page.as_uri(), prefs=prefs) as firefox:
        profctl("start", firefox.pid, "--threads", "GeckoMain", "--sampler", sampler)
        tab, frozen = page_process(firefox.pid), 0
        before = scheduler_counts(tab.pid)
        with load(hogs_per_core):
            page.with_name("go").touch()
            until(lambda: "loop begins" in firefox.log, "the loop")
            if frozen_for:
                let_run(tab.pid, 100)  # past the calls with which the loop begins
                began = time.monotonic()
                tab.send_signal(signal.SIGSTOP)
                time.sleep(frozen_for / 1000)  # the length of the gap, not a wait for anything
                tab.send_signal(signal.SIGCONT)
                frozen = (time.monotonic() - began) * 1000
            took = until(lambda: re.search(r"loop took (\S+)\n", firefox.log), "the loop's end")
        after = scheduler_counts(tab.pid)
        profctl("stop", firefox.pid, "-o", "truth.json", "--force")
    clocks = {"page": tab.pid, "took": float(took[1]), "frozen": frozen}
    return clocks | {"schedstat": {"before": before, "after": after}}


def scheduler_counts(pid):
    """The wall clock, and a main thread's CPU and run-queue time, while it is asleep."""

    def read():
        counts = Path(f"/proc/{pid}/schedstat").read_text().split()
        now, stat = time.time_ns(), Path(f"/proc/{pid}/stat").read_text()
        return ") S " in stat and [now / 1e6, int(counts[0]) / 1e6, int(counts[1]) / 1e6]

    return until(read, "the thread to sleep")


def of_scheduler_counts(clocks, path):
    """For a recording in which Firefox's threads have the kernel's record."""
    before, after = clocks["schedstat"]["before"], clocks["schedstat"]["after"]
    profile = files.load(Path(path), Remarks())
    (thread,) = [each for each in profile.threads if each.tid == clocks["page"]]
    samples = thread.samples(Window(before[0] - profile.epoch_ms, after[0] - profile.epoch_ms))
    checks = []
    for column, state in ((1, State.RUNNING), (2, State.RUNNABLE)):
        truth = after[column] - before[column]
        reported = samples.lengths[samples.state == state].sum()
        # On a quiet machine it hardly waits for a CPU, and a millisecond is too much to ask of.
        checks.append(Check.near(state.name.lower(), truth, reported, TOTAL_TOLERANCE * truth + 1))
    return checks


def of_js_loop(clocks, path):
    report = profctl_json("report", path, "--threads", f"pid:{clocks['page']}", "--limit", 0)
    (loop,) = [each for each in report["functions_by_total"] if each["name"] == "timedLoop"]
    frozen, unknown = clocks["frozen"], report["threads"][0]["states_ms"]["unknown"]
    truth = clocks["took"] - frozen
    checks = [Check.near("timedLoop", truth, loop["total_ms"], TOTAL_TOLERANCE * truth)]
    if frozen:
        checks.append(Check.near("unknown", frozen, unknown, TOTAL_TOLERANCE * frozen))
    return checks
