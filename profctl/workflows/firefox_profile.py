"""Which Firefox profile `profctl setup` is about."""

import os
import shutil
from pathlib import Path

from profctl.errors import BadInput
from profctl.firefox.gecko import as_gecko, running_geckos
from profctl.firefox.profiles import is_profile_folder, known_profiles, profile_for_launch
from profctl.firefox.program import identify
from profctl.recording.targets import find_target
from profctl.remarks import Remarks
from profctl.text import did_you_mean


def find_profile(which: str | None, remarks: Remarks) -> Path:
    """From a folder, a profile's name or a PID. Otherwise the running Firefox's, or the default."""
    profiles = known_profiles()
    names = [each.name for each in profiles]
    choices = f"Give a folder, or one of: {', '.join(names)}." if names else "Give its folder."
    if not which:
        if running_geckos():
            return _used_by(None, remarks)
        defaults = [each.folder for each in profiles if each.is_default or len(profiles) == 1]
        if len(defaults) > 1 and shutil.which("firefox"):  # such as a Snap's and an older install's
            program = identify(["firefox"])
            if usual := profile_for_launch([], program.install, program.package):
                return usual
        if len(defaults) != 1:
            raise BadInput("It is not clear which Firefox profile is meant.", choices)
        return defaults[0]
    if os.path.isdir(path := os.path.expanduser(which)):
        return _checked(Path(path))
    if names.count(which) > 1:
        folders = ", ".join(str(each.folder) for each in profiles if each.name == which)
        raise BadInput(f"Several profiles are called '{which}'.", f"Give one of: {folders}.")
    if which in names:
        return _checked(profiles[names.index(which)].folder)
    if which.isascii() and which.isdigit():
        return _used_by(int(which), remarks)
    raise BadInput(f"There is no profile '{which}'.", did_you_mean(which, names, choices))


def _checked(folder: Path) -> Path:
    if not is_profile_folder(folder):
        raise BadInput(f"{folder} is not a Firefox profile.", "about:profiles shows the folders.")
    return folder.absolute()


def _used_by(pid: int | None, remarks: Remarks) -> Path:
    gecko = as_gecko(find_target(pid, remarks))
    if gecko and (folder := gecko.profile_folder()):
        return folder
    raise BadInput("That process has no Firefox profile open.", "See `profctl ps`.")
