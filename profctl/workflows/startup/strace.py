"""File I/O from strace, for the builds that record none themselves."""

import codecs
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from profctl.errors import ProfctlError, TimedOut
from profctl.settings.threads import MAIN_THREAD, ThreadFilter
from profctl.workflows.startup.timeline import FileIo, Operation

_OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(("read", "pread64", "readv", "preadv", "preadv2"), "read"),
    **dict.fromkeys(("write", "pwrite64", "writev", "pwritev", "pwritev2"), "write"),
    **dict.fromkeys(("fsync", "fdatasync"), "sync"),
}
_BIRTHS = ("clone", "clone3", "fork", "vfork")  # they tell which process a thread is in
_NOT_FILES = ("/proc/", "/sys/", "/dev/", "/memfd:")

_LINE = re.compile(r"(\d+)(?:<([^>]*)>)? +(\d+\.\d+) (?:<\.\.\. \w+ resumed>(.*)|(\w+)\((.*))")
_FILE = re.compile(r"\d+<(/[^>]*?)(?: \(deleted\))?>")
_RESULT = re.compile(r"\) += (\d+)(?:<[^>]*>)?(?: /\* (\d+).*\*/)? <(\d+\.\d+)>$")
_UNFINISHED = " <unfinished ...>"


def command(log: Path) -> list[str]:
    """What to put before a program. -s0 keeps the files' contents out of the log."""
    calls = ",".join(f"?{name}" for name in (*_OPERATIONS, *_BIRTHS))
    options = ["-f", "--seccomp-bpf", "-qq", "-ttt", "-T", "-y", "--decode-pids=comm,pidns", "-s0"]
    return ["strace", *options, "-e", "signal=none", "-e", f"trace={calls}", "-o", str(log), "--"]


def require(log: Path, timeout: float) -> None:
    """Traces a trivial program, since having strace is not the same as being allowed to use it."""
    if sys.platform != "linux":
        raise ProfctlError(
            "--io needs Firefox Nightly here, because strace is for Linux.",
            "Use Nightly, or on Windows `profctl etw`.",
        )
    if not shutil.which("strace"):
        raise ProfctlError(
            "--io needs strace, because only Nightly records its own file I/O.",
            "Install it; `profctl doctor` gives the command.",
        )
    trial = [*command(log), sys.executable, "-ISc", ""]
    try:
        done = subprocess.run(trial, capture_output=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired:
        raise TimedOut("strace does not finish a trivial trace.", "Try again.") from None
    if done.returncode:
        said = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[0]
        raise ProfctlError(
            f"strace cannot trace here ({said}).",
            "It must be 5.15 or later, and ptrace must be allowed; see `profctl doctor`.",
        )


def parse(lines: Iterable[str], zero_epoch_ms: float, main_tids: Collection[int]) -> list[FileIo]:
    """The calls on files that succeeded. Pipes, sockets and the kernel's own files are left out."""
    events = []
    creators: dict[int, int] = {}  # of each thread but a process's first
    full_name = cache(lambda name: ThreadFilter(()).full_name(_unescaped(name)))
    path = cache(_unescaped)
    for tid, name, seconds, call, text in _whole_calls(lines):
        file = _FILE.match(text)
        is_io = call in _OPERATIONS and file and not file[1].startswith(_NOT_FILES)
        if not (is_io or "CLONE_THREAD" in text) or not (result := _RESULT.search(text)):
            continue
        value = int(result[2] or result[1])
        if call in _BIRTHS:
            creators[value] = tid
        elif is_io and file:
            operation, is_main = _OPERATIONS[call], tid in main_tids
            thread = MAIN_THREAD if is_main else full_name(name)
            time, duration = seconds * 1000 - zero_epoch_ms, float(result[3]) * 1000
            events.append(
                FileIo(time, operation, path(file[1]), value, duration, tid, tid, thread, is_main)
            )
    # Only now: a thread's first calls may be logged before the call that made it has returned.
    pids: dict[int, int] = {}
    for tid in creators:
        pid, visited = tid, set()
        while pid in creators and pid not in visited:  # a reused id could close a circle
            visited.add(pid)
            pid = creators[pid]
        pids[tid] = pid
    for event in events:
        event.pid = pids.get(event.tid, event.tid)
    return events


def _whole_calls(lines: Iterable[str]) -> Iterator[tuple[int, str, float, str, str]]:
    """Joins the halves of each call that another thread's line came between."""
    begun: dict[str, tuple[str, str, str]] = {}
    for line in lines:
        if not (match := _LINE.match(line)):
            continue
        tid, name, time, rest, call, text = match.groups()
        if rest is not None:
            if tid not in begun:
                continue
            time, call, text = begun.pop(tid)
            text += rest
        if text.endswith(_UNFINISHED):
            begun[tid] = (time, call, text.removesuffix(_UNFINISHED))
        else:
            yield int(tid), name or "", float(time), call, text


def _unescaped(text: str) -> str:
    """strace writes bytes as C does."""
    raw = codecs.decode(text.encode(), "unicode_escape").encode("latin-1")
    return raw.decode(errors="backslashreplace")
