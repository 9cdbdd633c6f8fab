"""The errors for a file that cannot be read as a profile."""

from pathlib import Path

from profctl.errors import BadInput

UNEDITED = "Use an unedited copy, or record it again."


class UnreadableFile(BadInput):
    """The file cannot be read at all."""

    names_its_file = True


class DamagedProfile(UnreadableFile):
    """The file is not a whole profile."""


class UnsupportedProfile(DamagedProfile):
    """profctl cannot read it, but the Firefox Profiler can."""


class DamagedTable(DamagedProfile):
    """The damage showed only once a table was read, far from the code that opened the file."""

    names_its_file = False


class UnsupportedUnit(UnsupportedProfile):
    """Its samples do not measure time."""

    names_its_file = False


def damaged(what: str) -> DamagedTable:
    return DamagedTable(f"The profile is damaged: {what}.", UNEDITED)


def truncated(path: Path, evidence: str) -> DamagedProfile:
    return DamagedProfile(
        f"{path} is truncated: {evidence}.",
        "If it is still being written or copied, wait; otherwise copy or record it again.",
    )
