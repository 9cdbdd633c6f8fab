"""How often `compare` raises a false alarm, and how often it finds a real change.

    python benchmarks/compare_errors.py [--keep FOLDER] [--rounds N] [--draws N] [quiet] [busy]

It records a pool of launches of a real Firefox once, and draws comparisons from that pool. A round
is four launches in a row: the plain page twice, between two pages that each have one function 15%
slower. A comparison takes some rounds at random, and from each two launches that were neighbours.
Comparisons share runs, so a rate is only as sure as the pool is large.

Exits 1 if a target is missed.
"""

import argparse
import contextlib
import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from profctl.analysis.comparison.run import measure
from profctl.analysis.comparison.sides import Sides
from profctl.analysis.comparison.verdicts import CHANGED, Threshold
from profctl.remarks import Remarks
from profctl.transform.loading import load_named
from support import compared, quiet
from support.firefox import machine_to_itself
from support.processes import profctl, running

# Of the page's five functions, the one whose time varies most between launches, and the median one.
NOISIEST, TYPICAL = "rebuildIndex", "followLinks"
ARMS = (NOISIEST, "plain", "again", TYPICAL)
SCOPES = {"--during work": "work", "the whole browser": None}
MOST_ALARMS, LEAST_FOUND = 0.05, 0.9


def runs_of(folder, arm):
    return sorted((folder / arm).glob("run-*.json.gz"))


def record(folder, rounds, is_busy):
    spin = running([sys.executable, "-c", "while True: pass"], handshake=False)
    with machine_to_itself(), spin if is_busy else contextlib.nullcontext():
        for turn in range(rounds):
            for arm in ARMS[:: -1 if turn % 2 else 1]:
                if len(runs_of(folder, arm)) <= turn:
                    flags = ["--runs=1", "--append", "-o", folder / arm, *compared.FLAGS]
                    profctl("run", *flags, "--", *compared.command(f"slower={arm}"))


def measured(file, during):
    profile = load_named(file, Remarks(), [], None, None, during, True)
    return file, measure(profile, wall=False)


def compare(before, after):
    sides = Sides(Path("before"), Path("after"), wall=False)
    for side, runs in enumerate((before, after)):
        for file, run in runs:
            sides.add(side, file, run)
    sides.set_strays_aside(dict((*before, *after)).__getitem__, Remarks())
    return sides.compare(Threshold(0.05), Remarks())


def flags_anything(result):
    lists = (result.functions, result.callers, result.threads, result.markers, result.delays)
    return any(row.verdict in CHANGED for rows in ([result.total], *lists) for row in rows)


def false_alarms(pool, size, draws, chance):
    """The pages are the same, so either launch of a pair may be the one before."""
    pairs = list(zip(pool["plain"], pool["again"], strict=True))
    drawn = ([chance.sample(pair, 2) for pair in chance.sample(pairs, size)] for _ in range(draws))
    return fmean(flags_anything(compare(*zip(*some, strict=True))) for some in drawn)


def found(pool, plain, name, draws, chance):
    pairs, hits = list(zip(pool[plain], pool[name], strict=True)), 0
    for _ in range(draws):
        first = compare(*zip(*chance.sample(pairs, 10), strict=True)).functions[0]
        hits += (first.name, first.verdict) == (name, "slower")
    return hits / draws


def describe(pool, plain, name):
    """From the whole pool. The true change is the page's 15% more steps."""
    result = compare(pool[plain], pool[name])
    row = next(row for row in result.functions if row.name == name)
    times = [
        sum(ms for (kind, key), ms in run.ms.items() if (kind, key.name) == ("functions", name))
        for _, run in (*pool["plain"], *pool["again"])
    ]
    return (
        f"{row.before_ms / result.total.before_ms:.0%} of the CPU, and varies by "
        f"{stdev(times) / fmean(times):.0%} between launches; measured as "
        f"{row.change_ms / row.before_ms:+.0%} ± {row.detectable_ms / row.before_ms:.0%}"
    )


def report(folder, draws):
    misses = 0
    for scope, during in SCOPES.items():
        pool = {arm: [measured(file, during) for file in runs_of(folder, arm)] for arm in ARMS}
        chance = random.Random(0)
        print(f"{folder.name}, {scope}: {len(pool['plain'])} rounds, {draws} draws")
        for size in (5, 10):
            rate = false_alarms(pool, size, draws, chance)
            print(f"  false alarms, {size} a side: {rate:.1%} (target: at most {MOST_ALARMS:.0%})")
            misses += rate > MOST_ALARMS
        in_order = sorted((*pool["plain"], *pool["again"]), key=lambda each: each[1].epoch_ms)
        blocks = [in_order[at : at + 20] for at in range(len(in_order) - 19)]
        alarms = sum(flags_anything(compare(each[:10], each[10:])) for each in blocks)
        print(f"  false alarms, ten and then ten, without taking turns: {alarms} of {len(blocks)}")
        for plain, name in (("again", TYPICAL), ("plain", NOISIEST)):
            rate = found(pool, plain, name, draws, chance)
            target = f" (target: at least {LEAST_FOUND:.0%})" if during else ""
            print(f"  {name} is flagged and first: {rate:.0%}{target}")
            print(f"    {describe(pool, plain, name)}", flush=True)
            misses += bool(during) and rate < LEAST_FOUND
    return misses


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("loads", nargs="*", default=["quiet", "busy"])
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and reuse them")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--draws", type=int, default=100, help="0 only records")
    arguments, misses = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        for load in arguments.loads:
            folder = (arguments.keep or Path(scratch)) / load
            if (
                len(runs_of(folder, TYPICAL)) + len(runs_of(folder, NOISIEST))
                < 2 * arguments.rounds
            ):
                record(folder, arguments.rounds, load == "busy")
            misses += arguments.draws and report(folder, arguments.draws)
    sys.exit(bool(misses))


if __name__ == "__main__":
    quiet.require()
    main()
