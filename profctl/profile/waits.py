"""What a stack's functions tell about a thread that had no CPU. Readers settle its state by it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from profctl.profile.samples import ASLEEP, Samples, State
from profctl.profile.stacks import UNSEEN_WAIT, Cause, Function, Stacks

KERNEL_IMAGE = "[kernel.kallsyms]"  # as perf and simpleperf call it
LONG_WAIT_MS = 1000  # a wait without a stack counts as idle from this length on

_SYSTEM_LIBRARY = re.compile(
    r"(.*/)?((libc|libpthread)[.-].*|ld-musl.*|libsystem_(kernel|pthread)\.dylib"
    r"|(ntdll|win32u|kernelbase)\.(dll|pdb))",
    re.IGNORECASE,
)
# The first that matches decides. Waking another thread is not a wait, although it sounds like one.
_CALLS = {
    "": r"wake|unlock|signal$|broadcast|alertthread",
    "lock": r"lock_wait|mutex_?(wait|\w*lock)|rwlock|pthread_(\w*join|once)"
    r"|criticalsection|srwlock",
    "sleep": r"sleep|delayexecution",
    "event": r"poll|select|kevent|mach_msg|pause|accept|removeiocomp|message|msgwait",
    "condition": r"futex|wait|recv|^syscall",
    "io": r"(^|_)(p?read|p?write|send|f?(data)?sync|msync|open|close|[fl]?stat|rename|unlink|mkdir"
    r"|getdents|f?truncate|fallocate|ioctl|fcntl|flock|connect)(v|at|to|m?msg|x|\d|_nocancel)*$"
    r"|file$",
}
# Rust and C++ wait for a lock, a thread or a reply through the same calls as for new work.
_BLOCKING_CALLER = re.compile(
    r"(lock|read|write)_contended|::join\b|Once\w*::call|__cxa_guard_acquire"
)
_CALLERS_READ = 8
# Code that runs on its way to a wait far more often than it waits itself.
SELDOM_WAITS = re.compile(r"_*(libc_)?(write|send|pthread_mutex_lock)")


def in_system_library(function: Function) -> bool:
    return _is_system(function.origin)


@lru_cache(4096)
def _is_system(library: str) -> bool:
    return len(library) < 300 and bool(_SYSTEM_LIBRARY.fullmatch(library))


@lru_cache(4096)
def _kind(name: str) -> str | None:
    return next((kind for kind, text in _CALLS.items() if re.search(text, name, re.I)), None)


def _callers(stacks: Stacks, stack: int) -> Iterator[Function]:
    """Without inlined calls, so that better symbols change no state."""
    return islice(stacks.upward(stack, inlined=False), _CALLERS_READ)


def system_call(stacks: Stacks, stack: int) -> str | None:
    """The kind of call on top: "lock", "sleep", "event", "condition" or "io".

    It is "" for code that does not wait, and None for system code that has no name.
    """
    top = list(takewhile(in_system_library, _callers(stacks, stack)))
    kinds = [_kind(function.name[:200]) for function in top if function.kind != "address"]
    if top and not kinds:
        return None
    if top and top[0].kind != "address" and kinds[0] is None and "syscall" not in top[0].name:
        return ""  # such as memcpy, whatever called it
    known = [kind for kind in kinds if kind is not None]
    # The outermost call knows best: pthread_join waits in the same futex as a condition does.
    return "" if "" in known or not known else known[-1]


def wait_state(stacks: Stacks, stack: int) -> State:
    """For a thread that is known to wait at `stack`, but does not label its idle time."""
    if any(_BLOCKING_CALLER.search(each.name[:200]) for each in _callers(stacks, stack)):
        return State.BLOCKED
    return State.BLOCKED if system_call(stacks, stack) in ("lock", "sleep", "io") else State.IDLE


def tell_waits_apart(samples: Samples, stacks: Stacks) -> Samples:
    """Marks each wait as blocked or idle, for a recorder that knows only that the thread slept."""
    known: dict[int, State | None] = {}
    for row, (start, end, _, state, stack, _) in enumerate(samples):
        if state in ASLEEP:
            if stack not in known:
                is_seen = stacks.top(stack).function != UNSEEN_WAIT
                known[stack] = wait_state(stacks, stack) if is_seen else None
                cause = stacks.causes.get(stack, Cause())
                if cause.is_disk or cause.object.startswith(("page fault", "thread ")):
                    known[stack] = State.BLOCKED
            samples.state[row] = known[stack] or unseen_wait_state(end - start)
    return samples


def unseen_wait_state(milliseconds: float) -> State:
    return State.IDLE if milliseconds >= LONG_WAIT_MS else State.BLOCKED
