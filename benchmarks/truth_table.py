"""`report` against the targets' own clocks: each engine, on a quiet and on a loaded machine.

    python benchmarks/truth_table.py [--seconds 4] [WORD ...]

Run it as root and as an ordinary user. Each check is `reported/true`, in milliseconds, and WORDs
keep only the rows that have them all. Exits 1 if a check is missed, and 3 if other work keeps
the machine busy.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support import quiet, truth
from support.firefox import machine_to_itself

SCENARIOS = ("compute", "kernel", "calls", "syscalls", "memcpy", "waits", "bursts", "lock", "disk")
MACHINES = {"quiet": 0, "loaded": 2}  # busy processes on each core
IS_ROOT = os.geteuid() == 0


def sampled(engine, scenario, milliseconds, **options):
    clocks, report = truth.record(scenario, milliseconds, "--sampler", engine, **options)
    return truth.of_thread(clocks, report, engine, IS_ROOT), truth.stackless_rows(report)


def churn(*arguments, **options):
    clocks, report = truth.record("churn", *arguments, **options)
    return truth.of_brief_threads(clocks, report), {}


def beside_firefox(interval, milliseconds):
    clocks, report = truth.beside_firefox(interval, milliseconds)
    return truth.of_thread(clocks, report, "perf", IS_ROOT), truth.stackless_rows(report)


def in_firefox(*arguments, **options):
    return truth.of_js_loop(truth.record_js_loop(*arguments, **options), "truth.json"), {}


def with_kernel_record(engine, hogs):
    clocks = truth.record_js_loop(157, hogs, sampler=engine)
    return truth.of_scheduler_counts(clocks, "truth.json"), {}


def rows(ms):
    one_core = {min(os.sched_getaffinity(0))}
    for engine in ("perf", "ptrace", "procfs"):
        for machine, hogs in MACHINES.items():
            for scenario in SCENARIOS:
                work = partial(sampled, engine, scenario, ms, hogs_per_core=hogs)
                yield f"{engine} {machine} {scenario}", work
        for scenario in ("compute", "memcpy"):
            work = partial(sampled, engine, scenario, ms, hogs_per_core=3, cores=one_core)
            yield f"{engine} quarter-core {scenario}", work
    for machine, hogs in MACHINES.items():  # the polling engines cannot see such short threads
        yield f"perf {machine} churn", partial(churn, ms, "--sampler", "perf", hogs_per_core=hogs)
    for interval in ("5ms", "0.1ms"):
        yield f"perf {interval} beside firefox", partial(beside_firefox, interval, ms)
    for engine in ("perf", "ptrace", "procfs"):
        for machine, hogs in MACHINES.items():
            yield f"{engine} {machine} firefox schedstat", partial(with_kernel_record, engine, hogs)
    for version in (128, 157):
        for machine, hogs in MACHINES.items():
            yield f"firefox {version} {machine} loop", partial(in_firefox, version, hogs)
        yield f"firefox {version} gap", partial(in_firefox, version, frozen_for=1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seconds", type=float, default=4)
    arguments = parser.parse_args()
    checked = []
    with tempfile.TemporaryDirectory() as scratch, machine_to_itself():
        os.chdir(scratch)
        os.environ["HOME"] = scratch
        for title, work in rows(round(arguments.seconds * 1000)):
            if set(arguments.words) <= set(title.split()):
                quiet.require()
                checks, stackless = work()
                if truth.missed(checks):
                    quiet.require()  # other work may have begun meanwhile
                checked += checks
                notes = [f"{name} {ms:,.0f}" for name, ms in stackless.items() if ms >= 10]
                print(f"{title:28}", "; ".join(map(str, [*checks, *notes])), flush=True)
    held = sum(check.holds for check in checked)
    print(f"{held} of {len(checked)} checks hold, as {'root' if IS_ROOT else 'a user'}")
    sys.exit(held < len(checked) or not checked)


if __name__ == "__main__":
    main()
