"""How long a Tab press and `profctl features` take, beside `python -c pass`.

Run it with the Python of an installed profctl: `.venv/bin/python benchmarks/startup_time.py`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import quiet
from support.firefox import launch
from support.processes import profctl

ROUNDS = 40
PROFCTL = str(Path(sys.executable).with_name("profctl"))


def seconds(command):
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began


def main():
    with launch(157) as firefox, tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "profile.json")
        profctl("record", firefox.pid, "--threads", "*", "--duration", "5s", "-o", saved)
        print(f"The profile has {saved.stat().st_size / 1e6:.0f} MB.")
        lines = ["sta", "start --features js,", "start --preset ", "stop "]
        lines.append(f"start {firefox.pid} --threads GeckoMain,")
        work = {"python -c pass": ([sys.executable, "-c", "pass"], None)}
        for line in lines:
            work[f"Tab after `{line}`"] = ([PROFCTL, "__complete", "fish", f"profctl {line}"], 3)
        from_profile = [PROFCTL, "__complete", "fish", f"profctl report {saved} --threads "]
        work["Tab after `report PROFILE --threads `"] = (from_profile, None)
        work["profctl features"] = ([PROFCTL, "features"], 18)
        # In turns, so that a slow spell hits all alike.
        rounds = [[seconds(command) for command, _ in work.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    missed = False
    for (name, (_, target)), median in zip(work.items(), medians, strict=True):
        ratio = median / medians[0]
        missed |= bool(target and ratio > target)
        print(
            f"{name:<50} {median * 1000:6.1f} ms {ratio:5.1f}x",
            f"(target {target}x)" * bool(target),
        )
    return missed


if __name__ == "__main__":
    quiet.require()
    sys.exit(main())
