"""The recordings in tests/recordings, which `scripts/record` makes from `scenarios.py`.

Each is a folder:

    truth.json       what was noted outside profctl: the target's own clocks, profiler-cli's answers
    profile.json.gz  the profile, if Firefox had a part in it
    recording/       or else the recording's own folder as `stop` found it, with the raw spool
    symbols/         the names of the program's functions, for `--symbol-dir`
"""

import json
import shutil
from pathlib import Path

from support.processes import profctl

FOLDER = Path(__file__).parents[1] / "recordings"


class Recorded:
    def __init__(self, folder):
        self.folder = folder
        self.truth = json.loads((folder / "truth.json").read_text())
        self.path = folder / "profile.json.gz"
        self.spool = folder / "recording/sampler"
        self.symbols = folder / "symbols"

    def replay(self, *flags, output="replayed.json"):
        """Has today's `stop` make a profile of the raw recording, and gives its path."""
        recordings = Path.home() / ".local/state/profctl/recordings"
        shutil.copytree(self.folder / "recording", recordings / self.truth["recording"])
        profctl("stop", "-o", output, "--force", "--symbol-dir", self.symbols, *flags)
        return Path(output)


def stored(name):
    return Recorded(FOLDER / name)


def names(pattern="*"):
    return sorted(each.name for each in FOLDER.glob(pattern))


def fresh(name, folder):
    """Records a scenario now, for a build of which no recording is checked in."""
    from support import scenarios

    scenarios.record(name, folder)
    return Recorded(folder)
