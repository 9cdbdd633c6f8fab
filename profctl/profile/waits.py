"""What the top of a stack tells about a wait. Names only describe a wait, and decide no state."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from profctl.profile.stacks import Function, Stacks

KERNEL_IMAGE = "[kernel.kallsyms]"  # as perf and simpleperf call it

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
_CALLERS_READ = 8


def in_system_library(function: Function) -> bool:
    return _is_system(function.origin)


@lru_cache(4096)
def _is_system(library: str) -> bool:
    return len(library) < 300 and bool(_SYSTEM_LIBRARY.fullmatch(library))


@lru_cache(4096)
def _kind(name: str) -> str | None:
    return next((kind for kind, text in _CALLS.items() if re.search(text, name, re.I)), None)


def _callers(stacks: Stacks, stack: int) -> Iterator[Function]:
    """Without inlined calls, so that better symbols change no answer."""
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
