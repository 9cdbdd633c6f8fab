"""A raw Gecko profile as Firefox wrote it. Tables stay text, and unknown fields pass through."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec

from profctl.formats.damage import damaged

T = TypeVar("T")

SCRUBBED = "scrubbedByProfctl"  # in `meta`
MONOTONIC_START = "startTimeAsClockMonotonicNanosecondsSinceBoot"
NANOSECONDS_PER_CPU_UNIT = {"ns": 1, "µs": 1000}  # Windows counts cycles, which are not a time


class GeckoThread:
    """One entry of `threads`. A field is decoded on each access, as that takes far more memory."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.opened_tables: dict[str, tuple[Any, Any]] = {}  # for `tables.opened`

    def get(self, key: str, default: Any = None) -> Any:
        value = self.fields.get(key, default)
        try:
            return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value
        except (msgspec.DecodeError, RecursionError) as error:
            raise damaged(f"a thread's {key} cannot be read ({error})") from None

    def set(self, key: str, value: Any) -> None:
        self.opened_tables.pop(key, None)
        self.fields[key] = msgspec.Raw(msgspec.json.encode(value))

    def raw(self, key: str) -> msgspec.Raw | None:
        """The field as JSON text."""
        value = self.fields.get(key)
        if value is None or isinstance(value, msgspec.Raw):
            return value
        return msgspec.Raw(msgspec.json.encode(value))

    def _id(self, key: str) -> int:
        try:
            return int(self.get(key, 0))
        except (TypeError, ValueError):  # the format allows any text
            return 0

    @property
    def name(self) -> str:
        return str(self.get("name", ""))

    @property
    def pid(self) -> int:
        return self._id("pid")

    @property
    def tid(self) -> int:
        return self._id("tid")

    def __str__(self) -> str:
        return f"{self.name} (tid {self.tid})"


@dataclass(eq=False)
class GeckoProcess:
    """One process's profile, which counts milliseconds from that process's own start.

    The parent's holds its children's.
    """

    meta: dict[str, Any]
    libs: list[dict[str, Any]] = field(default_factory=list)
    threads: list[GeckoThread] = field(default_factory=list)
    processes: list["GeckoProcess"] = field(default_factory=list)
    other: dict[str, Any] = field(default_factory=dict)

    def walk(self) -> Iterator["GeckoProcess"]:
        """This process, then all below it."""
        yield self
        for child in self.processes:
            yield from child.walk()

    def optional(self, key: str, shape: type[T]) -> T | None:
        """One of the `other` fields, if it is there and has that shape."""
        if (value := self.other.get(key)) is None:
            return None
        try:
            return decoded(msgspec.json.encode(value), shape)
        except (msgspec.DecodeError, RecursionError):
            return None

    def number(self, key: str) -> float | None:
        """One of the fields of `meta`, if it is a number."""
        return number(self.meta.get(key))

    def offset_ms(self, parent: "GeckoProcess") -> float:
        """What to add to a time in this process to put it on its parent's timeline."""
        theirs, own = parent.number(MONOTONIC_START), self.number(MONOTONIC_START)
        if theirs and own:  # unlike the wall clock, this one cannot be set between two starts
            return (own - theirs) / 1e6
        return (self.number("startTime") or 0.0) - (parent.number("startTime") or 0.0)

    @property
    def cpu_unit(self) -> str:
        return str((self.meta.get("sampleUnits") or {}).get("threadCPUDelta", ""))

    @property
    def categories(self) -> list[str]:
        """The names that this process's frames and markers refer to by index."""
        return [str(category.get("name", "")) for category in self.meta.get("categories") or []]


@lru_cache(16)
def by_index(*categories: str) -> Mapping[int | None, str]:
    """Processes with the same categories share the table."""
    return dict(enumerate(categories))


# Working out a shape such as `list[Page]` takes longer than decoding a short text.
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def decoded(text: bytes | msgspec.Raw, shape: type[T]) -> T:
    value: T = _decoder(shape).decode(text)
    return value


def number(value: object) -> float | None:
    """`value` if it is a number; optional fields of a profile may hold anything."""
    return float(value) if isinstance(value, (int, float)) and abs(value) < 1e30 else None
