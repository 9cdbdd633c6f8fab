"""The size of `export --format html`'s page for a real recording, and how soon Chromium shows it.

    python benchmarks/page_speed.py [--keep FOLDER] [--file PROFILE] [MEGABYTES]

It shares its recordings with report_speed.py. Exits 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from report_speed import MB, best, record_about, run

from support import quiet
from support.processes import PROFCTL, PROGRAMS
from support.tools import NODE, TOOLS, require

MOST_MB, MOST_SECONDS = 10, 2


def in_browser(page):
    """Seconds to load, and for the slowest change of view."""
    command = [require(NODE / "node"), PROGRAMS / "page_timing.js", TOOLS / "node/node_modules"]
    return [*map(float, subprocess.check_output([*command, require("chromium"), page]).split())]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("megabytes", nargs="?", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="keep the recording here, and reuse it")
    parser.add_argument("--file", type=Path, help="use this profile, and record none")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch  # no symbols from earlier downloads
        profile, page = arguments.file, Path(scratch, "page.html")
        if profile is None:
            folder = (arguments.keep or Path(scratch)) / str(arguments.megabytes)
            record_about(folder, arguments.megabytes, "*", 0.1 * arguments.megabytes)
            profile = folder / "firefox.json"
        command = *PROFCTL, "export", profile, "--format", "html", "-o", page, "--force"
        seconds, peak = best(lambda: run(*command), arguments.rounds)
        load, change = best(lambda: in_browser(page), arguments.rounds)
        size = page.stat().st_size / MB
    print(f"{profile.name}: exported in {seconds:.1f} s, peak {peak:.0f} MB")
    print(f"  page {size:.2f} MB (target: below {MOST_MB})")
    print(f"  usable after {load:.2f} s (target: below {MOST_SECONDS})")
    print(f"  slowest change of view {change:.2f} s")
    sys.exit(size >= MOST_MB or load >= MOST_SECONDS)


if __name__ == "__main__":
    quiet.require()
    main()
