"""`compare` beside `report` on each of its runs, and its memory as the runs grow in number.

    python benchmarks/compare_speed.py [--keep FOLDER] [--megabytes N]

The runs are twenty recordings of a real Firefox. Exits 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from report_speed import MB, PROFCTL, machine_to_itself, record, record_about, run

from support import quiet

RUNS, FEWER_RUNS = 10, 4
MOST_GROWTH = 1.1


def record_runs(folder, megabytes):
    seconds = None
    for number in range(2 * RUNS):
        path = folder / f"run-{number:02}.json"
        if not path.exists():
            if seconds is None:
                _, seconds = record_about(folder / "scratch", megabytes, "*", megabytes / 10)
            else:
                record(folder / "scratch", seconds, "*")
            shutil.move(folder / "scratch/firefox.json", path)
        yield path


def compare(runs):
    with tempfile.TemporaryDirectory() as scratch:
        for number, path in enumerate(runs):
            (side := Path(scratch, "ab"[number % 2])).mkdir(exist_ok=True)
            (side / path.name).symlink_to(path.absolute())
        # No change is as large as this threshold, so it exits 0.
        return run(*PROFCTL, "compare", f"{scratch}/a", f"{scratch}/b", "--threshold", "1000%")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and reuse them")
    parser.add_argument("--megabytes", type=int, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, machine_to_itself():
        runs = list(record_runs(arguments.keep or Path(scratch), arguments.megabytes))
        reports = [run(*PROFCTL, "report", path) for path in runs]
        (seconds, peak), (_, lower_peak) = compare(runs), compare(runs[: 2 * FEWER_RUNS])
        sizes = [path.stat().st_size / MB for path in runs]
    each, most = sum(seconds for seconds, _ in reports), max(peak for _, peak in reports)
    print(f"{len(runs)} runs of {min(sizes):.0f} to {max(sizes):.0f} MB")
    print(f"report on each: {each:.1f} s, peak {most:.0f} MB")
    print(f"compare: {seconds:.1f} s, peak {peak:.0f} MB")
    print(f"compare / report on each: {seconds / each:.2f} (target: at most 1.00)")
    growth = peak / lower_peak
    print(f"peak, {RUNS} / {FEWER_RUNS} a side: {growth:.2f} (target: at most {MOST_GROWTH})")
    sys.exit(seconds > each or growth > MOST_GROWTH)


if __name__ == "__main__":
    quiet.require()
    main()
