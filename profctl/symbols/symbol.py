"""What a symbol file says about an address."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    function: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Symbol:
    """The function around an address. Addresses count from the library's base."""

    place: Place
    start: int
    size: int | None = None
    inlined: tuple[Place, ...] = ()  # innermost first
