"""The last step of `scripts/record`: runs each scenario as its user, and keeps the result."""

import os
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from support import recordings
from support.scenarios import SCENARIOS

NOBODY = 65534


def record_as_its_user(name):
    """Root runs this. The checked-in folder is replaced only once the new one is whole."""
    user = 0 if SCENARIOS[name].privileged else NOBODY
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, name)
        folder.mkdir()
        for path in (home, folder):
            os.chown(path, user, user)
        subprocess.run(
            [sys.executable, "-m", "support.scenarios", name, folder],
            env=os.environ | {"HOME": home},
            cwd=home,
            user=user,
            group=user,
            extra_groups=[],
            check=True,
        )
        kept, owner = recordings.FOLDER / name, Path(__file__).stat()
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(folder, kept, copy_function=shutil.copyfile)
    for path in (kept, *kept.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
    size = sum(path.stat().st_size for path in kept.rglob("*") if path.is_file())
    print(f"{name}: {size / 1000:,.0f} kB", flush=True)


def main(patterns):
    kept = [name for name, scenario in SCENARIOS.items() if scenario.checked_in]
    chosen = [name for name in kept if any(fnmatch(name, each) for each in patterns or ["*"])]
    if not chosen:
        sys.exit(f"No scenario matches. They are: {', '.join(kept)}")
    for name in chosen:
        record_as_its_user(name)


if __name__ == "__main__":
    main(sys.argv[1:])
