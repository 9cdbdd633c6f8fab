"""The libraries in a profile, and which of them an address belongs to."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from profctl.formats.gecko.document import Profile

_HEX = re.compile(r"[0-9a-fA-F]{8,128}")


@dataclass(frozen=True)
class Library:
    """One build of one library. Its names and ids are safe as parts of a path or URL."""

    name: str
    debug_name: str
    breakpad_id: str
    code_id: str = field(default="", compare=False)  # on Linux, the whole build id
    paths: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def from_entry(cls, entry: dict[str, Any]) -> "Library":
        """From an entry of `libs`, which may come from anywhere."""

        def text(key: str) -> str:
            value = entry.get(key)
            return value if isinstance(value, str) and "\0" not in value else ""

        def identifier(key: str) -> str:
            return text(key) if _HEX.fullmatch(text(key)) and text(key).strip("0") else ""

        code_id = identifier("codeId").lower()
        name = file_name(text("name") or text("debugName"))
        return cls(
            name=name,
            debug_name=file_name(text("debugName") or name),
            breakpad_id=identifier("breakpadId").upper() or breakpad_id(code_id),
            code_id=code_id,
            paths=tuple(dict.fromkeys(filter(None, (text("path"), text("debugPath"))))),
        )

    @property
    def breakpad_path(self) -> str:
        """Where a Breakpad symbol store keeps this library."""
        return f"{self.debug_name}/{self.breakpad_id}/{self.debug_name.removesuffix('.pdb')}.sym"


class AddressSpace:
    """The libraries of one process."""

    def __init__(self, libs: list[dict[str, Any]]) -> None:
        usable = [
            lib
            for lib in libs
            if all(isinstance(lib.get(key, 0), int) for key in ("start", "end", "offset"))
        ]
        self._entries = sorted(usable, key=lambda lib: lib.get("start", 0))
        self._starts = [lib.get("start", 0) for lib in self._entries]
        self.libraries = [Library.from_entry(lib) for lib in self._entries]

    def locate(self, location: str) -> tuple[Library, int] | None:
        """For a frame such as "0x7f…", its library and the address within it."""
        try:
            address = int(location, 16)
        except ValueError:
            return None
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self._entries[index].get("end", 0):
            return None
        relative = address - self._starts[index] + self._entries[index].get("offset", 0)
        return (self.libraries[index], relative) if 0 <= relative < 1 << 63 else None


def address_spaces(profile: Profile) -> Iterator[tuple[Profile, AddressSpace]]:
    """Each process with its libraries."""
    # A sandboxed child cannot read its own executable's name, but the parent runs the same file.
    named = {str(lib.get("breakpadId")): lib for lib in profile.libs if lib.get("name")}
    for process in profile.walk():
        libs = [
            lib
            if lib.get("name")
            else named.get(str(lib.get("breakpadId")), {})
            | {k: v for k, v in lib.items() if v != ""}
            for lib in process.libs
        ]
        yield process, AddressSpace(libs)


def file_name(path: str) -> str:
    name = re.split(r"[/\\:]", path)[-1]
    return name if name.strip(". ") else "unknown"


def breakpad_id(build_id: str) -> str:
    """Breakpad reads the first 16 bytes of an ELF build id as a little-endian GUID."""
    if not build_id:
        return ""
    guid = bytes.fromhex(build_id[:32].ljust(32, "0"))
    return (guid[3::-1] + guid[5:3:-1] + guid[7:5:-1] + guid[8:]).hex().upper() + "0"
