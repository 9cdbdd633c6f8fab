"""How long profctl's commands and its Python API take, beside Mozilla's profiler-cli.

    python benchmarks/speed.py [--keep FOLDER] [--rounds N] [--all-commands] [INPUT ...]

An INPUT is `small`, `medium` (about 50 MB), `large` (about 500 MB), `processes` (22,505 short
ones), `processed` (about 200 MB) or a profile of your own. The default is the first four, after the
commands that read no profile. Inputs over 100 MB, and `processes`, get only the questions and the
commands whose output grows with the file.
"""

import argparse
import compileall
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from speed_inputs import NAMES, input_file, text_of

import profctl
from support import quiet
from support.firefox import machine_to_itself
from support.processes import PROFCTL, profctl_json, running
from support.profiles import profiler_cli

MB = 1e6
SEARCHED = "click"
WITHOUT_A_PROFILE = ("--version", "features", "presets", "probes", "env", "ps")
API = """
import sys, profctl
path, function, text = sys.argv[1:]
profile = profctl.load(path)
profile.report, profile.function(function), profile.marker_totals(), profile.markers(text)
"""
# Linux counts a parent's memory in its child's peak, so a small Python starts each command.
MEASURER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float | None = None


def run(*command, exit_codes=(0,)):
    words = [sys.executable, "-c", MEASURER, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode in exit_codes, (command, done.stderr)
    return Cost(*map(float, done.stdout.split()))


def together(costs):
    seconds, cpu_seconds, peaks = zip(*costs, strict=True)
    return Cost(sum(seconds), sum(cpu_seconds), max(peaks))


def show(title, cost, base=None, base_title="report"):
    peak = f"{cost.peak_bytes / MB:6.0f} MB" if cost.peak_bytes else " " * 9
    line = f"  {title:44}{cost.seconds:7.2f} s{cost.cpu_seconds:7.2f} s of CPU{peak}"
    if base:
        line += f"  {cost.seconds / base.seconds:.2f}× {base_title}"
        line += f" ({cost.cpu_seconds / base.cpu_seconds:.2f}× its CPU)"
    print(line.rstrip(), flush=True)
    return cost


def without_a_profile(scratch):
    print("Commands that read no profile")
    for name in WITHOUT_A_PROFILE:
        show(name, run(*PROFCTL, name))
    with running(["sleep", "600"], handshake=False) as target:
        steps = [["doctor"], ["start"], ["status"], ["pause"], ["resume"], ["threads"]]
        steps += [["capture", "-o", scratch / "a.json.gz"], ["stop", "-o", scratch / "b.json.gz"]]
        for name, *flags in steps:
            show(name, run(*PROFCTL, name, target.pid, *flags))
    show("run -- true", run(*PROFCTL, "run", "-o", scratch / "c.json.gz", "--", "true"))


def peer(path, tid, function):
    """The cost of loading and one question, and of loading and six. It answers for one thread."""

    def cpu_seconds():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    start, cpu_before = time.perf_counter(), cpu_seconds()
    with profiler_cli(path) as query:
        query("thread", "samples")
        first = Cost(time.perf_counter() - start, cpu_seconds() - cpu_before + _living_cpu())
        # Finding the thread's handle is not counted.
        paused, cpu_paused = time.perf_counter(), cpu_seconds() + _living_cpu()
        threads = query("thread", "list", "--limit", 0)["threads"]
        handle = next(each["threadHandle"] for each in threads if str(each["tid"]) == str(tid))
        start += time.perf_counter() - paused
        cpu_before += cpu_seconds() + _living_cpu() - cpu_paused
        for words in (
            ["samples-top-down"],
            ["samples-bottom-up"],
            ["functions", "--search", function],
            ["markers"],
            ["markers", "--search", SEARCHED, "--list"],
        ):
            query("thread", *words, "--thread", handle)
        return first, Cost(time.perf_counter() - start, cpu_seconds() - cpu_before + _living_cpu())


def _living_cpu():
    """Of profiler-cli's daemon."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def copies_to_compare(path, scratch):
    """Two for each side, with other start times, or `compare` would leave them out."""
    text = text_of(path)
    for number, side in enumerate("aabb"):
        (scratch / side).mkdir(exist_ok=True)
        copy = re.sub(rb'"startTime":[\d.]+', b'"startTime":%d' % number, text, count=1)
        (scratch / side / f"{number}.json").write_bytes(copy)
    return scratch / "a", scratch / "b"


def measure(path, scratch, rounds, all_commands):
    def cost(name, *flags):
        return min(run(*PROFCTL, name, path, *flags) for _ in range(rounds))

    size = len(text_of(path)) / MB
    print(f"{path.name}: {size:.0f} MB")
    report = show("report", cost("report"))
    output = ("-o", scratch / "output.gz", "--force")
    heavy = [("markers", SEARCHED, "--list"), ("export", "--format", "trace-event"), ("scrub",)]
    costs = {}
    for words in heavy:
        flags = output if words[0] == "scrub" else ()
        costs[words[0]] = show(" ".join(words), cost(*words, *flags), report)
    if path.name.startswith("processes."):  # profiler-cli has no answer for them all
        return

    busiest = profctl_json("report", path, "--threads", "GeckoMain", "--limit", 5)["threads"][0]
    function = busiest["functions"][0]["name"]
    questions = [("report", "--tree"), ("report", "--inverted"), ("report", "--function", function)]
    questions.append(("markers",))
    whole = [show(" ".join(words[:2]), cost(*words), report) for words in questions]
    chosen = ("--threads", f"tid:{busiest['tid']}")
    of_one_thread = [cost(*words, *chosen) for words in (*questions, heavy[0])]
    first, six = min(peer(path, busiest["tid"], function) for _ in range(rounds))
    show("profiler-cli: load and one question", first)
    show("profiler-cli: load and six questions", six)
    show("report", report, first, "profiler-cli")
    every_thread = together([report, *whole, costs["markers"]])
    show("six questions, all about every thread", every_thread, six, "profiler-cli")
    one_thread = together([report, *of_one_thread])
    show("six questions, five about one thread", one_thread, six, "profiler-cli")
    if size > 100 and not all_commands:
        return

    show("report --json", cost("report", "--json"), report)
    for name in ("html", "collapsed", "pprof", "speedscope"):
        show(f"export --format {name}", cost("export", "--format", name), report)
    show("symbolicate --offline", cost("symbolicate", "--offline", *output), report)
    sides = copies_to_compare(path, scratch)
    # It gives its table, but exits 2 if the browser was still busy when the recording ended.
    show("compare, two runs a side", run(*PROFCTL, "compare", *sides, exit_codes=(0, 2)), report)
    api = run(sys.executable, "-c", API, path, function, SEARCHED)
    show("Python: load, report and three questions", api, report)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="*", metavar="INPUT")
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and reuse them")
    parser.add_argument("--rounds", type=int, default=1, help="take the best of this many")
    parser.add_argument("--all-commands", action="store_true", help="also on large inputs")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(profctl.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as folder, machine_to_itself():
        scratch = Path(folder)
        os.environ["XDG_CACHE_HOME"] = folder  # no symbols from earlier downloads
        if not arguments.inputs:
            without_a_profile(scratch)
        for name in arguments.inputs or NAMES[:4]:
            path = input_file(name, arguments.keep or scratch) if name in NAMES else Path(name)
            measure(path.absolute(), scratch, arguments.rounds, arguments.all_commands)


if __name__ == "__main__":
    quiet.require()
    main()
