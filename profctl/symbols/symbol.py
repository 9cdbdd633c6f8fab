"""What a symbol file says about an address."""

import re

import msgspec

# What tools put where they know no name.
PLACEHOLDER = re.compile(r"<(unknown|name omitted|\S+ ELF section)( .*)?>|fun_[0-9a-f]+|\?|")


class SourceLocation(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    function: str
    file: str | None = None
    line: int | None = None


class Symbol(msgspec.Struct, frozen=True, gc=False):
    """The function around an address. Addresses count from the library's base."""

    location: SourceLocation = msgspec.field(name="place")  # as the cache stores it
    start: int
    size: int | None = None
    inlined: tuple[SourceLocation, ...] = ()  # innermost first

    @property
    def has_lines(self) -> bool:
        return self.location.file is not None or bool(self.inlined)
