"""Thread filters, with Firefox's rules, for full names and for the kernel's cut ones."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from profctl.resources import feature_data
from profctl.system import thread_names

MAIN_THREAD = "GeckoMain"
UNREGISTERED_FEATURE = "unregisteredthreads"


@dataclass(frozen=True)
class KnownThreads:
    default: tuple[str, ...]
    startup_only: tuple[str, ...]
    unregistered: tuple[str, ...]
    profiler: tuple[str, ...]
    all: tuple[str, ...]

    def is_unregistered(self, pattern: str) -> bool:
        """Whether this filter matches a thread that never registers."""
        return any(pattern.lower() in name for name in self.unregistered)


@cache
def known_threads() -> KnownThreads:
    data = feature_data("threads")
    return KnownThreads(
        default=tuple(data["default"]),
        startup_only=tuple(data["startup_only"]),
        unregistered=tuple(data["unregistered"]),
        profiler=tuple(data["profiler"]),
        all=(*data["default"], *data["unregistered"], *data["other"]),
    )


def pool_name(thread_name: str) -> str:
    """Firefox numbers the threads of a pool, as in "StreamTrans #4". Other names stay whole."""
    return thread_name.partition(" #")[0]


def records_all(features: Iterable[str]) -> bool:
    """Whether Firefox records every registered thread, whatever its filter."""
    return not {"samplingallthreads", "markersallthreads", "cpuallthreads"}.isdisjoint(features)


def with_other_pids(patterns: Iterable[str], new_pid: Callable[[int], int]) -> list[str]:
    """With another number in each `pid:N`."""
    return [
        re.sub(r"^pid:([0-9]+)$", lambda found: f"pid:{new_pid(int(found[1]))}", pattern)
        for pattern in patterns
    ]


class ThreadFilter:
    """Each pattern is `*`, `pid:N`, or a substring of the name in any case."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._lowered = [pattern.lower() for pattern in self.patterns]

    def matches(self, name: str, pid: int) -> bool:
        """For a full name, such as one from Firefox's profile."""
        lowered = name.lower()
        return any(
            pattern in ("*", f"pid:{pid}") or pattern in lowered for pattern in self._lowered
        )

    def matches_os_name(self, os_name: str, pid: int) -> bool:
        """For a name that the kernel may have cut."""
        known = thread_names.restore(os_name, known_threads().all)
        if self.matches(known, pid) or self.matches(os_name, pid):
            return True
        return known == os_name and any(
            thread_names.may_contain(os_name.lower(), pattern) for pattern in self._lowered
        )

    def full_name(self, os_name: str) -> str:
        """`os_name` made whole, from the names that profctl knows or those in this filter."""
        return thread_names.restore(os_name, (*known_threads().all, *self.patterns))
