"""`report` beside profiler-cli, `scrub`, and the merge in `stop`, on real recordings.

    python benchmarks/report_speed.py [--keep FOLDER] [--threads LIST] [MEGABYTES ...]

Exits 1 if a target is missed.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from profctl.sampler import control
from profctl.settings.settings import Settings
from support import quiet
from support.firefox import launch, machine_to_itself
from support.processes import PROFCTL, PROGRAMS, until
from support.profiles import processed_copy, profiler_cli

MB, PROCESSED_MB = 1e6, 200
INTERVAL_MS = 0.25  # fills 500 MB in a minute or two

MERGE = """
import sys
from pathlib import Path
from profctl.formats import files
from profctl.remarks import Remarks
from profctl.symbols.resolver import Resolver
from profctl.transform.merge import merge
from profctl.transform.naming import name_frames

folder = Path(sys.argv[1])
firefox = files.load(folder / "firefox.json", Remarks())
profile = merge(firefox, files.load(folder / "spool", Remarks(), "spool"))
assert any(thread.engine for thread in profile.threads)
name_frames(profile, Resolver(Remarks()))
files.save(profile, folder / "merged.json.gz", force=True)
"""


def record(folder, seconds, threads):
    """Firefox's dump and the sampler's spool, as `stop` finds them. Returns the dump's size."""
    shutil.rmtree(folder, ignore_errors=True)
    spool = folder / "spool"
    spool.mkdir(parents=True)
    wanted = {"FILTERS": threads, "INTERVAL": INTERVAL_MS, "ENTRIES": 1 << 27}
    wanted["FEATURES"] = "js,stackwalk,ipcmessages"
    env = {f"MOZ_PROFILER_STARTUP_{key}": str(value) for key, value in wanted.items()}
    page = (PROGRAMS / "churn_page.html").as_uri()
    with launch(157, page=page, env=env | {"MOZ_PROFILER_STARTUP": "1"}) as firefox:
        settings = Settings(features=frozenset({"stackwalk"}), threads=("glean", "gmain"))
        options = {"engine": "perf", "gecko": True, "beside_firefox": True, "timeout": 60}
        control.start(spool, firefox.pid, settings, **options)
        try:
            time.sleep(seconds)
        finally:
            control.stop(spool, 60)
        os.kill(firefox.pid, signal.SIGUSR2)
        until(lambda: "SamplerThread" not in firefox.thread_names(), "the profile", 600)
        [dump] = (firefox.home / "Downloads").glob("profile_*.json")
        return shutil.move(dump, folder / "firefox.json").stat().st_size


def record_about(folder, megabytes, threads, seconds):
    """Corrects the duration until the size is within a tenth of `megabytes`."""
    dump = folder / "firefox.json"
    for _ in range(6):
        if dump.exists() and 0.9 < dump.stat().st_size / MB / megabytes < 1.1:
            break
        size = record(folder, seconds, threads)
        print(f"recorded {size / MB:.0f} MB in {seconds:.0f} s", file=sys.stderr)
        seconds *= megabytes * MB / size
    return dump.stat().st_size / MB, seconds


def run(*command):
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / MB


def peer(path):
    start = time.perf_counter()
    with profiler_cli(path) as query:
        query("thread", "samples")
        return time.perf_counter() - start


def best(measure, rounds):
    results = []
    for _ in range(rounds):
        with machine_to_itself():
            results.append(measure())
    return min(results)


def measure(folder, size, rounds):
    """Both readers get what `stop` saves. Returns seconds per megabyte, and the misses."""
    saved = folder / "merged.json.gz"
    results = {"merge": best(lambda: run(sys.executable, "-c", MERGE, folder), rounds)}
    results["report"] = best(lambda: run(*PROFCTL, "report", saved), rounds)
    theirs, bound = best(lambda: peer(saved), rounds), 2 * size + 100
    print(f"{size:.0f} MB: profiler-cli {theirs:.2f} s")
    for name, (seconds, peak) in results.items():
        print(f"  {name:6} {seconds:6.2f} s, peak {peak:.0f} MB (target: below {bound:.0f})")
    ratio, target = results["report"][0] / theirs, 0.3 if size < 450 else 0.2
    print(f"  report / profiler-cli: {ratio:.2f} (target: at most {target})")
    copy = ("-o", folder / "scrubbed.json.gz", "--force")
    scrub = best(lambda: run(*PROFCTL, "scrub", saved, *copy), rounds)[0] / results["report"][0]
    print(f"  scrub / report: {scrub:.2f} (target: at most 3)")
    misses = (ratio > target) + (scrub > 3) + sum(peak >= bound for _, peak in results.values())
    return {name: seconds / size for name, (seconds, _) in results.items()}, misses


def measure_processed(folder, rounds):
    """The same for the viewer's copy. Returns whether the target is missed."""
    copy = processed_copy(folder / "merged.json.gz", folder / "processed.json")
    ours, peak = best(lambda: run(*PROFCTL, "report", copy), rounds)
    theirs = best(lambda: peer(copy), rounds)
    print(f"processed, {copy.stat().st_size / MB:.0f} MB: profiler-cli {theirs:.2f} s")
    print(f"  report {ours:6.2f} s, peak {peak:.0f} MB")
    print(f"  report / profiler-cli: {ours / theirs:.2f} (target: at most 0.3)")
    return ours > 0.3 * theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("megabytes", nargs="*", type=int, default=[50, PROCESSED_MB, 500])
    parser.add_argument("--keep", type=Path, help="keep the recordings here, and reuse them")
    parser.add_argument("--threads", default="*", help="what Firefox records")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rates, misses, seconds_per_mb = [], 0, 0.1
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch  # no symbols from earlier downloads
        for megabytes in sorted(arguments.megabytes):
            folder = (arguments.keep or Path(scratch)) / str(megabytes)
            guess = seconds_per_mb * megabytes
            size, seconds = record_about(folder, megabytes, arguments.threads, guess)
            seconds_per_mb = seconds / megabytes
            rate, missed = measure(folder, size, arguments.rounds)
            rates.append(rate)
            misses += missed
            misses += megabytes == PROCESSED_MB and measure_processed(folder, arguments.rounds)
    for name in rates[0] if len(rates) > 1 else ():
        growth = rates[-1][name] / rates[0][name]
        print(f"{name}: time per MB, largest / smallest: {growth:.2f} (target: at most 1.00)")
        misses += growth > 1
    sys.exit(bool(misses))


if __name__ == "__main__":
    quiet.require()
    main()
