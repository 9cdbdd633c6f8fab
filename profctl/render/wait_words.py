"""What threads waited for, in words, for the terminal and for the page."""

from dataclasses import replace

from profctl.analysis.results import ThreadReport, Wait
from profctl.profile.causes import FUTEXES, INTERRUPT, WaitKind
from profctl.profile.samples import STALL_MS
from profctl.settings.threads import MAIN_THREAD

_LEAST_MS = 1


def cause(wait: Wait) -> str:
    """A file's name with its call, a lock's waker, or else what the wait was on."""
    if wait.kind == WaitKind.FILE and wait.object:
        return f"{wait.call} {wait.object.rpartition('/')[2]}"
    is_futex = wait.kind in FUTEXES or wait.kind == WaitKind.UNSEEN
    if is_futex and wait.woken_by and wait.woken_by != INTERRUPT.name:
        return wait.woken_by
    return wait.object or wait.call


def merged(thread: ThreadReport, state: str) -> list[Wait]:
    """Waits that would look alike become one. Brief ones are mostly the profiler's own doing."""
    found: dict[object, Wait] = {}
    for wait in thread.waits:
        if wait.state != state or wait.kind == WaitKind.BRIEF:
            continue
        key = wait.caller, cause(wait)
        found[key] = replace(wait, ms=wait.ms + found[key].ms) if key in found else wait
    long = [wait for wait in found.values() if wait.ms >= _LEAST_MS]
    # That a thread was blocked is worth a row, even if nothing says on what.
    return long if state == "blocked" else [wait for wait in long if cause(wait)]


def blocked(threads: list[ThreadReport]) -> list[tuple[ThreadReport, Wait]]:
    """The longest first, but a main thread's freeze before any other."""

    def rank(entry: tuple[ThreadReport, Wait]) -> tuple[bool, float]:
        thread, wait = entry
        is_freeze = thread.name == MAIN_THREAD and wait.ms >= STALL_MS
        return not is_freeze, -wait.ms

    return sorted(((t, wait) for t in threads for wait in merged(t, "blocked")), key=rank)
