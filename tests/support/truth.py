"""Holds what `report` says against a target's own clocks."""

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

from support.firefox import launch
from support.processes import PROGRAMS, page_process, profctl, profctl_json, running, until
from support.sampling import build

TOTAL_TOLERANCE, SHARE_TOLERANCE = 0.05, 0.03
HOG = [sys.executable, "-c", "print('ready', flush=True)\nwhile True: pass"]


class Check(NamedTuple):
    what: str
    truth: float  # milliseconds
    reported: float
    allowed: float  # either way
    stackless: float = 0  # so much more may be missing, as it has no stack or no record

    @property
    def holds(self):
        return -self.allowed - self.stackless <= self.reported - self.truth <= self.allowed

    def __str__(self):
        return f"{self.what} {self.reported:,.0f}/{self.truth:,.0f}" + " MISSED" * (not self.holds)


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


def of_thread(clocks, report):
    (thread,) = [each for each in report["threads"] if each["name"] == "timed"]
    states, span = thread["states_ms"], clocks["span"]
    assert abs(sum(states.values()) - thread["span_ms"]) < 0.01
    points, asleep = SHARE_TOLERANCE * span, clocks["asleep"]
    checks = [
        Check("span", span, thread["span_ms"], TOTAL_TOLERANCE * span),
        # One millisecond, for the end of a thread that hardly runs, which its clock cannot see.
        Check("CPU", clocks["cpu"], thread["cpu_ms"], TOTAL_TOLERANCE * clocks["cpu"] + 1),
        Check("runnable", span - clocks["cpu"] - asleep, states["runnable"], points),
        Check("asleep", asleep, states["blocked"] + states["idle"], points),
    ]
    stackless = sum(thread["stackless_ms"].values())
    for name, wall in clocks["steps"].items():
        total = sum(node["total_ms"] for node in thread["tree"] if node["name"] == name)
        checks.append(Check(name, wall, total, points, stackless))
    return checks


def of_brief_threads(clocks, report):
    threads = [each for each in report["threads"] if each["name"] == "brief"]
    # perf's first record is in the middle of a thread's start, and its last in the middle of its
    # exit. So the total is at least that of the code between, and at most the process's.
    cpu, own = clocks["others_cpu"], clocks["brief_cpu"]
    around = cpu - own + clocks["brief_starts"]
    in_rows = sum(each["self_cpu_ms"] for thread in threads for each in thread["functions"])
    # What the kernel charges before the first record is not dropped: it is runnable.
    active = sum(thread["running_ms"] for thread in threads)
    return [
        Check(f"CPU of {len(threads):,} threads", cpu, in_rows, 0, around),
        Check("their own clocks, in running or runnable", own, min(own, active), 0),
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


def report_on_everything():
    return profctl_json("report", "truth.json", "--waits", "--tree", "--limit", 0)


def js_loop(version, hogs_per_core=0, frozen_for=0):
    """A page's loop of two seconds. Its process may be frozen meanwhile, which leaves a gap."""
    page = Path(shutil.copy(PROGRAMS / "timed_page.html", ".")).absolute()
    page.with_name("go").unlink(missing_ok=True)
    prefs = {"security.fileuri.strict_origin_policy": False, "privacy.reduceTimerPrecision": False}
    with launch(version, devtools=True, page=page.as_uri(), prefs=prefs) as firefox:
        profctl("start", firefox.pid, "--threads", "GeckoMain", "--sampler", "off")
        tab, frozen = page_process(firefox.pid), 0
        with load(hogs_per_core):
            page.with_name("go").touch()
            until(lambda: "loop begins" in firefox.log, "the loop")
            if frozen_for:
                began = time.monotonic()
                tab.send_signal(signal.SIGSTOP)
                time.sleep(frozen_for / 1000)  # the length of the gap, not a wait for anything
                tab.send_signal(signal.SIGCONT)
                frozen = (time.monotonic() - began) * 1000
            took = until(lambda: re.search(r"loop took (\S+)\n", firefox.log), "the loop's end")
        profctl("stop", firefox.pid, "-o", "truth.json", "--force")
    report = profctl_json("report", "truth.json", "--threads", f"pid:{tab.pid}", "--limit", 0)
    (loop,) = [each for each in report["functions_by_total"] if each["name"] == "timedLoop"]
    truth, unknown = float(took[1]) - frozen, report["threads"][0]["states_ms"]["unknown"]
    # On a loaded machine Firefox's own sampler may fall silent for a while.
    checks = [
        Check("timedLoop", truth, loop["total_ms"], TOTAL_TOLERANCE * truth, unknown * (not frozen))
    ]
    return checks + [Check("unknown", frozen, unknown, TOTAL_TOLERANCE * frozen)] * bool(frozen)
