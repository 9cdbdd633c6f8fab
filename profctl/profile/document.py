"""A raw Gecko profile in memory. Tables stay unparsed until asked for, and unknown fields
pass through untouched."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec


class Thread:
    """One entry of `threads`. Each field is decoded on access, and not kept."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    def get(self, key: str, default: Any = None) -> Any:
        value = self.fields.get(key, default)
        return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) else value

    def set(self, key: str, value: Any) -> None:
        self.fields[key] = msgspec.Raw(msgspec.json.encode(value))

    @property
    def name(self) -> str:
        return str(self.get("name", ""))

    @property
    def pid(self) -> int:
        return int(self.get("pid", 0))

    @property
    def tid(self) -> int:
        return int(self.get("tid", 0))

    @property
    def from_sampler(self) -> bool:
        """Whether profctl recorded this thread, rather than Firefox."""
        return "profctl" in self.fields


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

    def all_threads(self) -> Iterator[Thread]:
        for process in self.walk():
            yield from process.threads
