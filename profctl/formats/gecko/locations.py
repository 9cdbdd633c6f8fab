"""What a frame's text stands for. Frames merge into functions as they do in the viewer."""

import re
from typing import Literal, NamedTuple

from profctl.profile.libraries import AddressSpace

_NATIVE = re.compile(r"(.*) \(in ([^)]*)\)(?: \+ \d+| \(.*:.*\))?", re.DOTALL)
_POSITION = re.compile(r"(:\d+(?::\d+)?)(\)?)(?:\[\d+\])?$")
_LONGEST_PARSED = 1 << 16


class Function(NamedTuple):
    name: str
    kind: Literal["js", "native", "label", "address"]
    origin: str = ""  # a library, or a script with line and column


ROOT = Function("(root)", "label")


def parse(location: str, space: AddressSpace) -> Function:
    if location.startswith("0x"):
        if located := space.locate(location):
            library, address = located
            return Function(f"{library.name}+{address:#x}", "address", library.name)
        return Function(location, "address")
    if len(location) < _LONGEST_PARSED and (native := _NATIVE.fullmatch(location)):
        return Function(native[1], "native", native[2])
    if position := _POSITION.search(location):
        before = location[: position.start()]
        if not position[2]:
            return Function("(top level)", "js", before + position[1])
        name, bracket, script = before.rpartition(" (")
        if bracket:
            return Function(name, "js", script + position[1])
    return Function(location, "label")
