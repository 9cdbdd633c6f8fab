"""The last step of `scripts/record`: runs each scenario as its user, and keeps the result."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from support import recordings
from support.scenarios import SCENARIOS

NOBODY = 65534
TESTS = recordings.FOLDER.parent


def fill(kept, user, module, argument):
    """Runs a module that fills a folder. `kept` is replaced only once the new one is whole."""
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, kept.name)
        folder.mkdir()
        for path in (home, folder):
            os.chown(path, user, user)
        subprocess.run(
            [sys.executable, "-m", module, argument, folder],
            env=os.environ | {"HOME": home},
            cwd=home,
            user=user,
            group=user,
            extra_groups=[],
            check=True,
        )
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(folder, kept)
    owner = TESTS.stat()
    for path in (kept, *kept.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
        path.chmod(0o755 if path.is_dir() else 0o644)
    size = sum(path.stat().st_size for path in kept.rglob("*") if path.is_file())
    print(f"{kept.relative_to(TESTS.parent)}: {size / 1000:,.0f} kB", flush=True)


def record_scenarios(patterns):
    names = [name for name, scenario in SCENARIOS.items() if scenario.checked_in]
    chosen = [name for name in names if any(fnmatch(name, each) for each in patterns)]
    if not chosen:
        sys.exit(f"No scenario matches. They are: {', '.join(names)}")
    for name in chosen:
        user = 0 if SCENARIOS[name].privileged else NOBODY
        fill(recordings.FOLDER / name, user, "support.scenarios", name)


def record_release(commit):
    git = ["git", "-c", "safe.directory=*", "-C", TESTS.parent]
    archive = subprocess.check_output([*git, "archive", commit])
    with tempfile.TemporaryDirectory() as source:
        os.chmod(source, 0o755)
        subprocess.run(["tar", "--extract", "--directory", source], input=archive, check=True)
        package = Path(source, "profctl/__init__.py").read_text()
        version = re.search(r'__version__ = "(.*)"', package)[1]
        fill(TESTS / "stored" / version, NOBODY, "support.release_files", source)


def main():
    parser = argparse.ArgumentParser(prog="scripts/record")
    parser.add_argument("patterns", nargs="*", default=["*"], help="of scenarios' names")
    parser.add_argument("--release", metavar="COMMIT", help="fill tests/stored from this instead")
    wanted = parser.parse_args()
    if wanted.release:
        record_release(wanted.release)
    else:
        record_scenarios(wanted.patterns)


if __name__ == "__main__":
    main()
