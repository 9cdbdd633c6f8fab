"""The size of `export --format html`'s page for a real recording, and how soon Chromium shows it.

    python benchmarks/page_speed.py [--keep FOLDER] [--file PROFILE]

It shares its recordings with speed.py. Exits 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from speed import MB, run
from speed_inputs import input_file

from support import quiet
from support.firefox import machine_to_itself
from support.processes import PROFCTL, PROGRAMS
from support.tools import NODE, TOOLS, require

MOST_MB, MOST_SECONDS = 10, 2


def in_browser(page):
    """Seconds to load, and for the slowest change of view."""
    command = [require(NODE / "node"), PROGRAMS / "page_timing.js", TOOLS / "node/node_modules"]
    return [*map(float, subprocess.check_output([*command, require("chromium"), page]).split())]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path, help="keep the recording here, and reuse it")
    parser.add_argument("--file", type=Path, help="use this profile, and record none")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, machine_to_itself():
        os.environ["XDG_CACHE_HOME"] = scratch  # no symbols from earlier downloads
        profile, page = arguments.file, Path(scratch, "page.html")
        if profile is None:
            profile = input_file("large", arguments.keep or Path(scratch))
        command = *PROFCTL, "export", profile, "--format", "html", "-o", page, "--force"
        seconds, _, peak = min(run(*command) for _ in range(arguments.rounds))
        load, change = min(in_browser(page) for _ in range(arguments.rounds))
        size = page.stat().st_size / MB
    print(f"{profile.name}: exported in {seconds:.1f} s, peak {peak / MB:.0f} MB")
    print(f"  page {size:.2f} MB (target: below {MOST_MB})")
    print(f"  usable after {load:.2f} s (target: below {MOST_SECONDS})")
    print(f"  slowest change of view {change:.2f} s")
    sys.exit(size >= MOST_MB or load >= MOST_SECONDS)


if __name__ == "__main__":
    quiet.require()
    main()
