"""A folder that both profctl and the Firefox that it launches can see."""

import contextlib
import os
from pathlib import Path

import platformdirs

from profctl.errors import BadInput
from profctl.firefox.devtools_server import LONGEST_BASE, new_server_folder
from profctl.firefox.program import Program


def check_shared_dir(folder: Path) -> None:
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise BadInput(f"--shared-dir: {folder} is not a writable folder.", "Check the path.")
    if len(os.fsencode(folder.absolute())) > LONGEST_BASE:
        fix = f"Choose a path of at most {LONGEST_BASE} bytes."
        raise BadInput(f"--shared-dir: {folder} is too long to hold Firefox's socket.", fix)


def new_shared_folder(program: Program, chosen: Path | None) -> Path:
    """A packaged app has a /tmp of its own, and a data folder that no other app can see."""
    if chosen:
        base = str(chosen.absolute())
    elif program.package:
        base = str(program.package.data_folder)
        with contextlib.suppress(OSError):
            os.makedirs(base, 0o700, exist_ok=True)  # it is not there before the first launch
    else:
        base = None  # the temporary folder
    folder = new_server_folder(base)
    if chosen and os.name == "posix" and folder.stat().st_mode & 0o077:
        folder.rmdir()
        raise BadInput(f"{chosen} cannot hold a private folder.", "Choose another --shared-dir.")
    return folder


def download_folder() -> Path | None:
    """Any sandbox lets a browser write there. Other apps may too, so it is the last resort."""
    folder = platformdirs.user_downloads_path()
    return folder if folder.is_dir() else None
