"""A build of a program or library, and the ids that its symbols are found by."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Library:
    """One build of one library. Its names and ids are safe as parts of a path or URL."""

    name: str
    debug_name: str = ""
    breakpad_id: str = ""
    code_id: str = field(default="", compare=False)  # on Linux, the whole build id
    paths: tuple[str, ...] = field(default=(), compare=False)

    def __hash__(self) -> int:
        return hash(self.name)  # quicker, and there is a lookup for each frame

    @property
    def breakpad_path(self) -> str:
        """Where a Breakpad symbol store keeps this library."""
        return f"{self.debug_name}/{self.breakpad_id}/{self.debug_name.removesuffix('.pdb')}.sym"


def file_name(path: str) -> str:
    name = re.split(r"[/\\:]", path)[-1]
    return name if name.strip(". ") else "unknown"


def breakpad_id(build_id: str) -> str:
    """Breakpad reads the first 16 bytes of an ELF build id as a little-endian GUID."""
    if not build_id:
        return ""
    guid = bytes.fromhex(build_id[:32].ljust(32, "0"))
    return (guid[3::-1] + guid[5:3:-1] + guid[7:5:-1] + guid[8:]).hex().upper() + "0"
