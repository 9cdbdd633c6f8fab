"""A raw Gecko profile in memory. Tables stay unparsed until asked for, and unknown fields
pass through untouched."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from profctl.errors import BadInput

T = TypeVar("T")

_PROCESS_KINDS = {
    "default": "Parent Process",
    "tab": "Content",
    "gpu": "GPU Process",
    "rdd": "RDD Process",
    "socket": "Socket Process",
}


class DamagedProfile(BadInput):
    """The file is not a whole raw Gecko profile."""


class Thread:
    """One entry of `threads`. Each field is decoded on access, and not kept.

    A decoded table takes ten times its size; `tables` reads one piece by piece.
    """

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def get(self, key: str, default: Any = None) -> Any:
        value = self.fields.get(key, default)
        try:
            return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value
        except (msgspec.DecodeError, RecursionError) as error:
            raise damaged(f"a thread's {key} cannot be read ({error})") from None

    def set(self, key: str, value: Any) -> None:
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

    @property
    def from_sampler(self) -> bool:
        """Whether profctl recorded this thread, rather than Firefox."""
        return "profctl" in self.fields

    def __str__(self) -> str:
        return f"{self.name} (tid {self.tid})"


@dataclass
class Profile:
    """One process's profile. The parent's holds its children's."""

    meta: dict[str, Any]
    libs: list[dict[str, Any]] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    processes: list["Profile"] = field(default_factory=list)
    other: dict[str, Any] = field(default_factory=dict)

    def walk(self) -> Iterator["Profile"]:
        """This process, then all below it."""
        yield self
        for child in self.processes:
            yield from child.walk()

    def other_field(self, key: str) -> Any:
        value = self.other.get(key)
        return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value

    def all_threads(self) -> Iterator[Thread]:
        for process in self.walk():
            yield from process.threads

    def optional(self, key: str, shape: type[T]) -> T | None:
        """One of the `other` fields, if it is there and has that shape."""
        try:
            return msgspec.json.decode(msgspec.json.encode(self.other.get(key)), type=shape)
        except (msgspec.DecodeError, RecursionError):
            return None

    @property
    def label(self) -> str:
        """What this process is, such as "Parent Process" or "Isolated Web Content"."""
        main = next((t for t in self.threads if "processName" in t.fields), None)
        if main:
            return str(main.get("processName"))
        kind = str(self.threads[0].get("processType", "")) if self.threads else ""
        return _PROCESS_KINDS.get(kind, kind)

    @property
    def categories(self) -> list[str]:
        """The names that this process's frames and markers refer to by index."""
        return [str(category.get("name", "")) for category in self.meta.get("categories") or []]


def damaged(what: str) -> DamagedProfile:
    """The error for damage that shows only once a table is read."""
    return DamagedProfile(
        f"The profile is damaged: {what}.", "Use an unedited copy, or record it again."
    )


def number(value: object) -> float | None:
    """`value` if it is a number; optional fields of a profile may hold anything."""
    return float(value) if isinstance(value, int | float) and abs(value) < 1e30 else None
