"""Where a Mach-O library's functions begin, which it keeps even when it is stripped.

A Mach-O symbol has no size, so it would lend its name to the stripped functions after it. The load
command LC_FUNCTION_STARTS lists every function, as the distance from each to the next.
"""

import struct
from itertools import accumulate
from uuid import UUID

from profctl.symbols.cfi.cursor import Cursor

_MAGIC_64, _MAGIC_UNIVERSAL = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
MAGICS = (_MAGIC_64, _MAGIC_UNIVERSAL)
_LC_UUID, _LC_FUNCTION_STARTS = 0x1B, 0x26
_HEADER_SIZE = 32
_MOST_IMAGES, _MOST_COMMANDS = 16, 4096
_TEXT_SECTION = b"__text".ljust(16, b"\0") + b"__TEXT".ljust(16, b"\0")  # how its header begins


def function_starts(data: bytes, breakpad_id: str) -> list[int]:
    """Sorted, for that build, and then the end of its code. A dSYM has no such list."""
    for image in _image_offsets(data):
        commands, commands_end = _load_commands(data, image)
        is_this_build = commands.get(_LC_UUID) == UUID(breakpad_id[:32]).bytes
        if not is_this_build or _LC_FUNCTION_STARTS not in commands:
            continue
        offset, size = struct.unpack_from("<II", commands[_LC_FUNCTION_STARTS])
        distances = Cursor(data[image + offset : image + offset + size] + b"\0")
        starts = list(accumulate(iter(distances.leb, 0)))  # a distance of 0 ends the list
        if (section := data.find(_TEXT_SECTION, image, commands_end)) >= 0:
            text_size, text_offset = struct.unpack_from("<QI", data, section + 40)
            starts.append(text_offset + text_size)  # the stubs come after it
        return sorted(starts)
    return []


def _image_offsets(data: bytes) -> list[int]:
    """Of the 64-bit images. A universal file has one for each processor."""
    offsets = [0]
    if data.startswith(_MAGIC_UNIVERSAL):
        count = min(int.from_bytes(data[4:8]), _MOST_IMAGES)
        # After a header of 8 bytes, each entry has 20, and its offset is at 8.
        fields = (8 + 20 * entry + 8 for entry in range(count))
        offsets = [int.from_bytes(data[field : field + 4]) for field in fields]
    return [offset for offset in offsets if data.startswith(_MAGIC_64, offset)]


def _load_commands(data: bytes, image: int) -> tuple[dict[int, bytes], int]:
    """The first 16 bytes of each command's contents, by its kind; and where the commands end."""
    (count,) = struct.unpack_from("<I", data, image + 16)
    commands, position = {}, image + _HEADER_SIZE
    for _ in range(min(count, _MOST_COMMANDS)):
        kind, size = struct.unpack_from("<II", data, position)
        commands[kind] = data[position + 8 : position + 24]
        position += size
    return commands, position
