"""Finds the file of names that samply may have saved beside a profile, also in an archive."""

import os
from functools import partial
from pathlib import Path

from profctl.formats import archives
from profctl.formats.reading import read_file
from profctl.symbols.sidecar import ENDING, Sidecar


def beside(profile: Path) -> Sidecar | None:
    members: list[Path] = []
    if archive := archives.holding(profile):
        profile = archives.profile_at(profile, archive)
        members = archives.files_at(archive, archive)
    # samply replaces the last ending. The second form is for a profile that was unpacked since.
    for name in (profile.stem + ENDING, profile.name + ENDING):
        path = profile.parent / name
        if path in members or os.path.isfile(path):
            return Sidecar(path, partial(read_file, path))
    return None
